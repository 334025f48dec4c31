package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// Options is how to run a benchmark.
type Options struct {
	Program  string   // The tollgate binary.
	Quick    bool     // Take under a minute.
	Only     []string // The scenarios or databases to run; all if empty.
	Progress io.Writer
}

func (o *Options) wants(name string) bool { return len(o.Only) == 0 || slices.Contains(o.Only, name) }

func checkOnly(only, names []string) error {
	if slices.ContainsFunc(only, func(name string) bool { return !slices.Contains(names, name) }) {
		return fmt.Errorf("the scenarios are %v", names)
	}
	return nil
}

// A Result is one measured figure. One with no target is reported only, and counts as met.
type Result struct {
	Name   string   `json:"name"`
	Value  float64  `json:"value"`
	Target *float64 `json:"target"`
	Met    bool     `json:"met"`

	relation string
}

// Results is what a benchmark gives.
type Results []Result

func (r *Results) report(name string, value float64) {
	*r = append(*r, Result{Name: name, Value: math.Round(value*1000) / 1000, Met: true})
}

func (r *Results) judge(name string, value float64, relation string, target float64, met bool) {
	r.report(name, value)
	last := &(*r)[len(*r)-1]
	last.relation, last.Target, last.Met = relation, &target, met
}

func (r *Results) atLeast(name string, value, target float64) {
	r.judge(name, value, "at least", target, value >= target)
}

func (r *Results) under(name string, value, target float64) {
	r.judge(name, value, "under", target, value < target)
}

func (r Results) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, result := range r {
		verdict := ""
		if result.Target != nil {
			verdict = fmt.Sprintf("%s %g: %s", result.relation, *result.Target, map[bool]string{true: "met", false: "MISSED"}[result.Met])
		}
		decimals := 2
		if result.Value >= 100 || result.Value == math.Trunc(result.Value) {
			decimals = 0
		}
		fmt.Fprintf(table, "%s\t%10.*f\t%s\n", result.Name, decimals, result.Value, verdict)
	}
	_ = table.Flush() // Writing to memory cannot fail.
	return text.String()
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// medianRatio pairs the runs of one round with each other, since a shared machine's speed drifts between rounds.
func medianRatio(ours, theirs []float64) float64 {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / theirs[i]
	}
	return median(ratios)
}
