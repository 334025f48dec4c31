// Package chart draws line charts as SVG that needs no script and no inline style. The page's stylesheet colours it.
package chart

import (
	"fmt"
	"html/template"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Chart is some curves over time, from 0 to Span.
type Chart struct {
	Title      string
	Span, Step float64
	Label      func(at float64) string // For each Step.
	Least      float64                 // The axis of values goes at least this high.
	Curves     []*Curve
}

// A Curve is one line.
type Curve struct {
	Name, Class string
	x, y        []float64
}

// Add adds a point. A value that is NaN leaves a gap.
func (c *Curve) Add(at, value float64) { c.x, c.y = append(c.x, at), append(c.y, value) }

// Empty reports whether the curve has no points.
func (c *Curve) Empty() bool {
	return !slices.ContainsFunc(c.y, func(y float64) bool { return !math.IsNaN(y) })
}

// Last returns the latest value, or a dash.
func (c *Curve) Last() string {
	if len(c.y) == 0 || math.IsNaN(c.y[len(c.y)-1]) {
		return "–"
	}
	return Short(c.y[len(c.y)-1])
}

// The plot's edges, in the units of the viewBox.
const left, right, top, bottom = 56, 496, 12, 212

var svg = template.Must(template.New("").Parse(`<svg class="chart" viewBox="0 0 516 236" role="img" aria-label="{{.Title}}">
{{range .Values}}<line x1="56" x2="496" y1="{{.At}}" y2="{{.At}}"/><text x="48" y="{{.At}}" dy="4" text-anchor="end">{{.Text}}</text>{{end}}
{{range .Times}}<text x="{{.At}}" y="231" text-anchor="middle">{{.Text}}</text>{{end}}
{{range .Paths}}<path class="{{.Class}}" d="{{.Text}}"/>{{end}}</svg>`))

// SVG draws the chart.
func (c Chart) SVG() (template.HTML, error) {
	type mark struct {
		At          int
		Class, Text string
	}
	highest := max(c.Least, 0.01)
	for _, curve := range c.Curves {
		for _, value := range curve.y {
			if value > highest { // NaN is not.
				highest = value
			}
		}
	}
	step := RoundStep(highest/5 - 1e-9) // A share may come out a hair over 100.
	steps := math.Ceil(highest/step - 1e-9)
	x := func(at float64) float64 { return left + at/c.Span*(right-left) }
	y := func(value float64) float64 { return bottom - value/(steps*step)*(bottom-top) }

	var values, times, paths []mark
	for i := 0.0; i <= steps; i++ {
		values = append(values, mark{At: int(math.Round(y(i * step))), Text: Short(i * step)})
	}
	for i := 0.0; i*c.Step <= c.Span; i++ {
		times = append(times, mark{At: int(math.Round(x(i * c.Step))), Text: c.Label(i * c.Step)})
	}
	for _, curve := range c.Curves {
		var path strings.Builder
		for i, value := range curve.y {
			if math.IsNaN(value) {
				continue
			} else if i == 0 || math.IsNaN(curve.y[i-1]) { // A line starts a little early, so that a lone point shows.
				fmt.Fprintf(&path, "M%.1f %.1f", x(curve.x[i])-2, y(value))
			}
			fmt.Fprintf(&path, "L%.1f %.1f", x(curve.x[i]), y(value))
		}
		paths = append(paths, mark{Class: curve.Class, Text: path.String()})
	}
	var text strings.Builder
	err := svg.Execute(&text, map[string]any{"Title": c.Title, "Values": values, "Times": times, "Paths": paths})
	return template.HTML(text.String()), err
}

// RoundStep returns the least of 1, 2 and 5 times a power of ten that is no less than the number.
func RoundStep(number float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(max(number, 0.001))))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= number {
			return factor * power
		}
	}
	return 10 * power
}

// Short writes a number with three digits, or whole if it has more.
func Short(value float64) string {
	if value >= 100 {
		return Figure(value)
	}
	return strconv.FormatFloat(math.Round(value*1000)/1000, 'g', 3, 64)
}

var thousands = regexp.MustCompile(`^(-?\d+)(\d{3})`)

// Figure writes a number for people: 12,345 or 6.78.
func Figure(number any) string {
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
