package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/go-json-experiment/json"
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
	// leaseMargin is the time allowed, beyond the timeout, for saving an attempt's result.
	leaseMargin = 3 * time.Second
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
	freed    chan struct{}

	results    map[store.DeliveryState]*metrics.Counter
	complaints rate.Sometimes
}

func newWorker(n *Notifier, merchant string, config *EndpointConfig, stop context.CancelFunc) *worker {
	w := &worker{
		Notifier: n, merchant: merchant, config: config, client: outbound.New(&config.Trust, config.Timeout/2), stop: stop,
		places: make(chan struct{}, config.Concurrency), freed: make(chan struct{}, 1),
		results: map[store.DeliveryState]*metrics.Counter{}, complaints: rate.Sometimes{Interval: 10 * time.Second},
	}
	for state, result := range map[store.DeliveryState]string{store.Delivered: "delivered", store.Pending: "failed", store.Dead: "dead"} {
		series := fmt.Sprintf(`tollgate_webhooks_total{merchant=%q,endpoint=%q,result=%q}`, merchant, config.Name, result)
		w.results[state] = n.metrics.GetOrCreateCounter(series)
	}
	return w
}

func (w *worker) run(ctx context.Context) {
	enqueued, tick := w.store.Enqueued(w.merchant, w.config.Name), time.Tick(lookEvery)
	for ctx.Err() == nil {
		room := cap(w.places) - len(w.places)
		found, err := w.dispatch(ctx, room)
		if err != nil {
			w.complain("cannot read the webhook outbox", "error", err)
		}
		wake := enqueued
		if found == room && err == nil { // There may be more, for which there is no place yet.
			wake = w.freed
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-tick:
		}
	}
}

func (w *worker) complain(message string, fields ...any) {
	w.complaints.Do(func() { w.log.Warn(message, append(fields, "merchant", w.merchant, "endpoint", w.config.Name)...) })
}

// dispatch claims only what it can send at once, so a claim can be short, and a crash delays little.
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
	claimed, err := w.claim(due)
	if err != nil {
		return 0, err
	}
	for _, delivery := range claimed {
		w.places <- struct{}{}
		w.running.Go(func() { w.deliver(ctx, delivery, events[delivery.EventID]) })
	}
	return len(due), nil
}

func (w *worker) claim(due []*store.Delivery) (claimed []*store.Delivery, err error) {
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
					d.DueAt = now.Add(w.config.Timeout + leaseMargin)
					tx.Deliveries.Put(d)
					claimed = append(claimed, d)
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

func (w *worker) deliver(ctx context.Context, d *store.Delivery, event *store.Record) {
	free := func() {
		<-w.places
		select {
		case w.freed <- struct{}{}:
		default:
		}
	}
	result, delivered := w.send(event)
	if delivered {
		free()
	} else {
		defer func() {
			select {
			case <-ctx.Done():
			case <-time.After(failurePause):
			}
			free()
		}()
		w.complain("a webhook failed", "result", result, "attempt", d.Attempts+1)
	}

	state := store.Pending
	err := w.store.Do(&store.Command{
		Partitions: []int{d.Partition},
		Want:       func(tx *store.Tx) { tx.Deliveries.Want(d.ID) },
		Apply: func(tx *store.Tx) error {
			if d := tx.Deliveries.Get(d.ID); d != nil && d.State == store.Pending {
				finish(d, result, delivered, clock.At(w.now()))
				state = d.State
				tx.Deliveries.Put(d)
			}
			return nil
		},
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

// send makes one attempt. Its result names no URL, which may hold a token.
func (w *worker) send(record *store.Record) (result string, delivered bool) {
	if record == nil {
		return "the event is missing", false
	}
	body, err := json.Marshal(NewEvent(record))
	if err != nil {
		return "the event is damaged", false
	}
	ctx, cancel := context.WithTimeout(context.Background(), w.config.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w.config.URL), bytes.NewReader(body))
	if err != nil {
		return "the URL is not valid", false
	}
	stamp := strconv.FormatInt(w.now().Unix(), 10)
	var signatures []string
	for _, key := range w.config.keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(record.ID + "." + stamp + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {record.ID},
		"Webhook-Timestamp": {stamp}, "Webhook-Signature": {strings.Join(signatures, " ")},
	}

	switch status, _, err := w.client.Send(request); {
	case status != 0:
		return strconv.Itoa(status), status/100 == 2
	case errors.Is(err, outbound.ErrNotSent):
		return "cannot connect", false
	case ctx.Err() != nil:
		return "timeout", false
	default:
		return "connection lost", false
	}
}
