// Package channels says which channel takes a payment, and what every channel's protocol must offer.
//
// An adapter turns a channel's words into an Observation and decides nothing. Its one duty is never to claim
// more than it knows: silence, a 5xx and an unreadable answer are all Unknown.
package channels

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/outbound"
)

// An Adapter speaks one channel's protocol. No method sends any call twice.
// Its amounts are in the channel's own Units.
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
	// Statement downloads one day's statement as the channel gives it. The day begins at midnight in the channel's zone.
	// For a day with no activity it may write nothing.
	Statement(ctx context.Context, day time.Time, to io.Writer) error
}

// ErrNoStatementYet means that the channel has not issued the statement. Asking again later may find it.
var ErrNoStatementYet = errors.New("the channel has no statement for that day yet")

// MaxStatement bounds a statement in bytes, also once it is decompressed.
const MaxStatement = 4 << 30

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
	PayerIP      string
	ReturnURL    string
	CallbackURL  string
	CreatedAt    clock.Time // No send was earlier. A channel may forget its idempotency key some time after.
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
	CreatedAt       clock.Time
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
	Unrelated Outcome = "unrelated" // A genuine callback about something that Tollgate does not follow.
)

// An Observation is one word from a channel.
type Observation struct {
	Outcome   Outcome
	Reference string
	ChannelID string
	Amount    int64 // With Currency, as the channel gives them; required with Succeeded.
	Currency  string
	Reason    string  // Why it was declined or refused, or is unknown.
	Faulty    bool    // With Declined: the cause lay with the channel, not with the payer.
	Unfit     bool    // With Refused: the cause lay in this payment, such as its amount or token, not with the channel.
	Action    *Action // With Pending, if the payer must act.

	Sent, Received []byte // The messages, for the record, with no secret in them.
}

// Silence returns all that can be said of a call that got no answer.
func Silence(err error) Observation {
	seen := Observation{Outcome: Unknown, Reason: "connection_lost", Received: []byte(err.Error())}
	if errors.Is(err, outbound.ErrNotSent) {
		seen.Outcome, seen.Reason = NotSent, "unreachable"
	} else if errors.Is(err, context.DeadlineExceeded) {
		seen.Reason = "timeout"
	}
	return seen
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
