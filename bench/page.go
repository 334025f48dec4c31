package bench

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"tollgate/internal/chart"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"figure": chart.Figure}).Parse(pageText))

type page struct {
	Facts      []string
	Comparison *Comparison
	Runs       []pageRun
}

type pageRun struct {
	Report
	Title  string
	Rows   []pageRow
	Charts []chart.Chart
}

type pageRow struct {
	Name string
	Report
}

// WritePage writes a run's report as one HTML file, which needs no other and runs no script.
func (l *Load) WritePage(w io.Writer, report Report) error {
	return pageTemplate.Execute(w, page{Facts: l.facts(), Runs: []pageRun{l.pageRun(l.Target.String(), report)}})
}

// WriteComparisonPage is WritePage for both runs of a comparison.
func (l *Load) WriteComparisonPage(w io.Writer, c *Comparison) error {
	side := *l
	side.Duration = longestLoad // As Compare has it.
	runs := []pageRun{side.pageRun("A: "+c.Targets[0], c.Reports[0]), side.pageRun("B: "+c.Targets[1], c.Reports[1])}
	return pageTemplate.Execute(w, page{l.facts(), c, runs})
}

func (l *Load) facts() []string {
	facts := []string{
		time.Now().UTC().Format("2 January 2006, 15:04 UTC"), map[bool]string{true: "shadow key ", false: "live key "}[l.Shadow] + l.KeyID,
		chart.Figure(l.Connections) + " connections", chart.Figure(len(l.Users)) + " users", "method " + l.Method,
	}
	if l.Mix != (Mix{}) {
		facts = append(facts, fmt.Sprintf("%d%% pay, %d%% query, %d%% refund", l.Mix[paying], l.Mix[querying], l.Mix[refunding]), fmt.Sprint("seed ", l.Seed))
	}
	return facts
}

func (l *Load) pageRun(title string, r Report) pageRun {
	run := pageRun{Report: r, Title: title}
	for _, name := range kindNames {
		if k, mixed := r.Kinds[name]; mixed {
			run.Rows = append(run.Rows, pageRow{name, k})
		}
	}
	run.Rows = append(run.Rows, pageRow{"all", r})

	curve := func(name string) *chart.Curve { return &chart.Curve{Name: name, Class: name} }
	offered, succeeded, failed, p50, p99 := curve("offered"), curve("succeeded"), curve("failed"), curve("p50"), curve("p99")
	for i, second := range r.Timeline {
		length := min(1, r.Seconds-float64(i))
		if length < 0.2 && i > 0 { // Too few requests to give a rate.
			break
		}
		at := float64(i) + length/2
		succeeded.Add(at, float64(second.Succeeded)/length)
		if r.Failed > 0 {
			failed.Add(at, float64(second.Failed)/length)
		}
		if l.paced() {
			offered.Add(at, l.pace().rateAt(time.Duration(at*float64(time.Second))))
		}
		if second.Succeeded+second.Failed > 0 {
			p50.Add(at, second.P50)
			p99.Add(at, second.P99)
		}
	}
	draw := func(title string, curves ...*chart.Curve) chart.Chart {
		return chart.Chart{
			Title: title, Span: r.Seconds, Step: chart.RoundStep(r.Seconds / 7), Label: func(at float64) string { return chart.Short(at) + " s" },
			Curves: slices.DeleteFunc(curves, (*chart.Curve).Empty),
		}
	}
	run.Charts = []chart.Chart{draw("Requests per second", succeeded, failed, offered), draw("Latency in milliseconds", p99, p50)}
	return run
}
