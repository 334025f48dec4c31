package channels

import (
	"slices"
	"strings"
	"time"

	"tollgate/breaker"
	"tollgate/internal/clock"
	"tollgate/internal/problem"
)

// A Need is a payment that wants a channel.
type Need struct {
	Merchant, User string
	Method         string
	Amount         int64
	Currency       string
	Among          []string // The channels that it may go to; all, if empty.
	Tried          []string
	// CapLeft returns what a channel may yet take today in this currency, and this process's whole share of its cap.
	// It is asked only of channels that have one.
	CapLeft func(*Channel) (left, whole int64)
}

// A Choice is a channel, with the reason in a few words.
type Choice struct {
	*Channel
	Why string
}

// A candidate is a channel that could take a payment now.
type candidate struct {
	*Channel
	*estimate
	fee      float64 // As a share of the amount.
	headroom float64 // The free share, 0 to 1, of whichever of its limits is nearest.
	full     bool    // A charge might have to wait or spill.
	share    float64 // Of its usual traffic, as its breaker allows.
	split    *Split  // Set if the user is in its share.
}

// fullBelow leaves room for the charges that have chosen a channel and not yet reached it.
const fullBelow = 0.05

func (c *Channel) asCandidate(need *Need) candidate {
	load, limit := c.load.Load(), c.Limits.Rate
	found := candidate{Channel: c, estimate: c.health.estimate.Load(), headroom: load.Headroom, share: c.breaker.Share()}
	found.fee = float64(c.Fee.On(need.Amount, need.Currency)) / float64(max(1, need.Amount))
	found.full = load.Headroom < fullBelow || limit.Limited() && load.Headroom*float64(limit.Burst) < 1 ||
		found.share < 1 && load.Inside >= c.Breaker.Probes && c.breaker.State() == breaker.HalfOpen
	return found
}

// The obstacles that callers of consider tell apart.
const (
	unfit         = "is not for this payment"
	isDrained     = "is drained"
	breakerIsOpen = "is failing"
)

// Choose returns the channel for a payment, or a problem that says why there is none. It takes no lock and no token.
func (p *Pool) Choose(need *Need) (Choice, error) {
	s, now := p.snapshot.Load(), p.now()
	candidates := make([]candidate, 0, 8)
	for _, c := range s.channels {
		if found, obstacle := c.consider(s.routing, need, now); obstacle == "" {
			candidates = append(candidates, found)
		}
	}
	if len(candidates) == 0 {
		return Choice{}, s.refusal(need, now)
	}
	return p.pick(candidates, need, s.routing.weightsAt(now), now), nil
}

// Methods returns, in order of name, the methods by which some channel could take a payment now.
func (p *Pool) Methods(need Need) (methods []string) {
	s, now := p.snapshot.Load(), p.now()
	for _, c := range s.channels {
		for _, need.Method = range c.Methods {
			if _, obstacle := c.consider(s.routing, &need, now); obstacle == "" {
				methods = append(methods, need.Method)
			}
		}
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}

// consider returns a channel as a candidate, or else the words for what stands in the way.
func (c *Channel) consider(routing *Routing, need *Need, now time.Time) (found candidate, obstacle string) {
	if !slices.Contains(c.Methods, need.Method) || !slices.Contains(c.Currencies, need.Currency) ||
		!allows(c.Merchants, need.Merchant) || !allows(need.Among, c.Name) || slices.Contains(need.Tried, c.Name) {
		return found, unfit
	}
	split, inside := routing.split(c.Name, need)
	_, exact := c.Units.ToChannel(need.Amount, need.Currency)
	switch most, bounded := c.MaxAmount[need.Currency]; {
	case split != nil && !inside:
		return found, unfit
	case need.Amount < c.MinAmount[need.Currency]:
		return found, "takes no amount so small"
	case bounded && need.Amount > most:
		return found, "takes no amount so large"
	case !exact:
		return found, "cannot take this amount without rounding it"
	case clock.Within(c.Maintenance, now, c.Zone):
		return found, "is closed for maintenance"
	case c.drain(now) != nil:
		return found, isDrained
	}

	found = c.asCandidate(need)
	found.split = split
	if c.DailyCap[need.Currency] > 0 {
		left, whole := need.CapLeft(c)
		if left < need.Amount {
			return found, "has reached its daily cap"
		}
		found.headroom = min(found.headroom, float64(left)/float64(whole))
	}
	if found.share == 0 {
		return found, breakerIsOpen
	}
	return found, ""
}

// refusal asks for a retry only if a breaker is all that stands in some channel's way, since that passes in seconds.
func (s *snapshot) refusal(need *Need, now time.Time) *problem.Problem {
	kind, reasons := problem.NoChannel, []string{}
	for _, c := range s.channels {
		_, obstacle := c.consider(s.routing, need, now)
		if obstacle == breakerIsOpen || obstacle == "" {
			kind, obstacle = problem.Unavailable, breakerIsOpen
		}
		if obstacle != unfit {
			reasons = append(reasons, c.Name+" "+obstacle)
		}
	}
	if len(reasons) == 0 {
		return kind.New("no channel takes %.64s in %s", need.Method, need.Currency)
	}
	return kind.New("no channel can take this payment now: %s", strings.Join(reasons, "; "))
}
