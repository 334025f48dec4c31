// Package notify tells merchants of their events: by Standard Webhooks, and by a feed that they can page through.
//
// An event's outbox rows are committed with it, so each is delivered at least once, in no promised order.
// Each endpoint has its own worker and connections, so a dead or slow one delays no other.
package notify

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"tollgate/internal/conf"
	"tollgate/payments/store"
)

// A Notifier runs a worker for each endpoint.
type Notifier struct {
	store *store.Store
	log   *slog.Logger
	now   func() time.Time

	workers map[[2]string]*worker // By merchant and endpoint.
	running sync.WaitGroup
}

// New returns a notifier with no endpoints.
func New(books *store.Store, log *slog.Logger, now func() time.Time) *Notifier {
	return &Notifier{store: books, log: log, now: now}
}

// Apply starts and stops workers to match each merchant's checked endpoints. Calls must not overlap.
// The outbox of an endpoint that leaves the config waits for its return.
func (n *Notifier) Apply(endpoints map[string][]EndpointConfig) {
	workers := map[[2]string]*worker{}
	for merchant, configs := range endpoints {
		for i := range configs {
			key, config := [2]string{merchant, configs[i].Name}, &configs[i]
			if old := n.workers[key]; old != nil && conf.Diff(old.config, config) == nil && old.config.Roots.Equal(config.Roots) {
				workers[key] = old
				continue
			}
			ctx, stop := context.WithCancel(context.Background())
			w := newWorker(n, merchant, config, stop)
			workers[key] = w
			unwatch := n.store.Watch(merchant, config.Name, w.outbox)
			n.running.Go(func() { w.receive(ctx, unwatch) })
			n.running.Go(func() { w.look(ctx) })
		}
	}
	for key, old := range n.workers {
		if workers[key] != old {
			old.stop()
		}
	}
	n.workers = workers
}

// Close stops the workers, and waits for the deliveries under way.
func (n *Notifier) Close() {
	n.Apply(nil)
	n.running.Wait()
}
