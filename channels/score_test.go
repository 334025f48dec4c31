package channels

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

const noBreaker = "breaker: {min_calls: 1000000}"

func TestTheCheaperOfEqualsTakesMost(t *testing.T) {
	r := newRig(t, settings{})
	r.expect("with no history", r.offered(), 0.94, 0.98)
	r.expect("in the first minute", r.traffic(20, time.Minute), 0.94, 0.995)
	r.answers["cheap"], r.answers["dear"] = r.sometimes(0.01, Lost), r.sometimes(0.01, Lost)
	r.expect("with both at 99%", r.traffic(200, 5*time.Minute), 0.8, 0.995)
}

func TestEachWeightMovesTraffic(t *testing.T) {
	for weight, c := range map[string]struct {
		settings
		history       func(*rig)
		usual, raised float64 // The cheap channel's share.
	}{
		"fee":     {history: func(r *rig) { r.teach("cheap", 900*time.Millisecond); r.teach("dear", 100*time.Millisecond) }, raised: 1},
		"latency": {history: func(r *rig) { r.teach("cheap", 200*time.Millisecond); r.teach("dear", 100*time.Millisecond) }, usual: 1},
		"success": {settings: settings{routing: "success: 3,"}, usual: 1, history: func(r *rig) {
			r.answers["cheap"] = r.sometimes(0.03, Lost)
			for range 2000 {
				_, _ = r.charge("cheap", r.need()), r.charge("dear", r.need())
			}
			r.Tick()
		}},
		"headroom": {settings: settings{cheap: "limits: {rate: 10/h}"}, usual: 1, history: func(r *rig) {
			_, _ = r.charge("cheap", r.need()), r.charge("cheap", r.need())
		}},
	} {
		t.Run(weight, func(t *testing.T) {
			c.routing = "weights: {" + c.routing + "}"
			r := newRig(t, c.settings)
			c.history(r)
			r.expect("at first", r.offered(), c.usual-0.06, c.usual+0.06)
			c.routing = "weights: {" + weight + ": 200}"
			r.apply(c.settings)
			r.expect("with the weight raised", r.offered(), c.raised-0.06, c.raised+0.06)
		})
	}
}

func TestAUserKeepsTheirLastGoodChannel(t *testing.T) {
	r := newRig(t, settings{})
	r.Random = func() float64 { return 0.99 }
	regular, nobody := r.need(), r.need()
	nobody.User = ""
	_, _ = r.charge("dear", regular), r.charge("dear", nobody)
	if a, b := r.choose(regular).Name, r.choose(nobody).Name; a != "dear" || b != "cheap" {
		t.Errorf("a regular went to %s, and a payment with no user to %s", a, b)
	}
	r.apply(settings{routing: "weights: {affinity: 2}"})
	if got := r.choose(regular).Name; got != "cheap" {
		t.Errorf("with little weight on it, a regular went to %s", got)
	}
}

func TestProbesDoNotScatterRegulars(t *testing.T) {
	r := newRig(t, settings{})
	var share float64
	for range 200 {
		r.users = 0
		share = r.traffic(500, time.Second)
	}
	r.expect("after 200 payments each", share, 0.9, 1)
}

func TestStandingsShowTheParts(t *testing.T) {
	r := newRig(t, settings{routing: "weights: {success: 60, latency: 40, fee: 40, headroom: 30, affinity: 30}"})
	r.teach("dear", 100*time.Millisecond)
	r.teach("cheap", 600*time.Millisecond)
	dear, cheap := r.Standings()[0], r.standing()
	r.expect("success", cheap.Parts.Success, 29, 30)
	r.expect("latency, a step behind", cheap.Parts.Latency, 9.99, 10.01)
	r.expect("fee, half a step behind", dear.Parts.Fee, 14.1, 14.2)
	r.expect("headroom", cheap.Parts.Headroom, 15, 15)
	r.expect("score", cheap.Score, 74, 75.01)
	r.expect("milliseconds", float64(cheap.LatencyMS), 599, 600)
	r.expect("success rate", cheap.Success, 0.99, 1)
}

func TestAFailingChannelLosesWithinASecondWhateverItsFee(t *testing.T) {
	for _, verdict := range []Verdict{Lost, TurnedAway} {
		r := newRig(t, settings{cheap: noBreaker, routing: "weights: {success: 0, fee: 1000}"})
		r.traffic(500, time.Minute)
		r.answers["cheap"] = r.sometimes(0.15, verdict)
		r.traffic(500, time.Second)
		r.expect("after a second", r.offered(), 0, 0.04)
		r.expect("over a minute", r.traffic(500, time.Minute), 0.0001, 0.03)
	}
}

func TestOneFailureIsNotEnoughButAFewAre(t *testing.T) {
	r := newRig(t, settings{})
	r.traffic(20, time.Minute)
	r.answers["cheap"] = r.sometimes(1, Lost)
	_ = r.charge("cheap", r.need())
	r.pass(TickEvery)
	r.expect("after one", r.offered(), 0.9, 1)
	r.traffic(20, 3*TickEvery)
	r.expect("after four", r.offered(), 0, 0.04)
	r.Random = func() float64 { return 0.99 }
	if why := r.choose(r.need()).Why; why != "another was failing" {
		t.Errorf("the reason is %q", why)
	}
}

func TestDeclinesAndOurOwnTroubleAreNotFailures(t *testing.T) {
	for _, verdict := range []Verdict{PayerDeclined, Excused} {
		r := newRig(t, settings{})
		r.answers["cheap"] = r.sometimes(0.9, verdict)
		r.expect("share", r.traffic(200, 30*time.Second), 0.94, 1)
		r.expect("success rate", r.standing().Success, 0.99, 1)
	}
}

func TestHungCallsCountUntilTheyAnswer(t *testing.T) {
	r := newRig(t, settings{})
	r.teach("dear", 200*time.Millisecond)
	r.teach("cheap", 200*time.Millisecond)
	answer := r.hold("cheap", 5)
	r.Tick()
	r.pass(180 * time.Millisecond)
	r.expect("while they are no slower than usual", r.offered(), 0.9, 1)
	r.pass(200 * time.Millisecond)
	r.expect("once they are overdue", r.offered(), 0, 0.04)
	answer(Took)
	r.Tick()
	r.expect("once they have answered", r.offered(), 0.9, 1)
}

func TestAFewHungCallsAmongManyAreNoOutageAndTakeBoundedMemory(t *testing.T) {
	r := newRig(t, settings{})
	r.traffic(500, 10*time.Second)
	for range 20 {
		defer r.hold("cheap", 1)(Lost)
		r.expect("share", r.traffic(1000, time.Second), 0.9, 1)
	}
	r.expect("cohorts kept", float64(len(r.Named("cheap").health.open)), 1, mostCohorts)
}

func TestRecoveryIsSeen(t *testing.T) {
	for _, perSecond := range []int{20, 500} {
		r := newRig(t, settings{cheap: noBreaker})
		r.answers["cheap"] = r.sometimes(1, Lost)
		r.traffic(perSecond, time.Second)
		r.expect("while it is down", r.traffic(perSecond, 2*time.Minute), 0.00001, 0.005)
		delete(r.answers, "cheap")
		r.traffic(perSecond, 2*time.Minute)
		r.expect("two minutes later", r.offered(), 0.9, 1)
	}
}

func TestABreakerGetsItsProbesAndThenTrafficReturnsGradually(t *testing.T) {
	r := newRig(t, settings{routing: "weights: {fee: 200}"})
	r.tripCheap()
	r.expect("open", r.offered(), 0, 0)
	r.pass(5 * time.Second)
	r.expect("half-open", r.offered(), 0.07, 0.13)
	answer := r.hold("cheap", 3)
	r.expect("with all its probes out", r.offered(), 0, 0)
	answer(Took)
	r.Tick()
	if state := r.standing().Breaker; state != "closed" {
		t.Fatalf("the breaker is %s", state)
	}
	r.expect("in the first second", r.traffic(500, time.Second), 0.05, 0.25)
	r.traffic(500, 3*time.Second)
	r.expect("after four", r.offered(), 0.4, 0.6)
	r.traffic(500, 6*time.Second)
	r.expect("after ten", r.offered(), 0.94, 1)
}

func TestAFullChannelIsAvoidedBeforeItSpills(t *testing.T) {
	r := newRig(t, settings{cheap: "limits: {rate: 100/s, wait: 0s}", routing: "weights: {headroom: 0}"})
	r.traffic(500, time.Second)
	r.expect("its share of five times its rate", r.traffic(500, 10*time.Second), 0.19, 0.201)

	r = newRig(t, settings{cheap: "limits: {concurrency: 2, wait: 0s}", routing: "weights: {headroom: 0}"})
	answer := r.hold("cheap", 2)
	if choice := r.choose(r.need()); choice.Name != "dear" || choice.Why != "another was full" {
		t.Errorf("chose %s: %s", choice.Name, choice.Why)
	}
	r.answers["dear"] = r.sometimes(1, Lost)
	for range 10 {
		_ = r.charge("dear", r.need())
	}
	r.Tick()
	r.expect("when the other is down", r.offered(), 0.96, 1)
	answer(Took)
}

func TestAFailoverIsNeverAProbe(t *testing.T) {
	r := newRig(t, settings{})
	r.Random = func() float64 { return 0 }
	need := r.need()
	if choice := r.choose(need); choice.Name != "dear" || !strings.HasPrefix(choice.Why, "probe") {
		t.Errorf("a first attempt went to %s: %s", choice.Name, choice.Why)
	}
	need.Tried = []string{"a third"}
	if choice := r.choose(need); choice.Name != "cheap" || choice.Why != "best score 85" {
		t.Errorf("a second went to %s: %s", choice.Name, choice.Why)
	}
}

func TestTheSameLuckGivesTheSameStandings(t *testing.T) {
	play := func() []Standing {
		r := newRig(t, settings{})
		r.answers["cheap"] = r.sometimes(0.02, Lost)
		r.traffic(200, time.Minute)
		return r.Standings()
	}
	if a, b := play(), play(); !reflect.DeepEqual(a, b) {
		t.Errorf("%v, and then %v", a, b)
	}
}

func TestChargesTicksAndReloadsMayOverlap(t *testing.T) {
	r := newRig(t, settings{})
	r.Random = rand.Float64
	var payers sync.WaitGroup
	for range 4 {
		need := r.need()
		payers.Go(func() {
			for range 5000 {
				if choice, err := r.Choose(need); err != nil || choice.Charge(need, func() Verdict { return Took }) != nil {
					t.Error("a charge was not sent")
					return
				}
			}
		})
	}
	for range 20 {
		r.pass(time.Millisecond)
		r.apply(settings{})
	}
	payers.Wait()
	r.Tick()
	r.expect("success rate", r.standing().Success, 0.99, 1)
}

func benchmarkPool(b *testing.B, each func(Choice, *Need)) {
	r := newRig(b, settings{})
	r.Pool = NewPool(r.log, time.Now)
	r.apply(settings{})
	go r.Run(b.Context())
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		need := &Need{Merchant: "shop", User: "user-1234", Method: "card", Currency: "USD", Amount: 1999}
		for pb.Next() {
			choice, _ := r.Choose(need)
			each(choice, need)
		}
	})
}

func BenchmarkChoose(b *testing.B) { benchmarkPool(b, func(Choice, *Need) {}) }

func BenchmarkChooseAndCharge(b *testing.B) {
	benchmarkPool(b, func(c Choice, need *Need) { _ = c.Charge(need, func() Verdict { return Took }) })
}
