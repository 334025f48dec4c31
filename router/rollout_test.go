package router

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tollgate/breaker"
	"tollgate/internal/clock"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC) // A Monday.

// withCanary returns a table of two cells, of which the first has a canary, and its rollout.
func withCanary(t *testing.T, plan Plan) (*Table, Rollout) {
	cells := weighing(1, 1)
	cells[0].Canaries = []Endpoint{{"http", "canary", "1"}}
	if err := plan.Check(); err != nil {
		t.Fatal(err)
	}
	table, rollout := NewTable(cells, breaker.Defaults(), nil, slog.New(slog.DiscardHandler)), plan.Start(&cells[0], clock.At(noon))
	table.SetRollouts(map[string]Rollout{"cell-0": rollout})
	return table, rollout
}

func goesToCanary(table *Table, owner string, call Call) bool {
	return slices.ContainsFunc(slices.Collect(table.Route(0, owner, call).Candidates()), func(i *Instance) bool { return i.Canary })
}

func TestRaisingThePercentOnlyAddsUsers(t *testing.T) {
	table, rollout := withCanary(t, Plan{})
	chosen := map[int]bool{}
	for ; rollout.Stage == Running; rollout = rollout.Advanced(Tally{}, rollout.Since) {
		table.SetRollouts(map[string]Rollout{"cell-0": rollout})
		for i := range 4000 {
			call := Call{User: fmt.Append(nil, "user-", i)}
			if goesToCanary(table, "cell-0", call) {
				chosen[i] = true
			} else if chosen[i] {
				t.Fatalf("%s left the canary at %d%%", call.User, rollout.Percent)
			}
			if goesToCanary(table, "cell-1", call) {
				t.Fatalf("%s left its own cell", call.User)
			}
		}
		if share := float64(len(chosen)) / 40; math.Abs(share-float64(rollout.Percent)) > 2.5 {
			t.Errorf("%.1f%% of users at the step of %d%%", share, rollout.Percent)
		}
	}
}

func TestWhatAPlanChooses(t *testing.T) {
	all, none := []int{100}, []int{0, 100}
	for name, row := range map[string]struct {
		plan     Plan
		min, max int // Of 1000 calls by alice.
	}{
		"listed":             {Plan{Steps: none, Users: []string{"alice"}}, 1000, 1000},
		"not listed":         {Plan{Steps: none, Users: []string{"bob"}}, 0, 0},
		"by requests":        {Plan{Steps: []int{50, 100}, By: "requests"}, 400, 600},
		"on its route":       {Plan{Steps: all, Routes: []string{"/v1/payments/"}}, 1000, 1000},
		"on a part of it":    {Plan{Steps: all, Routes: []string{"/v1/pay"}}, 0, 0},
		"in its window":      {Plan{Steps: all, Windows: []string{"Mon 19:00-21:00"}, Zone: "Asia/Shanghai"}, 1000, 1000},
		"outside its window": {Plan{Steps: all, Windows: []string{"Mon 19:00-21:00"}, Users: []string{"alice"}}, 0, 0},
	} {
		table, _ := withCanary(t, row.plan)
		count := 0
		for range 1000 {
			if goesToCanary(table, "cell-0", Call{[]byte("alice"), []byte("/v1/payments"), noon}) {
				count++
			}
		}
		if count < row.min || count > row.max {
			t.Errorf("%s: %d calls went to the canary", name, count)
		}
	}
}

func TestBadPlans(t *testing.T) {
	for want, plan := range map[string]Plan{
		"rise to 100": {Steps: []int{5, 50}}, "percentages": {Steps: []int{5, 5, 100}}, "users or requests": {By: "luck"},
		"start of a path": {Routes: []string{"v1"}}, "write a window": {Windows: []string{"noon"}}, "time zone": {Zone: "Mars"},
		"3000 bytes": {Users: slices.Repeat([]string{"somebody"}, 400)}, "at least 20": {MinCalls: 1},
	} {
		if err := plan.Check(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestJudgement(t *testing.T) {
	type service struct {
		failure, slowShare float64
		slow               time.Duration
	}
	for name, row := range map[string]struct {
		canary, stable service
		calls          int
		want           Verdict
	}{
		"equal":                    {service{failure: 0.01}, service{failure: 0.01}, 2000, Advance},
		"both fail":                {service{failure: 0.3}, service{failure: 0.3}, 2000, Advance},
		"better":                   {service{}, service{0.1, 1, time.Second}, 2000, Advance},
		"a little slower":          {service{0, 1, 5 * time.Millisecond}, service{}, 2000, Advance},
		"too few calls":            {service{}, service{}, 199, Wait},
		"fails a tenth":            {service{failure: 0.1}, service{failure: 0.005}, 250, RollBack},
		"fails one in a hundred":   {service{failure: 0.01}, service{}, 2000, RollBack},
		"slow":                     {service{0, 1, 100 * time.Millisecond}, service{}, 250, RollBack},
		"one in twenty, very slow": {service{0, 0.05, 5 * time.Second}, service{}, 2000, RollBack},
	} {
		plan := Plan{}
		_ = plan.Check()
		for seed := range uint64(10) {
			random := rand.New(rand.NewPCG(seed, 0))
			tally := func(s service, calls int) (t Tally) {
				for range calls {
					took := time.Duration(random.ExpFloat64() * float64(20*time.Millisecond))
					if random.Float64() < s.slowShare {
						took += s.slow
					}
					t.Add(took, random.Float64() < s.failure)
				}
				return t
			}
			canary, stable := tally(row.canary, row.calls), tally(row.stable, 19*row.calls)
			if got, reason := plan.Judge(&canary, &stable, time.Minute); got != row.want {
				t.Errorf("%s, seed %d: got %v %s, want %v", name, seed, got, reason, row.want)
			}
			if got, _ := plan.Judge(&canary, &stable, 59*time.Second); got == Advance {
				t.Errorf("%s: advanced before its time", name)
			}
		}
	}
}

func TestRollbackHoldsWithoutTheControls(t *testing.T) {
	table, rollout := withCanary(t, Plan{By: "requests", Steps: []int{50, 100}})
	for range 200 {
		way := table.Route(0, "cell-0", Call{})
		first := slices.Collect(way.Candidates())[0]
		way.Note(first, time.Millisecond, first.Canary)
	}
	for _, recorded := range []Rollout{rollout, rollout.Advanced(Tally{}, rollout.Since)} { // Another gateway has seen nothing wrong.
		table.SetRollouts(map[string]Rollout{"cell-0": recorded})
		if next, changed := table.Cells[0].Trial().Next(rollout.Since); !changed || next.Stage != RolledBack || goesToCanary(table, "cell-0", Call{}) {
			t.Errorf("at %d%%: the next is %+v, or the canary still has calls", recorded.Percent, next)
		}
	}
}

func TestAPromotionEndsOnlyWhenNoGatewayListsItsCanaries(t *testing.T) {
	_, rollout := withCanary(t, Plan{Steps: []int{100}})
	now, changes := rollout.Since, 0
	play := func(lasting time.Duration, gateways ...bool) {
		for end := now.Add(lasting); now < end; now = now.Add(time.Second) {
			for _, listed := range gateways {
				if next, changed := rollout.CallRoll(listed, now); changed {
					rollout, changes = next, changes+1
				}
			}
		}
	}
	if play(time.Hour, false); changes > 0 {
		t.Fatalf("a running rollout has become %+v", rollout)
	}
	rollout = rollout.Advanced(Tally{}, now)
	if play(time.Hour, true, true); changes > 0 {
		t.Fatalf("%d changes, with no gateway that lacks the canary", changes)
	}
	if play(time.Hour, true, false, false); rollout.Stage != Promoted || changes > 240 {
		t.Fatalf("with one gateway that lists the canary, and after %d changes: %+v", changes, rollout)
	}
	if play(41*time.Second, false, false); rollout.Stage != "" {
		t.Fatalf("with none: %+v", rollout)
	}
}

func TestACanaryThatIsListedAgainIsNotPromoted(t *testing.T) {
	table, rollout := withCanary(t, Plan{Steps: []int{100}})
	listed, promoted := []CellConfig{*table.Cells[0].CellConfig}, map[string]Rollout{"cell-0": rollout.Advanced(Tally{}, rollout.Since)}
	for i, cells := range [][]CellConfig{listed, weighing(1), listed} {
		table = NewTable(cells, breaker.Defaults(), table, slog.New(slog.DiscardHandler))
		if table.SetRollouts(promoted); goesToCanary(table, "cell-0", Call{}) != (i == 0) {
			t.Errorf("config %d: the wrong side has the calls", i)
		}
	}
}

func TestWeights(t *testing.T) {
	table := NewTable(weighing(1), breaker.Defaults(), nil, slog.New(slog.DiscardHandler))
	first := table.Instances[0]
	// rounds has each instance take that long, and fail one call in so many. It returns the first's condition and share.
	rounds := func(n int, took [2]time.Duration, failEvery [2]int) (Condition, float64) {
		var calls [2]int
		for range n {
			calls = [2]int{}
			for range 2000 {
				i := slices.Collect(table.Route(0, "", Call{}).Candidates())[0]
				calls[i.Index]++
				i.Answered(noon, took[i.Index]+time.Millisecond, failEvery[i.Index] > 0 && calls[i.Index]%failEvery[i.Index] == 0)
			}
			table.Weigh(time.Second)
		}
		condition, _ := first.Condition()
		return condition, float64(calls[0]) / 2000
	}
	for _, row := range []struct {
		name      string
		before    func()
		rounds    int
		took      [2]time.Duration
		failEvery [2]int
		want      Condition
		min, max  float64
	}{
		{name: "both fail", rounds: 3, failEvery: [2]int{3, 3}, want: Healthy, min: 0.5, max: 0.5},
		{name: "one fails", rounds: 12, failEvery: [2]int{3, 0}, want: Lowered, min: 0.01, max: 0.15},
		{name: "it mends", rounds: 30, want: Healthy, min: 0.5, max: 0.5},
		{name: "it is slow", rounds: 12, took: [2]time.Duration{time.Second, 0}, want: Lowered, min: 0.01, max: 0.15},
		{name: "it is down", before: func() { first.Unreachable(fmt.Errorf("refused")) }, rounds: 1, want: Down},
		{name: "it is back", before: func() { first.Checked(nil) }, rounds: 3, want: Recovering, min: 0.1, max: 0.3},
		{name: "one failed check", before: func() { first.Checked(fmt.Errorf("silent")) }, rounds: 10, want: Healthy, min: 0.5, max: 0.5},
		{name: "a second", before: func() { first.Checked(fmt.Errorf("silent")) }, rounds: 1, want: Down},
	} {
		if row.before != nil {
			row.before()
		}
		if got, share := rounds(row.rounds, row.took, row.failEvery); got != row.want || share < row.min || share > row.max {
			t.Errorf("%s: it is %s, with %.2f of the calls", row.name, got, share)
		}
	}
}
