package routing

import (
	"slices"
	"testing"
	"time"
)

func TestTheTimelineInterleavesSleepers(t *testing.T) {
	var line timeline
	var woke []time.Duration
	for _, nap := range []time.Duration{3, 2} {
		line.start(func() {
			for range 2 {
				line.sleep(nap)
				woke = append(woke, line.elapsed)
			}
		})
	}
	if line.run(); !slices.Equal(woke, []time.Duration{2, 3, 4, 6}) {
		t.Errorf("woke at %v", woke)
	}
}

func TestEveryRouterMeetsTheSamePaymentsAndRepeatsItself(t *testing.T) {
	for _, scenario := range Scenarios {
		trial := Trial{World: &Tuning, Scenario: scenario, Rate: 5, Seed: Tuning.FirstSeed}
		ideal := trial.Play(AllKnowing)
		for _, name := range append([]string{Tollgate}, Baselines...) {
			if first, again := trial.Play(name), trial.Play(name); first != again || first.Payments != ideal.Payments {
				t.Errorf("%s in %s: %+v and then %+v, beside %+v", name, scenario, first, again, ideal)
			}
		}
	}
}

func TestAHangCostsTheScorerLessThanAnyBaseline(t *testing.T) {
	trial := Trial{World: &Tuning, Scenario: "hang", Rate: 50, Seed: Tuning.FirstSeed}
	unavoidable := trial.Play(AllKnowing).Lost
	ours := trial.Play(Tollgate).Lost - unavoidable
	for _, name := range Baselines {
		if theirs := trial.Play(name).Lost - unavoidable; ours <= 0 || ours > theirs/2 {
			t.Errorf("lost %d, and %s %d", ours, name, theirs)
		}
	}
}
