package routing

import (
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"tollgate/channels"
)

// The routers that are not baselines.
const (
	Tollgate   = "tollgate"
	AllKnowing = "all-knowing"
)

// A router sends a payment to a channel that it has not tried, and reports which, or -1 if there is none.
// It does not call send if the channel's breaker or limits refuse.
type router interface {
	attempt(need *channels.Need, send func(channel int) channels.Verdict) int
	tick()
}

// A Tally is how a trial went.
type Tally struct {
	Payments   int
	Lost       int // Those whose payer could have paid, and did not.
	Paid, Fees int64
}

type play struct {
	*Trial
	timeline
	Tally
	channels []*channels.Config
	random   *rand.Rand // The router's own.
	trouble  time.Duration
}

const mostAttempts = 4

// Play runs the trial with one router: Tollgate, AllKnowing or one of Baselines.
func (t *Trial) Play(name string) Tally {
	arrivals := rand.New(rand.NewPCG(t.Seed, 1))
	p := &play{Trial: t, channels: t.configs(), random: rand.New(rand.NewPCG(t.Seed, 2))}
	p.trouble = earliestTrouble + time.Duration(arrivals.Int64N(int64(30*time.Second)))
	r := p.newRouter(name)
	p.start(func() {
		for ; p.elapsed < runFor; p.sleep(channels.TickEvery) {
			r.tick()
		}
	})
	p.start(func() {
		for ; p.elapsed < runFor; p.sleep(time.Duration(arrivals.ExpFloat64() / float64(t.Rate) * float64(time.Second))) {
			luck := rand.New(rand.NewPCG(arrivals.Uint64(), arrivals.Uint64()))
			p.start(func() { p.pay(r, luck) })
		}
	})
	p.run()
	return p.Tally
}

func (p *play) newRouter(name string) router {
	if name != Tollgate {
		return p.newBaseline(name)
	}
	s := scorer{channels.NewPool(slog.New(slog.DiscardHandler), p.now)}
	var members []channels.Member
	for _, config := range p.channels {
		members = append(members, channels.Member{Config: config})
	}
	s.Random = p.random.Float64
	s.Apply(members, new(channels.DefaultRouting()))
	return s
}

func (p *play) condition() condition { return p.conditionAt(p.elapsed - p.trouble) }

// pay fails over only when nothing can have been charged.
func (p *play) pay(r router, luck *rand.Rand) {
	need := &channels.Need{User: strconv.Itoa(luck.IntN(p.Rate * p.regulars)), Method: "card", Currency: "USD", Amount: 500 + luck.Int64N(9500)}
	canPay, verdict := luck.Float64() >= p.condition().declines, channels.TurnedAway
	send := func(channel int) channels.Verdict {
		if verdict = p.answer(channel, luck); verdict == channels.Took && !canPay {
			verdict = channels.PayerDeclined
		} else if verdict == channels.Took {
			p.Paid += need.Amount
			p.Fees += p.channels[channel].Fee.On(need.Amount, need.Currency)
		}
		return verdict
	}
	for verdict == channels.TurnedAway && len(need.Tried) < mostAttempts {
		channel := r.attempt(need, send)
		if channel < 0 {
			break
		}
		need.Tried = append(need.Tried, p.channels[channel].Name)
	}
	if p.Payments++; canPay && verdict != channels.Took {
		p.Lost++
	}
}

// answer is the channel's part. The router learns the verdict only when the time has passed.
func (p *play) answer(channel int, luck *rand.Rand) channels.Verdict {
	c, fails, how := p.condition(), luck.Float64(), luck.Float64()
	took, verdict := time.Duration(float64(p.median[channel])*math.Exp(p.spread*luck.NormFloat64())), channels.Lost
	switch {
	case fails >= c.failure[channel]:
		verdict = channels.Took
	case how < c.refusals[channel]:
		took, verdict = took/10, channels.TurnedAway
	case how < c.refusals[channel]+c.timeouts[channel]:
		took = p.channels[channel].Timeouts.Pay.Read
	}
	p.sleep(took)
	return verdict
}

// scorer is the real pool.
type scorer struct{ *channels.Pool }

func (s scorer) tick() { s.Tick() }

func (s scorer) attempt(need *channels.Need, send func(int) channels.Verdict) int {
	choice, err := s.Choose(need)
	if err != nil {
		return -1
	}
	channel := slices.Index(s.All(), choice.Channel)
	_ = choice.Charge(need, func() channels.Verdict { return send(channel) }) // Unsent, the payment moves on.
	return channel
}
