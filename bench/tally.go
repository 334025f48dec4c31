package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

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

	Skipped  int64             `json:"skipped,omitzero"` // Queries and refunds that were not sent, for want of their payment.
	Kinds    map[string]Report `json:"kinds,omitempty"`  // Of a mix: pay, query and refund.
	Timeline []Second          `json:"timeline,omitempty"`
}

// A Second is the requests that ended in one second of a run. The last may be shorter.
type Second struct {
	Succeeded int64   `json:"succeeded"`
	Failed    int64   `json:"failed"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
}

// judgedAfter is how many requests must end before their error rate is believed.
const judgedAfter = 100

// A tally gathers the results of all connections.
type tally struct {
	began            time.Time
	started, skipped atomic.Int64

	mu          sync.Mutex
	all, second outcomes
	kinds       []outcomes // Of a mix.
	timeline    []Second
}

type outcomes struct {
	latency  *hdr.Histogram // In microseconds.
	failed   int64
	failures map[string]int64
}

func newOutcomes() outcomes {
	return outcomes{latency: hdr.New(1, time.Hour.Microseconds(), 3), failures: map[string]int64{}}
}

func newTally(mixed bool) *tally {
	t := &tally{all: newOutcomes(), second: newOutcomes()}
	if mixed {
		t.kinds = []outcomes{newOutcomes(), newOutcomes(), newOutcomes()}
	}
	t.began = time.Now()
	return t
}

// record returns the share of requests that have failed, once there are enough to tell.
func (t *tally) record(k kind, due time.Time, failure string) float64 {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for int(now.Sub(t.began)/time.Second) > len(t.timeline) {
		t.timeline = append(t.timeline, t.second.asSecond())
		t.second.latency.Reset()
		t.second.failed = 0
	}
	took := now.Sub(due)
	t.all.add(took, failure)
	t.second.add(took, failure)
	if t.kinds != nil {
		t.kinds[k].add(took, failure)
	}
	return float64(t.all.failed) / float64(max(t.all.latency.TotalCount(), judgedAfter))
}

func (o *outcomes) add(took time.Duration, failure string) {
	_ = o.latency.RecordValue(min(took, time.Hour).Microseconds()) // It fails only out of range.
	if failure != "" {
		o.failed++
		o.failures[failure]++
	}
}

func (o *outcomes) at(percentile float64) float64 {
	return float64(o.latency.ValueAtPercentile(percentile)) / 1000
}

func (o *outcomes) asSecond() Second {
	return Second{o.latency.TotalCount() - o.failed, o.failed, o.at(50), o.at(99)}
}

func (o *outcomes) report(seconds float64) Report {
	count := o.latency.TotalCount()
	return Report{
		Requests: count, Failed: o.failed, Failures: maps.Clone(o.failures), Seconds: seconds, PerSecond: float64(count-o.failed) / seconds,
		P50: o.at(50), P90: o.at(90), P99: o.at(99), P999: o.at(99.9), Max: o.at(100),
	}
}

func (t *tally) report() Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.all.report(time.Since(t.began).Seconds())
	r.Skipped, r.Kinds, r.Timeline = t.skipped.Load(), map[string]Report{}, append(slices.Clip(t.timeline), t.second.asSecond())
	for k := range t.kinds {
		r.Kinds[kindNames[k]] = t.kinds[k].report(r.Seconds)
	}
	return r
}

func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d requests in %.1f s, %d failed: %.0f succeeded per second\n", r.Requests, r.Seconds, r.Failed, r.PerSecond)
	fmt.Fprintf(&text, "latency in ms: p50 %.2f, p90 %.2f, p99 %.2f, p99.9 %.2f, max %.2f\n", r.P50, r.P90, r.P99, r.P999, r.Max)
	for _, name := range kindNames {
		if k, mixed := r.Kinds[name]; mixed {
			fmt.Fprintf(&text, "%9d  %-6s  p50 %.2f, p99 %.2f, %d failed\n", k.Requests, name, k.P50, k.P99, k.Failed)
		}
	}
	if r.Skipped > 0 {
		fmt.Fprintf(&text, "%9d  not sent, since their payment had not succeeded\n", r.Skipped)
	}
	for _, failure := range slices.Sorted(maps.Keys(r.Failures)) {
		fmt.Fprintf(&text, "%9d  %s\n", r.Failures[failure], failure)
	}
	return text.String()
}
