package channels

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// A Question describes a payment that nobody has made.
type Question struct {
	Merchant string `json:"merchant"`
	User     string `json:"user"`
	Method   string `json:"method"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

// Need returns the question as Explain takes it.
func (q Question) Need(capLeft func(*Channel) (left, whole int64)) *Need {
	return &Need{Merchant: q.Merchant, User: q.User, Method: q.Method, Amount: q.Amount, Currency: q.Currency, CapLeft: capLeft}
}

// An Outlook is what Choose makes of a payment when chance plays no part: it sends no probe, and passes over
// a channel that is recovering.
type Outlook struct {
	Chosen   string     `json:"chosen"` // Empty if the payment would be refused.
	Why      string     `json:"why"`    // As the payment would record it, or the refusal.
	Channels []Prospect `json:"channels"`
}

// A Prospect is one channel's part in an outlook.
type Prospect struct {
	Name       string  `json:"name"`
	RuledOut   string  `json:"ruled_out,omitempty"`   // Why it cannot take the payment. It then has no score.
	PassedOver string  `json:"passed_over,omitempty"` // Why it could, but cannot win whatever its score.
	Score      float64 `json:"score,omitzero"`
	Parts      *Parts  `json:"parts,omitzero"`
}

// Explain puts a payment through the steps of Choose, and changes nothing. The channels are in the config's order.
func (p *Pool) Explain(need *Need) (outlook Outlook) {
	s, now := p.snapshot.Load(), p.now()
	var candidates []candidate
	for _, c := range s.channels {
		found, obstacle := c.consider(s.routing, need, now)
		if obstacle == "" {
			candidates = append(candidates, found)
		} else if obstacle == unfit {
			obstacle = c.misfit(s.routing, need)
		} else if drain := c.drain(now); drain != nil && obstacle == isDrained {
			obstacle += ": " + drain.Reason
		} else if obstacle == breakerIsOpen {
			obstacle += ": its breaker is open"
		}
		outlook.Channels = append(outlook.Channels, Prospect{Name: c.Name, RuledOut: obstacle})
	}
	if len(candidates) == 0 {
		outlook.Why = s.refusal(need, now).Error()
		return outlook
	}

	// No share is above this draw. So there is no probe, which is the one thing that would leave a mark.
	luckless := &Pool{Random: func() float64 { return math.Inf(1) }, habits: p.habits}
	weights := s.routing.weightsAt(now)
	choice := luckless.pick(candidates, need, weights, now)
	outlook.Chosen, outlook.Why = choice.Name, choice.Why

	rivals, firstReason := luckless.shortlist(candidates)
	for i, c := range candidates {
		prospect := &outlook.Channels[slices.Index(s.channels, c.Channel)]
		parts := c.score(parOf(rivals), weights, p.habits.of(need))
		prospect.Score, prospect.Parts = parts.Sum(), &parts
		if i >= len(rivals) && c.Channel != choice.Channel {
			_, reason := luckless.shortlist(append(slices.Clone(rivals), c))
			prospect.PassedOver = strings.Replace(cmp.Or(reason, firstReason), "another was", "is", 1)
		}
	}
	return outlook
}

// misfit puts into words why consider has found a channel unfit.
func (c *Channel) misfit(routing *Routing, need *Need) string {
	switch split, inside := routing.split(c.Name, need); {
	case !allows(need.Among, c.Name):
		return "is not one of the route's channels"
	case !slices.Contains(c.Methods, need.Method):
		return "takes only " + strings.Join(c.Methods, ", ")
	case !slices.Contains(c.Currencies, need.Currency):
		return "takes only " + strings.Join(c.Currencies, ", ")
	case !allows(c.Merchants, need.Merchant):
		return "is for other merchants"
	case split != nil && !inside:
		return "has a split of " + split.Share.String() + ", and this user is not in it"
	default:
		return unfit
	}
}
