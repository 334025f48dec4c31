// Package risk scores a movement of money before it is made, from rules and from what its user has done before.
// It has no clock and no database.
package risk

import (
	"slices"
	"sync"
	"time"

	"github.com/expr-lang/expr/vm"

	"tollgate/internal/clock"
)

// A Movement is what a user is asking to do, and from where.
type Movement struct {
	Kind     string            `json:"kind"` // payment, topup, transfer or hold.
	Merchant string            `json:"merchant"`
	User     string            `json:"user"`
	Amount   int64             `json:"amount"`
	Currency string            `json:"currency"`
	Method   string            `json:"method"`
	ToUser   string            `json:"to_user,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Email    string            `json:"payer_email,omitempty"`
	Phone    string            `json:"payer_phone,omitempty"`
	IP       string            `json:"ip"`
	Device   string            `json:"device,omitempty"`

	Prints          Prints     `json:"-"`
	ACR             string     `json:"-"` // How the token's user signed in,
	AuthenticatedAt clock.Time `json:"-"` // and when.
}

// Prints stand for a token, an address and a device in a history, from which none can be read back. Token is 0 without one.
type Prints struct{ Token, IP, Device uint32 }

// An Outcome is what is to be done about a movement.
type Outcome string

// The outcomes.
const (
	Passed    Outcome = "passed"
	SteppedUp Outcome = "stepped_up" // It needed stronger authentication, and its token showed that.
	Challenge Outcome = "step_up_required"
	Blocked   Outcome = "blocked"
)

// The scale of scores.
const (
	MaxScore   = 100
	stepUpFrom = 60
	blockAbove = 80
)

// A Decision is an outcome with its reasons, which are for operators alone.
type Decision struct {
	Outcome  Outcome  `json:"outcome"`
	Score    int      `json:"score"`
	Rules    []string `json:"rules,omitempty"`
	Observed []string `json:"observed,omitempty"` // Rules that were true, and only watch.
	Failed   []string `json:"failed,omitempty"`   // Rules that could not be worked out, and so were taken as true.
	Outside  *Opinion `json:"outside,omitempty"`
}

// Allows reports whether the money may move.
func (d *Decision) Allows() bool { return d.Outcome == Passed || d.Outcome == SteppedUp }

// Notable reports whether there is anything in the decision to keep.
func (d *Decision) Notable() bool { return d.Rules != nil || d.Observed != nil || d.Outside != nil }

// A bench is what one decision is worked out on. It is reused.
type bench struct {
	vm     vm.VM
	values map[string]any
}

var benches = sync.Pool{New: func() any { return &bench{values: map[string]any{}} }}

// Decide adds the scores of the rules that are true. With an outside opinion, the higher score holds.
func (c *Config) Decide(m *Movement, h *History, outside *Opinion, now clock.Time) (d Decision) {
	b, s := benches.Get().(*bench), &situation{m, h, now, c.Zone}
	defer benches.Put(b)
	defer clear(b.values)
	for _, f := range c.features {
		b.values[f.name] = f.of(s)
	}
	for i := range c.Rules {
		rule := &c.Rules[i]
		holds, err := b.vm.Run(rule.program, b.values)
		if err != nil {
			d.Failed = append(d.Failed, rule.Name)
		} else if holds != true {
			continue
		}
		if rule.hits.Inc(); rule.Observe {
			d.Observed = append(d.Observed, rule.Name)
		} else {
			d.Rules, d.Score = append(d.Rules, rule.Name), min(d.Score+rule.Score, MaxScore)
		}
	}
	if d.Outside = outside; outside != nil {
		d.Score = max(d.Score, outside.Score)
	}

	switch {
	case d.Score < stepUpFrom:
		d.Outcome = Passed
	case d.Score > blockAbove:
		d.Outcome = Blocked
	case c.StepUp.metBy(m, now):
		d.Outcome = SteppedUp
	default:
		d.Outcome = Challenge
	}
	return d
}

func (s *StepUp) metBy(m *Movement, now clock.Time) bool {
	const issuersClock = time.Minute
	return slices.Contains(s.ACRValues, m.ACR) && m.AuthenticatedAt >= now.Add(-s.MaxAge) && m.AuthenticatedAt <= now.Add(issuersClock)
}
