package wechat

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/outbound"
	"tollgate/internal/rsakey"
)

// A result is what any call answers, or any callback holds. It is empty unless WeChat Pay has signed it.
type result struct {
	status     int
	unverified bool // It has the form of an error or a new order, but was not signed with a key that we have.

	Code          string `json:"code"` // Of an error.
	MerchantID    string `json:"mchid"`
	OutTradeNo    string `json:"out_trade_no"`
	TransactionID string `json:"transaction_id"`
	TradeState    string `json:"trade_state"`
	CodeURL       string `json:"code_url"`
	H5URL         string `json:"h5_url"`
	OutRefundNo   string `json:"out_refund_no"`
	RefundID      string `json:"refund_id"`
	Status        string `json:"status"`        // A refund's, in an answer.
	RefundStatus  string `json:"refund_status"` // And in a callback.
	Amount        amount `json:"amount"`
	DownloadURL   string `json:"download_url"`
	HashValue     string `json:"hash_value"`
}

type amount struct {
	Total    int64  `json:"total"` // Not payer_total, which is less after a coupon.
	Refund   int64  `json:"refund,omitzero"`
	Currency string `json:"currency"`
}

func (r *result) ok() bool { return r.status/100 == 2 }

// is reports whether the call failed with one of these codes, which are spelled both with and without underscores.
func (r *result) is(codes ...string) bool {
	bare := func(code string) string { return strings.ReplaceAll(code, "_", "") }
	return r.status/100 == 4 && slices.ContainsFunc(codes, func(code string) bool { return bare(code) == bare(r.Code) })
}

// refusals are the codes of a call that did nothing, whatever it was.
var refusals = []string{"PARAM_ERROR", "SIGN_ERROR", "NO_AUTH", "MCH_NOT_EXISTS", "APPID_MCHID_NOT_MATCH", "FREQUENCY_LIMITED", "RATELIMIT_EXCEEDED"}

// call makes one call. Its observation holds what is true of any call, for the caller to improve on.
func (a *Adapter) call(ctx context.Context, reference, method, path string, payload any) (said result, seen channels.Observation) {
	var body []byte
	var answer outbound.Answer
	err := a.prepare(ctx)
	if err == nil && payload != nil {
		body, err = json.Marshal(payload, json.Deterministic(true))
	}
	if err != nil {
		err = errors.Join(outbound.ErrNotSent, err)
	} else {
		answer, err = a.send(ctx, method, path, body)
	}

	seen = channels.Observation{Outcome: channels.Unknown, Received: answer.Body}
	switch {
	case err != nil:
		seen = channels.Silence(err)
	case answer.Status >= http.StatusInternalServerError:
		seen.Reason = channels.Unusable(answer.Status)
	case a.verify(ctx, answer.Header, answer.Body, a.now()) != nil:
		said.unverified, seen.Reason = misconfigured(answer), "unverified_answer"
	case answer.Status != http.StatusNoContent && json.Unmarshal(answer.Body, &said) != nil:
		said, seen.Reason = result{}, channels.Unusable(answer.Status)
	default:
		said.status, seen.Reason = answer.Status, strings.ToLower(said.Code)
		if said.is(refusals...) {
			seen.Outcome = channels.Refused
		}
	}
	seen.Reference, seen.Sent = reference, bytes.TrimSpace(fmt.Appendf(nil, "%s %s %s", method, path, body))
	return said, seen
}

// misconfigured tells an answer that fails to verify because a key is wrong, as the next one will, from a garbled one
// and from those that WeChat Pay signs badly now and then as a test.
func misconfigured(answer outbound.Answer) bool {
	var claimed result
	return json.Unmarshal(answer.Body, &claimed) == nil && claimed.Code+claimed.CodeURL+claimed.H5URL != "" &&
		!strings.HasPrefix(answer.Header.Get("Wechatpay-Signature"), "WECHATPAY/SIGNTEST/")
}

func (a *Adapter) send(ctx context.Context, method, path string, body []byte) (outbound.Answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.config.URL+path, bytes.NewReader(body))
	if err != nil {
		return outbound.Answer{}, errors.Join(outbound.ErrNotSent, err)
	}
	a.sign(request, body)
	return a.client.Send(request)
}

func (a *Adapter) sign(request *http.Request, body []byte) {
	stamp, nonce := strconv.FormatInt(a.now().Unix(), 10), rand.Text()
	signature := rsakey.Sign(a.config.ours, lines(request.Method, request.URL.RequestURI(), stamp, nonce, string(body)))
	request.Header.Set("Authorization", fmt.Sprintf(`WECHATPAY2-SHA256-RSA2048 mchid=%q,nonce_str=%q,timestamp=%q,serial_no=%q,signature=%q`,
		a.config.MerchantID, nonce, stamp, a.config.serial, signature))
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	if a.config.PublicKeyID != "" {
		request.Header.Set(headerSerial, a.config.PublicKeyID) // It asks for the answer to be signed with that key.
	}
}
