package payments

import (
	"cmp"
	"slices"

	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/store"
)

const resendAtOnce = 256

// A ResendRequest names events to send again: one, those of a span of time, or the dead letters.
type ResendRequest struct {
	Event    string     `json:"event,omitempty"`
	From     clock.Time `json:"from,omitzero"`
	To       clock.Time `json:"to,omitzero"` // Not included.
	Dead     bool       `json:"dead,omitzero"`
	Endpoint string     `json:"endpoint,omitempty"` // All that subscribe, if empty.
	Cursor   string     `json:"cursor,omitempty"`   // From the last answer.
}

// A ResendResult says how far a resend got.
type ResendResult struct {
	Queued     int    `json:"queued"`
	NextCursor string `json:"next_cursor,omitempty"` // If set, there is more: ask again with it.
}

// Resend queues some of a merchant's events again, for an operator. They keep their ids, so receivers can tell repeats.
func (c *Core) Resend(caller *Caller, merchant string, r ResendRequest) (result ResendResult, err error) {
	subscriptions := slices.DeleteFunc(slices.Clone(c.settings.Load().Subscriptions[merchant]), func(s Subscription) bool {
		return r.Endpoint != "" && s.Endpoint != r.Endpoint
	})
	if len(subscriptions) == 0 {
		return result, problem.NotFound.New("there is no such merchant, or it has no such webhook endpoint")
	}
	events, dead, next, err := c.eventsToResend(merchant, &r)
	if result.NextCursor = next; len(events) == 0 {
		return result, err
	}
	var partitions []int
	for _, event := range events {
		partitions = append(partitions, event.Partition)
	}
	err = c.do(caller, func(tx *store.Tx) {
		for _, letter := range dead {
			tx.Deliveries.Want(letter.ID)
		}
	}, func(w *work) error {
		result.Queued = 0
		for _, event := range events {
			for _, s := range subscriptions {
				if s.Wants(event.Type) && (!r.Dead || w.revive(dead, event.ID, s.Endpoint)) {
					w.Enqueue(event, s.Endpoint, w.now)
					result.Queued++
				}
			}
		}
		return w.noteAction(owner{merchant: merchant, partition: partitions[0]}, "resend", r.Event, r)
	}, partitions...)
	return result, err
}

// revive takes an event's letters to an endpoint off the dead list, and reports whether any was still on it.
func (w *work) revive(dead []*store.Delivery, eventID, endpoint string) (found bool) {
	for _, letter := range dead {
		if letter.EventID != eventID || letter.Endpoint != endpoint {
			continue
		}
		if letter = w.Deliveries.Get(letter.ID); letter != nil && letter.State == store.Dead {
			letter.State, found = store.Resent, true
			w.Deliveries.Put(letter)
		}
	}
	return found
}

func (c *Core) eventsToResend(merchant string, r *ResendRequest) (events []*store.Record, dead []*store.Delivery, next string, err error) {
	_, isEvent := id.Record.Partition(r.Event)
	_, isCursor := id.Partition([]byte(r.Cursor))
	span := r.From != 0 || r.To != 0
	switch {
	case r.Cursor != "" && !isCursor:
		err = problem.InvalidRequest.New("cursor must be the next_cursor of an earlier answer")
	case isEvent && !span && !r.Dead:
		if events, err = c.store.Event(merchant, r.Event); err == nil && len(events) == 0 {
			err = problem.NotFound.New("the merchant has no such event in this cell")
		}
	case r.Event == "" && r.From != 0 && r.From < r.To && !r.Dead:
		events, err = c.store.EventsBetween(merchant, cmp.Or(r.Cursor, id.Record.First(r.From)), id.Record.First(r.To), resendAtOnce)
		if len(events) == resendAtOnce {
			next = events[len(events)-1].ID
		}
	case r.Event == "" && !span && r.Dead:
		if dead, err = c.store.DeadLetters(merchant, store.Page{Before: r.Cursor, Limit: resendAtOnce}); len(dead) == resendAtOnce {
			next = dead[len(dead)-1].ID
		}
		if err == nil {
			events, err = c.store.EventsOf(dead)
		}
	default:
		err = problem.InvalidRequest.New("give one of: an event's id, from and a later to, or dead")
	}
	return events, dead, next, err
}
