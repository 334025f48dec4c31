package ledger

import "tollgate/internal/clock"

// A TransferStatus is where a transfer stands.
type TransferStatus string

// The statuses.
const (
	InTransit TransferStatus = "processing" // It has left the sender, and the receiver's cell has yet to answer.
	Delivered TransferStatus = "succeeded"
	Returned  TransferStatus = "failed"
)

// A Transfer moves money between two users' wallets with one merchant.
type Transfer struct {
	ID        string
	Partition int // The sender's.
	Merchant  string
	User      string
	ToUser    string
	Amount    int64
	Currency  string
	CreatedAt clock.Time
	// Those of the call that made it, so that its idempotency key can be put back with it.
	KeyDigest, Fingerprint string
	// Shortfall is what the wallet lacked, if the transfer had to be booked again after a restore.
	Shortfall int64

	Status  TransferStatus
	Reason  string
	Version int64
	DueAt   clock.Time
}

// An Arrival is the receiver's answer to a transfer, which never changes.
type Arrival struct {
	TransferID string
	Partition  int       // The receiver's.
	Refusal    string    // Empty if the money was taken in.
	Transfer   *Transfer // As it ended, in case the sender's books forget it.
}

// Sent is the entry in the sender's partition.
func (t *Transfer) Sent() Entry {
	return Move(t.Amount-t.Shortfall, t.Currency, Available, Transit).And(t.Shortfall, Shortfall, Transit)
}

// Received is the entry in the receiver's, or in the sender's if the money comes back.
func (t *Transfer) Received() Entry { return Move(t.Amount, t.Currency, Transit, Available) }

// End applies the receiver's answer, and reports whether it was news. Nothing else ends a transfer.
func (t *Transfer) End(answer Arrival) bool {
	if t.Status != InTransit {
		return false
	}
	if t.Status, t.Reason, t.DueAt = Delivered, answer.Refusal, 0; answer.Refusal != "" {
		t.Status = Returned
	}
	t.Version++
	return true
}
