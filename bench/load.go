// Package bench is the load generator, and the benchmarks that measure Tollgate beside its peers.
package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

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
}

// A User is named by a token or, if that is empty, by X-User.
type User struct{ Name, Token string }

// A Report is the result of a Load. Latencies are in milliseconds, failed requests included.
type Report struct {
	Requests  int64            `json:"requests"`
	Failed    int64            `json:"failed"`
	Failures  map[string]int64 `json:"failures"`
	Seconds   float64          `json:"seconds"`
	PerSecond float64          `json:"per_second"` // Of those that succeeded.
	P50       float64          `json:"p50_ms"`
	P90       float64          `json:"p90_ms"`
	P99       float64          `json:"p99_ms"`
	P999      float64          `json:"p999_ms"`
	Max       float64          `json:"max_ms"`
}

// ErrTooManyFailures ends a run that passes its error rate. The report covers the run up to then.
var ErrTooManyFailures = errors.New("too many requests failed")

// judgedAfter is how many requests must end before their error rate is believed.
const judgedAfter = 100

// A tally gathers the results of all connections.
type tally struct {
	started atomic.Int64

	mu       sync.Mutex
	latency  *hdr.Histogram // In microseconds.
	failed   int64
	failures map[string]int64
}

// Run sends the load, until its duration or count is reached or ctx ends.
func (l *Load) Run(ctx context.Context) (Report, error) {
	if l.Connections < 1 || l.Connections > 50_000 || len(l.Users) == 0 || l.Duration <= 0 || l.Rate < 0 || l.Timeout <= 0 {
		return Report{}, errors.New("a load needs 1 to 50000 connections, a user, a duration, a timeout and a rate of 0 or more")
	}
	senders, err := l.connect()
	if err != nil {
		return Report{}, err
	}
	t := &tally{latency: hdr.New(1, time.Hour.Microseconds(), 3), failures: map[string]int64{}}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	began := time.Now()
	next := l.closedLoop(began)
	if l.Rate > 0 {
		next = l.openLoop(ctx, began)
	}

	var stopped atomic.Bool // Cheaper to read than the context.
	context.AfterFunc(ctx, func() { stopped.Store(true) })
	var running sync.WaitGroup
	for _, s := range senders {
		running.Go(func() {
			defer s.disconnect()
			for !stopped.Load() {
				due, more := next()
				n := t.started.Add(1)
				if !more || l.Requests > 0 && n > l.Requests {
					return
				}
				failure := s.send(n, due)
				if t.record(time.Since(due), failure) > l.MaxErrorRate {
					stop(ErrTooManyFailures)
				}
			}
		})
	}
	if l.Progress != nil {
		go l.showProgress(ctx, t, began)
	}
	running.Wait()
	report := t.report(began)
	if errors.Is(context.Cause(ctx), ErrTooManyFailures) || float64(report.Failed) > l.MaxErrorRate*float64(report.Requests) {
		err = ErrTooManyFailures
	}
	return report, err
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
		for n := 0.0; n < l.Rate*l.Duration.Seconds(); n++ {
			at := began.Add(time.Duration(n / l.Rate * float64(time.Second)))
			time.Sleep(time.Until(at))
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

// record returns the share of requests that have failed, once there are enough to tell.
func (t *tally) record(took time.Duration, failure string) float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.latency.RecordValue(min(took, time.Hour).Microseconds()) // It fails only out of range.
	if failure != "" {
		t.failed++
		t.failures[failure]++
	}
	return float64(t.failed) / float64(max(t.latency.TotalCount(), judgedAfter))
}

func (t *tally) report(began time.Time) Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := func(percentile float64) float64 { return float64(t.latency.ValueAtPercentile(percentile)) / 1000 }
	r := Report{
		Requests: t.latency.TotalCount(), Failed: t.failed, Failures: maps.Clone(t.failures), Seconds: time.Since(began).Seconds(),
		P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100),
	}
	r.PerSecond = float64(r.Requests-r.Failed) / r.Seconds
	return r
}

func (l *Load) showProgress(ctx context.Context, t *tally, began time.Time) {
	var last Report
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		r := t.report(began)
		fmt.Fprintf(l.Progress, "%4.0fs %9.0f/s   p50 %7.2f ms   p99 %7.2f ms   %d failed\n",
			r.Seconds, float64(r.Requests-last.Requests)/(r.Seconds-last.Seconds), r.P50, r.P99, r.Failed)
		last = r
	}
}

func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d requests in %.1f s, %d failed: %.0f succeeded per second\n", r.Requests, r.Seconds, r.Failed, r.PerSecond)
	fmt.Fprintf(&text, "latency in ms: p50 %.2f, p90 %.2f, p99 %.2f, p99.9 %.2f, max %.2f\n", r.P50, r.P90, r.P99, r.P999, r.Max)
	for _, failure := range slices.Sorted(maps.Keys(r.Failures)) {
		fmt.Fprintf(&text, "%9d  %s\n", r.Failures[failure], failure)
	}
	return text.String()
}

// networkFailure names an error in few enough ways to count by.
func networkFailure(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer in time"
	}
	return "connection failed"
}
