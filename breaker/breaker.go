// Package breaker stops calls to something that is failing or slow, and probes for its recovery.
//
// State is per process, so two gateways may briefly disagree.
package breaker

import (
	"errors"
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

// A Breaker guards one instance or channel. gobreaker runs the states and the probes. The counting is ours,
// because gobreaker has no notion of slowness, and drops the result of a call that outlasts its window.
type Breaker struct {
	config  Config
	circuit *gobreaker.CircuitBreaker[struct{}]
	window  window
}

// New returns a closed breaker. onChange runs under the breaker's lock, so it must not call the breaker.
func New(config Config, onChange func(State)) *Breaker {
	b := &Breaker{config: config, window: window{origin: time.Now(), step: config.Window / steps}}
	b.circuit = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(config.Probes),
		Timeout:     config.OpenFor,
		IsExcluded:  func(err error) bool { return errors.Is(err, errIgnored) },
		ReadyToTrip: func(gobreaker.Counts) bool { return b.unhealthy() },
		OnStateChange: func(_ string, _, to State) {
			b.window.reset()
			onChange(to)
		},
	})
	return b
}

// Do runs call unless the breaker is open or has all its probes out, and reports whether it did.
func (b *Breaker) Do(call func() Result) (ran bool) {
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

// State returns the state now.
func (b *Breaker) State() State { return b.circuit.State() }

// Config returns the settings that the breaker was made with.
func (b *Breaker) Config() Config { return b.config }
