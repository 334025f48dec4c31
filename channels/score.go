package channels

import (
	"math"
	"time"
)

// Success, latency and fee earn their whole weight for the best of the rivals, and half as much for each step behind it.
// The steps are fixed, so that a trifling difference stays trifling even when it is the only one.
const (
	successStep = 0.01 // Of charges.
	latencyStep = 500 * time.Millisecond
	feeStep     = 0.01 // Of the amount.
)

// A par is the best of each measure among rivals.
type par struct {
	failure, fee float64
	latency      time.Duration
}

func parOf(rivals []candidate) par {
	best := par{1, math.Inf(1), math.MaxInt64}
	for i := range rivals {
		c := &rivals[i]
		best.failure, best.fee = min(best.failure, c.failure), min(best.fee, c.fee)
		if c.latency > 0 { // One that has never answered neither sets the pace nor falls behind it.
			best.latency = min(best.latency, c.latency)
		}
	}
	return best
}

// score returns a candidate's points, out of 100.
func (c *candidate) score(best par, weights Parts, usual habit) Parts {
	points := func(weight, stepsBehind float64) float64 {
		return 100 * weight / weights.Sum() * math.Exp2(-max(0, stepsBehind))
	}
	parts := Parts{
		Success:  points(weights.Success, (c.failure-best.failure)/successStep),
		Latency:  points(weights.Latency, float64(c.latency-best.latency)/float64(latencyStep)),
		Fee:      points(weights.Fee, (c.fee-best.fee)/feeStep),
		Headroom: points(weights.Headroom*c.headroom, 0),
	}
	if usual.is(c.Name) {
		parts.Affinity = points(weights.Affinity, 0)
	}
	return parts
}
