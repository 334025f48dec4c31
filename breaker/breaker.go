// Package breaker stops calls to something that is failing or slow, and probes for its recovery.
//
// State is per process, so two gateways may briefly disagree.
package breaker

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// A Result is what one call says about the health of the thing called.
type Result int

// The results.
const (
	Healthy Result = iota // Includes a refusal: a bank that says no is working.
	Failed
	Ignored // Says nothing either way, such as a shortage on our own side.
)

// A State is Closed, HalfOpen or Open.
type State = gobreaker.State

// The states.
const (
	Closed   = gobreaker.StateClosed
	HalfOpen = gobreaker.StateHalfOpen
	Open     = gobreaker.StateOpen
)

var (
	errBad     = errors.New("failed or slow")
	errIgnored = errors.New("ignored")
)

// A Breaker guards one instance or channel. gobreaker runs the states and the probes. The counting and the
// timing are ours, because gobreaker has no notion of slowness, drops the result of a call that outlasts
// its window, and cannot be given a clock.
type Breaker struct {
	config  Config
	circuit *gobreaker.CircuitBreaker[struct{}]
	window  window
	phase   atomic.Pointer[phase]
}

// A phase is whether the breaker is closed, and since when.
type phase struct {
	closed bool
	since  time.Duration
}

// New returns a closed breaker. onChange runs under the breaker's lock, so it must not call the breaker.
func New(config Config, now func() time.Time, onChange func(State)) *Breaker {
	b := &Breaker{config: config, window: window{clock: now, origin: now(), step: config.Window / steps}}
	b.phase.Store(&phase{true, -config.Ramp})
	b.circuit = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(config.Probes),
		Timeout:     time.Nanosecond, // Do keeps calls away for OpenFor.
		IsExcluded:  func(err error) bool { return errors.Is(err, errIgnored) },
		ReadyToTrip: func(gobreaker.Counts) bool { return b.unhealthy() },
		OnStateChange: func(_ string, _, to State) {
			if to != HalfOpen {
				b.window.reset()
				b.phase.Store(&phase{to == Closed, b.window.now()})
				onChange(to)
			}
		},
	})
	return b
}

// Do runs call unless the breaker is open or has all its probes out, and reports whether it did.
func (b *Breaker) Do(call func() Result) (ran bool) {
	if b.State() == Open {
		return false
	}
	_, _ = b.circuit.Execute(func() (struct{}, error) {
		ran = true
		began := b.window.now()
		result := call()
		if result == Ignored {
			return struct{}{}, errIgnored
		}
		ended := b.window.now()
		slow := ended-began >= b.config.SlowCall
		b.window.add(began, ended, result == Failed, slow)
		if result == Failed || slow {
			return struct{}{}, errBad
		}
		return struct{}{}, nil
	})
	return ran
}

func (b *Breaker) unhealthy() bool {
	seen := b.window.total()
	calls := float64(seen.calls)
	return seen.calls >= b.config.MinCalls &&
		(float64(seen.failed) >= b.config.FailureRatio*calls || float64(seen.slow) >= b.config.SlowRatio*calls)
}

// State returns the state now. It takes no lock.
func (b *Breaker) State() State {
	switch p := b.phase.Load(); {
	case p.closed:
		return Closed
	case b.window.now()-p.since < b.config.OpenFor:
		return Open
	default:
		return HalfOpen
	}
}

// leastShare is what is offered to something that is being probed, or has just recovered.
const leastShare = 0.1

// Share returns how much of its usual traffic to offer, where there is a choice: none while the breaker is open,
// and then more and more, so that what has just recovered is not knocked over again. It takes no lock.
func (b *Breaker) Share() float64 {
	switch b.State() {
	case Open:
		return 0
	case HalfOpen:
		return leastShare
	default:
		return min(1, leastShare+float64(b.window.now()-b.phase.Load().since+1)/float64(b.config.Ramp+1))
	}
}

// Config returns the settings that the breaker was made with.
func (b *Breaker) Config() Config { return b.config }
