package payments_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/internal/testkit"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/reconcile"
)

// giveFailed imports a statement in which every row has failed.
func (o *office) giveFailed(day string, rows ...string) {
	o.t.Helper()
	run := o.upload(day, strings.Replace(header, "\n", ",status\n", 1)+strings.ReplaceAll(strings.Join(rows, ""), "\n", ",failed\n"))
	equal(o.t, "the run's state", string(run.State)+run.Error, "done")
}

func TestASuccessThatALaterStatementFailsIsACase(t *testing.T) {
	for _, days := range [][]string{{day1, day2}, {day2, day1}} {
		inEachOffice(t, func(_ *testing.T, o *office) {
			p, reversed := o.pay("ann", 1000), o.pay("bob", 1000)
			refund, heardOf := id.Reference(o.refundOf(p, 400).ID, 0), id.Reference(o.refundOf(p, 100).ID, 0)
			o.bank.callBack(o.bank.items[heardOf], channels.Declined)
			o.bank.always(declines)
			declined := o.pay("cat", 1000)
			o.at(day3, 12*time.Hour)
			rows := []string{row("refund", refund, 400, 0), row("refund", heardOf, 100, 0), rowOf(reversed)}
			for _, day := range days {
				if day == day1 {
					o.give(day1, append(rows, rowOf(p))...)
				} else {
					o.giveFailed(day2, append(rows, rowOf(declined))...)
				}
			}
			o.wantOpen(map[string]string{refund: "status", referenceOf(reversed): "status"})
			o.resolve(o.caseOf(refund).ID, cases.Resolution{Outcome: "failed"})
			o.wantBalance("", 2*990, 0)
			o.give(day2) // The channel takes it back.
			equal(t, "the payment's case", o.caseOf(referenceOf(reversed)).State, cases.Closed)
		})
	}
}

func TestADisputeOnTwoStatementsIsOneCase(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		p := o.pay("ann", 1000)
		o.at(day3, 12*time.Hour)
		unnamed, payout := row("dispute", referenceOf(p), -300, 0), row("payout", "", -1, 0)
		named := strings.Replace(row("dispute", referenceOf(p), -700, 0), ",,", ",dp_1,", 1)
		o.give(day1, rowOf(p), named, unnamed, payout)
		ids := map[int64]string{}
		for _, k := range o.list(cases.Listed) {
			ids[k.Statements.Lines[0].Amount] = k.ID
		}
		o.resolve(ids[-700], cases.Resolution{Amount: -700})
		o.give(day2, payout, unnamed, named)
		equal(t, "listed: each day's payout", len(o.list(cases.Listed)), 2)
		_, err := o.Resolve(operator, ids[-700], cases.Resolution{Reason: "lost", Amount: -700})
		equal(t, "booking it again", code(err), "invalid_state")

		o.wantOpen(map[string]string{referenceOf(p): "duplicate"}) // With no id or time, it may be a second dispute.
		o.resolve(ids[-300], cases.Resolution{Amount: -300})
		_, err = o.Resolve(operator, ids[-300], cases.Resolution{Reason: "lost", Amount: -300})
		equal(t, "booking that again", code(err), "invalid_state")
		o.wantBalance("", -10, 0)

		o.give(day2, payout, unnamed, strings.Replace(named, "7.00", "2.00", 1))
		o.wantOpen(map[string]string{referenceOf(p): "duplicate"}) // More money under the same id is not passed over.
		o.resolve(ids[-700], cases.Resolution{Amount: -200})
	})
}

func TestOneOperatorCannotAcceptASuccessInDoubt(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		denied, unconfirmed := o.pay("ann", 1000), o.pay("bob", 1000)
		o.bank.always(losesRequest)
		o.minutes(5)
		o.giveFailed(day1, rowOf(denied))
		want := map[string]string{referenceOf(denied): "status", referenceOf(unconfirmed): "unconfirmed"}
		for reference := range want {
			k, err := o.Resolve(operator, o.caseOf(reference).ID, cases.Resolution{Reason: "never mind"})
			o.ok(err)
			equal(t, "it waits for an approval", k.Proposal != nil, true)
		}
		o.wantOpen(want)
	})
}

func TestADeadRunsVerdictsAreRefused(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		o.bank.always(asksPayer)
		p := o.pay("ann", 1000)
		o.at(day2, 12*time.Hour)
		asked, answer := make(chan struct{}), make(chan struct{})
		o.distort = func(*channels.Observation) {
			close(asked)
			<-answer
		}
		release := sync.OnceFunc(func() { close(answer) })
		defer release()
		began := o.now().UnixMilli()
		upload := func(text string) error {
			o.ok(o.reconciler.Receive("file", 0, []byte(text)))
			_, err := o.reconciler.Import(operator, "first", day1, "file")
			return err
		}
		o.ok(upload(header + rowOf(p)))
		<-asked // It will judge again once the channel has answered.

		testkit.Eventually(t, "a corrected statement takes over", func() bool {
			o.advance(time.Minute)
			return upload(header) == nil
		})
		testkit.Eventually(t, "that is done", func() bool {
			run, err := o.reconciler.Find("first", day1)
			return err == nil && run.State == reconcile.Done
		})
		release()
		o.reconciler.Await()
		o.wantOpen(nil)

		_, err := o.Judge(payments.Docket{Channel: "first", Day: day1, Partition: 256, Turn: began, Items: []payments.Evidence{{CaseID: payments.CaseID("first", "late")}}})
		equal(t, "a late docket for a partition that the new run had nothing for", code(err), "invalid_state")
	})
}
