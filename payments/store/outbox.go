package store

import (
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/id"
)

// An Outbox is how this process's commits reach the sender of one endpoint's webhooks. While the sender keeps up,
// a delivery is claimed for it in the commit that makes it, which spares two reads and a second commit.
type Outbox struct {
	Room     func() int // For how many the sender has room. It runs on the committer.
	ClaimFor time.Duration
	Claimed  chan Claim    // One that does not fit falls due when its claim ends.
	Due      chan struct{} // Signalled when some were left unclaimed.
}

// A Claim is a delivery that is this process's to send, with its event.
type Claim struct {
	Delivery *Delivery
	Event    *Record
	wasDue   clock.Time
}

// Claim keeps a delivery from other senders for a while, once it is saved.
func (o *Outbox) Claim(d *Delivery, event *Record, now clock.Time) Claim {
	claim := Claim{d, event, d.DueAt}
	d.DueAt = now.Add(o.ClaimFor)
	return claim
}

// Release gives a delivery that was never sent its old place in the queue, unless it has changed hands.
func (tx *Tx) Release(claim Claim) {
	if d := tx.Deliveries.Get(claim.Delivery.ID); d != nil && d.State == Pending && d.DueAt == claim.Delivery.DueAt {
		d.DueAt = claim.wasDue
		tx.Deliveries.Put(d)
	}
}

type enqueued struct {
	outbox *Outbox
	claim  Claim // Zero if the delivery is due at once.
}

// Watch makes an Outbox an endpoint's, until stop is called or another takes its place.
func (s *Store) Watch(merchant, endpoint string, o *Outbox) (stop func()) {
	key := [2]string{merchant, endpoint}
	s.outboxes.Store(key, o)
	return func() { s.outboxes.CompareAndDelete(key, o) }
}

// Enqueue puts an event in the outbox of one of its merchant's endpoints.
func (tx *Tx) Enqueue(event *Record, endpoint string, now clock.Time) {
	d := &Delivery{
		ID: id.Delivery.New(event.Partition, now), Partition: event.Partition, EventID: event.ID,
		Merchant: event.Merchant, Endpoint: endpoint, State: Pending, DueAt: now,
	}
	if watched, ok := tx.store.outboxes.Load([2]string{event.Merchant, endpoint}); ok {
		e, before := enqueued{outbox: watched.(*Outbox)}, len(tx.enqueued)
		if before < e.outbox.Room() { // Other endpoints' are counted too, which errs on the safe side.
			e.claim = e.outbox.Claim(d, event, now)
		}
		tx.enqueued = append(tx.enqueued, e)
		tx.undo = append(tx.undo, func() { tx.enqueued = tx.enqueued[:before] })
	}
	tx.Deliveries.Put(d)
}

// announce hands what has been committed to its senders, and waits for none.
func (tx *Tx) announce() {
	for _, e := range tx.enqueued {
		if e.claim.Delivery != nil {
			offer(e.outbox.Claimed, e.claim)
		} else {
			offer(e.outbox.Due, struct{}{})
		}
	}
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}
