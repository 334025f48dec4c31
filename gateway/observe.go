package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/internal/problem"
	"tollgate/router"
)

var latencyBounds = []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}

// meters is one snapshot's view of the gateway's metrics. Labels come from the config, never from a request.
type meters struct {
	set      *metrics.Set
	names    map[string]bool // Of the series that belong to this snapshot's routes and instances.
	unrouted routeMeters
	shed     map[shedKind]*metrics.Counter
}

type routeMeters struct {
	byClass [6]*metrics.Counter
	latency *metrics.PrometheusHistogram
}

func newMeters(old *meters) *meters {
	m := &meters{set: metrics.NewSet(), names: map[string]bool{}, shed: map[shedKind]*metrics.Counter{}}
	if old != nil {
		m.set = old.set
	}
	m.unrouted = m.route("none")
	return m
}

func (m *meters) name(format string, args ...any) string {
	name := fmt.Sprintf(format, args...)
	m.names[name] = true
	return name
}

func (m *meters) route(name string) (r routeMeters) {
	for class := 2; class < len(r.byClass); class++ {
		r.byClass[class] = m.set.GetOrCreateCounter(m.name(`tollgate_requests_total{route=%q,status="%dxx"}`, name, class))
	}
	r.latency = m.set.GetOrCreatePrometheusHistogramExt(m.name(`tollgate_request_duration_seconds{route=%q}`, name), latencyBounds)
	return r
}

func (m *meters) sends(instance *router.Instance) (counters [len(deliveryNames)]*metrics.Counter) {
	m.name("%s", breakerSeries(instance))
	for i, result := range deliveryNames {
		counters[i] = m.set.GetOrCreateCounter(m.name(`tollgate_upstream_sends_total{%s,result=%q}`, labelsOf(instance), result))
	}
	return counters
}

// labelsOf avoids the label "instance", which Prometheus gives to the scraped process.
func labelsOf(instance *router.Instance) string {
	return fmt.Sprintf(`cell=%q,upstream=%q`, instance.Cell.Name, instance.Endpoint)
}

func breakerSeries(instance *router.Instance) string {
	return "tollgate_breaker_state{" + labelsOf(instance) + "}"
}

func (m *meters) dropUnused(old *meters) {
	if old == nil {
		return
	}
	for name := range old.names {
		if !m.names[name] {
			m.set.UnregisterMetric(name)
		}
	}
}

// WriteMetrics writes the gateway's metrics in Prometheus's text format.
func (g *Gateway) WriteMetrics(w io.Writer) {
	s := g.snapshot.Load()
	gauge := func(name string, value int) { s.meters.set.GetOrCreateGauge(name, nil).Set(float64(value)) }
	for _, instance := range s.table.Instances {
		gauge(breakerSeries(instance), int(instance.Breaker.State()))
	}
	gauge("tollgate_connections", int(g.server.GetCurrentConcurrency()))
	gauge("tollgate_nonces", g.nonces.Live(g.now().Add(-s.ReplayWindow)))
	gauge("tollgate_nonces_capacity", s.MaxNonces)
	gauge("tollgate_cached_tokens", s.tokens.Cached())
	gauge(`tollgate_buckets{kind="ip"}`, g.ipBuckets.Len())
	gauge(`tollgate_buckets{kind="user"}`, g.userBuckets.Len())
	gauge(`tollgate_buckets{kind="shared"}`, g.sharedBuckets.Len())
	g.setTableGauges(s)
	s.meters.set.WritePrometheus(w)
	g.Channels.WriteMetrics(w)
	g.writeShadowMetrics(w)
}

func (g *Gateway) observe(x *exchange, refusal *problem.Problem) {
	took, status, m := g.now().Sub(x.began), x.ctx.Response.StatusCode(), &x.config.meters.unrouted
	if x.route != nil {
		m = &x.route.meters
	}
	m.byClass[min(status/100, len(m.byClass)-1)].Inc()
	m.latency.Update(took.Seconds())
	if share := x.config.AccessLog; share > 0 && rand.Float64() < share {
		g.logAccess(x, status, took, refusal)
	}
}

// logAccess leaves out the query and every header, where a token could be.
func (g *Gateway) logAccess(x *exchange, status int, took time.Duration, refusal *problem.Problem) {
	const longestPath = 200
	r := &x.call.Request
	fields := make([]slog.Attr, 0, 12)
	add := func(key string, value []byte) {
		if len(value) > 0 {
			fields = append(fields, slog.String(key, string(value)))
		}
	}
	if x.route != nil {
		path := x.ctx.Path()
		add("method", r.Method)
		add("path", path[:min(len(path), longestPath)])
	}
	fields = append(fields, slog.Int("status", status), slog.Float64("ms", float64(took.Microseconds())/1000))
	if refusal != nil {
		add("code", []byte(refusal.Code))
	}
	if x.claims != nil || x.key != nil { // An unproved X-User is anybody's text.
		add("merchant", r.Merchant)
		add("user", r.User)
	}
	if x.instance != nil {
		add("cell", []byte(x.instance.Cell.Name))
	}
	add("channel", []byte(x.channel))
	// The whole address is personal, and is kept only in the journal, sealed.
	if network, err := x.address.Prefix(min(x.address.BitLen()*3/4, 48)); err == nil && network.IsValid() {
		add("network", network.AppendTo(nil))
	}
	add("request_id", r.RequestID)
	add("trace_id", r.Traceparent[traceAt:spanAt-1])
	g.log.LogAttrs(context.Background(), slog.LevelInfo, "request", fields...)
}
