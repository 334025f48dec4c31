package channels

import (
	"math"
	"slices"
	"time"
)

// levels is the failure rates that a channel may have. Each has its chance of being the next when the rate changes,
// and lasts for so many seconds on average: incidents are rare, and pass.
var levels = [...]struct{ failure, chance, lasts float64 }{
	{0.002, 0.12, calm}, {0.005, 0.12, calm}, {0.01, 0.14, calm}, {0.015, 0.10, calm}, {0.02, 0.07, calm},
	{0.03, 0.05, calm}, {0.04, 0.03, calm}, {0.06, 0.03, calm},
	{0.09, 0.04, incident}, {0.13, 0.04, incident}, {0.2, 0.04, incident}, {0.3, 0.04, incident},
	{0.5, 0.04, incident}, {0.75, 0.04, incident}, {0.98, 0.10, incident},
}

const calm, incident = 600, 120

// A belief is how likely each level is at some time: a hidden Markov model's forward filter. Unlike a moving average
// it has no window to fit to the traffic. It holds long evidence while a channel is steady, and drops it after
// the few failures that a steady channel would not give.
type belief struct {
	odds [len(levels)]float64
	at   time.Time
}

// newBelief presumes that there is no incident.
func newBelief(now time.Time) belief {
	b := belief{at: now}
	for i, level := range levels {
		if level.lasts == calm {
			b.odds[i] = level.chance
		}
	}
	b.normalize()
	return b
}

// age allows for a change of level since the belief was last right. Some is always allowed, so no level is ever ruled out.
func (b *belief) age(now time.Time) {
	seconds, changed := max(now.Sub(b.at), time.Millisecond).Seconds(), 0.0
	for i, level := range levels {
		leaving := b.odds[i] * seconds / (seconds + level.lasts)
		b.odds[i] -= leaving
		changed += leaving
	}
	for i, level := range levels {
		b.odds[i] += changed * level.chance
	}
	b.at = now
}

// learn weighs charges that were sent together. Those still out are either hung or slow; asSlow is the share of
// good answers that take as long.
func (b *belief) learn(sent time.Time, good, bad, out, asSlow float64) {
	b.age(sent)
	var fit [len(levels)]float64 // As logarithms, since a thousand charges' likelihood is too small for a float.
	for i, level := range levels {
		fit[i] = good*logOdds[i].good + bad*logOdds[i].bad
		if out > 0 {
			fit[i] += out * math.Log(level.failure+(1-level.failure)*asSlow)
		}
	}
	best := slices.Max(fit[:])
	for i := range fit {
		b.odds[i] *= math.Exp(fit[i] - best)
	}
	b.normalize()
}

var logOdds = func() (logs [len(levels)]struct{ good, bad float64 }) {
	for i, level := range levels {
		logs[i].good, logs[i].bad = math.Log(1-level.failure), math.Log(level.failure)
	}
	return logs
}()

func (b *belief) normalize() {
	sum := 0.0
	for _, odds := range &b.odds {
		sum += odds
	}
	for i := range b.odds {
		b.odds[i] /= sum
	}
}

// failure returns the mean failure rate over the most hopeful share of the belief. With all of it, that is the mean.
func (b *belief) failure(share float64) (mean float64) {
	left := share
	for i, level := range levels {
		odds := min(b.odds[i], left)
		mean += odds * level.failure
		left -= odds
	}
	return mean / share
}
