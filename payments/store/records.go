package store

import (
	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/risk"
)

// A Usage is how much of a channel's daily cap this cell has used. Local's lock guards it.
type Usage struct {
	Channel, Currency, Day string
	Amount                 int64
}

// A Record is one line of a partition's journal.
type Record struct {
	ID        string
	Partition int
	Seq       int64 // From 1, with no gaps.
	At        clock.Time
	Type      string
	Merchant  string
	User      string
	ObjectID  string
	Object    string // JSON.
	Operator  string
	KeyID     string
	RequestID string
	Origin    string // The caller's address and device, sealed.
	Was       string // The object's status before.
	Risk      *risk.Decision
	Entry     ledger.Entry
	// If the entry touches the user's wallet: the balance after it, and the Seq of the wallet's entry before.
	Available, Held, Previous int64

	Hash string
}

// ActionPrefix starts the Type of a record that is for operators, mostly of what one did. Every other record is an event.
const ActionPrefix = "operator."

// RiskRefusal is the Type of the record of a movement that the risk checks did not allow.
const RiskRefusal = ActionPrefix + "risk_refusal"

// A Receipt is what was done under an idempotency key: an object made, or a refusal.
type Receipt struct {
	Digest      string
	Partition   int
	Fingerprint string
	ObjectID    string
	Refusal     *problem.Problem
}

// An Exchange is one message to a channel with its answer, or one callback.
type Exchange struct {
	ID             string
	Partition      int
	At             clock.Time
	PaymentID      string
	Reference      string
	Channel        string
	Source         string
	Outcome        string
	Mismatch       string
	Sent, Received []byte // Sealed.
}

// A DeliveryState is where a webhook stands.
type DeliveryState string

// The states.
const (
	Pending   DeliveryState = "pending"
	Delivered DeliveryState = "delivered"
	Dead      DeliveryState = "dead"   // Its retries have run out.
	Resent    DeliveryState = "resent" // It was dead, and another has taken its place.
)

// A Delivery is one event on its way to one endpoint.
type Delivery struct {
	ID        string        `json:"id"`
	Partition int           `json:"partition"`
	EventID   string        `json:"event_id"`
	Merchant  string        `json:"merchant"`
	Endpoint  string        `json:"endpoint"`
	State     DeliveryState `json:"state"`
	Attempts  int           `json:"attempts"`
	Result    string        `json:"last_result"`
	DueAt     clock.Time    `json:"due_at,omitzero"`
}

// A Note is a small document with a name, such as the operators' controls.
type Note struct {
	Name      string
	Partition int
	Body      string // JSON.
}

// An order names its live or paid payment.
type order struct{ merchant, orderNo, user, paymentID string }
