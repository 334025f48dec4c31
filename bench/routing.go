package bench

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"tollgate/bench/routing"
)

// Routing compares the scorer with the usual ways to choose a channel, by the payments that each loses beyond
// those that an all-knowing router does. Time is virtual, so the figures do not depend on the machine.
type Routing struct {
	Options
	Tuning bool // Use the seeds and parameters that are kept for tuning.
}

// contenders has Tollgate first.
var contenders = append([]string{routing.Tollgate}, routing.Baselines...)

// A showing is how one router did.
type showing struct {
	avoidable  []float64 // Losses, by seed.
	paid, fees int64
}

// Run plays every scenario at both rates.
func (r *Routing) Run(ctx context.Context) (results Results, err error) {
	scenarios, world := routing.Scenarios, &routing.Reported
	if slices.ContainsFunc(r.Only, func(name string) bool { return !slices.Contains(scenarios, name) }) {
		return nil, fmt.Errorf("--only takes these scenarios: %v", scenarios)
	} else if len(r.Only) > 0 {
		scenarios = r.Only
	}
	if r.Tuning {
		world = &routing.Tuning
	}
	overall := make([]float64, len(contenders))
	for _, load := range []struct{ rate, seeds, quickSeeds int }{{5, 200, 40}, {500, 12, 3}} {
		if r.Quick {
			load.seeds = load.quickSeeds
		}
		totals := make([]float64, len(contenders))
		for _, scenario := range scenarios {
			name := fmt.Sprintf("%s at %d/s", scenario, load.rate)
			fmt.Fprintf(r.Progress, "%s, %d seeds\n", name, load.seeds)
			showings, err := playSeeds(ctx, routing.Trial{World: world, Scenario: scenario, Rate: load.rate}, load.seeds)
			if err != nil {
				return results, err
			}
			for i, losses := range results.judgeScenario(name, showings) {
				totals[i] += losses
				overall[i] += losses
			}
		}
		results.judgeTotals(fmt.Sprintf("total at %d/s", load.rate), totals)
	}
	results.judgeTotals("total", overall)
	return results, nil
}

// playSeeds returns each contender's showing.
func playSeeds(ctx context.Context, trial routing.Trial, seeds int) ([]showing, error) {
	tallies := make([][]routing.Tally, seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for seed := range tallies {
		group.Go(func() error {
			trial := trial
			trial.Seed = trial.FirstSeed + uint64(seed)
			for _, name := range append([]string{routing.AllKnowing}, contenders...) {
				if ctx.Err() == nil {
					tallies[seed] = append(tallies[seed], trial.Play(name))
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	showings := make([]showing, len(contenders))
	for _, played := range tallies {
		for i, tally := range played[1:] {
			s := &showings[i]
			s.avoidable, s.paid, s.fees = append(s.avoidable, float64(tally.Lost-played[0].Lost)), s.paid+tally.Paid, s.fees+tally.Fees
		}
	}
	return showings, nil
}

// judgeScenario returns each contender's mean losses. Tollgate is clearly worse if, seed for seed, it loses over a tenth
// more than the scenario's best baseline, by more than two standard errors. The margin judged is what is left after both.
func (r *Results) judgeScenario(name string, showings []showing) (losses []float64) {
	for i, s := range showings {
		lost, _ := meanAndError(s.avoidable)
		losses = append(losses, lost)
		r.report(name+": avoidable losses, "+contenders[i], lost)
	}
	for i, s := range showings {
		r.report(name+": fees in basis points, "+contenders[i], 10_000*float64(s.fees)/float64(s.paid))
	}
	best := 1 + slices.Index(losses[1:], slices.Min(losses[1:]))
	var excess []float64
	for seed, ours := range showings[0].avoidable {
		excess = append(excess, ours-1.1*showings[best].avoidable[seed])
	}
	mean, standardError := meanAndError(excess)
	margin := mean - 2*standardError
	r.judge(name+": margin by which clearly worse", margin, "at most", 0, margin <= 0)
	return losses
}

func (r *Results) judgeTotals(name string, losses []float64) {
	for i, lost := range losses {
		r.report(name+": avoidable losses, "+contenders[i], lost)
	}
	best := slices.Min(losses[1:])
	r.judge(name+": tollgate / best baseline", losses[0]/max(best, 0.001), "at most", 0.5, losses[0] <= best/2)
}

func meanAndError(values []float64) (mean, standardError float64) {
	n, squares := float64(len(values)), 0.0
	for _, value := range values {
		mean += value / n
	}
	for _, value := range values {
		squares += (value - mean) * (value - mean)
	}
	return mean, math.Sqrt(squares / (n - 1) / n)
}
