// Package bench is the load generator, and the benchmarks that measure Tollgate beside its peers.
package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/money"
	"tollgate/internal/sign"
	"tollgate/router"
)

// A Load is one run of signed payment requests.
type Load struct {
	Target       router.Endpoint
	TLS          *tls.Config // For an https target.
	KeyID        string
	Secret       string
	Users        []User
	Path         string
	Method       string // The payments' method.
	Amount       int64
	Expect       []byte // If set, a success must have this in its body.
	BodyBytes    int
	Connections  int
	Duration     time.Duration
	Requests     int64   // Stops after this many, if not zero.
	Rate         float64 // Requests per second. If zero, each connection sends as soon as it is answered.
	Timeout      time.Duration
	MaxErrorRate float64
	Progress     io.Writer // Gets a line each second, if not nil.

	Shadow bool   // The key is a shadow one, so every request is marked.
	Ramp   Ramp   // In place of Rate and Duration.
	Mix    Mix    // With one, amounts vary around Amount, and Expect is not looked for.
	Seed   uint64 // Of the mix.
}

// A User is named by a token or, if that is empty, by X-User.
type User struct{ Name, Token string }

// ErrTooManyFailures ends a run that passes its error rate. The report covers the run up to then.
var ErrTooManyFailures = errors.New("too many requests failed")

const longestLoad = 24 * time.Hour

// Run sends the load, until its duration or count is reached or ctx ends.
func (l *Load) Run(ctx context.Context) (Report, error) {
	if l.Mix == (Mix{}) {
		return l.run(ctx, nil)
	}
	return l.run(ctx, newScript(l, newRunPrefix()))
}

func (l *Load) run(ctx context.Context, mix *script) (Report, error) {
	duration := cmp.Or(l.Ramp.duration(), l.Duration)
	if l.Connections < 1 || l.Connections > 50_000 || len(l.Users) == 0 || duration <= 0 || duration > longestLoad || l.Rate < 0 || l.Timeout <= 0 {
		return Report{}, errors.New("a load needs 1 to 50000 connections, a user, a duration of up to a day, a timeout and a rate of 0 or more")
	}
	if mix != nil && (l.Amount < 1 || l.Amount > money.MaxAmount/2) {
		return Report{}, fmt.Errorf("a mix needs an amount from 1 to %d", int64(money.MaxAmount/2))
	}
	senders, err := l.connect()
	if err != nil {
		return Report{}, err
	}
	t := newTally(mix != nil)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	next := l.closedLoop(t.began)
	if l.paced() {
		next = l.openLoop(ctx, t.began)
	}

	var stopped atomic.Bool // Cheaper to read than the context.
	context.AfterFunc(ctx, func() { stopped.Store(true) })
	var running sync.WaitGroup
	for _, s := range senders {
		running.Go(func() {
			defer s.disconnect()
			for !stopped.Load() {
				due, more := next()
				if !more {
					return
				}
				n := t.started.Add(1)
				if l.Requests > 0 && n > l.Requests {
					return
				}
				var step step
				var failure string
				if mix == nil {
					failure = s.send(n, due)
				} else if step = mix.next(); step.possible() {
					failure = s.take(step, n, due)
				} else {
					t.skipped.Add(1)
					continue
				}
				if t.record(step.kind, due, failure) > l.MaxErrorRate {
					stop(ErrTooManyFailures)
				}
			}
		})
	}
	if l.Progress != nil {
		go l.showProgress(ctx, t)
	}
	running.Wait()
	report := t.report()
	if errors.Is(context.Cause(ctx), ErrTooManyFailures) || float64(report.Failed) > l.MaxErrorRate*float64(report.Requests) {
		err = ErrTooManyFailures
	}
	return report, err
}

// secure returns the settings for connecting to the target, or nil if it is not encrypted.
func (l *Load) secure() *tls.Config {
	if !l.Target.IsTLS() {
		return nil
	}
	config := cmp.Or(l.TLS.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	config.ServerName = cmp.Or(config.ServerName, l.Target.Host)
	return config
}

func (l *Load) paced() bool { return l.Rate > 0 || len(l.Ramp) > 0 }

// pace returns the rate on offer, which is none if the load is not paced.
func (l *Load) pace() Ramp {
	if l.Rate > 0 && len(l.Ramp) == 0 {
		return Ramp{{0, l.Rate}, {l.Duration, l.Rate}}
	}
	return l.Ramp
}

// connect opens every connection first, so that the run measures requests.
func (l *Load) connect() (senders []*sender, err error) {
	key := sign.NewKey(l.Secret)
	for range l.Connections {
		s := newSender(l, key)
		if err := s.connect(); err != nil {
			for _, s := range senders {
				s.disconnect()
			}
			return nil, fmt.Errorf("connect to %s: %w", l.Target, err)
		}
		senders = append(senders, s)
	}
	return senders, nil
}

func (l *Load) closedLoop(began time.Time) func() (time.Time, bool) {
	return func() (time.Time, bool) {
		now := time.Now()
		return now, now.Sub(began) < l.Duration
	}
}

// openLoop hands out the times at which requests are due. Latency counts from then, not from when a connection
// came free, so a stall shows in every request that it held up.
func (l *Load) openLoop(ctx context.Context, began time.Time) func() (time.Time, bool) {
	due := make(chan time.Time, l.Connections)
	go func() {
		defer close(due)
		timer := time.NewTimer(0)
		for after := range l.pace().times() {
			at := began.Add(after)
			if wait := time.Until(at); wait > 0 {
				timer.Reset(wait)
				select {
				case <-timer.C:
				case <-ctx.Done():
					return
				}
			}
			select {
			case due <- at:
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() (time.Time, bool) {
		at, more := <-due
		return at, more
	}
}

func (l *Load) showProgress(ctx context.Context, t *tally) {
	var last Report
	for range clock.Ticks(ctx, time.Second) {
		r := t.report()
		fmt.Fprintf(l.Progress, "%4.0fs %9.0f/s   p50 %7.2f ms   p99 %7.2f ms   %d failed\n",
			r.Seconds, float64(r.Requests-last.Requests)/(r.Seconds-last.Seconds), r.P50, r.P99, r.Failed)
		last = r
	}
}

// networkFailure names an error in few enough ways to count by.
func networkFailure(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer in time"
	}
	return "connection failed"
}
