package sim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// A genericCall is in Tollgate's own protocol, which docs/adapters.md defines.
type genericCall struct{ *call }

var genericWords = phrasebook{
	errRefused:     {status: http.StatusBadRequest, code: "not_accepting"},
	errUnfit:       {status: http.StatusUnprocessableEntity, code: "amount_not_taken"},
	errRateLimited: {status: http.StatusTooManyRequests, code: "rate_limited"},
	errNotReady:    {status: http.StatusNotFound, code: "not_ready"},
	errBroken:      {status: http.StatusInternalServerError},
}

var errBadRequest = fail(http.StatusBadRequest, "bad_request", "the call is malformed")

// genericState is an item as it is sent, in answers and callbacks.
type genericState struct {
	Reference string            `json:"reference,omitempty"`
	ID        string            `json:"id,omitempty"`
	Status    string            `json:"status"`
	Amount    int64             `json:"amount,omitzero"`
	Currency  string            `json:"currency,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	Faulty    bool              `json:"faulty,omitzero"`
	Action    map[string]string `json:"action,omitempty"`
}

func genericStateOf(item Item) *genericState {
	s := &genericState{Reference: item.Reference, ID: item.ID, Status: item.Status, Amount: item.Amount, Currency: item.Currency, Faulty: item.Faulty}
	if item.Faulty {
		s.Reason = "processor_unavailable"
	} else if item.Status == declined {
		s.Reason = "declined_by_bank"
	}
	return s
}

// mac is HMAC-SHA256 under the secret, in hex.
func (s *Server) mac(prefix string, body []byte) string {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write([]byte(prefix))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func (s *Server) genericSignature(stamp, subject string, body []byte) string {
	return "t=" + stamp + ",v1=" + s.mac(stamp+"\n"+subject+"\n", body)
}

func (c genericCall) admit() error {
	header := c.header("Channel-Signature")
	stamp, _, _ := strings.Cut(strings.TrimPrefix(header, "t="), ",")
	want := c.genericSignature(stamp, string(c.ctx.Method())+" "+string(c.ctx.Request.Header.RequestURI()), c.ctx.PostBody())
	if _, fresh := c.clockOf(stamp); !fresh || !hmac.Equal([]byte(header), []byte(want)) {
		return fail(http.StatusBadRequest, "bad_signature", "the signature is wrong or old")
	}
	return nil
}

func (c genericCall) act() (any, error) {
	switch {
	case c.is("POST payments"), c.is("POST refunds"):
		return c.create(c.path == "refunds")
	case c.is("POST payments/*/close"):
		item, known := c.find(c.id)
		if !known { // The mark keeps a charge that is still on its way from taking money.
			item = c.draft(c.id, 0, "")
			item.Sends = 0
		}
		if item.Status == pending && !item.isRefund() {
			item = c.close(item)
		}
		return item, nil
	case c.is("GET payments/*"), c.is("GET refunds/*"):
		item, known := c.find(c.id)
		if !known {
			item = Item{Reference: c.id, Status: "not_found"}
		} else if item.isRefund() {
			item = c.askAfter(item)
		}
		return item, nil
	case c.is("GET statements/*"):
		day, rows, err := c.day(c.id, errBadRequest)
		return file{"text/csv; charset=utf-8", func(to io.Writer) { writeGenericStatement(to, rows, day.Location()) }}, err
	}
	return nil, fail(http.StatusBadRequest, "no_such_call", "there is no such call")
}

func (c genericCall) create(isRefund bool) (Item, error) {
	var r struct {
		Reference        string            `json:"reference"`
		PaymentReference string            `json:"payment_reference"`
		OrderNo          string            `json:"order_no"`
		Amount           int64             `json:"amount"`
		Currency         string            `json:"currency"`
		ExpiresAt        time.Time         `json:"expires_at"`
		Description      string            `json:"description"`
		Metadata         map[string]string `json:"metadata"`
		ReturnURL        string            `json:"return_url"`
		CallbackURL      string            `json:"callback_url"`
	}
	if json.Unmarshal(c.ctx.PostBody(), &r) != nil || r.Reference == "" || r.Amount <= 0 || r.Currency == "" ||
		isRefund && r.PaymentReference == "" || !isRefund && r.ExpiresAt.IsZero() {
		return Item{}, errBadRequest
	}
	if item, known := c.resent(r.Reference); known {
		return item, nil
	}
	item := c.draft(r.Reference, r.Amount, r.Currency)
	item.ID, item.CallbackURL = "sim_"+r.Reference, r.CallbackURL
	if !isRefund {
		item.OrderNo, item.Description, item.ReturnURL, item.ExpiresAt = r.OrderNo, r.Description, r.ReturnURL, r.ExpiresAt.UnixMilli()
		item.Scenario = c.scenario(r.Metadata["simulate"], r.Description)
		return c.charge(item)
	}
	item.Refunds = r.PaymentReference
	told, err := c.refund(item, c.chargeOf(&item))
	if errors.Is(err, errUnpaid) || errors.Is(err, errTooMuch) {
		return c.settle(item, declined), nil
	}
	return told, err
}

func (c genericCall) reply(result any, err error) {
	if err != nil {
		p := genericWords.explain(err)
		if p.status == http.StatusInternalServerError {
			c.ctx.Error(p.message, p.status)
		} else {
			c.writeJSON(p.status, genericState{Status: "refused", Reason: p.code})
		}
		return
	}
	item, _ := result.(Item)
	state := genericStateOf(item)
	if item.Status == pending && !item.isRefund() {
		state.Action = map[string]string{"type": "redirect", "url": c.payerLink(item)}
	}
	c.writeJSON(http.StatusOK, state)
}

func (s *Server) genericNotices(e event) []notice {
	body := encode(genericStateOf(e.item))
	signature := s.genericSignature(strconv.FormatInt(s.now().Unix(), 10), "callback", body)
	return []notice{{header: http.Header{"Content-Type": {"application/json"}, "Channel-Signature": {signature}}, body: body}}
}

func writeGenericStatement(to io.Writer, rows []row, zone *time.Location) {
	out := csv.NewWriter(to)
	defer out.Flush()
	_ = out.Write([]string{"type", "reference", "channel_id", "amount", "currency", "fee", "time"})
	for _, r := range rows {
		kind := "payment"
		if r.isRefund() {
			kind = "refund"
		}
		_ = out.Write([]string{kind, r.Reference, r.ID, r.major(r.Amount), r.Currency, r.major(r.Fee), time.UnixMilli(r.statedAt()).In(zone).Format(time.RFC3339)})
	}
}
