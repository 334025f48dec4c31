package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/app"
	"tollgate/internal/testkit"
	"tollgate/payments/cases"
	"tollgate/payments/reconcile"
)

// today returns the date in a zone, once it will last for a while.
func today(zone string) string {
	in := must(time.LoadLocation(zone))
	for time.Now().In(in).Day() != time.Now().Add(2*time.Minute).In(in).Day() {
		time.Sleep(time.Second)
	}
	return time.Now().In(in).Format(time.DateOnly)
}

func TestEachProtocolsStatementAgreesUnderUp(t *testing.T) {
	t.Parallel()
	dir, utc, china := t.TempDir(), today("UTC"), today("Asia/Shanghai")
	up := start(t, dir, "--user alice", "up", "--dir", ".", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	run := func(args ...string) string { return execute(t, 0, dir, nil, self, append(args, "--dir", ".")...) }
	credentials := parse[app.Credentials](t, run("credentials"))
	alice := client.New(credentials.URL, credentials.KeyID, credentials.Secret).As("alice", "")
	made := map[string]int{}
	for method, currencies := range map[string]string{"card": "USD JPY", "stripe": "USD JPY KWD ISK", "alipay": "CNY", "wechat": "CNY"} {
		for currency := range strings.FieldsSeq(currencies) {
			p := must(alice.Pay(t.Context(), rand.Text(), client.PaymentRequest{
				OrderNo: rand.Text(), Amount: 123_450, Currency: currency, Method: method, Description: "simulate:paid", ReturnURL: "https://shop.example/",
			}))
			awaitPayment(t, alice, p.ID, client.Succeeded)
			r := must(alice.Refund(t.Context(), rand.Text(), p.ID, 33_330))
			testkit.Eventually(t, "it is refunded", func() bool { return must(alice.GetRefund(t.Context(), r.ID)).Status == client.Succeeded })
			made[p.Channel] += 2
		}
	}
	for channel, rows := range made {
		day, feesReturned := utc, 0
		if channel == "sim-alipay" || channel == "sim-wechat" {
			day, feesReturned = china, 1
		}
		imported := parse[reconcile.Run](t, run("reconcile", "fetch", channel, day, "--json")).Imported
		equal(t, channel+"'s rows, those agreed, and the rest", fmt.Sprint(imported.Summary.Rows, imported.Agreed, imported.Verdicts["agreed"]), fmt.Sprint(rows, rows-feesReturned, feesReturned))
		contains(t, run("reconcile", "fetch", channel, "2020-01-01"), "done") // A day with nothing in it.
	}
	equal(t, "open cases", run("reconcile", "cases", "--json"), "[]\n")
	contains(t, run("reconcile", "trial-balance", "--csv"), "CNY,fees:sim-alipay,0.00,5.41", "CNY,total,")
	contains(t, run("verify"), "The books are sound")
	equal(t, "complaints", strings.Contains(up.log(), "WARN") || strings.Contains(up.log(), "ERROR"), false)
}

func TestAnOperatorsDayWithCases(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	day, alice := today("UTC"), s.as("alice")
	p := pay(t, alice, order("card", ""), client.Succeeded)
	write(t, s.path("bill.csv"), "type,reference,amount,currency,fee,channel_id,time\npayment,"+p.Attempts[0].Reference+",9.00,USD,0.20,,\npayment,=1+1,5.00,USD,,,\n")
	run := func(exitCode int, line string, want ...string) string {
		t.Helper()
		out := s.run(exitCode, strings.Fields("reconcile "+strings.ReplaceAll(line, "DAY", day))...)
		contains(t, out, want...)
		return out
	}
	run(3, "upload sim-x DAY bill.csv", "no such channel")
	run(2, "upload sim-a 2999-01-01 bill.csv", "has not begun")
	run(2, "fetch sim-a yesterday", "write the day like")
	run(2, "upload sim-a DAY tollgate.yaml", "known format")
	run(1, "upload sim-a DAY bill.csv", "1 amount, 1 channel_only", "open cases: 2")
	run(0, "runs", day, "sim-a", "done")
	run(0, "cases --csv --day DAY --channel sim-a --priority p0", ",'=1+1,", "the statement has 9.00 USD")
	run(2, "cases --state nonsense", "state must be")
	var wrong, stray string
	for _, k := range parse[[]cases.Case](t, run(0, "cases --json")) {
		if k.Class == "amount" {
			wrong = k.ID
		} else {
			stray = k.ID
		}
	}
	for _, call := range admin.Calls {
		if call.Method != http.MethodGet && (strings.HasPrefix(call.Path, "/cases/") || strings.HasPrefix(call.Path, "/books/")) {
			line := call.Method + " " + strings.NewReplacer("{id}", wrong, "{channel}", "sim-a", "{day}", day).Replace(call.Path)
			for _, role := range []admin.Role{"viewer", "operator"} {
				equal(t, fmt.Sprint(line, " as ", role), summary(s.admin(t, role, line, "{}")), "403 forbidden")
			}
		}
	}
	run(0, "note "+stray+" asked-them --owner fiona", "fiona", "asked-them")
	propose := func(caseID, resolution string) string {
		return parse[cases.Case](t, s.admin(t, "finance", "POST /cases/"+caseID+"/resolve", resolution).Body).Proposal.ID
	}
	run(0, "reject "+stray+" "+propose(stray, `{"reason":"a test"}`)+" --reason no", "rejected: no")
	own := parse[cases.Case](t, run(0, "resolve "+stray+" --reason ours --amount 5.00 --currency USD --platform --json")).Proposal.ID
	run(4, "approve "+stray+" "+own, "somebody else")
	proposal := propose(wrong, `{"reason":"a coupon","amount":-100}`)
	run(0, "case "+wrong, "amount -1.00", "approve "+wrong+" "+proposal)
	run(0, "approve "+wrong+" "+proposal, "resolved")
	equal(t, "the merchant's balance", must(s.as("").Balances(t.Context()))[0], client.Balance{Currency: "USD", Available: 880, Pending: 880})
	events := allEvents(t, s.as(""))
	equal(t, "events", len(events), 2)
	s.awaitWebhooks(events)
	run(0, "trial-balance", "merchant:shop", "8.80")
	run(0, "settlements shop --csv", "day,merchant,currency,gross")
	expect(t, "200", s.as(""), "GET /v1/settlements", "", "")
	expect(t, "403 forbidden", alice, "GET /v1/settlements", "", "")
	contains(t, s.run(0, "admin", "actions"), "amount: 5.00 USD")
	contains(t, s.run(0, "admin", "actions", "--json"), "approve_case", `"by": "fiona"`, `"reconcile"`)
	testkit.Eventually(t, "the gauge shows the case", func() bool {
		return strings.Contains(get(s.at.Load().Admin, "/metrics"), `tollgate_open_cases{cell="cell-0",priority="P0"} 1`)
	})
	contains(t, s.run(0, "verify"), "The books are sound")
}

func TestMovesNeitherRepeatNorSkipAStatementsRows(t *testing.T) {
	t.Parallel()
	a, b := newMember("cell-a", ""), newMember("cell-b", "")
	e, day := newEstate(t, nil, a, b), today("UTC")
	movers, text := usersOf(6, a, a, b), "type,reference,amount,currency,fee,channel_id,time\n"
	for i, user := range append(usersOf(6, b, a, b), movers...) {
		for j := range 3 { // Of each user's, one agrees, one has another amount, and one another fee.
			text += fmt.Sprintf("payment,%s,10.0%d,USD,0.2%d,,\n", pay(t, e.as(user), order("card", ""), client.Succeeded).Attempts[0].Reference, j%2, j/2)
		}
		text += fmt.Sprintf("payment,stranger-%d,1.00,USD,,,\n", i)
	}
	write(t, e.path("bill.csv"), text)
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for from, to := a, b; err == nil; from, to = to, from {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
				err = e.pull(from, to, movers...)
				for _, m := range []*member{from, to} {
					e.awaitState(m, "")
				}
			}
		}
		<-stop
		stopped <- err
	}()
	for range 8 {
		contains(t, e.run(1, "reconcile", "upload", "sim-a", day, "bill.csv"), " 48 ", " 12 ", "12 agreed, 12 amount, 12 channel_only\n")
	}
	close(stop)
	succeed(t, <-stopped)
	equal(t, "the merchant's balance, each fee having been put right once", must(e.as("").Balances(t.Context()))[0].Available, 36*980-12)
	contains(t, e.run(0, "reconcile", "trial-balance", "--csv"), "USD,total,360.00,360.00")
	contains(t, e.run(0, "verify"), "The books are sound")
}
