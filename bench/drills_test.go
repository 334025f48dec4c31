package bench

import (
	"strings"
	"testing"

	monitoring "tollgate/internal/series"
)

func TestEverySabotageStillApplies(t *testing.T) {
	for _, s := range sabotages[1:] {
		if _, err := s.patched(".."); err != nil {
			t.Error(err)
		}
		s.old += " and more"
		if _, err := s.patched(".."); err == nil || !strings.Contains(err.Error(), "no longer applies") {
			t.Errorf("a stale patch gave %v", err)
		}
	}
}

func TestASoaksMetricsAreServed(t *testing.T) {
	for _, g := range soakGauges {
		if monitoring.Documented()[g.metric] == "" {
			t.Errorf("docs/monitoring.md lacks %s, so no process serves it", g.metric)
		}
	}
}

func TestASoakTellsALeakFromWarmingUpAndSpikes(t *testing.T) {
	for name, c := range map[string]struct {
		reading func(i int) float64
		flat    bool
	}{
		"warming up": {func(i int) float64 { return float64(min(20*i, 300)) }, true},
		"spikes":     {func(i int) float64 { return float64(100 + i%10/9*500) }, true},
		"a leak":     {func(i int) float64 { return float64(100 + 2*i) }, false},
	} {
		var readings []float64
		for i := range 60 {
			readings = append(readings, c.reading(i))
		}
		var results Results
		if goroutinesGauge.judge(&results, name, readings); (results.missed() == nil) != c.flat {
			t.Errorf("%v", results)
		}
	}
}
