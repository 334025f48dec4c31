package routing

import (
	"cmp"
	"math"
	"slices"
	"time"

	"tollgate/breaker"
	"tollgate/channels"
	"tollgate/limiter"
)

// Baselines is the usual ways to choose a channel.
var Baselines = []string{"fixed-weights", "every-30s", "last-125"}

// A policy chooses among channels, given by number. To a policy too, a payer's decline is a good answer.
type policy interface {
	choose(open []int, need *channels.Need) int
	learn(channel int, need *channels.Need, verdict channels.Verdict, took time.Duration)
}

// guarded gives a policy what the pool has around its scorer: the same gates, and the same breakers with their gradual return.
type guarded struct {
	*play
	policy
	gates    []*limiter.Gate
	breakers []*breaker.Breaker
}

func (p *play) newBaseline(name string) router {
	g := &guarded{play: p}
	for i, config := range p.channels {
		settings := config.Breaker
		if name == AllKnowing {
			settings.MinCalls = math.MaxInt // A breaker could only be in its way.
		}
		g.gates, g.breakers = append(g.gates, limiter.NewGate(p.now)), append(g.breakers, breaker.New(settings, p.now, func(breaker.State) {}))
		g.gates[i].SetLimits(config.Limits.GateLimits)
	}
	g.policy = map[string]policy{
		AllKnowing: allKnowing{p}, "fixed-weights": fixedWeights{p}, "last-125": &lastOutcomes{play: p},
		"every-30s": &periodic{play: p, gates: g.gates, lastGood: map[string]string{}},
	}[name]
	return g
}

func (g *guarded) tick() {}

func (g *guarded) attempt(need *channels.Need, send func(int) channels.Verdict) int {
	var open, lastResorts []int
	for i, b := range g.breakers {
		switch share := b.Share(); {
		case share == 0 || slices.Contains(need.Tried, g.channels[i].Name):
		case len(need.Tried) == 0 && g.nearlyFull(i):
			lastResorts = append(lastResorts, i)
		case share == 1 || g.random.Float64() < share:
			open = append(open, i)
		default:
			lastResorts = append(lastResorts, i)
		}
	}
	if len(open) == 0 {
		if open = lastResorts; len(open) == 0 {
			return -1
		}
	}
	channel := g.choose(open, need)
	if g.gates[channel].Enter(0) != nil { // The payment spills at once, which costs it nothing.
		return channel
	}
	defer g.gates[channel].Leave()
	g.breakers[channel].Do(func() breaker.Result {
		began := g.elapsed
		verdict := send(channel)
		if g.learn(channel, need, verdict, g.elapsed-began); failed(verdict) {
			return breaker.Failed
		}
		return breaker.Healthy
	})
	return channel
}

// nearlyFull keeps a channel's last tokens for payments that others have turned away, as the pool does.
func (g *guarded) nearlyFull(channel int) bool {
	limit := g.channels[channel].Limits.Rate
	return limit.Limited() && g.gates[channel].Load().Headroom < max(0.05, 1/float64(limit.Burst))
}

func failed(v channels.Verdict) bool { return v == channels.Lost || v == channels.TurnedAway }

// best returns the channel of the highest merit, and of equals the cheapest.
func (p *play) best(open []int, merit func(channel int) float64) int {
	return slices.MaxFunc(open, func(a, b int) int {
		return cmp.Or(cmp.Compare(merit(a), merit(b)), cmp.Compare(p.fee[b], p.fee[a]))
	})
}

// allKnowing sees each channel's true failure rate at every moment. What it loses is unavoidable.
type allKnowing struct{ *play }

func (a allKnowing) choose(open []int, _ *channels.Need) int {
	truth := a.condition()
	return a.best(open, func(i int) float64 { return -truth.failure[i] })
}

func (allKnowing) learn(int, *channels.Need, channels.Verdict, time.Duration) {}

// fixedWeights favours the cheapest channel, and then the better backup.
type fixedWeights struct{ *play }

func (f fixedWeights) choose(open []int, _ *channels.Need) (chosen int) {
	weights, sum := [...]int{70, 20, 10}, 0
	for _, i := range open {
		if sum += weights[i]; f.random.IntN(sum) < weights[i] {
			chosen = i
		}
	}
	return chosen
}

func (fixedWeights) learn(int, *channels.Need, channels.Verdict, time.Duration) {}

// lastOutcomes takes the best mean of the last 125 outcomes, and explores with 5% of first attempts.
type lastOutcomes struct {
	*play
	seen [3]struct {
		failures     [125]int
		count, total int
	}
}

func (l *lastOutcomes) choose(open []int, need *channels.Need) int {
	if len(need.Tried) == 0 && l.random.Float64() < 0.05 {
		return open[l.random.IntN(len(open))]
	}
	return l.best(open, func(i int) float64 {
		s := &l.seen[i]
		return -float64(s.total) / float64(max(1, min(s.count, len(s.failures))))
	})
}

func (l *lastOutcomes) learn(channel int, _ *channels.Need, verdict channels.Verdict, _ time.Duration) {
	s := &l.seen[channel]
	oldest := &s.failures[s.count%len(s.failures)]
	s.total -= *oldest
	if *oldest = 0; failed(verdict) {
		*oldest = 1
	}
	s.count, s.total = s.count+1, s.total+*oldest
}

// periodic has the default weights and the scorer's own scales, and recomputes every 30 s, each period counting twice
// as much as the one before. It explores with 2% of first attempts, or it would never see a recovery.
type periodic struct {
	*play
	gates    []*limiter.Gate
	lastGood map[string]string
	due      time.Duration
	scores   [3]float64
	seen     [3]struct{ calls, failures, seconds float64 }
}

var weights = channels.DefaultRouting().Weights

func (p *periodic) choose(open []int, need *channels.Need) int {
	if p.elapsed >= p.due {
		p.recompute()
	}
	if len(need.Tried) == 0 && p.random.Float64() < 0.02 {
		return open[p.random.IntN(len(open))]
	}
	usual := p.lastGood[need.User]
	return p.best(open, func(i int) float64 {
		if p.channels[i].Name == usual {
			return p.scores[i] + weights.Affinity
		}
		return p.scores[i]
	})
}

func (p *periodic) recompute() {
	var failure, seconds, fee [3]float64
	for i := range p.seen {
		s := &p.seen[i]
		failure[i] = (s.failures + 0.1) / (s.calls + 10) // As if it had begun with ten calls at 99%.
		seconds[i] = (s.seconds + 0.25) / (s.calls + 1)
		fee[i] = float64(p.fee[i]) / (10_000 * basisPoint)
		s.calls, s.failures, s.seconds = s.calls/2, s.failures/2, s.seconds/2
	}
	for i := range p.scores {
		part := func(of [3]float64, step float64) float64 { return math.Exp2((slices.Min(of[:]) - of[i]) / step) }
		p.scores[i] = weights.Success*part(failure, 0.01) + weights.Latency*part(seconds, 0.5) + weights.Fee*part(fee, 0.01) +
			weights.Headroom*p.gates[i].Load().Headroom
	}
	p.due += 30 * time.Second
}

func (p *periodic) learn(channel int, need *channels.Need, verdict channels.Verdict, took time.Duration) {
	s := &p.seen[channel]
	s.calls, s.seconds = s.calls+1, s.seconds+took.Seconds()
	if failed(verdict) {
		s.failures++
	} else if verdict == channels.Took {
		p.lastGood[need.User] = p.channels[channel].Name
	}
}
