package drills

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"tollgate/client"
)

// soundEvidence is a top-up of 1000, a refund of 300 of it, a hold of 200 confirmed for 150, and a transfer of 100.
func soundEvidence() *Evidence {
	e := &Evidence{
		delivered: map[string]uint64{}, objects: map[string]*object{}, payments: map[string]*object{},
		balances: map[string]client.Balance{"user-0": {Available: 450}, "user-1": {Available: 100}, "": {Available: 130}},
		items: []item{
			{Reference: "a", Status: "succeeded", Amount: 1000, Fee: 20, Description: "topup"},
			{Reference: "b", Refunds: "a", Status: "succeeded", Amount: 300, Description: "topup"},
		},
	}
	add := func(op *Operation, kind string, o object) *Operation {
		o.User, o.Amount, o.ToUser = "user-0", op.Amount, op.ToUser
		op.User, op.Answers = o.User, []Answer{{ID: o.ID, Status: o.Status}}
		e.operations, e.events = append(e.operations, op), append(e.events, event{"evt_" + op.Name, kind, o.ID, 7})
		e.objects[o.ID], e.delivered["evt_"+op.Name] = &o, 7
		return op
	}
	topup := add(&Operation{Name: "topup", Kind: TopUp, Amount: 1000}, "payment.succeeded", object{ID: "pay_1", Status: client.Succeeded, Description: "topup", Refunded: 300})
	e.payments["pay_1"] = e.objects["pay_1"]
	add(&Operation{Name: "refund", Kind: Refund, Amount: 300, Of: topup}, "refund.succeeded", object{ID: "ref_1", Status: client.Succeeded, PaymentID: "pay_1"})
	hold := add(&Operation{Name: "hold", Kind: Hold, Amount: 200}, "hold.confirmed", object{ID: "hld_1", Status: client.Confirmed, Name: "hold"})
	add(&Operation{Name: "transfer", Kind: Transfer, Amount: 100, ToUser: "user-1"}, "transfer.received", object{ID: "trf_1", Status: client.Succeeded})
	e.operations = append(e.operations, &Operation{Name: "confirm", Kind: Confirm, User: "user-0", Amount: 150, Of: hold, Answers: hold.Answers})
	return e
}

func TestTheCheckerNamesEachBrokenRuleAndItsOperation(t *testing.T) {
	if found := soundEvidence().Check(); found != nil {
		t.Fatalf("sound evidence gave %v", found)
	}
	for _, c := range []struct {
		name      string
		rule      Rule
		operation string
		spoil     func(*Evidence)
	}{
		{"a payment is gone", Lost, "topup", func(e *Evidence) { clear(e.payments) }},
		{"a success is taken back", Lost, "transfer", func(e *Evidence) { e.objects["trf_1"].Status = client.Failed }},
		{"an amount has changed", Lost, "hold", func(e *Evidence) { e.objects["hld_1"].Amount++ }},
		{"two charges", Doubled, "topup", func(e *Evidence) { e.items = append(e.items, e.items[0]) }},
		{"two payments", Doubled, "topup", func(e *Evidence) { e.payments["pay_2"] = &object{ID: "pay_2", Description: "topup"} }},
		{"two answers", Doubled, "refund", func(e *Evidence) { e.operations[1].Answers = append(e.operations[1].Answers, Answer{ID: "ref_2"}) }},
		{"a transfer that nobody was told of", Doubled, "transfer", func(e *Evidence) {
			e.objects["trf_2"] = &object{ID: "trf_2", User: "user-0", ToUser: "user-1", Amount: 100}
		}},
		{"a refusal that took effect", Doubled, "topup", func(e *Evidence) {
			e.operations[0].Answers, e.operations[0].May = []Answer{{Refusal: "no_channel"}}, []string{"no_channel"}
		}},
		{"an event twice", Doubled, "topup", func(e *Evidence) { e.events = append(e.events, e.events[0]) }},
		{"too much refunded", OverRefunded, "topup", func(e *Evidence) { e.objects["ref_1"].Amount = 1001 }},
		{"a stranger's refund", Trespassed, "refund", func(e *Evidence) { e.operations[1].Kind = Trespass }},
		{"an unfair refusal", Misanswered, "refund", func(e *Evidence) { e.operations[1].Answers = []Answer{{Refusal: "not_found"}} }},
		{"no answer", Misanswered, "refund", func(e *Evidence) { e.operations[1].Failure = client.ErrOutcomeUnknown }},
		{"a hold that never ends", Stranded, "hold", func(e *Evidence) { e.objects["hld_1"].Status = client.Held }},
		{"money still held", Stranded, "", func(e *Evidence) { e.balances["user-1"] = client.Balance{Available: 100, Held: 1} }},
		{"a late charge that is kept", Stranded, "topup", func(e *Evidence) { e.operations[0].Scenario, e.payments["pay_1"].Status = "late", client.Closed }},
		{"a refund that the channel lacks", Mischarged, "topup", func(e *Evidence) { e.items[1].Status = "declined" }},
		{"a charge for a failure", Mischarged, "topup", func(e *Evidence) { e.payments["pay_1"].Status = client.Failed }},
		{"a charge for nobody", Mischarged, "", func(e *Evidence) { e.items = append(e.items, item{Status: "succeeded"}) }},
		{"a transfer that never arrived", Unbalanced, "", func(e *Evidence) { delete(e.balances, "user-1") }},
		{"another fee", Unbalanced, "", func(e *Evidence) { e.items[0].Fee++ }},
		{"a webhook is missing", Undelivered, "hold", func(e *Evidence) { delete(e.delivered, "evt_hold") }},
		{"a webhook says something else", Undelivered, "hold", func(e *Evidence) { e.delivered["evt_hold"]++ }},
		{"every payment is refused", Misanswered, "", func(e *Evidence) {
			refused := &Operation{Kind: WalletPayment, May: []string{"insufficient_funds"}, Answers: []Answer{{Refusal: "insufficient_funds"}}}
			e.operations = append(e.operations, slices.Repeat([]*Operation{refused}, 50)...)
		}},
		{"the feed has a gap", Undelivered, "", func(e *Evidence) { e.events = e.events[:3] }},
		{"there is no event", Undelivered, "topup", func(e *Evidence) { e.events = e.events[1:] }},
	} {
		e := soundEvidence()
		c.spoil(e)
		if found := e.Check(); !slices.ContainsFunc(found, func(v Violation) bool {
			return v.Rule == c.rule && (v.Operation == nil && c.operation == "" || v.Operation != nil && v.Operation.Name == c.operation)
		}) {
			t.Errorf("%s: want %s of %q, got %v", c.name, c.rule, c.operation, found)
		}
	}
}

func TestAStepMovesAnotherOpenersWallClockButNotItsTimers(t *testing.T) {
	var clocks [2]Clock
	path := filepath.Join(t.TempDir(), "clock")
	for i := range clocks {
		var err error
		if clocks[i], err = OpenClock(path); err != nil {
			t.Fatal(err)
		}
	}
	before := clocks[1].Now()
	clocks[0].Step(-time.Hour)
	after := clocks[1].Now()
	if wall, elapsed := after.Round(0).Sub(before.Round(0)), after.Sub(before); wall.Round(time.Hour) != -time.Hour || elapsed < 0 || elapsed > time.Minute {
		t.Errorf("the wall clock moved by %v, and the monotonic one by %v", wall, elapsed)
	}
}
