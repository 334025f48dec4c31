package notify

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/time/rate"

	"tollgate/internal/clock"
	"tollgate/internal/outbound"
	"tollgate/payments/store"
)

// retries is the waits between a delivery's attempts: three days in all, give or take a fifth of each.
var retries = []time.Duration{
	time.Second, 5 * time.Second, 30 * time.Second, 5 * time.Minute, 30 * time.Minute,
	2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, 20 * time.Hour,
}

const (
	lookEvery = 250 * time.Millisecond // For retries, and for what other instances have queued.
	// A claim lasts for the endpoint's timeout and these two: to wait for a place, and to save the result.
	startWithin, saveWithin = time.Second, 2 * time.Second
	// maxAhead bounds how many deliveries are claimed beyond those that have a place.
	maxAhead = 2048
	// failurePause keeps a failed attempt's place for a moment, so that an endpoint that refuses at once
	// cannot fill the committer with failures.
	failurePause = 250 * time.Millisecond
)

// A worker empties one endpoint's outbox.
type worker struct {
	*Notifier
	merchant string
	config   *EndpointConfig
	client   *outbound.Client
	stop     context.CancelFunc
	places   chan struct{} // Holds one for each delivery under way.
	claims   atomic.Int64  // Those under way, and those waiting for a place.
	sent     atomic.Int64  // Successes since the last look,
	lately   atomic.Int64  // and between the two before.
	behind   atomic.Bool   // The last look may have left some that are due.
	outbox   *store.Outbox
	freed    chan struct{}

	results    map[store.DeliveryState]*metrics.Counter
	complaints rate.Sometimes
}

func newWorker(n *Notifier, merchant string, config *EndpointConfig, stop context.CancelFunc) *worker {
	w := &worker{
		Notifier: n, merchant: merchant, config: config, client: outbound.New(&config.Trust), stop: stop,
		places: make(chan struct{}, config.Concurrency), freed: make(chan struct{}, 1),
		results: map[store.DeliveryState]*metrics.Counter{}, complaints: rate.Sometimes{Interval: 10 * time.Second},
	}
	w.outbox = &store.Outbox{
		Room: w.roomForNew, ClaimFor: startWithin + config.Timeout + saveWithin,
		Claimed: make(chan store.Claim, config.Concurrency+maxAhead), Due: make(chan struct{}, 1),
	}
	for state, result := range map[store.DeliveryState]string{store.Delivered: "delivered", store.Pending: "failed", store.Dead: "dead"} {
		series := fmt.Sprintf(`tollgate_webhooks_total{merchant=%q,endpoint=%q,result=%q}`, merchant, config.Name, result)
		w.results[state] = metrics.GetOrCreateCounter(series)
	}
	return w
}

// room allows claims ahead for about as many as the endpoint has lately taken between two looks. A claim waits for
// a commit, and on a busy cell, claiming only for the free places would leave the endpoint idle and the outbox growing.
func (w *worker) room() int {
	ahead := min(2*max(w.lately.Load(), w.sent.Load()), maxAhead)
	return max(0, cap(w.places)+int(ahead-w.claims.Load())-len(w.outbox.Claimed))
}

// roomForNew lets no new event overtake those that wait in the database.
func (w *worker) roomForNew() int {
	if w.behind.Load() {
		return 0
	}
	return w.room()
}

// receive starts the deliveries that commits have claimed. Those left when the worker stops are sent or released.
func (w *worker) receive(ctx context.Context, unwatch func()) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case claim := <-w.outbox.Claimed:
			w.start(ctx, claim)
		}
	}
	for unwatch(); len(w.outbox.Claimed) > 0; {
		w.start(ctx, <-w.outbox.Claimed)
	}
}

// look finds the deliveries that are due in the database.
func (w *worker) look(ctx context.Context) {
	tick := time.Tick(lookEvery)
	for counted := time.Now(); ctx.Err() == nil; {
		if time.Since(counted) >= lookEvery {
			w.lately.Store(w.sent.Swap(0))
			counted = time.Now()
		}
		room := w.room()
		found, err := w.dispatch(ctx, room)
		if err != nil && !store.Elsewhere(err) {
			w.complain("cannot read the webhook outbox", "error", err)
		}
		wake, behind := w.outbox.Due, found == room && err == nil // There may be more, for which there is no room yet.
		if w.behind.Store(behind); behind {
			wake = w.freed
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-tick:
		}
	}
}

func (w *worker) start(ctx context.Context, claim store.Claim) {
	w.claims.Add(1)
	w.running.Go(func() { w.deliver(ctx, claim) })
}

func (w *worker) complain(message string, fields ...any) {
	w.complaints.Do(func() { w.log.Warn(message, append(fields, "merchant", w.merchant, "endpoint", w.config.Name)...) })
}

// dispatch claims only what it can send soon, so a claim can be short, and a crash delays little.
func (w *worker) dispatch(ctx context.Context, room int) (found int, err error) {
	if room == 0 {
		return 0, nil
	}
	due, err := w.store.DueDeliveries(w.merchant, w.config.Name, clock.At(w.now()), room)
	if len(due) == 0 {
		return 0, err
	}
	records, err := w.store.EventsOf(due)
	if err != nil {
		return 0, err
	}
	events := map[string]*store.Record{}
	for _, record := range records {
		events[record.ID] = record
	}
	claimed, err := w.claim(due, events)
	if err != nil {
		return 0, err
	}
	for _, claim := range claimed {
		w.start(ctx, claim)
	}
	return len(due), nil
}

func (w *worker) claim(due []*store.Delivery, events map[string]*store.Record) (claimed []store.Claim, err error) {
	command := &store.Command{
		Want: func(tx *store.Tx) {
			for _, d := range due {
				tx.Deliveries.Want(d.ID)
			}
		},
		Apply: func(tx *store.Tx) error {
			now := clock.At(w.now())
			claimed = nil
			for _, d := range due {
				if d = tx.Deliveries.Get(d.ID); d != nil && d.State == store.Pending && d.DueAt <= now {
					claimed = append(claimed, w.outbox.Claim(d, events[d.EventID], now))
					tx.Deliveries.Put(d)
				}
			}
			return nil
		},
	}
	for _, d := range due {
		command.Partitions = append(command.Partitions, d.Partition)
	}
	err = w.store.Do(command)
	return claimed, err
}

// takePlace fails if the claim might run out during the attempt.
func (w *worker) takePlace(ctx context.Context) bool {
	select {
	case w.places <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-time.After(startWithin):
	}
	w.claims.Add(-1)
	return false
}

func (w *worker) freePlace() {
	<-w.places
	w.claims.Add(-1)
	select {
	case w.freed <- struct{}{}:
	default:
	}
}

// save commits a change to one delivery.
func (w *worker) save(d *store.Delivery, change func(*store.Tx)) error {
	return w.store.Do(&store.Command{
		Partitions: []int{d.Partition},
		Want:       func(tx *store.Tx) { tx.Deliveries.Want(d.ID) },
		Apply: func(tx *store.Tx) error {
			change(tx)
			return nil
		},
	})
}

func (w *worker) deliver(ctx context.Context, claim store.Claim) {
	d := claim.Delivery
	if !w.takePlace(ctx) {
		_ = w.save(d, func(tx *store.Tx) { tx.Release(claim) }) // Failing that, it falls due when the claim ends.
		return
	}
	result, delivered := w.send(claim.Event)
	if delivered {
		w.sent.Add(1)
		w.freePlace()
	} else {
		time.AfterFunc(failurePause, w.freePlace)
		w.complain("a webhook failed", "result", result, "attempt", d.Attempts+1)
	}

	state := store.Pending
	err := w.save(d, func(tx *store.Tx) {
		if d := tx.Deliveries.Get(d.ID); d != nil && d.State == store.Pending {
			finish(d, result, delivered, clock.At(w.now()))
			state = d.State
			tx.Deliveries.Put(d)
		}
	})
	if err != nil {
		w.complain("cannot save a webhook's result, so it will be sent again", "error", err)
		return
	}
	w.results[state].Inc()
}

func finish(d *store.Delivery, result string, delivered bool, now clock.Time) {
	d.Attempts++
	d.Result, d.DueAt = result, 0
	switch {
	case delivered:
		d.State = store.Delivered
	case d.Attempts > len(retries):
		d.State = store.Dead
	default:
		wait := retries[d.Attempts-1]
		d.DueAt = now.Add(wait*4/5 + rand.N(wait*2/5))
	}
}
