package admin

import (
	"context"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
)

const (
	sampleEvery = 2 * time.Second
	samplesKept = 450 // 15 minutes.
)

// A Sample is the traffic since the one before, in calls per second.
type Sample struct {
	At       clock.Time                `json:"at"`
	Requests float64                   `json:"requests"` // At this gateway.
	Refused  float64                   `json:"refused"`  // With a 4xx.
	Failed   float64                   `json:"failed"`   // With a 5xx.
	P50      float64                   `json:"p50_ms"`
	P99      float64                   `json:"p99_ms"`
	Channels map[string]ChannelTraffic `json:"channels"` // At this gateway, and at one instance of each cell.
}

// ChannelTraffic is the charges routed to a channel.
type ChannelTraffic struct {
	Sent  float64 `json:"sent"`
	Taken float64 `json:"taken"`
}

// A reading is the counters at one moment.
type reading struct {
	at       time.Time
	statuses map[string]float64  // By class.
	within   map[float64]float64 // The requests answered within so many seconds.
	charges  map[[2]string]channels.Charges
}

// The gateway's metrics are read back, so that a request is counted only once.
var requestSeries = regexp.MustCompile(`(?m)^tollgate_(?:requests_total\{.*status="(\w+)"|request_duration_seconds_bucket\{.*le="([^"]+)")\} (\S+)$`)

func newReading(at time.Time, metrics string, views []ChannelsView) reading {
	r := reading{at, map[string]float64{}, map[float64]float64{}, map[[2]string]channels.Charges{}}
	for _, series := range requestSeries.FindAllStringSubmatch(metrics, -1) {
		count, _ := strconv.ParseFloat(series[3], 64)
		if bound, err := strconv.ParseFloat(series[2], 64); err == nil {
			r.within[bound] += count
		} else {
			r.statuses[series[1]] += count
		}
	}
	for _, view := range views {
		for _, c := range view.Channels { // Cells in one process share a pool, which is counted once.
			r.charges[[2]string{c.Charges.Process, c.Name}] = c.Charges
		}
	}
	return r
}

func (r reading) since(before reading) Sample {
	// A count falls when a reload drops a route.
	rate := func(now, then float64) float64 { return max(0, now-then) / r.at.Sub(before.at).Seconds() }
	class := func(name string) float64 { return rate(r.statuses[name], before.statuses[name]) }
	s := Sample{At: clock.At(r.at), Refused: class("4xx"), Failed: class("5xx"), Channels: map[string]ChannelTraffic{}}
	s.Requests = class("2xx") + class("3xx") + s.Refused + s.Failed
	s.P50, s.P99 = r.milliseconds(before, 0.5), r.milliseconds(before, 0.99)
	for key, now := range r.charges {
		if then, known := before.charges[key]; known {
			sum := s.Channels[key[1]]
			s.Channels[key[1]] = ChannelTraffic{sum.Sent + rate(float64(now.Sent), float64(then.Sent)), sum.Taken + rate(float64(now.Taken), float64(then.Taken))}
		}
	}
	return s
}

// milliseconds places a quantile within its bucket, as Prometheus does.
func (r reading) milliseconds(before reading, share float64) float64 {
	count := func(bound float64) float64 { return r.within[bound] - before.within[bound] }
	rank, lower, below := share*count(math.Inf(1)), 0.0, 0.0
	for _, bound := range slices.Sorted(maps.Keys(r.within)) {
		if rank <= 0 || math.IsInf(bound, 1) {
			break
		} else if count(bound) >= rank {
			return 1000 * (lower + (bound-lower)*(rank-below)/(count(bound)-below))
		}
		lower, below = bound, count(bound)
	}
	return 1000 * lower
}

// history is the latest samples, the oldest first.
type history struct {
	mu      sync.Mutex
	samples []Sample
}

func (h *history) add(s Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)+1-samplesKept):], s)
}

func (s *Server) showTraffic(*http.Request, Operator) (any, error) {
	s.history.mu.Lock()
	defer s.history.mu.Unlock()
	return List[Sample]{Data: slices.Clone(s.history.samples)}, nil
}

// SampleTraffic runs until ctx ends, so that whoever is woken can see what came before.
func (s *Server) SampleTraffic(ctx context.Context) {
	read := func() reading {
		views := s.channelViews()
		var metrics strings.Builder
		if s.process.Gateway != nil {
			s.process.Gateway.WriteMetrics(&metrics)
		}
		return newReading(time.Now(), metrics.String(), views)
	}
	last := read()
	for range clock.Ticks(ctx, sampleEvery) {
		next := read()
		s.history.add(next.since(last))
		last = next
	}
}
