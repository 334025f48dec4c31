package sim

import (
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

const stripeVersion = "2026-05-27.dahlia"

// The prefixes of ids, which also name the kinds of object.
const (
	intentID      = "pi_"
	sessionID     = "cs_test_"
	chargeID      = "ch_"
	refundID      = "re_"
	transactionID = "txn_"
)

// has reports whether an item shows as a kind of object. A Checkout session has no intent until its payer comes.
func (i *Item) has(prefix string) bool {
	switch prefix {
	case transactionID:
		return i.Status == succeeded
	case refundID:
		return i.isRefund()
	case sessionID:
		return i.Details.Hosted
	case chargeID:
		return !i.isRefund() && (i.Status == succeeded || i.Status == declined)
	}
	return !i.isRefund() && (!i.Details.Hosted || !i.Unseen)
}

// stripeID is null if the item has no such object.
func (i *Item) stripeID(prefix string) any {
	if !i.has(prefix) {
		return nil
	}
	return prefix + i.key()
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (c *stripeCall) render(prefix string, item Item) object {
	return stripeObject(prefix, item, c.payerLink(item))
}

// stripeObject shows an item as one kind of object. With no link for the payer, a pending intent is processing.
func stripeObject(prefix string, item Item, payerLink string) object {
	d, isPaid := item.Details, item.Status == succeeded
	o := object{"id": prefix + item.key(), "created": item.CreatedAt / 1000, "currency": strings.ToLower(item.Currency), "metadata": d.Metadata}
	// named gives the item's status in this object's words.
	named := func(ifPending, ifSucceeded, ifDeclined, ifClosed string) string {
		return map[string]string{pending: ifPending, succeeded: ifSucceeded, declined: ifDeclined, closed: ifClosed}[item.Status]
	}
	switch prefix {
	case sessionID:
		o["object"], o["mode"], o["livemode"], o["metadata"] = "checkout.session", "payment", false, d.SessionMetadata
		o["status"], o["payment_status"] = named("open", "complete", "complete", "expired"), named("unpaid", "paid", "unpaid", "unpaid")
		o["amount_total"], o["amount_subtotal"], o["expires_at"] = item.Amount, item.Amount, item.ExpiresAt/1000
		o["payment_intent"], o["client_reference_id"], o["success_url"] = item.stripeID(intentID), orNull(d.Passback), item.ReturnURL
		o["url"] = orNull(named(payerLink, "", "", ""))
	case intentID:
		o["object"], o["livemode"], o["amount"], o["amount_received"] = "payment_intent", false, item.Amount, 0
		o["description"], o["latest_charge"] = orNull(item.Description), item.stripeID(chargeID)
		o["status"], o["next_action"], o["last_payment_error"] = named("processing", "succeeded", "requires_payment_method", "canceled"), nil, nil
		switch {
		case isPaid:
			o["amount_received"] = item.Amount
		case item.Status == declined:
			o["last_payment_error"] = stripeDecline(item)
		case item.Status == closed:
			o["cancellation_reason"] = orNull(d.CancelReason)
		case item.Unseen && d.HasCard:
			o["status"] = "requires_confirmation"
		case item.Unseen:
			o["status"] = "requires_payment_method"
		case payerLink != "" && item.needsPayer():
			o["status"] = "requires_action"
			o["next_action"] = object{"type": "redirect_to_url", "redirect_to_url": object{"url": payerLink, "return_url": orNull(item.ReturnURL)}}
		}
	case chargeID:
		o["object"], o["livemode"], o["status"], o["paid"] = "charge", false, named("", "succeeded", "failed", ""), isPaid
		o["amount"], o["amount_refunded"], o["refunded"] = item.Amount, item.Refunded, item.Refunded == item.Amount
		o["payment_intent"], o["balance_transaction"] = item.ID, item.stripeID(transactionID)
	case refundID:
		o["object"], o["amount"], o["status"] = "refund", item.Amount, named("pending", "succeeded", "failed", "")
		o["payment_intent"], o["charge"], o["balance_transaction"] = intentID+d.Charge, chargeID+d.Charge, item.stripeID(transactionID)
		o["failure_reason"] = orNull(named("", "", "declined", ""))
	case transactionID:
		delete(o, "metadata")
		o["object"], o["created"] = "balance_transaction", item.CompletedAt/1000
		o["amount"], o["fee"], o["net"] = item.gross(), item.Fee, item.gross()-item.Fee
	}
	return o
}

func (i *Item) needsPayer() bool { return i.Scenario == action || i.Scenario == late }

// gross is the amount, negative for a refund.
func (i *Item) gross() int64 {
	if i.isRefund() {
		return -i.Amount
	}
	return i.Amount
}

func stripeDecline(item Item) object {
	code, reason := "card_declined", "insufficient_funds"
	if item.Faulty {
		code, reason = "processing_error", "processing_error"
	}
	return object{"type": "card_error", "code": code, "decline_code": reason, "message": "the card was declined", "charge": chargeID + item.key()}
}

// A cardError is the result of a confirmation that was declined: the intent.
type cardError object

func stripeAnswer(result any, err error) (status int, body any) {
	if intent, isDecline := result.(cardError); isDecline && err == nil {
		why, _ := intent["last_payment_error"].(object)
		why = maps.Clone(why)
		why["payment_intent"] = intent
		return http.StatusPaymentRequired, object{"error": why}
	}
	if err == nil {
		return http.StatusOK, result
	}
	p := stripeWords.explain(err)
	why := object{"type": "invalid_request_error", "message": p.message}
	switch {
	case p.status == http.StatusInternalServerError:
		why["type"] = "api_error"
	case p.code == "idempotency_error":
		why["type"] = p.code
	case p.code != "":
		why["code"] = p.code
	}
	if p.param != "" {
		why["param"] = p.param
	}
	return p.status, object{"error": why}
}

var expandable = regexp.MustCompile(`^(data\.)?((payment_intent|latest_charge|charge|balance_transaction)(\.|$)){1,4}$`)

// expand replaces the ids along a path with their objects.
func (c *stripeCall) expand(value any, path string) {
	field, rest, _ := strings.Cut(path, ".")
	switch v := value.(type) {
	case []object:
		for _, o := range v {
			c.expand(o, path)
		}
	case object:
		if id, isID := v[field].(string); isID {
			if o, found := c.resolve(id); found {
				v[field] = o
			}
		}
		if rest != "" {
			c.expand(v[field], rest)
		}
	}
}

func (c *stripeCall) resolve(id string) (object, bool) {
	prefix := id[:strings.LastIndexByte(id, '_')+1]
	item, err := c.lookUp(prefix, id)
	if err != nil {
		return nil, false
	}
	return c.render(prefix, item), true
}

// stripeEvents has the type of event for each kind of object and status.
var stripeEvents = map[string]map[string]string{
	sessionID: {succeeded: "checkout.session.completed", declined: "checkout.session.async_payment_failed", closed: "checkout.session.expired"},
	intentID: {
		pending: "payment_intent.processing", succeeded: "payment_intent.succeeded",
		declined: "payment_intent.payment_failed", closed: "payment_intent.canceled",
	},
	refundID: {succeeded: "refund.updated", declined: "refund.failed"},
}

func (s *Server) stripeNotices(e event) (notices []notice) {
	now := s.now().Unix()
	for _, prefix := range []string{sessionID, intentID, refundID} {
		kind := stripeEvents[prefix][e.item.Status]
		if kind == "" || !e.item.has(prefix) {
			continue
		}
		body := encode(object{
			"id": "evt_" + digest(e.item.key(), kind)[:24], "object": "event", "type": kind, "api_version": stripeVersion, "livemode": false,
			"created": max(e.item.CreatedAt, e.item.CompletedAt) / 1000, "data": object{"object": stripeObject(prefix, e.item, "")},
		})
		stamp := strconv.FormatInt(now, 10)
		notices = append(notices, notice{body: body, header: http.Header{
			"Content-Type": {"application/json; charset=utf-8"}, "Stripe-Signature": {"t=" + stamp + ",v1=" + s.mac(stamp+".", body)},
		}})
	}
	return notices
}
