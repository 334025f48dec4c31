package console

import (
	"cmp"
	"math"
	"time"

	"tollgate/internal/admin"
	"tollgate/internal/chart"
	"tollgate/payments"
)

type overviewPage struct {
	Part[admin.Overview]
	Waiting, DeadLetters payments.Pile
	Charts               []chart.Chart
}

func loadOverview(v *visit) any {
	p := overviewPage{Part: get[admin.Overview](v, "/overview")}
	if b := p.Value.Backlog; b != nil {
		p.Waiting, p.DeadLetters = payments.Sum(b.Webhooks), payments.Sum(b.DeadLetters)
	}
	t := loadTraffic(v)
	p.Charts = []chart.Chart{
		t.chart("Requests per second", 1,
			t.curve("all", "c0", func(s admin.Sample) float64 { return s.Requests }),
			t.curve("refused (4xx)", "warn", func(s admin.Sample) float64 { return s.Refused }),
			t.curve("failed (5xx)", "bad", func(s admin.Sample) float64 { return s.Failed })),
		t.chart("Success, %", 100,
			t.share("requests with no 5xx", "c0", func(s admin.Sample) (float64, float64) { return s.Requests - s.Failed, s.Requests }),
			t.share("charges taken", "good", func(s admin.Sample) (float64, float64) { return allChannels(s).Taken, allChannels(s).Sent })),
		t.chart("Latency, ms", 1,
			t.curve("p99", "warn", func(s admin.Sample) float64 { return cmp.Or(s.P99, math.NaN()) }),
			t.curve("p50", "c0", func(s admin.Sample) float64 { return cmp.Or(s.P50, math.NaN()) })),
	}
	return p
}

func allChannels(s admin.Sample) (sum admin.ChannelTraffic) {
	for _, channel := range s.Channels {
		sum.Sent, sum.Taken = sum.Sent+channel.Sent, sum.Taken+channel.Taken
	}
	return sum
}

// traffic is the samples to draw, over whole minutes up to now. A share of nothing is NaN, and so a gap.
type traffic struct {
	samples []admin.Sample
	start   time.Time
	minutes float64
}

func loadTraffic(v *visit) traffic {
	t := traffic{samples: get[admin.List[admin.Sample]](v, "/traffic").Value.Data, minutes: 2}
	if len(t.samples) > 0 {
		if t.minutes = max(2, math.Ceil(v.Now.Std().Sub(t.samples[0].At.Std()).Minutes())); t.minutes > 5 {
			t.minutes = min(15, 5*math.Ceil(t.minutes/5))
		}
	}
	t.start = v.Now.Std().Add(-time.Duration(t.minutes) * time.Minute)
	return t
}

// share draws one count as a percentage of another. Each point pools the last few samples, which may hold few calls each.
func (t traffic) share(name, class string, of func(admin.Sample) (part, whole float64)) *chart.Curve {
	const pooled = 3
	var parts, wholes []float64
	return t.curve(name, class, func(s admin.Sample) float64 {
		part, whole := of(s)
		parts, wholes = append(parts, part), append(wholes, whole)
		for i := max(0, len(parts)-pooled); i < len(parts)-1; i++ {
			part, whole = part+parts[i], whole+wholes[i]
		}
		return 100 * part / whole
	})
}

func (t traffic) curve(name, class string, value func(admin.Sample) float64) *chart.Curve {
	curve := &chart.Curve{Name: name, Class: class}
	for _, s := range t.samples {
		if at := s.At.Std().Sub(t.start).Minutes(); at >= 0 {
			curve.Add(min(at, t.minutes), value(s))
		}
	}
	return curve
}

func (t traffic) chart(title string, least float64, curves ...*chart.Curve) chart.Chart {
	return chart.Chart{Title: title, Least: least, Curves: curves, Span: t.minutes, Step: math.Ceil(t.minutes / 5), Label: func(at float64) string {
		if at == t.minutes {
			return "now"
		}
		return "−" + chart.Short(t.minutes-at) + " min"
	}}
}
