package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"
)

const maxFaultyChannels = 1000

// Faults is what goes wrong with a whole channel. The zero value is a healthy one.
type Faults struct {
	Seed      uint64 `json:"seed"`
	LatencyMS int    `json:"latency_ms"` // Every answer waits this long,
	JitterMS  int    `json:"jitter_ms"`  // and evenly up to this much longer.
	RateLimit int    `json:"rate_limit"` // Calls a second, in bursts of as many; 0 for no limit.

	// Shares of calls, from 0 to 1. A call suffers at most one of these, and only a new charge the last two.
	Hang      float64 `json:"hang"`
	Charge502 float64 `json:"charge_502"`
	Garbage   float64 `json:"garbage"`
	Refuse    float64 `json:"refuse"`
	Decline   float64 `json:"decline"`
	Fault     float64 `json:"fault"`

	// Shares of callbacks.
	DuplicateCallback float64 `json:"duplicate_callback"`
	LostCallback      float64 `json:"lost_callback"`
	ReorderedCallback float64 `json:"reordered_callback"`
}

// A faultPlan draws the faults of one channel, under the server's lock. A nil one draws none.
type faultPlan struct {
	latency, jitter  time.Duration
	limiter          *rate.Limiter
	calls, callbacks lottery
}

// A lottery has dice of its own, so that its draws do not depend on how many the other has made.
type lottery struct {
	dice   *rand.Rand
	shares []share
}

type share struct {
	mishap string
	size   float64
}

func (l lottery) check() error {
	sum := 0.0
	for _, s := range l.shares {
		if sum += s.size; !(s.size >= 0 && sum <= 1+1e-9) {
			return fmt.Errorf("%s is %v, but shares go from 0 to 1, and add up to at most 1", s.mishap, s.size)
		}
	}
	return nil
}

func (l lottery) draw() string {
	roll := l.dice.Float64()
	for _, s := range l.shares {
		if roll -= s.size; roll < 0 {
			return s.mishap
		}
	}
	return ""
}

func (p *faultPlan) draw() (mishap string, delay time.Duration) {
	if p == nil {
		return "", 0
	}
	if p.limiter != nil && !p.limiter.Allow() {
		return rateLimit, 0
	}
	return p.calls.draw(), p.latency + time.Duration(p.calls.dice.Int64N(int64(p.jitter)+1))
}

func (p *faultPlan) drawCallback() string {
	if p == nil {
		return ""
	}
	return p.callbacks.draw()
}

// SetFaults replaces a channel's faults. The same seed gives the same run of faults.
func (s *Server) SetFaults(channel string, f Faults) error {
	if min(f.LatencyMS, f.JitterMS, f.RateLimit) < 0 || max(f.LatencyMS, f.JitterMS) > 60_000 {
		return errors.New("latency_ms and jitter_ms go from 0 to 60000, and rate_limit cannot be negative")
	}
	plan := &faultPlan{
		latency: time.Duration(f.LatencyMS) * time.Millisecond, jitter: time.Duration(f.JitterMS) * time.Millisecond,
		calls: lottery{rand.New(rand.NewPCG(f.Seed, 1)), []share{
			{hang, f.Hang}, {charge502, f.Charge502}, {garbage, f.Garbage}, {refuse, f.Refuse}, {decline, f.Decline}, {fault, f.Fault},
		}},
		callbacks: lottery{rand.New(rand.NewPCG(f.Seed, 2)), []share{
			{duplicateCallback, f.DuplicateCallback}, {lostCallback, f.LostCallback}, {reorderedCallback, f.ReorderedCallback},
		}},
	}
	if err := errors.Join(plan.calls.check(), plan.callbacks.check()); err != nil {
		return err
	}
	if f.RateLimit > 0 {
		plan.limiter = rate.NewLimiter(rate.Limit(f.RateLimit), f.RateLimit)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.faults, channel)
	if f == (Faults{}) {
		return nil
	}
	if len(s.faults) >= maxFaultyChannels {
		return fmt.Errorf("at most %d channels can have faults", maxFaultyChannels)
	}
	s.faults[channel] = plan
	return nil
}

func (c *call) putFaults() {
	var f Faults
	err := json.Unmarshal(c.ctx.PostBody(), &f, json.RejectUnknownMembers(true))
	if err == nil {
		err = c.SetFaults(c.channel, f)
	}
	if err != nil {
		c.writeJSON(http.StatusBadRequest, object{"error": err.Error()})
		return
	}
	c.writeJSON(http.StatusOK, f)
}
