// Package cases holds what is known of each difference from a channel, and the rules that open and close it.
// It has no clock and no database.
//
// A case keeps its evidence, and its class and state always follow from that. So evidence may come twice, or in any order.
package cases

import (
	"reflect"
	"slices"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
)

// A State is where a case stands.
type State string

// The states. Only the first needs anybody.
const (
	Open     State = "open"
	Resolved State = "resolved" // By an operator.
	Closed   State = "closed"   // By later evidence.
	Listed   State = "listed"   // A dispute, or another row that is no order.
	Carried  State = "carried"  // It may yet be on another day's statement.
	Agreed   State = "agreed"   // It was on another day's, or its fee has been put right.
)

// States lists them.
var States = []State{Open, Resolved, Closed, Listed, Carried, Agreed}

// Priorities lists those of an open case, the gravest first.
var Priorities = []string{"P0", "P1", "P2", "P3"}

// A Case is one reference at one channel that did not simply agree. Its slices are never changed in place.
type Case struct {
	ID        string `json:"id"`
	Partition int    `json:"partition"`
	Position  string `json:"position"` // Orders lists, newest first.
	Channel   string `json:"channel"`
	Reference string `json:"reference"`
	Stray     bool   `json:"stray,omitzero"` // It can have no counterpart, whatever its reference names.
	PaymentID string `json:"payment_id,omitzero"`
	Merchant  string `json:"merchant,omitzero"`

	State State `json:"state"`
	Finding
	OpenedAt clock.Time `json:"opened_at"`
	EndedAt  clock.Time `json:"ended_at,omitzero"`
	Owner    string     `json:"owner,omitzero"`
	Notes    []Note     `json:"notes,omitempty"`
	Proposal *Proposal  `json:"proposal,omitzero"`

	Ours        *statement.Row `json:"ours"` // Its time is when it succeeded, if it ever did.
	Doubt       *Doubt         `json:"doubt,omitzero"`
	Shortfall   *Shortfall     `json:"shortfall,omitzero"`
	Statements  Statements     `json:"statements,omitzero"`
	Adjustments []Adjustment   `json:"adjustments,omitempty"`
	Accepted    Finding        `json:"accepted,omitzero"` // What the statements showed when an operator resolved it.
}

// A Finding is a difference, in words that change whenever the difference does.
type Finding struct {
	Class    string `json:"class,omitzero"`
	Priority string `json:"priority,omitzero"`
	Why      string `json:"why,omitzero"`
}

// A Doubt is what the channel's messages, or its silence, have raised.
type Doubt struct {
	Finding
	Amount   int64  `json:"amount,omitzero"` // As the message had them.
	Currency string `json:"currency,omitzero"`
	Accepted bool   `json:"accepted,omitzero"` // By an operator.
}

// A Shortfall is what a wallet lacked when a transfer that a restore had forgotten was booked again.
// Its case has no channel, and the transfer's id for a reference.
type Shortfall struct {
	User     string `json:"user"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

// Statements is what the statements imported so far say.
type Statements struct {
	Lines   []Line `json:"lines,omitempty"`
	OwnDay  string `json:"own_day,omitzero"` // When it succeeded, by our record.
	Matched bool   `json:"matched,omitzero"` // That of our own day had a row that agreed, and so was not kept.
	Absent  bool   `json:"absent,omitzero"`  // That of our own day had none.
	Overdue bool   `json:"overdue,omitzero"` // And all that might list it are in.
	// The days whose statements bear on it.
	FirstDay string `json:"first_day,omitzero"`
	LastDay  string `json:"last_day,omitzero"`
	// The differences of fee that are posted with no operator.
	LeastFee int64 `json:"least_fee,omitzero"`
	MostFee  int64 `json:"most_fee,omitzero"`
}

// A Line is a row of one day's statement.
type Line struct {
	Day string `json:"day"`
	statement.Row
	Repeat bool `json:"repeat,omitzero"` // Its statement had the reference before.
}

// An Adjustment is an entry that brings the books into line with a channel.
type Adjustment struct {
	Merchant string `json:"merchant,omitzero"` // Who gains or bears it. With none, the platform does.
	Amount   int64  `json:"amount"`            // What the channel holds beyond what the books say; negative if less.
	Fee      int64  `json:"fee"`               // What it kept beyond what they say.
	Currency string `json:"currency"`
	Approver string `json:"approver,omitzero"` // Empty if it was automatic.
}

// Account returns the one that the case's adjustments put right.
func (c *Case) Account() ledger.Account {
	if c.Shortfall != nil {
		return ledger.Shortfall
	}
	return ledger.Channel(c.Channel)
}

// Entry returns what an adjustment of the case moves.
func (c *Case) Entry(a Adjustment) ledger.Entry {
	party := ledger.Platform
	if a.Merchant != "" {
		party = ledger.Merchant(a.Merchant)
	}
	return ledger.Move(a.Amount, a.Currency, c.Account(), party).And(a.Fee, party, ledger.Fees(c.Channel))
}

// A Resolution is how an operator ends a case. With only a reason, it accepts the difference as it is.
type Resolution struct {
	Reason   string `json:"reason"`
	Outcome  string `json:"outcome,omitzero"` // "succeeded" or "failed": what became of the payment or refund.
	Amount   int64  `json:"amount,omitzero"`  // These are as in an Adjustment.
	Fee      int64  `json:"fee,omitzero"`
	Currency string `json:"currency,omitzero"`
	Merchant string `json:"merchant,omitzero"` // By default the payment's.
	Platform bool   `json:"platform,omitzero"` // In place of a merchant.
}

// Adjusts reports whether it posts an adjustment.
func (r *Resolution) Adjusts() bool { return r.Amount != 0 || r.Fee != 0 }

// A Proposal is a resolution that waits for a second person.
type Proposal struct {
	ID string     `json:"id"`
	By string     `json:"by"`
	At clock.Time `json:"at"`
	Resolution
}

// A Note is a line of a case's history.
type Note struct {
	At   clock.Time `json:"at"`
	By   string     `json:"by"`
	Text string     `json:"text"`
}

const maxNotes = 200

// Note adds a note. The journal keeps those that no longer fit.
func (c *Case) Note(by, text string, now clock.Time) {
	c.Notes = append(slices.Clip(c.Notes[max(0, len(c.Notes)+1-maxNotes):]), Note{now, by, text})
}

// NeedsApproval reports whether money moves by a resolution, or is at stake in the case. It is at P1 too:
// a success that the channel denies, or has never confirmed, may be money that never came.
func (c *Case) NeedsApproval(r *Resolution) bool {
	return r.Outcome != "" || r.Adjusts() || c.Priority == "P0" || c.Priority == "P1"
}

// Pending returns the proposal of that id, so that nobody approves one that they have not seen.
func (c *Case) Pending(proposalID string) (*Proposal, error) {
	if c.Proposal == nil || c.Proposal.ID != proposalID {
		return nil, problem.InvalidState.New("that is not the case's proposal; it has been decided, or the evidence has changed")
	}
	return c.Proposal, nil
}

// Repeats reports whether a resolution would only post again what has ended the case.
func (c *Case) Repeats(r *Resolution) bool {
	if c.State == Open || c.State == Listed {
		return false
	}
	for _, a := range slices.Backward(c.Adjustments) {
		if a.Approver != "" {
			return a == Adjustment{r.Merchant, r.Amount, r.Fee, r.Currency, a.Approver}
		}
	}
	return false
}

// SameEvidence reports whether two states of a case agree in all that a proposal may rest on.
func (c *Case) SameEvidence(other *Case) bool {
	sameRow := func(a, b statement.Row) bool {
		a.Line, b.Line = 0, 0 // A corrected statement may have moved it.
		return a == b
	}
	return reflect.DeepEqual(c.Ours, other.Ours) && slices.EqualFunc(c.rows(), other.rows(), sameRow)
}

// Accept ends the case as the operator saw it. Any other difference, left by the resolution or found later, opens it again.
func (c *Case) Accept(now clock.Time) {
	if c.Doubt != nil {
		accepted := *c.Doubt
		accepted.Accepted, c.Doubt = true, &accepted
	}
	if c.difference() == c.Finding {
		c.Accepted = c.Finding
	}
	c.State, c.EndedAt, c.Proposal = Resolved, now, nil
}

// Currency returns the one that the case is in, if it has any.
func (c *Case) Currency() string {
	switch {
	case c.Ours != nil:
		return c.Ours.Currency
	case len(c.Statements.Lines) > 0:
		return c.Statements.Lines[0].Currency
	case c.Shortfall != nil:
		return c.Shortfall.Currency
	case c.Doubt != nil:
		return c.Doubt.Currency
	case len(c.Adjustments) > 0:
		return c.Adjustments[0].Currency
	default:
		return ""
	}
}
