package channels

import (
	"strconv"
	"time"

	"tollgate/breaker"
)

const (
	// A channel whose failure rate is so far above the best one's cannot win, whatever the weights.
	failingGap = 0.05
	// And at this gap, even a channel that is full or recovering is a better bet.
	downGap = 0.25

	mostProbes = 0.04             // The share of payments that may go to channels that did not win.
	probeCost  = 0.0001           // The share of payments that probing one channel may be expected to lose,
	probeAfter = 20 * time.Second // unless it has had no charge for this long.
)

// pick chooses among one or more candidates, and reorders them.
func (p *Pool) pick(candidates []candidate, need *Need, weights Parts, now time.Time) Choice {
	for i := range candidates {
		if c := &candidates[i]; c.split != nil {
			return Choice{c.Channel, "split " + c.split.Share.String()}
		}
	}
	if len(candidates) == 1 {
		return Choice{candidates[0].Channel, "the only channel available"}
	}

	rivals, passedOver := p.shortlist(candidates)
	best, usual := parOf(rivals), p.habits.of(need)
	winner, most := &rivals[0], -1.0
	for i := range rivals {
		if score := rivals[i].score(best, weights, usual).Sum(); score > most {
			winner, most = &rivals[i], score
		}
	}
	if len(need.Tried) == 0 { // A payment that has been turned away once gets the best chance there is.
		if other := p.probe(candidates, winner, now); other != nil {
			usual.skipNext()
			return Choice{other, "probe of the channel's health"}
		}
	}
	if len(rivals) == 1 {
		return Choice{winner.Channel, passedOver}
	}
	why := "best score " + strconv.Itoa(int(most+0.5))
	if passedOver != "" {
		why += "; " + passedOver
	}
	return Choice{winner.Channel, why}
}

// shortlist moves to the front the candidates that may win, and returns them with the first reason that others may not.
// A test that none passes rules out none.
func (p *Pool) shortlist(candidates []candidate) (rivals []candidate, passedOver string) {
	rivals = candidates
	keep := func(otherwise string, passes func(c candidate) bool) {
		kept := 0
		for i := range rivals {
			if passes(rivals[i]) {
				rivals[kept], rivals[i] = rivals[i], rivals[kept]
				kept++
			}
		}
		if kept > 0 && kept < len(rivals) {
			if rivals = rivals[:kept]; passedOver == "" {
				passedOver = otherwise
			}
		}
	}
	least := parOf(rivals).failure
	keep("another was failing", func(c candidate) bool { return c.failure < least+downGap })
	keep("another was full", func(c candidate) bool { return !c.full })
	keep("another was recovering", func(c candidate) bool { return c.share == 1 || p.Random() < c.share })
	least = parOf(rivals).failure
	keep("another was failing", func(c candidate) bool { return c.failure < least+failingGap })
	return rivals, passedOver
}

// probe now and then returns a channel that did not win, so that its recovery is seen. Probes are real payments,
// so the likelier a channel is to lose one, the fewer it gets.
func (p *Pool) probe(candidates []candidate, winner *candidate, now time.Time) *Channel {
	draw := p.Random()
	for i := range candidates {
		c, share := &candidates[i], mostProbes/float64(len(candidates)-1)
		switch {
		case c == winner || c.full:
			continue
		case c.share < 1 && c.breaker.State() == breaker.HalfOpen:
			share = c.share
		case c.risk > winner.risk && now.Sub(c.lastSent) < probeAfter:
			share = min(share, probeCost/(c.risk-winner.risk))
		}
		if draw -= share; draw < 0 {
			return c.Channel
		}
	}
	return nil
}
