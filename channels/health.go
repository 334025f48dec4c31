package channels

import (
	"sync"
	"sync/atomic"
	"time"
)

// health is what a channel's recent charges say of it.
type health struct {
	estimate atomic.Pointer[estimate]

	mu sync.Mutex
}

// An estimate is health as Choose reads it.
type estimate struct {
	success float64
	latency time.Duration
}

func newHealth(time.Time) *health {
	h := new(health)
	h.estimate.Store(&estimate{success: 1})
	return h
}

func (h *health) begin(now time.Time) time.Time { return now }

func (h *health) end(began time.Time, verdict Verdict, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := *h.estimate.Load()
	e.latency += (now.Sub(began) - e.latency) / 20
	if e.success *= 0.95; verdict != Lost && verdict != TurnedAway {
		e.success += 0.05
	}
	h.estimate.Store(&e)
}

func (h *health) tick(time.Time) {}
