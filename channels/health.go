package channels

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A charge that is still out casts suspicion once it is this old, and slower than all but this share of answers.
	overdueAfter = 150 * time.Millisecond
	overdueShare = 0.25
	// mostCohorts bounds memory and a tick's work. A charge that outlasts so many, 12.8 s at least, stays counted as hung.
	mostCohorts = 256
	// benefitOfDoubt is the worse part of a belief, which a score leaves out. So one failure does not move the traffic,
	// and a channel that is little known can win it back.
	benefitOfDoubt = 0.5
)

// health is what a channel's recent charges say of it. Charges only add to counters; tick does the thinking.
//
// Charges are weighed in the order they were sent, not the order they ended. Otherwise quick refusals, or the few
// calls that always time out, would arrive bunched and look like an outage.
type health struct {
	estimate atomic.Pointer[estimate]
	current  atomic.Pointer[cohort]
	latency  latency

	ticking  sync.Mutex
	settled  belief    // From the cohorts that have ended.
	open     []*cohort // The later ones, oldest first.
	lastSent time.Time
}

// A cohort is the charges sent between two ticks.
type cohort struct {
	sent, good, bad atomic.Int32
	closed          time.Time
}

// An estimate is health as Choose reads it.
type estimate struct {
	failure  float64 // The failure rate, with the benefit of the doubt.
	risk     float64 // And without.
	latency  time.Duration
	lastSent time.Time
}

func newHealth(now time.Time) *health {
	h := &health{settled: newBelief(now), lastSent: now}
	h.current.Store(new(cohort))
	h.tick(now)
	return h
}

func (h *health) begin() *cohort {
	c := h.current.Load()
	c.sent.Add(1)
	return c
}

func (h *health) end(c *cohort, verdict Verdict, took time.Duration) {
	switch verdict {
	case Took, PayerDeclined:
		c.good.Add(1)
		h.latency.add(took)
	case TurnedAway, Lost:
		c.bad.Add(1)
	case Excused:
		c.sent.Add(-1)
	}
}

func (c *cohort) counts() (good, bad, out float64) {
	good, bad = float64(c.good.Load()), float64(c.bad.Load())
	return good, bad, float64(c.sent.Load()) - good - bad
}

// tick publishes an estimate. The open cohorts are weighed afresh each time, so a charge that seemed hung
// is forgiven when it answers.
func (h *health) tick(now time.Time) {
	h.ticking.Lock()
	defer h.ticking.Unlock()
	h.latency.fold(now)
	if c := h.current.Load(); c.sent.Load() > 0 {
		h.current.Store(new(cohort))
		c.closed, h.lastSent, h.open = now, now, append(h.open, c)
	}
	h.settle(now)

	due, young := h.settled, h.open
	for ; len(young) > 0; young = young[1:] {
		good, bad, out := young[0].counts()
		age := now.Sub(young[0].closed)
		asSlow := h.latency.asSlow(age)
		if out > 0 && (age < overdueAfter || asSlow > overdueShare) {
			break
		}
		due.learn(young[0].closed, good, bad, out, asSlow)
	}
	// Young cohorts can show failures, but cannot yet show their absence. So they count only if they are bad news
	// even supposing that all their other charges succeed.
	hopeful := due
	for _, c := range young {
		good, bad, out := c.counts()
		hopeful.learn(c.closed, good+out, bad, 0, 0)
	}
	worse := &due
	if hopeful.failure(1) > due.failure(1) {
		worse = &hopeful
	}
	worse.age(now)
	h.estimate.Store(&estimate{worse.failure(1 - benefitOfDoubt), worse.failure(1), h.latency.mean, h.lastSent})
}

func (h *health) settle(now time.Time) {
	for ; len(h.open) > 0; h.open = h.open[1:] {
		oldest := h.open[0]
		good, bad, out := oldest.counts()
		if out > 0 && len(h.open) <= mostCohorts {
			return
		}
		h.settled.learn(oldest.closed, good, bad, out, h.latency.asSlow(now.Sub(oldest.closed)))
	}
}
