package router

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/breaker"
)

const (
	// leastWeight is left to an instance that answers, however badly, so that its recovery is seen.
	leastWeight = 0.05
	// An instance is judged on this many recent calls at least.
	callsToWeigh = 20
	// failedChecks in a row take an instance out.
	failedChecks = 2
)

// health is what calls and checks have shown of an instance. It outlives a table.
type health struct {
	down      atomic.Bool
	weight    atomic.Uint64 // The bits of a float64.
	calls     liveTally     // Since the last round.
	answering atomic.Bool   // Its last call was answered in good time, if only with an error.
	servedAt  atomic.Int64  // In Unix milliseconds.

	mu        sync.Mutex
	failures  int // Of checks, in a row.
	whyDown   string
	recent    Tally // Each round forgets a quarter.
	condition Condition
	reason    string
}

// A Condition is how an instance stands, as of the last round.
type Condition string

// The conditions.
const (
	Healthy    Condition = "healthy"
	Recovering Condition = "recovering" // Its weight is rising.
	Lowered    Condition = "lowered"    // It fails more than the others, or is much slower.
	Ejected    Condition = "ejected"    // Its breaker is open.
	Down       Condition = "down"       // It cannot be reached, or fails its check.
)

// Conditions lists them.
var Conditions = []Condition{Healthy, Recovering, Lowered, Ejected, Down}

func newHealth() *health {
	h := &health{condition: Healthy}
	h.setWeight(1)
	return h
}

func (h *health) setWeight(weight float64) { h.weight.Store(math.Float64bits(weight)) }

// Weight returns the instance's share of the traffic that it would have if all were well, from 0 to 1.
func (i *Instance) Weight() float64 {
	if i.down.Load() {
		return 0
	}
	return min(math.Float64frombits(i.weight.Load()), i.Breaker.Share())
}

func (i *Instance) resting() bool { return i.down.Load() || i.Breaker.State() == breaker.Open }

// IsDown reports whether the instance cannot be reached, or fails its check.
func (h *health) IsDown() bool { return h.down.Load() }

// Answered notes a call that the instance answered.
func (i *Instance) Answered(at time.Time, took time.Duration, failed bool) {
	i.calls.add(took, failed)
	if prompt := took < i.Breaker.Config().SlowCall; i.answering.Load() != prompt {
		i.answering.Store(prompt)
	}
	if !failed && at.UnixMilli()-i.servedAt.Load() > 100 { // Seldom, so that cores need not fight over it.
		i.servedAt.Store(at.UnixMilli())
	}
}

// Lost notes a call that got no answer.
func (h *health) Lost() {
	h.calls.add(0, true)
	h.answering.Store(false)
}

// Unreachable notes that a call could make no connection, which takes the instance out until it passes a check.
func (h *health) Unreachable(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answering.Store(false)
	h.goDown(cause)
}

// Checked notes the result of an active check.
func (h *health) Checked(failure error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if failure == nil {
		h.failures = 0
		h.down.Store(false)
	} else if h.failures++; h.failures >= failedChecks {
		h.goDown(failure)
	}
}

func (h *health) goDown(cause error) {
	h.whyDown = cause.Error()
	h.setWeight(leastWeight)
	h.down.Store(true)
}

// Indispensable reports whether to call the instance in spite of its breaker: errors alone must not leave users with
// nothing. Only a lone instance that has served nobody for a second is given its rest.
func (i *Instance) Indispensable(now time.Time) bool {
	for _, other := range i.standIns {
		if !other.down.Load() && other.Breaker.State() == breaker.Closed {
			return false
		}
	}
	return i.answering.Load() && (len(i.standIns) > 0 || now.UnixMilli()-i.servedAt.Load() < 1000)
}

// Condition returns how the instance stood at the last round, and why.
func (h *health) Condition() (Condition, string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.condition, h.reason
}

// Weigh is one round of judging each instance against the best of its cell. It returns those whose condition has changed.
// A weight falls at once, and takes the breaker's ramp to rise.
func (t *Table) Weigh(sinceLast time.Duration) (changed []*Instance) {
	recent := make([]Tally, len(t.Instances))
	for _, instance := range t.Instances {
		recent[instance.Index] = instance.remember()
	}
	for _, instance := range t.Instances {
		fair, reason := 1.0, ""
		for _, peer := range instance.group().instances {
			if weight, why := weigh(&recent[instance.Index], &recent[peer.Index]); weight < fair && !peer.resting() {
				fair, reason = max(weight, leastWeight), why
			}
		}
		if instance.settle(fair, reason, sinceLast) {
			changed = append(changed, instance)
		}
	}
	return changed
}

func (h *health) remember() Tally {
	h.mu.Lock()
	defer h.mu.Unlock()
	fresh := h.calls.read(func(count *atomic.Int64) int64 { return count.Swap(0) })
	if h.down.Load() { // It starts afresh when it is back.
		h.recent, fresh = Tally{}, Tally{}
	}
	h.recent.Failed = h.recent.Failed*3/4 + fresh.Failed
	for bucket, count := range &fresh.Served {
		h.recent.Served[bucket] = h.recent.Served[bucket]*3/4 + count
	}
	return h.recent
}

// weigh compares an instance with a peer, so that a fault which they share lowers neither.
func weigh(own, peer *Tally) (weight float64, why string) {
	if own.Calls() < callsToWeigh || peer.Calls() < callsToWeigh {
		return 1, ""
	}
	if excess := own.failureRate() - peer.failureRate(); excess > 0.02 && evidence(own.Failed, own.Calls(), peer.Failed, peer.Calls()) > suspicious {
		return 1 - 4*excess, fmt.Sprintf("%.0f%% of its calls fail, and %.0f%% of another's", 100*own.failureRate(), 100*peer.failureRate())
	}
	if median, usual := own.Quantile(0.5), peer.Quantile(0.5); slowness(own, peer, 0.5) > suspicious && median > usual {
		return float64(usual) / float64(median), fmt.Sprintf("its calls take %v, and another's %v", median, usual)
	}
	return 1, ""
}

func (i *Instance) settle(fair float64, reason string, sinceLast time.Duration) (changed bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	was := i.condition
	if !i.down.Load() {
		i.setWeight(min(fair, math.Float64frombits(i.weight.Load())+float64(sinceLast)/float64(i.Breaker.Config().Ramp+1)))
	}
	switch {
	case i.down.Load():
		i.condition, i.reason = Down, i.whyDown
	case i.Breaker.State() != breaker.Closed:
		i.condition, i.reason = Ejected, "its breaker is open"
	case fair < 1:
		i.condition, i.reason = Lowered, reason
	case i.Weight() < 1:
		i.condition, i.reason = Recovering, ""
	default:
		i.condition, i.reason = Healthy, ""
	}
	return i.condition != was
}
