package payments_test

import (
	"strings"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/payments"
	"tollgate/payments/cases"
)

func (o *office) propose(caseID string, r cases.Resolution) payments.Decision {
	o.t.Helper()
	r.Reason = "the channel's support says so"
	k, err := o.Resolve(operator, caseID, r)
	o.ok(err)
	return payments.Decision{Proposal: k.Proposal.ID}
}

// book has a resolution approved, whatever that leaves of the case.
func (o *office) book(caseID string, r cases.Resolution) {
	o.t.Helper()
	_, err := o.Approve(second, caseID, o.propose(caseID, r))
	o.ok(err)
}

// dispute returns the case of a payment of 1000 that has been taken back.
func (o *office) dispute(amount, fee int64) *cases.Case {
	p := o.pay("ann", 1000)
	o.at(day2, 12*time.Hour)
	o.give(day1, rowOf(p), row("dispute", referenceOf(p), amount, fee))
	return o.list(cases.Listed)[0]
}

func TestADisputeIsBookedOnce(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		k := o.dispute(-1000, 0)
		o.resolve(k.ID, cases.Resolution{Amount: -1000})
		_, err := o.Resolve(operator, k.ID, cases.Resolution{Reason: "lost", Amount: -1000})
		equal(t, "booking it again", code(err), "invalid_state")
		o.wantBalance("", -10, 0)
	})
}

func TestAMistypedEntryOpensItsCase(t *testing.T) {
	inEachOffice(t, func(_ *testing.T, o *office) {
		k := o.dispute(-1000, 0)
		o.book(k.ID, cases.Resolution{Amount: -10})
		o.wantOpen(map[string]string{k.Reference: "amount"})
		o.resolve(k.ID, cases.Resolution{}) // Now it has been seen, so it can be accepted.
	})
}

func TestADisputesFeeIsNotForgotten(t *testing.T) {
	for _, written := range []int64{-1000, 1000} {
		inEachOffice(t, func(_ *testing.T, o *office) {
			k := o.dispute(written, 150)
			o.book(k.ID, cases.Resolution{Amount: -1000})
			o.wantOpen(map[string]string{k.Reference: "fee"})
			o.resolve(k.ID, cases.Resolution{Fee: 150})
			o.wantBalance("", -160, 0)
		})
	}
}

func TestAnAdjustmentExplainsOnlyTheAmount(t *testing.T) {
	inEachOffice(t, func(_ *testing.T, o *office) {
		o.distort = func(seen *channels.Observation) { seen.Amount -= 100 }
		p := o.pay("ann", 1000)
		reference := referenceOf(p)
		o.resolve(o.caseOf(reference).ID, cases.Resolution{Outcome: "succeeded", Amount: -100})
		o.at(day2, 12*time.Hour)
		for range 2 {
			o.give(day1, row("payment", reference, 900, 9))
			o.wantOpen(nil)
			o.wantBalance("", 891, 0)
		}
		o.give(day1, row("payment", reference, 900, 50))
		o.wantOpen(map[string]string{reference: "fee"})
		o.wantBalance("", 890, 0)
		o.give(day1, strings.Replace(row("payment", reference, 900, 10), "EUR", "USD", 1))
		o.wantOpen(map[string]string{reference: "amount"})
	})
}

func TestAProposalLapsesWithItsEvidence(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		p, other := o.pay("ann", 1000), o.pay("bob", 1000)
		o.at(day2, 12*time.Hour)
		o.give(day1, row("payment", referenceOf(p), 900, 50))
		caseID := o.caseOf(referenceOf(p)).ID
		decision := o.propose(caseID, cases.Resolution{Amount: -100, Fee: 40})
		o.give(day1, rowOf(other), row("payment", referenceOf(p), 900, 50))
		equal(t, "it outlasts another row's correction", o.caseOf(referenceOf(p)).Proposal != nil, true)
		o.give(day1, rowOf(other), row("payment", referenceOf(p), 900, 10))
		_, err := o.Approve(second, caseID, decision)
		equal(t, "approving a fee that the channel has withdrawn", code(err), "invalid_state")
		o.wantBalance("", 2*990, 0)
	})
}
