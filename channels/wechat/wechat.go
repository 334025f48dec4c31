// Package wechat speaks WeChat Pay's API v3, with its public key or with its platform certificates.
package wechat

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/outbound"
)

// An Adapter calls WeChat Pay as one merchant.
type Adapter struct {
	config *Config
	client *outbound.Client
	now    func() time.Time
	keys   keyring
}

// New returns the adapter for a checked config. It downloads nothing until it is used.
func New(config *Config, now func() time.Time) *Adapter {
	return &Adapter{config: config, client: outbound.New(&config.Trust), now: now, keys: keyring{turn: make(chan struct{}, 1)}}
}

const (
	orders       = "/v3/pay/transactions/"
	refunds      = "/v3/refund/domestic/refunds"
	longestTitle = 127
	payError     = "PAYERROR"
	noOrder      = "ORDER_NOT_EXIST"
	// callbackPatience leaves time to answer within the five seconds that WeChat Pay waits.
	callbackPatience = 3 * time.Second
)

type object = map[string]any

// Pay implements channels.Adapter. A repeat voids the code that an earlier one gave.
func (a *Adapter) Pay(ctx context.Context, c *channels.Charge) channels.Observation {
	order := object{
		"appid": a.config.AppID, "mchid": a.config.MerchantID, "out_trade_no": c.Reference, "description": c.Title(longestTitle),
		"amount": amount{Total: c.Amount, Currency: c.Currency}, "notify_url": c.CallbackURL,
		"time_expire": c.ExpiresAt.Std().In(channels.China.Location()).Format(time.RFC3339),
	}
	if a.config.Product == h5 {
		payer, err := netip.ParseAddr(c.PayerIP)
		if err != nil {
			return channels.Observation{Outcome: channels.Refused, Reference: c.Reference, Reason: "payer_ip_missing", Unfit: true}
		}
		order["scene_info"] = object{"payer_client_ip": payer, "h5_info": object{"type": "Wap"}}
	}
	said, seen := a.call(ctx, c.Reference, http.MethodPost, orders+a.config.Product, order)
	switch {
	case said.ok() && said.CodeURL+said.H5URL != "":
		seen.Outcome, seen.ChannelID, seen.Action = channels.Pending, c.Reference, said.action(c.ReturnURL)
	case said.unverified: // Whatever became of the call, no payer has its code.
		seen.Outcome = channels.Refused
	case said.is("ORDER_PAID", "ORDER_CLOSED", "OUT_TRADE_NO_USED"):
		return a.Query(ctx, c).After(seen)
	case said.is("PARAM_ERROR", "INVALID_REQUEST"):
		seen.Outcome, seen.Unfit = channels.Refused, true
	case said.is("ACCOUNT_ERROR", "RULE_LIMIT", "TRADE_ERROR"):
		seen.Outcome = channels.Refused
	}
	return seen
}

func (r *result) action(returnURL string) *channels.Action {
	if r.H5URL == "" {
		return &channels.Action{Type: "qr_code", URL: r.CodeURL}
	}
	action := &channels.Action{Type: "redirect", URL: r.H5URL}
	if returnURL != "" && strings.Contains(r.H5URL, "?") {
		action.URL += "&redirect_url=" + url.QueryEscape(returnURL)
	}
	return action
}

// Query implements channels.Adapter. An order may still be payable after an error, so it is declined only once it is closed.
func (a *Adapter) Query(ctx context.Context, c *channels.Charge) channels.Observation {
	state, seen := a.query(ctx, c)
	if state != payError {
		return seen
	}
	if seen = a.Close(ctx, c).After(seen); seen.Outcome == channels.Closed {
		seen.Outcome, seen.Reason = channels.Declined, "pay_error"
	}
	return seen
}

func (a *Adapter) query(ctx context.Context, c *channels.Charge) (state string, _ channels.Observation) {
	said, seen := a.call(ctx, c.Reference, http.MethodGet, orders+"out-trade-no/"+c.Reference+"?mchid="+a.config.MerchantID, nil)
	switch {
	case said.is(noOrder):
		seen.Outcome = channels.NotFound
	case !said.ok() || said.OutTradeNo != c.Reference:
		return "", seen
	case said.TradeState == "NOTPAY":
		seen.Outcome = c.Unpaid(a.now())
	default:
		said.readOrder(&seen)
	}
	return said.TradeState, seen
}

func (r *result) readOrder(seen *channels.Observation) {
	switch r.TradeState {
	case "SUCCESS", "REFUND": // It was paid, whatever has become of the refund.
		seen.Outcome, seen.ChannelID = channels.Succeeded, r.TransactionID
		seen.Amount, seen.Currency = r.Amount.Total, cmp.Or(r.Amount.Currency, channels.Yuan)
	case "CLOSED", "REVOKED":
		seen.Outcome = channels.Closed
	case "NOTPAY", "USERPAYING", payError:
		seen.Outcome = channels.Pending
	default:
		seen.Outcome, seen.Reason = channels.Unknown, "unreadable"
	}
}

// Close implements channels.Adapter.
func (a *Adapter) Close(ctx context.Context, c *channels.Charge) channels.Observation {
	said, seen := a.call(ctx, c.Reference, http.MethodPost, orders+"out-trade-no/"+c.Reference+"/close", object{"mchid": a.config.MerchantID})
	switch {
	case said.status == http.StatusNoContent:
		seen.Outcome = channels.Closed
	case said.is(noOrder):
		seen.Outcome = channels.NotFound
	case said.status/100 == 4 && seen.Outcome != channels.Refused: // It is paid, or closed already.
		_, found := a.query(ctx, c)
		return found.After(seen)
	}
	return seen
}

// Refund implements channels.Adapter.
func (a *Adapter) Refund(ctx context.Context, r *channels.Refund) channels.Observation {
	refund := object{"out_trade_no": r.ChargeReference, "out_refund_no": r.Reference, "amount": amount{r.ChargeAmount, r.Amount, r.Currency}}
	if r.CallbackURL != "" {
		refund["notify_url"] = r.CallbackURL
	}
	said, seen := a.call(ctx, r.Reference, http.MethodPost, refunds, refund)
	if said.is("NOT_ENOUGH", "USER_ACCOUNT_ABNORMAL", "RESOURCE_NOT_EXISTS", "INVALID_REQUEST") {
		seen.Outcome = channels.Refused
	}
	said.readRefund(&seen)
	return seen
}

// QueryRefund implements channels.Adapter.
func (a *Adapter) QueryRefund(ctx context.Context, r *channels.Refund) channels.Observation {
	said, seen := a.call(ctx, r.Reference, http.MethodGet, refunds+"/"+r.Reference, nil)
	if said.is("RESOURCE_NOT_EXISTS") {
		seen.Outcome = channels.NotFound
	}
	said.readRefund(&seen)
	return seen
}

// readRefund reads the state of the refund that was asked about, if that is what this is.
func (r *result) readRefund(seen *channels.Observation) {
	if r.Code != "" || r.OutRefundNo != seen.Reference {
		return
	}
	seen.ChannelID, seen.Amount, seen.Currency = r.RefundID, r.Amount.Refund, cmp.Or(r.Amount.Currency, channels.Yuan)
	switch cmp.Or(r.Status, r.RefundStatus) {
	case "SUCCESS":
		seen.Outcome = channels.Succeeded
	case "PROCESSING":
		seen.Outcome = channels.Pending
	case "ABNORMAL": // The money has left the merchant, who must say in WeChat Pay's console where it is to go.
		seen.Outcome, seen.Reason = channels.Pending, "abnormal"
	case "CLOSED":
		seen.Outcome, seen.Reason = channels.Declined, "refund_closed"
	default:
		seen.Outcome, seen.Reason = channels.Unknown, "unreadable"
	}
}

// Callback implements channels.Adapter. It records the notice decrypted, since nobody could read it otherwise.
func (a *Adapter) Callback(header http.Header, body []byte, now clock.Time) (channels.Observation, channels.Receipt, error) {
	event, content, err := a.openNotice(header, body, now.Std())
	if err != nil {
		return channels.Observation{}, channels.Receipt{}, err
	}
	seen := channels.Observation{Outcome: channels.Unrelated, Received: fmt.Appendf(nil, "%s %s", event, content)}
	var said result
	switch subject, _, _ := strings.Cut(event, "."); {
	case subject != "TRANSACTION" && subject != "REFUND":
	case json.Unmarshal(content, &said) != nil:
		seen.Outcome, seen.Reason = channels.Unknown, "unreadable"
	case said.MerchantID != a.config.MerchantID:
	case subject == "REFUND":
		seen.Reference = said.OutRefundNo
		said.readRefund(&seen)
	default:
		seen.Reference = said.OutTradeNo
		said.readOrder(&seen)
	}
	return seen, channels.Receipt{ContentType: "application/json", Body: []byte(`{"code":"SUCCESS"}`)}, nil
}

func (a *Adapter) openNotice(header http.Header, body []byte, now time.Time) (event string, content []byte, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), callbackPatience)
	defer cancel()
	if err := a.verify(ctx, header, body, now); err != nil {
		return "", nil, err
	}
	var notice struct {
		Event    string `json:"event_type"`
		Resource sealed `json:"resource"`
	}
	if err := json.Unmarshal(body, &notice); err != nil {
		return "", nil, err
	}
	content, err = a.open(notice.Resource)
	return notice.Event, content, err
}

// Statement implements channels.Adapter. It writes the trade bill decompressed, which is what its hash covers.
func (a *Adapter) Statement(ctx context.Context, day time.Time, to io.Writer) error {
	said, seen := a.call(ctx, "", http.MethodGet, "/v3/bill/tradebill?bill_date="+day.Format(time.DateOnly)+"&bill_type=ALL&tar_type=GZIP", nil)
	switch {
	case said.is("NO_STATEMENT_EXIST"):
		return nil
	case said.is("STATEMENT_CREATING"):
		return channels.ErrNoStatementYet
	case !said.ok():
		return fmt.Errorf("ask WeChat Pay for the statement: %s", seen.Reason)
	}
	link, err := channels.StatementLink(said.DownloadURL, a.config.URL, "mch.weixin.qq.com") // It lasts 30 seconds.
	if err != nil {
		return err
	}
	download := channels.Download{Link: link, Authorize: func(request *http.Request) { a.sign(request, nil) }}
	return download.Read(ctx, a.client, func(file io.Reader) error { return unpack(to, file, said.HashValue) })
}

func unpack(to io.Writer, file io.Reader, signedHash string) error {
	bill, err := gzip.NewReader(file)
	if err != nil {
		return fmt.Errorf("download the statement: %w", err)
	}
	hash := sha1.New()
	if err := channels.CopyStatement(io.MultiWriter(to, hash), bill); err != nil {
		return err
	}
	if !strings.EqualFold(hex.EncodeToString(hash.Sum(nil)), signedHash) { // The download itself is unsigned.
		return errors.New("the statement does not have the hash that WeChat Pay signed")
	}
	return nil
}
