package payments_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/limiter"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/notify"
	"tollgate/payments/reconcile"
	"tollgate/payments/store"
)

var second = &payments.Caller{Operator: "sam"}

// An office is a cell that reconciles the channel first, in Shanghai, where it is noon on 1 March 2030. That keeps 1% of EUR.
type office struct {
	*cell
	reconciler *reconcile.Reconciler
	issued     map[string]string // The channel's statements, by day.
	distort    func(*channels.Observation)
}

const day1, day2, day3 = "2030-03-01", "2030-03-02", "2030-03-03"

var shanghai = clock.MustZone("Asia/Shanghai")

// issuer is the bank with statements, and with answers that may be wrong.
type issuer struct {
	channels.Adapter
	*office
}

func (i issuer) Statement(_ context.Context, day time.Time, to io.Writer) error {
	text, issued := i.issued[day.Format(time.DateOnly)]
	if !issued {
		return channels.ErrNoStatementYet
	}
	_, err := io.WriteString(to, text)
	return err
}

func (i issuer) tell(seen channels.Observation) channels.Observation {
	if seen.ChannelID = "ch-" + seen.Reference; i.distort != nil {
		i.distort(&seen)
	}
	return seen
}

func (i issuer) Pay(ctx context.Context, c *channels.Charge) channels.Observation {
	return i.tell(i.Adapter.Pay(ctx, c))
}

func (i issuer) Query(ctx context.Context, c *channels.Charge) channels.Observation {
	return i.tell(i.Adapter.Query(ctx, c))
}

func inEachOffice(t *testing.T, test func(*testing.T, *office)) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		o := &office{cell: c, issued: map[string]string{}, reconciler: reconcile.New(c.Core, c.books, quiet, c.now)}
		o.at(day1, 12*time.Hour)
		o.setUp(func(*channels.Config) {})
		test(t, o)
	})
}

func (o *office) setUp(edit func(*channels.Config)) {
	o.configure(func(first, _ *channels.Config) {
		first.Zone, first.Fee.Rate = shanghai, money.Whole/100
		edit(first)
	})
	first, config, path := o.settings.Channels.Named("first"), new(reconcile.Config), o.t.TempDir()+"/statement.yaml"
	first.Adapter = issuer{first.Adapter, o}
	o.ok(os.WriteFile(path, []byte("fee_tolerance: {amount: 2}"), 0o600))
	_, err := conf.Load(path, config, func(at conf.Place) { config.Check(at, first.Config) })
	o.ok(err)
	o.reconciler.Apply(o.settings.Channels, map[string]*reconcile.Config{"first": config})
}

func (o *office) at(day string, after time.Duration) {
	start, _ := shanghai.DayStart(day)
	o.millis.Store(int64(start.Add(after)))
}

// minutes lets time pass, with the polls and checks of each minute.
func (o *office) minutes(n int) {
	for range n {
		o.after(time.Minute)
		o.Confirm(o.t.Context())
		o.AwaitPolls()
	}
}

func referenceOf(p *lifecycle.Payment) string { return id.Reference(p.ID, 1) }

func row(kind, reference string, amount, fee int64) string {
	return fmt.Sprintf("%s,%s,,%s,EUR,%s,\n", kind, reference, money.Format(amount, 2), money.Format(fee, 2))
}

func rowOf(p *lifecycle.Payment) string {
	return row("payment", referenceOf(p), p.Amount, p.Amount/100)
}

const header = "type,reference,channel_id,amount,currency,fee,time\n"

func (o *office) upload(day, text string) *reconcile.Run {
	o.t.Helper()
	o.ok(o.reconciler.Receive("file", 0, []byte(text)))
	_, err := o.reconciler.Import(operator, "first", day, "file")
	o.ok(err)
	o.reconciler.Await()
	run, err := o.reconciler.Find("first", day)
	o.ok(err)
	return run
}

func (o *office) give(day string, rows ...string) *reconcile.Import {
	o.t.Helper()
	run := o.upload(day, header+strings.Join(rows, ""))
	equal(o.t, "the run's state", string(run.State)+run.Error, "done")
	return run.Imported
}

func (o *office) tend() {
	o.t.Helper()
	o.ok(o.reconciler.Tend(o.t.Context()))
	o.reconciler.Await()
}

func (o *office) list(state cases.State) []*cases.Case {
	o.t.Helper()
	all, err := o.Cases(store.CaseFilter{State: state}, store.Page{Limit: 100})
	o.ok(err)
	return all
}

// wantOpen takes the classes by reference.
func (o *office) wantOpen(want map[string]string) {
	o.t.Helper()
	got := map[string]string{}
	for _, k := range o.list(cases.Open) {
		got[k.Reference] += k.Class
	}
	if !maps.Equal(got, want) {
		o.t.Fatalf("the open cases are %v, want %v", got, want)
	}
}

func (o *office) caseOf(reference string) *cases.Case {
	o.t.Helper()
	k, err := o.Case(payments.CaseID("first", reference))
	o.ok(err)
	return k
}

func (o *office) resolve(caseID string, r cases.Resolution) {
	o.t.Helper()
	r.Reason = "the channel's support says so"
	k, err := o.Resolve(operator, caseID, r)
	o.ok(err)
	k, err = o.Approve(second, caseID, payments.Decision{Proposal: k.Proposal.ID})
	o.ok(err)
	equal(o.t, "state", k.State, cases.Resolved)
}

func (o *office) refundOf(p *lifecycle.Payment, amount int64) *lifecycle.Refund {
	o.t.Helper()
	r, _, err := o.Refund(as(p.User), p.ID, payments.RefundRequest{Amount: amount})
	o.ok(err)
	return r
}

func (o *office) calls(p *lifecycle.Payment) int { return o.bank.items[referenceOf(p)].calls }

func TestEachSuccessGetsOneSecondWord(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		asked, calledBack := o.pay("ann", 1000), o.pay("bob", 1000)
		refund := o.refundOf(asked, 100)
		o.bank.callBack(o.bank.items[referenceOf(calledBack)], channels.Succeeded)
		o.bank.always(asksPayer)
		repeated := o.pay("cat", 1000)
		o.bank.items[referenceOf(repeated)].become(channels.Succeeded)
		for range 2 { // The same callback twice is one word.
			o.bank.callBack(o.bank.items[referenceOf(repeated)], channels.Succeeded)
		}
		o.minutes(40)
		equal(t, "calls, the first send included", []int{o.calls(asked), o.calls(calledBack), o.calls(repeated), o.bank.items[id.Reference(refund.ID, 0)].calls}, []int{2, 1, 2, 2})
		equal(t, "cases", o.count(o.sql(), "cases"), 0)
	})
}

func TestWhatIsUnconfirmedBecomesACaseAndClosesItself(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		p, denied := o.pay("ann", 1000), o.pay("bob", 1000)
		o.bank.always(losesRequest)
		o.minutes(4)
		o.wantOpen(nil)
		o.minutes(1)
		o.wantOpen(map[string]string{referenceOf(p): "unconfirmed", referenceOf(denied): "unconfirmed"})
		o.bank.always(behaves)
		o.bank.items[referenceOf(denied)].states = nil
		o.minutes(30)
		o.wantOpen(map[string]string{referenceOf(denied): "status"})
		equal(t, "state", o.caseOf(referenceOf(p)).State, cases.Closed)
		calls := o.calls(denied)
		o.minutes(10)
		equal(t, "calls after the window", o.calls(denied), calls)
	})
}

func TestASuccessOfAFailedRefundIsPutToTheChannel(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		p, open := o.pay("ann", 1000), map[string]string{}
		o.minutes(2)
		o.bank.always(declines)
		var late, paid, forgotten *item
		for _, it := range []**item{&late, &paid, &forgotten} {
			*it = o.bank.items[id.Reference(o.refundOf(p, 400).ID, 0)]
			o.bank.callBack(*it, channels.Succeeded)
			open[(*it).reference] = "status"
		}
		paid.become(channels.Succeeded)
		forgotten.states = nil
		o.bank.always(losesRequest)
		o.minutes(2)
		o.wantOpen(open)

		o.bank.always(behaves)
		o.minutes(20)
		delete(open, late.reference)
		o.wantOpen(open)
		equal(t, "calls, the send included", []int{late.calls, paid.calls, forgotten.calls}, []int{4, 4, 11})
		equal(t, "what the channel did with the one that it forgot", forgotten.state(), channels.NotFound)
	})
}

func TestChecksLeaveAChannelsRateToPayments(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		o.setUp(func(c *channels.Config) { c.Limits.Rate = limiter.Rate{Count: 4, Per: time.Hour, Burst: 4} })
		p := o.pay("ann", 1000)
		for range 3 {
			o.bank.callBack(o.bank.items[referenceOf(o.pay("bob", 1000))], channels.Succeeded)
		}
		o.minutes(6)
		equal(t, "calls", o.calls(p), 1)
		o.wantOpen(map[string]string{referenceOf(p): "unconfirmed"})
		o.at(day2, 12*time.Hour)
		o.give(day1, rowOf(p))
		equal(t, "state once a statement has it", o.caseOf(referenceOf(p)).State, cases.Closed)
	})
}

func TestAWrongAmountNeedsTwoPeople(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		o.distort = func(seen *channels.Observation) { seen.Amount -= 100 }
		p := o.pay("ann", 1000)
		o.minutes(10)
		o.wantOpen(map[string]string{referenceOf(p): "amount"})
		equal(t, "unmatched messages", o.count(o.sql(), "exchanges WHERE mismatch <> ''"), 1)

		caseID := o.caseOf(referenceOf(p)).ID
		_, err := o.Resolve(operator, caseID, cases.Resolution{Reason: "never mind"})
		equal(t, "leaving it processing", code(err), "invalid_state")
		k, err := o.Resolve(operator, caseID, cases.Resolution{Reason: "a coupon", Outcome: "succeeded", Amount: -100})
		o.ok(err)
		equal(t, "status while proposed", o.reload(p).Status, lifecycle.Processing)
		equal(t, "proposals", len(o.list(store.Proposed)), 1)
		approve := func(who *payments.Caller, proposal string) error {
			_, err := o.Approve(who, caseID, payments.Decision{Proposal: proposal})
			return err
		}
		equal(t, "its author's approval", code(approve(operator, k.Proposal.ID)), "forbidden")
		equal(t, "another proposal's", code(approve(second, "prp_other")), "invalid_state")
		equal(t, "approvals", together(4, func(int) error { return approve(second, k.Proposal.ID) }), map[string]int{"ok": 1, "invalid_state": 3})
		equal(t, "status", o.reload(p).Status, lifecycle.Succeeded)
		o.wantBalance("", 890, 0)

		o.minutes(10)
		o.at(day2, 12*time.Hour)
		o.give(day1, row("payment", referenceOf(p), 900, 10))
		o.wantOpen(nil) // The adjustment explains it,
		o.give(day1, rowOf(p))
		o.wantOpen(map[string]string{referenceOf(p): "amount"}) // until the channel takes it back.
		o.resolve(caseID, cases.Resolution{Amount: 100})
		o.wantBalance("", 990, 0)
	})
}

func TestAnOperatorEndsAStuckRefundAndAStrayMessage(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		p := o.topUp("ann", 1000)
		o.minutes(2)
		o.bank.always(losesRequest)
		r := o.refundOf(p, 400)
		o.bank.always(refuses)
		for range 2 {
			o.bank.post("first", channels.Observation{Outcome: channels.Succeeded, Reference: "stranger", Amount: 70, Currency: "EUR"})
		}
		o.minutes(4)
		o.wantOpen(map[string]string{"stranger": "channel_only"})
		o.minutes(1)
		o.wantOpen(map[string]string{"stranger": "channel_only", id.Reference(r.ID, 0): "unconfirmed"})
		o.wantBalance("ann", 600, 400)
		o.resolve(o.caseOf(id.Reference(r.ID, 0)).ID, cases.Resolution{Outcome: "failed"})
		o.wantBalance("ann", 1000, 0)

		_, err := o.Resolve(operator, o.caseOf("stranger").ID, cases.Resolution{Reason: "ours", Amount: 70})
		equal(t, "booking it to nobody", code(err), "invalid_request")
		o.resolve(o.caseOf("stranger").ID, cases.Resolution{Amount: 70, Platform: true})
		o.at(day2, 12*time.Hour)
		o.give(day1, rowOf(p), row("payment", "stranger", 70, 0))
		o.wantOpen(nil)
	})
}

func TestAStatementFindsEachKindOfDifference(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		paid := map[string]*lifecycle.Payment{}
		for _, name := range strings.Fields("agreed ours_only amount duplicate fee details rounded") {
			paid[name] = o.pay(name, 1000)
		}
		refund, returned := o.refundOf(paid["agreed"], 100), o.refundOf(paid["agreed"], 500)
		o.bank.always(declines)
		declined := o.pay("ann", 1000)
		o.bank.always(asksPayer)
		missed := o.pay("bob", 1000)
		o.bank.items[referenceOf(missed)].become(channels.Succeeded)
		o.at(day2, 12*time.Hour)
		of := func(name string) string { return referenceOf(paid[name]) }
		rows := []string{
			rowOf(paid["agreed"]), row("refund", id.Reference(refund.ID, 0), 100, 0), row("refund", id.Reference(returned.ID, 0), 500, -5),
			row("payment", of("amount"), 1001, 10), rowOf(paid["duplicate"]), rowOf(paid["duplicate"]), row("payment", of("fee"), 1000, 13),
			strings.Replace(rowOf(paid["details"]), ",,", ",another,", 1), row("payment", of("rounded"), 1000, 12), rowOf(declined), rowOf(missed),
			row("payment", "=stranger", 5, 0), row("dispute", of("agreed"), -1000, 0), row("payout", "", -1, 0), row("payout", "", -1, 0),
		}
		want := map[string]string{"=stranger": "channel_only", referenceOf(declined): "status"}
		for _, class := range strings.Fields("ours_only amount duplicate fee details") {
			want[of(class)] = class
		}
		const earned = 8*990 - 600 + 5 - 2
		first := o.give(day1, rows...)
		o.wantOpen(want)
		equal(t, "the success that we missed", o.reload(missed).Status, lifecycle.Succeeded)
		equal(t, "listed", len(o.list(cases.Listed)), 3)
		o.wantBalance("", earned, 0)

		all := func() (all []*cases.Case) {
			for _, state := range cases.States {
				all = append(all, o.list(state)...)
			}
			return all
		}
		before, records := all(), o.count(o.sql(), "journal WHERE operator = ''")
		o.advance(time.Hour)
		equal(t, "revision", o.give(day1, rows...).Revision, first.Revision)
		equal(t, "cases after importing again", all(), before)
		equal(t, "events after importing again", o.count(o.sql(), "journal WHERE operator = ''"), records)

		broken := o.upload(day1, header+rowOf(paid["amount"])+"payment,4.2E+27,,1.00,EUR,,\n")
		equal(t, "a damaged file", strings.Contains(broken.Error, "line 3") && broken.Imported.Revision == 1, true)
		equal(t, "cases after it", all(), before)

		corrected := []string{rows[0], rows[1], rows[2], rowOf(missed), row("payment", of("rounded"), 1000, 11)}
		for _, name := range strings.Fields("ours_only amount duplicate fee details") {
			corrected = append(corrected, rowOf(paid[name]))
		}
		equal(t, "revision", o.give(day1, corrected...).Revision, 2)
		o.wantOpen(nil)
		o.wantBalance("", earned+1, 0)
		o.at(day3, 12*time.Hour)
		o.give(day2) // The repaired payment is ours of this day.
		o.wantOpen(nil)
	})
}

func TestDaysMayComeInEitherOrder(t *testing.T) {
	for _, days := range [][]string{{day1, day2}, {day2, day1}} {
		inEachOffice(t, func(t *testing.T, o *office) {
			twice := o.pay("ann", 1000)
			o.at(day2, -time.Second)
			late, lost := o.pay("bob", 1000), o.pay("cat", 1000)
			o.bank.always(asksPayer)
			early := o.pay("dan", 1000)
			o.at(day2, time.Second)
			o.bank.callBack(o.bank.items[referenceOf(early)], channels.Succeeded)
			o.at(day3, 12*time.Hour)
			rows := map[string][]string{day1: {rowOf(twice), rowOf(early)}, day2: {rowOf(twice), rowOf(late)}}
			o.give(days[0], rows[days[0]]...)
			o.wantOpen(nil)
			equal(t, "some are carried over", len(o.list(cases.Carried)) > 0, true)
			o.give(days[1], rows[days[1]]...)
			o.wantOpen(map[string]string{referenceOf(twice): "duplicate", referenceOf(lost): "ours_only"})
			equal(t, "still carried", len(o.list(cases.Carried)), 0)
		})
	}
}

func TestTheScheduleCatchesUpAndNamesWhatIsMissing(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		wantRuns := func(want string) {
			t.Helper()
			for range 4 {
				o.tend()
			}
			runs, err := o.reconciler.Runs("", "")
			o.ok(err)
			var got []string
			for _, run := range runs {
				got = append(got, string(run.State)+map[bool]string{true: "!"}[run.Missing])
			}
			equal(t, "runs, the latest first", strings.Join(got, " "), want)
		}
		p := o.pay("ann", 1000)
		wantRuns("")
		o.issued[day1], o.issued[day3] = header+rowOf(p), ""
		o.at(day2, 9*time.Hour)
		wantRuns("waiting")
		o.at("2030-03-04", 11*time.Hour)
		wantRuns("done waiting! done")
		o.issued[day2] = ""
		wantRuns("done waiting! done")
		o.advance(15 * time.Minute)
		wantRuns("done done done")
		o.wantOpen(nil)

		dated := strings.Replace(rowOf(p), ",\n", ",2030-03-01T12:00:00+08:00\n", 1)
		equal(t, "another day's file", strings.Contains(o.upload(day2, header+dated).Error, "is it another day's?"), true)
		equal(t, "an empty upload", o.upload(day1, "").Error, "the file is empty")
		wantRuns("done failed failed")
		o.wantOpen(nil)
	})
}

func TestEachDayIsSettledOnce(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		o.settings.Settlement.Zone = clock.MustZone("Asia/Kolkata") // Its days end at 02:30 in Shanghai.
		p := o.pay("ann", 10_000)
		o.topUp("bob", 5000)
		o.ok(o.spend(as("bob"), 300))
		o.advance(time.Hour)
		cutOff := clock.At(o.now())
		o.refundOf(p, 1000)
		o.at(day2, 150*time.Minute-time.Millisecond)
		o.pay("cat", 100)
		o.advance(time.Millisecond)
		o.refundOf(p, 2000)
		trial := func(at clock.Time) (lines []string) {
			balance, err := o.TrialBalance(at)
			o.ok(err)
			equal(t, "balanced", balance.Balanced, true)
			for _, l := range balance.Accounts {
				lines = append(lines, fmt.Sprint(l.Account, " ", l.Credit-l.Debit))
			}
			return lines
		}
		atCutOff := []string{"available 4700", "channel:first -15000", "fees:first 150", "merchant:shop 10150"}
		equal(t, "the trial balance before any settlement", trial(cutOff), atCutOff)

		o.at(day3, 12*time.Hour)
		o.pay("dan", 200)
		instances := o.instances()
		equal(t, "rivals", together(4, func(i int) (err error) {
			for more := true; more; {
				_, more, err = instances[i%2].Reckon(t.Context())
			}
			return err
		}), map[string]int{"ok": 4})
		settlements, err := o.Settlements("shop", store.Page{Limit: 10})
		o.ok(err)
		got := map[string][]ledger.Takings{}
		for _, s := range settlements {
			got[s.Day] = append(got[s.Day], s.Takings)
		}
		equal(t, "settlements", got, map[string][]ledger.Takings{
			day1: {{Gross: 10_400, Refunds: 1000, Fees: 151, Net: 9249, Entries: 5}}, day2: {{Refunds: 2000, Net: -2000, Entries: 1}},
		})
		balances, err := o.MerchantBalances("shop")
		o.ok(err)
		equal(t, "balances", balances, []ledger.Balance{{Currency: "EUR", Available: 7447, Pending: new(int64(198)), Payable: new(int64(7249))}})
		equal(t, "the trial balance from the hourly sums", trial(cutOff), atCutOff)
		equal(t, "the trial balance now", trial(0)[3:], []string{"merchant:shop 198", "payable:shop 7249"})

		feed, err := notify.ReadFeed(o.Core, o.books, as(""), "", 100)
		o.ok(err)
		equal(t, "events", len(slices.DeleteFunc(feed.Data, func(e notify.Event) bool { return e.Type != "settlement.created" })), 2)
		reference, err := openapi3.NewLoader().LoadFromFile("../docs/openapi.yaml")
		o.ok(err)
		var event any
		text, err := json.Marshal(feed.Data[0])
		o.ok(errors.Join(err, json.Unmarshal(text, &event)))
		o.ok(reference.Components.Schemas["Event"].Value.VisitJSON(event))
		feed, err = notify.ReadFeed(o.Core, o.books, as(""), feed.NextCursor, 100)
		o.ok(err)
		equal(t, "events after those", len(feed.Data), 0)

		o.damaged = true
		for damage, fault := range map[string]string{"UPDATE settlements SET net = net + 1, gross = gross + 1": "do not move", "UPDATE movements SET amount = 1": "its movement"} {
			_, err = o.sql().Exec(damage)
			o.ok(err)
			equal(t, damage, strings.Contains(fmt.Sprint(o.faults()), fault), true)
		}
	})
}
