package channels

import (
	"fmt"
	"time"
)

// pick chooses among one or more candidates.
func (p *Pool) pick(candidates []candidate, need *Need, weights Parts, now time.Time) Choice {
	best, most := 0, -1.0
	for i, c := range candidates {
		if c.split != nil {
			return Choice{c.Channel, "split " + c.split.Share.String()}
		}
		if score := p.score(candidates, i, need, weights, now).Sum(); score > most {
			best, most = i, score
		}
	}
	return Choice{candidates[best].Channel, fmt.Sprintf("score %.0f", most)}
}

// score returns the points of one candidate beside the others, out of 100.
func (p *Pool) score(candidates []candidate, i int, need *Need, weights Parts, _ time.Time) Parts {
	c := candidates[i]
	parts := Parts{Success: weights.Success * c.health.estimate.Load().success, Headroom: weights.Headroom * c.headroom}
	parts.Fee = weights.Fee * (1 - float64(c.Fee.On(need.Amount, need.Currency))/float64(need.Amount))
	if p.habits.lastGood(need, c.Name) {
		parts.Affinity = weights.Affinity
	}
	return parts
}
