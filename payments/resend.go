package payments

import (
	"cmp"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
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

// A resending is a request for one merchant.
type resending struct {
	Merchant string
	ResendRequest
}

// A letter is an event to send again, with the dead delivery that calls for it, if one does.
type letter struct {
	Event *store.Record
	Dead  *store.Delivery
}

// position orders letters, and is the cursor after one.
func (l letter) position() string {
	if l.Dead != nil {
		return l.Dead.ID
	}
	return l.Event.ID
}

var resendSurvey = Survey[resending, []letter]{"resend", func(books *store.Reader, _ []*store.Partition, r resending) (letters []letter, err error) {
	var events []*store.Record
	var dead []*store.Delivery
	if r.Event != "" {
		events, err = books.Event(r.Merchant, r.Event)
	} else if !r.Dead {
		events, err = books.EventsBetween(r.Merchant, cmp.Or(r.Cursor, id.Record.First(r.From)), id.Record.First(r.To), resendAtOnce)
	} else if dead, err = books.DeadLetters(r.Merchant, store.Page{Before: r.Cursor, Limit: resendAtOnce}); err == nil {
		events, err = books.EventsOf(dead)
	}
	for _, event := range events {
		if !r.Dead {
			letters = append(letters, letter{Event: event})
		}
		for _, delivery := range dead {
			if delivery.EventID == event.ID {
				letters = append(letters, letter{event, delivery})
			}
		}
	}
	return letters, err
}}

func (r *ResendRequest) check() error {
	_, isEvent := id.Record.Partition(r.Event)
	_, isCursor := id.Partition([]byte(r.Cursor))
	span := r.From != 0 || r.To != 0
	return cmp.Or(
		require(r.Cursor == "" || isCursor, "cursor must be the next_cursor of an earlier answer"),
		require(isEvent && !span && !r.Dead || r.Event == "" && (r.From != 0 && r.From < r.To && !r.Dead || !span && r.Dead),
			"give one of: an event's id, from and a later to, or dead"),
	)
}

// Resend queues some of a merchant's events again, for an operator. They keep their ids, so receivers can tell repeats.
func (c *Core) Resend(caller *Caller, merchant string, r ResendRequest) (result ResendResult, err error) {
	if !slices.ContainsFunc(c.settings.Load().Subscriptions[merchant], r.reaches) {
		return result, problem.NotFound.New("there is no such merchant, or it has no such webhook endpoint")
	}
	if err := r.check(); err != nil {
		return result, err
	}
	parts, err := resendSurvey.Run(c, resending{merchant, r})
	letters := slices.SortedFunc(slices.Values(slices.Concat(parts...)), func(a, b letter) int { return cmp.Compare(a.position(), b.position()) })
	if r.Dead { // They are listed newest first.
		slices.Reverse(letters)
	}
	if err == nil && r.Event != "" && len(letters) == 0 {
		err = problem.NotFound.New("the merchant has no such event")
	} else if len(letters) >= resendAtOnce {
		letters = letters[:resendAtOnce]
		result.NextCursor = letters[resendAtOnce-1].position()
	}

	var queued atomic.Int64
	var calls errgroup.Group
	for i, l := range letters {
		calls.Go(func() error {
			count, err := atOwner(c, requeueOp, c.requeue, requeuing{*caller, r, l, i == 0})
			queued.Add(int64(count))
			return err
		})
	}
	err = cmp.Or(err, calls.Wait())
	result.Queued = int(queued.Load())
	return result, err
}

func (r *ResendRequest) reaches(s Subscription) bool {
	return r.Endpoint == "" || s.Endpoint == r.Endpoint
}

type requeuing struct {
	Caller  Caller
	Request ResendRequest
	Letter  letter
	First   bool // The request is journalled with its first letter.
}

var requeueOp = cluster.Op[requeuing, int]{Name: "requeue"}

func (c *Core) requeue(r requeuing) (queued int, err error) {
	event := r.Letter.Event
	err = c.do(&r.Caller, nil, func(w *work) error {
		queued = 0
		for _, s := range w.Subscriptions[event.Merchant] {
			if r.Request.reaches(s) && s.Wants(event.Type) && (r.Letter.Dead == nil || r.Letter.Dead.Endpoint == s.Endpoint && w.revive(r.Letter.Dead.ID)) {
				w.Enqueue(event, s.Endpoint, w.now)
				queued++
			}
		}
		if !r.First {
			return nil
		}
		return w.noteAction(owner{merchant: event.Merchant, partition: event.Partition}, "resend", r.Request.Event, r.Request)
	}, event.Partition)
	return queued, err
}

// revive takes a delivery off the dead list, and reports whether it was still on it.
func (w *work) revive(deliveryID string) bool {
	d := w.Deliveries.Get(deliveryID)
	if d == nil || d.State != store.Dead {
		return false
	}
	d.State = store.Resent
	w.Deliveries.Put(d)
	return true
}
