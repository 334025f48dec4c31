package channels

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"tollgate/internal/clock"
)

func TestExplainGivesEachChannelsReason(t *testing.T) {
	for _, test := range []struct {
		settings
		prepare      func(*rig, *Need)
		chosen, want string // What is said of cheap.
	}{
		{chosen: "cheap"},
		{prepare: func(_ *rig, n *Need) { n.Method = "qr" }, chosen: "dear", want: "takes only card"},
		{prepare: func(_ *rig, n *Need) { n.Currency = "EUR" }, chosen: "dear", want: "takes only USD"},
		{prepare: func(_ *rig, n *Need) { n.Currency = "JPY" }, want: "takes only USD"},
		{prepare: func(_ *rig, n *Need) { n.Among = []string{"dear"} }, chosen: "dear", want: "is not one of the route's channels"},
		{settings: settings{cheap: "merchants: [rival]"}, chosen: "dear", want: "is for other merchants"},
		{settings: settings{cheap: "max_amount: {USD: 5}"}, chosen: "dear", want: "takes no amount so large"},
		{settings: settings{routing: "splits: [{channel: cheap, share: 0%}]"}, chosen: "dear", want: "has a split of 0%, and this user is not in it"},
		{settings: settings{routing: "splits: [{channel: dear, share: 100%}]"}, chosen: "dear"},
		{prepare: func(r *rig, _ *Need) { r.SetDrains(map[string]Drain{"cheap": {"a fire", clock.At(monday) + 1}}) }, chosen: "dear", want: "is drained: a fire"},
		{prepare: func(r *rig, _ *Need) { r.tripCheap() }, chosen: "dear", want: "is failing: its breaker is open"},
		{prepare: func(r *rig, _ *Need) {
			r.teach("cheap", 50*time.Millisecond)
			answer := r.hold("cheap", 100)
			t.Cleanup(func() { answer(Took) })
			r.Tick()
			r.pass(time.Second)
		}, chosen: "dear", want: "is failing"},
	} {
		r := newRig(t, test.settings)
		need := r.need()
		if test.prepare != nil {
			test.prepare(r, need)
		}
		outlook := r.Explain(need)
		cheap := outlook.Channels[1]
		if outlook.Chosen != test.chosen || cheap.RuledOut+cheap.PassedOver != test.want || (cheap.Parts == nil) != (cheap.RuledOut != "") {
			t.Errorf("want %q, and %q of cheap; got %+v", test.chosen, test.want, outlook)
		}
		r.Random = func() float64 { return 0.999 }
		if choice, err := r.Choose(need); err != nil && outlook.Why != err.Error() || err == nil && (choice.Name != outlook.Chosen || choice.Why != outlook.Why) {
			t.Errorf("Choose gives %+v, %v; Explain gave %+v", choice, err, outlook)
		}
		if strings.HasPrefix(outlook.Why, "best score") && outlook.Why != fmt.Sprint("best score ", math.Round(cheap.Parts.Sum())) && test.chosen == "cheap" {
			t.Errorf("the parts %+v do not add up to the %s", cheap.Parts, outlook.Why)
		}
	}
}

func TestExplainLeavesNoMark(t *testing.T) {
	r := newRig(t, settings{cheap: "limits: {rate: 1/h burst 5}"})
	need := r.need()
	r.Random = func() float64 { panic("a draw, which could have made a probe") }
	before := r.Standings()
	for range 100 {
		r.Explain(need)
	}
	if after := r.Standings(); !reflect.DeepEqual(before, after) || r.habits.of(need).slot.Load() != 0 {
		t.Errorf("standings went from %+v to %+v, or the user has a habit", before, after)
	}
	if err := r.charge("dear", need); err != nil {
		t.Fatal(err)
	}
	if outlook := r.Explain(need); outlook.Chosen != "dear" || outlook.Channels[0].Parts.Affinity != 15 {
		t.Errorf("the user's last good channel has no affinity: %+v", outlook)
	}
}
