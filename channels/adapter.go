// Package channels says which channel takes a payment, and what every channel's protocol must offer.
//
// An adapter turns a channel's words into an Observation and decides nothing. Its one duty is never to claim
// more than it knows: silence, a 5xx and an unreadable answer are all Unknown.
package channels

import (
	"context"
	"net/http"

	"tollgate/internal/clock"
)

// An Adapter speaks one channel's protocol. Each method makes at most one attempt.
type Adapter interface {
	// Pay starts a charge. The same reference again must not charge again.
	Pay(context.Context, *Charge) Observation
	// Query asks how a charge stands.
	Query(context.Context, *Charge) Observation
	// Close makes a charge unpayable. If the payer got there first, it reports Succeeded.
	Close(context.Context, *Charge) Observation
	// Refund returns money. The same reference again must not return it again.
	Refund(context.Context, *Refund) Observation
	// QueryRefund asks how a refund stands.
	QueryRefund(context.Context, *Refund) Observation
	// Callback verifies and reads a notice from the channel, and gives the answer that will stop it being resent.
	Callback(header http.Header, body []byte, now clock.Time) (Observation, Receipt, error)
}

// A Charge is one attempt to take a payment.
type Charge struct {
	Reference    string // Ours. Alipay and WeChat Pay know a charge by it.
	ChannelID    string // Theirs, once known. Stripe knows a charge only by this.
	OrderNo      string
	Amount       int64
	Currency     string
	Method       string
	Description  string
	Metadata     map[string]string
	PaymentToken string
	ReturnURL    string
	CallbackURL  string
	ExpiresAt    clock.Time // The channel must take no money after this.
	Trace
}

// A Refund returns some of a charge.
type Refund struct {
	Reference       string
	ChannelID       string
	ChargeReference string
	ChargeID        string
	ChargeAmount    int64 // WeChat Pay asks for it.
	Amount          int64
	Currency        string
	CallbackURL     string
	Trace
}

// A Trace ties a channel call to the request that caused it. It is empty for background work.
type Trace struct{ RequestID, Traceparent string }

// An Outcome is what a channel has said of a charge or a refund, or what its silence allows.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Declined  Outcome = "declined"  // It has failed for good.
	Pending   Outcome = "pending"   // The payer or the channel has yet to act.
	Closed    Outcome = "closed"    // It is unpaid, and can no longer be paid.
	NotFound  Outcome = "not_found" // Not final: a send may still be on its way.
	Refused   Outcome = "refused"   // This send did nothing, which says nothing of earlier ones.
	NotSent   Outcome = "not_sent"  // Likewise.
	Unknown   Outcome = "unknown"
)

// An Observation is one word from a channel.
type Observation struct {
	Outcome   Outcome
	Reference string
	ChannelID string
	Amount    int64 // With Currency, as the channel gives them; required with Succeeded.
	Currency  string
	Reason    string  // Why it was declined or refused, or is unknown.
	Action    *Action // With Pending, if the payer must act.

	Sent, Received []byte // The messages, for the record, with no secret in them.
}

// An Action is what the payer must do next.
type Action struct {
	Type string `json:"type"` // "redirect" or "qr_code".
	URL  string `json:"url"`
}

// A Receipt is the answer to a callback.
type Receipt struct {
	ContentType string
	Body        []byte
}
