package channels

import (
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/internal/clock"
	"tollgate/limiter"
)

// A Standing is a channel as one process sees it.
type Standing struct {
	Name        string  `json:"name"`
	Score       float64 `json:"score"` // For a new user's payment of 10,000 minor units, beside the channels that share a method with it.
	Parts       Parts   `json:"parts"`
	Success     float64 `json:"success_rate"`
	LatencyMS   int64   `json:"latency_ms"`
	Breaker     string  `json:"breaker"`
	Maintenance bool    `json:"maintenance"`
	Drain       *Drain  `json:"drain"`

	limiter.Load `json:",inline"`

	Weights     Parts    `json:"weights"` // Those in force now.
	Methods     []string `json:"methods"`
	Rate        string   `json:"rate_limit"`
	Concurrency int      `json:"concurrency_limit"`
	Queue       int      `json:"queue_limit"`
	Charges     Charges  `json:"charges"`
}

// Failing reports whether enough of the channel's charges fail or hang for an operator to be told.
func (s Standing) Failing() bool { return s.Success < 0.9 }

// thisProcess tells its counts from those of other processes, and of its own earlier runs.
var thisProcess = rand.Text()

// Charges counts those that one process has routed to a channel since it began.
type Charges struct {
	Process string `json:"process"`
	Sent    uint64 `json:"sent"`
	Taken   uint64 `json:"taken"` // Paid, or left for the payer to finish.
}

func (c *Channel) charges() Charges {
	sum := func(outcomes ...Outcome) (total uint64) {
		for _, outcome := range outcomes {
			total += c.calls("send", outcome).Get()
		}
		return total
	}
	taken := sum(Succeeded, Pending)
	return Charges{thisProcess, taken + sum(Declined, Unknown, Refused, NotSent), taken}
}

// Standings returns every channel's, in the config's order.
func (p *Pool) Standings() (standings []Standing) {
	s, now := p.snapshot.Load(), p.now()
	for _, c := range s.channels {
		need := &Need{Method: c.Methods[0], Currency: c.Currencies[0], Amount: 10_000}
		rivals := []candidate{c.asCandidate(need)}
		for _, other := range s.channels {
			if other != c && slices.Contains(other.Methods, need.Method) && slices.Contains(other.Currencies, need.Currency) {
				rivals = append(rivals, other.asCandidate(need))
			}
		}
		weights := s.routing.weightsAt(now)
		parts, e := rivals[0].score(parOf(rivals), weights, habit{}), rivals[0].estimate
		standings = append(standings, Standing{
			c.Name, parts.Sum(), parts, 1 - e.failure, e.latency.Milliseconds(), c.breaker.State().String(),
			clock.Within(c.Maintenance, now, c.Zone), c.drain(now), c.gate.Load(),
			weights, c.Methods, c.Limits.Rate.String(), c.Limits.Concurrency, c.Limits.Queue, c.charges(),
		})
	}
	return standings
}

var callBounds = []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}

// Count records a call in the pool's metrics. Its labels must come from the code.
func (c *Channel) Count(call string, outcome Outcome, took time.Duration) {
	c.calls(call, outcome).Inc()
	c.pool.metrics.GetOrCreatePrometheusHistogramExt(`tollgate_channel_call_duration_seconds{channel="`+c.Name+`"}`, callBounds).Update(took.Seconds())
}

func (c *Channel) calls(call string, outcome Outcome) *metrics.Counter {
	return c.pool.metrics.GetOrCreateCounter(`tollgate_channel_calls_total{channel="` + c.Name + `",call="` + call + `",outcome="` + string(outcome) + `"}`)
}

// WriteMetrics writes the pool's metrics in Prometheus's text format.
func (p *Pool) WriteMetrics(w io.Writer) {
	gauges := metrics.NewSet() // Afresh, so that a channel that has left the config leaves none behind.
	for _, s := range p.Standings() {
		c, drained := p.Named(s.Name), 0.0
		if c == nil {
			continue
		} else if s.Drain != nil {
			drained = 1
		}
		for name, value := range map[string]float64{
			"score": s.Score, "success_ratio": s.Success, "headroom_ratio": s.Headroom, "in_flight": float64(s.Inside),
			"queued": float64(s.Queued), "breaker_state": float64(c.breaker.State()), "drained": drained,
		} {
			gauges.NewGauge(fmt.Sprintf(`tollgate_channel_%s{channel=%q}`, name, s.Name), nil).Set(value)
		}
	}
	gauges.WritePrometheus(w)
	p.metrics.WritePrometheus(w)
}
