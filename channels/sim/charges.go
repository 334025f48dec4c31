package sim

import (
	"fmt"
	"html"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"
)

const (
	succeeded = "succeeded"
	declined  = "declined"
	pending   = "pending"
	closed    = "closed"
)

// state is an item as it is sent, in answers and callbacks.
type state struct {
	Reference string            `json:"reference,omitempty"`
	ID        string            `json:"id,omitempty"`
	Status    string            `json:"status"`
	Amount    int64             `json:"amount,omitzero"`
	Currency  string            `json:"currency,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	Action    map[string]string `json:"action,omitempty"`
}

func stateOf(item Item, host string) state {
	s := state{Reference: item.Reference, Status: item.Status, Amount: item.Amount, Currency: item.Currency}
	if item.Amount > 0 {
		s.ID = "sim_" + item.Reference
	}
	if item.Status == declined {
		s.Reason = "declined_by_bank"
	}
	if item.Status == pending && item.Refunds == "" {
		s.Action = map[string]string{"type": "redirect", "url": "http://" + host + "/" + item.Channel + "/payer/" + item.Reference}
	}
	return s
}

type request struct {
	Reference        string            `json:"reference"`
	PaymentReference string            `json:"payment_reference"`
	OrderNo          string            `json:"order_no"`
	Amount           int64             `json:"amount"`
	Currency         string            `json:"currency"`
	ExpiresAt        time.Time         `json:"expires_at"`
	Metadata         map[string]string `json:"metadata"`
	CallbackURL      string            `json:"callback_url"`
}

// begin reads a pay or refund call. If the call is bad, or repeats an earlier one, it is answered already.
func (s *Server) begin(ctx *fasthttp.RequestCtx, channel string) (r request, a answer, answered bool) {
	if json.Unmarshal(ctx.PostBody(), &r) != nil || r.Reference == "" || r.Amount <= 0 {
		return r, answer{refusal: "bad_request"}, true
	}
	if item, known := s.books.find(channel, r.Reference); known {
		item.Sends++
		return r, answer{item: item, err: s.books.save(item)}, true
	}
	return r, answer{item: Item{
		Channel: channel, Reference: r.Reference, Refunds: r.PaymentReference, Status: succeeded,
		Amount: r.Amount, Currency: r.Currency, OrderNo: r.OrderNo, Sends: 1, Scenario: r.Metadata["simulate"], CallbackURL: r.CallbackURL,
		RequestID: string(ctx.Request.Header.Peek("X-Request-Id")), Traceparent: string(ctx.Request.Header.Peek("Traceparent")),
	}}, false
}

func (s *Server) pay(ctx *fasthttp.RequestCtx, channel string) answer {
	r, a, answered := s.begin(ctx, channel)
	if answered {
		return a
	}
	a.item.ExpiresAt = r.ExpiresAt.UnixMilli()
	switch scenario := a.item.Scenario; {
	case scenario == "refuse" || scenario == "refuse:"+channel:
		return answer{refusal: "not_accepting"}
	case s.expired(a.item):
		a.item.Status = closed
	case scenario == "decline":
		a.item.Status = declined
	case scenario == "action" || scenario == "late":
		a.item.Status = pending
	case scenario == "timeout":
		a.silent = true
	}
	if a.err = s.books.save(a.item); a.err == nil && a.item.Scenario == "duplicate_callback" {
		s.callBackAfter(0, a.item)
		s.callBackAfter(0, a.item)
	}
	return a
}

func (s *Server) expired(item Item) bool { return s.now().UnixMilli() >= item.ExpiresAt }

func (s *Server) query(channel, reference string) answer {
	item, _ := s.books.find(channel, reference)
	if item.Status == pending && item.Refunds != "" { // A pending refund ends the first time that it is asked after.
		item.Status = succeeded
		return answer{item: item, err: s.books.save(item)}
	}
	return answer{item: item}
}

// close leaves a mark even for a charge that it has never seen, so that one still on its way takes no money.
func (s *Server) close(channel, reference string) answer {
	item, known := s.books.find(channel, reference)
	if known && item.Status != pending {
		return answer{item: item}
	}
	item.Status = closed
	a := answer{item: item}
	if item.Scenario == "late" {
		item.Status = succeeded
	}
	if a.err = s.books.save(item); a.err == nil && item.Status == succeeded {
		s.callBackAfter(lateBy, item)
	}
	return a
}

func (s *Server) refund(ctx *fasthttp.RequestCtx, channel string) answer {
	r, a, answered := s.begin(ctx, channel)
	if answered {
		return a
	}
	charge, _ := s.books.find(channel, r.PaymentReference)
	scenario := charge.Scenario
	if charge.Status != succeeded || charge.Currency != r.Currency || r.Amount > charge.Amount-charge.Refunded {
		scenario = "refund_decline"
	}
	switch scenario {
	case "refund_decline":
		a.item.Status = declined
		a.err = s.books.save(a.item)
		return a
	case "refund_pending":
		a.item.Status = pending
	case "refund_timeout":
		a.silent = true
	case "refund_fails_late": // Only the first refund, so that it can be tried again.
		charge.Scenario = ""
		failed := a.item
		failed.Status = declined
		if a.err = s.books.save(failed, charge); a.err == nil {
			s.callBackAfter(lateBy, failed)
		}
		return a
	}
	charge.Refunded += r.Amount
	a.err = s.books.save(a.item, charge)
	return a
}

// payerPage stands in for the channel's checkout: GET shows the charge, and POST pays it.
func (s *Server) payerPage(ctx *fasthttp.RequestCtx, channel, reference string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	item, known := s.books.find(channel, reference)
	if !known || item.Refunds != "" {
		ctx.NotFound()
		return
	}
	payable := item.Status == pending && !s.expired(item)
	if payable && ctx.IsPost() {
		item.Status, payable = succeeded, false
		if err := s.books.save(item); err != nil {
			ctx.Error(err.Error(), http.StatusInternalServerError)
			return
		}
		s.callBackAfter(0, item)
	}
	ctx.SetContentType("text/html; charset=utf-8")
	fmt.Fprintf(ctx, "<!doctype html><title>Simulated channel</title><h1>Order %s</h1><p>%d minor units of %s: %s</p>",
		html.EscapeString(item.OrderNo), item.Amount, html.EscapeString(item.Currency), item.Status)
	if payable {
		fmt.Fprint(ctx, `<form method="post"><button>Pay</button></form>`)
	}
}
