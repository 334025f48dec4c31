package channels

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"tollgate/internal/clock"
	"tollgate/limiter"
)

func TestCapabilities(t *testing.T) {
	for _, c := range []struct {
		cheap   string
		change  func(*Need)
		refusal string // Empty if the payment is taken.
	}{
		{"", func(n *Need) { n.Method = "qr" }, "no channel takes qr in USD"},
		{"", func(n *Need) { n.Currency = "EUR" }, "no channel takes card in EUR"},
		{"", func(n *Need) { n.Tried = []string{"cheap"} }, "no channel takes"},
		{"merchants: [shop]", func(*Need) {}, ""},
		{"merchants: [rival]", func(*Need) {}, "no channel takes"},
		{"min_amount: {USD: 50}", func(n *Need) { n.Amount = 50 }, ""},
		{"min_amount: {USD: 50}", func(n *Need) { n.Amount = 49 }, "cheap takes no amount so small"},
		{"max_amount: {USD: 50}", func(n *Need) { n.Amount = 50 }, ""},
		{"max_amount: {USD: 50}", func(n *Need) { n.Amount = 51 }, "cheap takes no amount so large"},
		{"units: {USD: {decimals: 0}}", func(n *Need) { n.Amount = 200 }, ""},
		{"units: {USD: {decimals: 0}}", func(n *Need) { n.Amount = 250 }, "without rounding"},
		{"daily_cap: {USD: 1000}", func(n *Need) { n.Amount = 300 }, ""},
		{"daily_cap: {USD: 1000}", func(n *Need) { n.Amount = 301 }, "cheap has reached its daily cap"},
		{`maintenance: ["Mon 11:00-12:00"]`, func(*Need) {}, ""},
		{`maintenance: ["Mon 12:00-13:00"]`, func(*Need) {}, "cheap is closed for maintenance"},
		{`maintenance: ["20:00-21:00"], time_zone: Asia/Shanghai`, func(*Need) {}, "cheap is closed for maintenance"},
	} {
		r := newRig(t, settings{cheap: c.cheap})
		need := r.need()
		need.Among, need.CapLeft = []string{"cheap"}, func(*Channel) (int64, int64) { return 300, 1000 }
		c.change(need)
		if _, err := r.Choose(need); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("with {%s} and %+v: %v, want %q", c.cheap, need, err, c.refusal)
		}
	}
}

func TestANearlySpentCapLowersTheScore(t *testing.T) {
	r := newRig(t, settings{cheap: "daily_cap: {USD: 1000000}"})
	r.Random = func() float64 { return 0.99 }
	for left, want := range map[int64]string{900_000: "cheap", 100_000: "dear"} {
		need := r.need()
		need.CapLeft = func(*Channel) (int64, int64) { return left, 1_000_000 }
		if got := r.choose(need).Name; got != want {
			t.Errorf("with %d left, chose %s", left, got)
		}
	}
}

func TestADrainOutlastsAReloadAndExpires(t *testing.T) {
	r := newRig(t, settings{})
	until := clock.At(monday.Add(time.Hour))
	r.SetDrains(map[string]Drain{"dear": {"a new contract", until}})
	r.apply(settings{})
	r.pass(time.Hour - time.Millisecond)
	r.expect("drained", r.offered(), 1, 1)
	if methods := r.Methods(*r.need()); !slices.Equal(methods, []string{"card"}) || r.Standings()[0].Drain.Reason != "a new contract" {
		t.Errorf("the methods are %v, and the standing %+v", methods, r.Standings()[0])
	}
	r.pass(time.Millisecond)
	if methods := r.Methods(*r.need()); !slices.Equal(methods, []string{"card", "qr"}) || r.Standings()[0].Drain != nil {
		t.Errorf("after it, the methods are %v, and the standing %+v", methods, r.Standings()[0])
	}
}

func TestASplitIsStickyAndOnlyGrows(t *testing.T) {
	r, inside := newRig(t, settings{}), map[string]bool{}
	for _, step := range []struct {
		text  string
		share float64
	}{{"0%", 0}, {"10%", 0.1}, {"10%", 0.1}, {"50%", 0.5}, {"100%", 1}} {
		r.apply(settings{routing: "splits: [{channel: dear, share: " + step.text + "}]"})
		r.users = 0
		for range 2000 {
			need := r.need()
			if choice := r.choose(need); choice.Name == "dear" && choice.Why == "split "+step.text {
				inside[need.User] = true
			} else if inside[need.User] || choice.Name == "dear" {
				t.Fatalf("at %s, user %s went to %s: %s", step.text, need.User, choice.Name, choice.Why)
			}
		}
		r.expect(step.text, float64(len(inside))/2000, step.share*0.85, step.share*1.15)
	}
}

func TestAPinIgnoresScoresButNotTheBreaker(t *testing.T) {
	r := newRig(t, settings{routing: "splits: [{channel: cheap, share: 100%, merchants: [shop]}]"})
	r.answers["cheap"] = r.sometimes(0.3, Lost)
	for range 10 {
		_ = r.charge("cheap", r.need())
	}
	r.expect("failing", r.traffic(500, 5*time.Second), 1, 1)
	rival := r.need()
	if rival.Merchant = "rival"; r.choose(rival).Name != "dear" {
		t.Error("the pin held another merchant")
	}
	r.tripCheap()
	r.expect("open", r.offered(), 0, 0)
}

func TestAProfileAppliesInItsWindow(t *testing.T) {
	r := newRig(t, settings{routing: `profiles: [{name: peak, during: ["12:01-12:02"], weights: {fee: 0}}]`})
	r.teach("cheap", 200*time.Millisecond)
	r.teach("dear", 100*time.Millisecond)
	r.expect("before", r.offered(), 0.9, 1)
	r.pass(time.Minute)
	r.expect("during", r.offered(), 0, 0.1)
	r.pass(time.Minute)
	r.expect("after", r.offered(), 0.9, 1)
}

func TestAChargeOverALimitIsNotSentAndNotHeldAgainstTheChannel(t *testing.T) {
	for limits, want := range map[string]error{"concurrency: 1": limiter.ErrFull, "rate: 1/h": limiter.ErrEmpty} {
		r := newRig(t, settings{cheap: "limits: {wait: 5s, waits: {card: 0s}, " + limits + "}"})
		answer := r.hold("cheap", 1)
		for range 50 {
			if err := r.Named("cheap").Charge(r.need(), func() Verdict { panic("sent") }); !errors.Is(err, want) {
				t.Fatalf("over %s: %v", limits, err)
			}
		}
		answer(Took)
		r.Tick()
		r.expect("success rate", r.standing().Success, 0.99, 1)
	}
}

// waiting is a channel whose payers have yet to act.
type waiting struct{ Adapter }

func (waiting) Query(context.Context, *Charge) Observation { return Observation{Outcome: Pending} }

func TestPollsOfOpenChargesLeaveTheQueueToOthers(t *testing.T) {
	r := newRig(t, settings{cheap: `limits: {rate: "100/s burst 1", wait: 35ms}`})
	cheap := r.Named("cheap")
	cheap.Adapter = waiting{}
	for i := range 10 {
		if seen := cheap.Query(Charge{ChannelID: "known"}); (seen.Outcome == Pending) != (i == 0) {
			t.Errorf("poll %d is %s, with one token to spare", i, seen.Outcome)
		}
	}
	for whose, charge := range map[string]Charge{"an unknown outcome's": {}, "an operator's": {ChannelID: "known", Trace: Trace{RequestID: "r"}}} {
		if seen := cheap.Query(charge); seen.Outcome != Pending {
			t.Errorf("%s query is %s", whose, seen.Outcome)
		}
	}
	if err := r.charge("cheap", r.need()); err != nil {
		t.Errorf("a new charge got %v", err)
	}
}

func TestAnOpenBreakerStopsChargesOnly(t *testing.T) {
	r := newRig(t, settings{})
	r.tripCheap()
	if err := r.charge("cheap", r.need()); !errors.Is(err, ErrBreakerOpen) {
		t.Errorf("a charge: %v", err)
	}
	if err := r.Named("cheap").Pace(); err != nil {
		t.Errorf("a query: %v", err)
	}
}

func TestWhatIsLearntOutlastsAReload(t *testing.T) {
	r := newRig(t, settings{})
	defer r.hold("cheap", 2)(Took)
	r.tripCheap()
	before := r.standing()
	r.apply(settings{cheap: "max_amount: {USD: 50000}"})
	if after := r.standing(); !reflect.DeepEqual(after, before) || after.Breaker != "open" || after.Inside != 2 || after.Success > 0.5 {
		t.Errorf("%+v became %+v", before, after)
	}
}
