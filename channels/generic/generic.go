// Package generic speaks Tollgate's own JSON-over-HTTP channel protocol, which docs/adapters.md defines.
// A small service in front of any provider can implement it.
package generic

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/outbound"
)

const headerSignature = "Channel-Signature"

// Config is a channel's generic section.
type Config struct {
	URL    string      `yaml:"url"`    // Of the service. Required.
	Secret conf.Secret `yaml:"secret"` // Signs our calls and the channel's callbacks. Required.

	conf.Trust `yaml:",inline"`
}

// Check validates the section. The protocol takes any currency, and has no defaults to give its channel.
func (c *Config) Check(at conf.Place, _ *channels.Config) {
	outbound.CheckURL(at.At("url"), c.URL)
	c.Secret.Check(at.At("secret"))
	c.Trust.Check(at)
}

// An Adapter calls one channel.
type Adapter struct {
	url    string
	secret []byte
	client *outbound.Client
	now    func() time.Time
}

// New returns the adapter for a checked config.
func New(config *Config, now func() time.Time) *Adapter {
	return &Adapter{strings.TrimSuffix(config.URL, "/"), []byte(config.Secret), outbound.New(&config.Trust), now}
}

type payRequest struct {
	Reference    string            `json:"reference"`
	OrderNo      string            `json:"order_no"`
	Amount       int64             `json:"amount"`
	Currency     string            `json:"currency"`
	Method       string            `json:"method"`
	ExpiresAt    clock.Time        `json:"expires_at"`
	Description  string            `json:"description,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	PaymentToken string            `json:"payment_token,omitempty"`
	ReturnURL    string            `json:"return_url,omitempty"`
	CallbackURL  string            `json:"callback_url,omitempty"`
}

type refundRequest struct {
	Reference        string `json:"reference"`
	PaymentReference string `json:"payment_reference"`
	Amount           int64  `json:"amount"`
	Currency         string `json:"currency"`
	CallbackURL      string `json:"callback_url,omitempty"`
}

// Pay implements channels.Adapter.
func (a *Adapter) Pay(ctx context.Context, c *channels.Charge) channels.Observation {
	request := payRequest{
		c.Reference, c.OrderNo, c.Amount, c.Currency, c.Method, c.ExpiresAt,
		c.Description, c.Metadata, c.PaymentToken, c.ReturnURL, c.CallbackURL,
	}
	seen := a.call(ctx, http.MethodPost, "/payments", request, c.Reference, c.Trace)
	if request.PaymentToken != "" {
		request.PaymentToken = "[secret]"
		seen.Sent, _ = json.Marshal(request) // It has just been marshalled with the token.
		// An error page may quote the request.
		seen.Received = bytes.ReplaceAll(seen.Received, []byte(c.PaymentToken), []byte(request.PaymentToken))
	}
	return seen
}

// Query implements channels.Adapter.
func (a *Adapter) Query(ctx context.Context, c *channels.Charge) channels.Observation {
	return a.call(ctx, http.MethodGet, "/payments/"+c.Reference, nil, c.Reference, c.Trace)
}

// Close implements channels.Adapter.
func (a *Adapter) Close(ctx context.Context, c *channels.Charge) channels.Observation {
	return a.call(ctx, http.MethodPost, "/payments/"+c.Reference+"/close", struct{}{}, c.Reference, c.Trace)
}

// Refund implements channels.Adapter.
func (a *Adapter) Refund(ctx context.Context, r *channels.Refund) channels.Observation {
	request := refundRequest{r.Reference, r.ChargeReference, r.Amount, r.Currency, r.CallbackURL}
	return a.call(ctx, http.MethodPost, "/refunds", request, r.Reference, r.Trace)
}

// QueryRefund implements channels.Adapter.
func (a *Adapter) QueryRefund(ctx context.Context, r *channels.Refund) channels.Observation {
	return a.call(ctx, http.MethodGet, "/refunds/"+r.Reference, nil, r.Reference, r.Trace)
}

func (a *Adapter) call(ctx context.Context, method, path string, payload any, reference string, trace channels.Trace) channels.Observation {
	sent, answer, err := a.send(ctx, method, path, payload, trace)
	seen := read(answer.Body)
	switch {
	case err != nil:
		seen = channels.Silence(err)
		answer.Body = seen.Received
	// A refusal must be the channel's own word: a bare 4xx may come from a proxy that had already passed the call on.
	case seen.Outcome == channels.Refused && answer.Status/100 == 4:
		seen.Unfit = answer.Status == http.StatusUnprocessableEntity
	case seen.Outcome != channels.Refused && answer.Status/100 == 2 && seen.Reference == reference:
	default:
		seen = channels.Observation{Outcome: channels.Unknown, Reason: channels.Unusable(answer.Status)}
	}
	seen.Reference, seen.Sent, seen.Received = reference, sent, answer.Body
	return seen
}

func (a *Adapter) send(ctx context.Context, method, path string, payload any, trace channels.Trace) (sent []byte, answer outbound.Answer, err error) {
	if payload != nil {
		sent, err = json.Marshal(payload, json.Deterministic(true))
	}
	request, badURL := http.NewRequestWithContext(ctx, method, a.url+path, bytes.NewReader(sent))
	if err != nil || badURL != nil {
		return nil, answer, errors.Join(outbound.ErrNotSent, err, badURL)
	}
	a.sign(request, sent)
	request.Header.Set("Content-Type", "application/json")
	if trace.RequestID != "" {
		request.Header.Set("X-Request-Id", trace.RequestID)
	}
	if trace.Traceparent != "" {
		request.Header.Set("Traceparent", trace.Traceparent)
	}
	answer, err = a.client.Send(request)
	return sent, answer, err
}

func (a *Adapter) sign(request *http.Request, body []byte) {
	stamp := strconv.FormatInt(a.now().Unix(), 10)
	request.Header.Set(headerSignature, "t="+stamp+",v1="+hex.EncodeToString(a.mac(stamp, request.Method+" "+request.URL.RequestURI(), body)))
}

func (a *Adapter) mac(stamp, subject string, body []byte) []byte {
	mac := hmac.New(sha256.New, a.secret)
	mac.Write([]byte(stamp + "\n" + subject + "\n"))
	mac.Write(body)
	return mac.Sum(nil)
}

// read understands the one shape that answers and callbacks share. What it cannot understand is Unknown.
func read(body []byte) channels.Observation {
	var state struct {
		Reference string           `json:"reference"`
		ID        string           `json:"id"`
		Status    channels.Outcome `json:"status"`
		Amount    int64            `json:"amount"`
		Currency  string           `json:"currency"`
		Reason    string           `json:"reason"`
		Faulty    bool             `json:"faulty"`
		Action    *channels.Action `json:"action"`
	}
	if json.Unmarshal(body, &state) == nil {
		switch state.Status {
		case channels.Succeeded, channels.Declined, channels.Pending, channels.Closed, channels.NotFound, channels.Refused:
			return channels.Observation{
				Outcome: state.Status, Reference: state.Reference, ChannelID: state.ID,
				Amount: state.Amount, Currency: state.Currency, Reason: state.Reason, Action: state.Action,
				Faulty: state.Faulty && state.Status == channels.Declined,
			}
		default:
			if state.Reference == "" {
				return channels.Observation{Outcome: channels.Unrelated}
			}
		}
	}
	return channels.Observation{Outcome: channels.Unknown, Reason: "unreadable"}
}

// Callback implements channels.Adapter.
func (a *Adapter) Callback(header http.Header, body []byte, now clock.Time) (channels.Observation, channels.Receipt, error) {
	stamp, signature, _ := strings.Cut(strings.TrimPrefix(header.Get(headerSignature), "t="), ",v1=")
	claimed, _ := hex.DecodeString(signature)
	if !hmac.Equal(claimed, a.mac(stamp, "callback", body)) {
		return channels.Observation{}, channels.Receipt{}, fmt.Errorf("%s is missing or wrong", headerSignature)
	}
	if err := channels.CheckFresh(stamp, now.Std()); err != nil {
		return channels.Observation{}, channels.Receipt{}, err
	}
	seen := read(body)
	seen.Received = body
	return seen, channels.Receipt{ContentType: "application/json", Body: []byte("{}")}, nil
}

// Statement implements channels.Adapter.
func (a *Adapter) Statement(ctx context.Context, day time.Time, to io.Writer) error {
	download := channels.Download{Link: a.url + "/statements/" + day.Format(time.DateOnly), Authorize: func(request *http.Request) { a.sign(request, nil) }}
	return download.Read(ctx, a.client, func(csv io.Reader) error { return channels.CopyStatement(to, csv) })
}
