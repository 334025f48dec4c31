package store

import (
	"errors"
	"iter"

	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
)

// Whatever is unfinished is due at some time. So these reads go by the indexes that background work has already:
// they cost the write path nothing, and grow with the backlog but not with history.

// An Unfinished is a payment, refund or transfer whose outcome is open.
type Unfinished struct {
	ID       string
	Amount   int64
	Currency string
	Attempts []lifecycle.Attempt // Of a payment.
}

// Views, which are only read.
var (
	unfinishedPayments = newTable("payments", "id", "amount currency attempts", "", func(u *Unfinished) []any {
		return []any{&u.ID, &u.Amount, &u.Currency, &u.Attempts}
	})
	unfinishedRefunds   = newTable("refunds", "id", "amount currency", "", (*Unfinished).fields)
	unfinishedTransfers = newTable("transfers", "id", "amount currency", "", (*Unfinished).fields)
)

func (u *Unfinished) fields() []any { return []any{&u.ID, &u.Amount, &u.Currency} }

func (r *Reader) unfinished(t *table[Unfinished]) iter.Seq2[*Unfinished, error] {
	return scan(r, t, "due_at > 0 AND "+r.ours(t.name)+"status = 'processing'")
}

// UnfinishedPayments yields the payments whose outcome is unknown.
func (r *Reader) UnfinishedPayments() iter.Seq2[*Unfinished, error] {
	return r.unfinished(unfinishedPayments)
}

// UnfinishedRefunds yields the refunds whose outcome is unknown.
func (r *Reader) UnfinishedRefunds() iter.Seq2[*Unfinished, error] {
	return r.unfinished(unfinishedRefunds)
}

// UnfinishedTransfers yields the transfers that the receiver's cell has yet to answer.
func (r *Reader) UnfinishedTransfers() iter.Seq2[*Unfinished, error] {
	return r.unfinished(unfinishedTransfers)
}

// Owed returns the slices of every merchant's surplus that are not empty.
func (r *Reader) Owed() ([]*ledger.Slice, error) {
	prefix := string(ledger.Owed(""))
	return list(r, sliceTable, "balance <> 0 AND "+r.ours("accounts")+"slice > $1 AND slice < $2", prefix, prefix+last)
}

// A DeliveryCount is how many of a merchant's webhooks are in one state.
type DeliveryCount struct {
	Merchant string
	Count    int
	OldestID string
}

// WaitingDeliveries counts each merchant's webhooks that are yet to be delivered.
func (r *Reader) WaitingDeliveries() ([]DeliveryCount, error) { return r.countDeliveries("due_at > 0") }

// DeadDeliveries counts each merchant's dead letters.
func (r *Reader) DeadDeliveries() ([]DeliveryCount, error) {
	return r.countDeliveries("state = 'dead'")
}

func (r *Reader) countDeliveries(condition string) (counts []DeliveryCount, err error) {
	err = r.each(func(values []any) error {
		var c DeliveryCount
		err := errors.Join(decode(&c.Merchant, values[0]), decode(&c.Count, values[1]), decode(&c.OldestID, values[2]))
		counts = append(counts, c)
		return err
	}, "SELECT merchant, count(*), min(id) FROM deliveries WHERE merchant > '' AND "+r.ours("deliveries")+condition+" GROUP BY merchant")
	return counts, err
}
