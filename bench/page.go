package bench

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"figure": figure}).Parse(pageText))

type page struct {
	Facts      []string
	Comparison *Comparison
	Runs       []pageRun
}

type pageRun struct {
	Report
	Title  string
	Rows   []pageRow
	Charts []chart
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
		figure(l.Connections) + " connections", figure(len(l.Users)) + " users", "method " + l.Method,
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

	offered, succeeded, failed, p50, p99 := curve{Name: "offered"}, curve{Name: "succeeded"}, curve{Name: "failed"}, curve{Name: "p50"}, curve{Name: "p99"}
	for i, second := range r.Timeline {
		length := min(1, r.Seconds-float64(i))
		if length < 0.2 && i > 0 { // Too few requests to give a rate.
			break
		}
		at := float64(i) + length/2
		succeeded.add(at, float64(second.Succeeded)/length)
		if r.Failed > 0 {
			failed.add(at, float64(second.Failed)/length)
		}
		if l.paced() {
			offered.add(at, l.pace().rateAt(time.Duration(at*float64(time.Second))))
		}
		if second.Succeeded+second.Failed > 0 {
			p50.add(at, second.P50)
			p99.add(at, second.P99)
		}
	}
	run.Charts = []chart{draw("Requests per second", r.Seconds, succeeded, failed, offered), draw("Latency in milliseconds", r.Seconds, p99, p50)}
	return run
}

// The plot's edges, in the units of page.html's viewBox.
const plotLeft, plotRight, plotTop, plotBottom = 56, 500, 12, 212

type chart struct {
	Title         string
	Curves        []curve
	Times, Values []tick
}

type curve struct {
	Name, Path string
	x, y       []float64
}

type tick struct {
	At    int
	Label string
}

func (s *curve) add(x, y float64) { s.x, s.y = append(s.x, x), append(s.y, y) }

func draw(title string, seconds float64, all ...curve) chart {
	c := chart{Title: title, Curves: slices.DeleteFunc(all, func(s curve) bool { return s.x == nil })}
	highest := 0.01
	for _, s := range c.Curves {
		highest = max(highest, slices.Max(s.y))
	}
	step := roundStep(highest / 5)
	steps := math.Ceil(highest / step)
	x := func(at float64) float64 { return plotLeft + at/seconds*(plotRight-plotLeft) }
	y := func(value float64) float64 { return plotBottom - value/(steps*step)*(plotBottom-plotTop) }
	for i := 0.0; i <= steps; i++ {
		c.Values = append(c.Values, tick{int(math.Round(y(i * step))), tickLabel(i * step)})
	}
	for i, step := 0.0, roundStep(seconds/7); i*step <= seconds; i++ {
		c.Times = append(c.Times, tick{int(math.Round(x(i * step))), tickLabel(i*step) + " s"})
	}
	for i, s := range c.Curves {
		var path strings.Builder
		fmt.Fprintf(&path, "M%.1f %.1f", x(s.x[0]), y(s.y[0])) // The first point comes twice, so that a lone one shows.
		for j := range s.x {
			fmt.Fprintf(&path, "L%.1f %.1f", x(s.x[j]), y(s.y[j]))
		}
		c.Curves[i].Path = path.String()
	}
	return c
}

// roundStep returns the least of 1, 2 and 5 times a power of ten that is no less than the number.
func roundStep(number float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(max(number, 0.001))))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= number {
			return factor * power
		}
	}
	return 10 * power
}

func tickLabel(value float64) string {
	if value >= 100 {
		return figure(value)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

var thousands = regexp.MustCompile(`^(\d+)(\d{3})`)

// figure writes a number for people: 12,345 or 6.78.
func figure(number any) string {
	text := fmt.Sprint(number)
	if value, inexact := number.(float64); inexact && value < 100 {
		return fmt.Sprintf("%.2f", value)
	} else if inexact {
		text = fmt.Sprintf("%.0f", value)
	}
	for thousands.MatchString(text) {
		text = thousands.ReplaceAllString(text, "$1,$2")
	}
	return text
}
