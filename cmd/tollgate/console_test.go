package main

import (
	"fmt"
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"tollgate/channels"
	"tollgate/client"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script><b>bold</b>`

func TestAnOperatorsNightInABrowser(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	b, alice, keys := newBrowser(t, s.at.Load().Admin), s.as("alice"), chromedp.KeyEvent
	r := order("card", "refuse:sim-a")
	r.OrderNo, r.Description, r.Metadata[`<i>`] = "<u>order</u> 1", markup, markup
	p, short := pay(t, alice, r, client.Succeeded), pay(t, alice, order("card", ""), client.Succeeded)
	isInert := func() {
		t.Helper()
		equal(t, "elements made of merchants' text", b.evaluate(`document.querySelectorAll("main img, main script, main u, dd b, bdi i").length`), "0")
		equal(t, "a script has run", b.evaluate("document.title") == "run", false)
	}
	signIn := func(role string) {
		t.Helper()
		b.do(chromedp.Focus(chromedp.CSS("[name=token]")))
		b.follow(keys(secret(role) + "\r"))
	}

	b.open("/")
	b.photograph("sign-in")
	signIn("nobody")
	b.shows("not the token of any operator")
	signIn("admin")
	b.shows("ada admin", "Nothing needs an operator", "Unknown payments 0", "Requests per second")
	equal(t, "cookies that a script can read", b.evaluate("document.cookie"), "")

	b.do(keys("/"))
	equal(t, "what the key / leads to", b.evaluate("document.activeElement.select(), document.activeElement.id"), "search")
	b.follow(keys(r.OrderNo + "\r"))
	b.shows(p.ID, "10.00 USD succeeded", markup, "Risk check: passed", "Routed to sim-a", "Sent to sim-a: refused", "Routed to sim-b",
		"Sent to sim-b: succeeded", "payment.succeeded", "merchant:shop 9.70 USD", "Webhook to main delivered")
	isInert()
	b.do(b.enter("Refund…"), chromedp.Focus(chromedp.CSS("[name=amount]")))
	b.follow(keys("2,50\r"))
	b.shows("write the amount like 19.99")
	b.do(chromedp.Focus(chromedp.CSS("[name=amount]")))
	b.evaluate("document.activeElement.select()")
	b.follow(keys("2.5\r"))
	b.shows("Refund of 2.50 USD: succeeded", "ada: refund", "refund.succeeded", "Refunded 2.50 USD")
	equal(t, "refunded", must(alice.GetPayment(t.Context(), p.ID)).AmountRefunded, 250)
	b.follow(b.enter("Resend the webhook"))
	b.shows("sent again: 1")
	b.photograph("payment")
	b.open("/payments?q=alice")
	b.shows(p.ID, short.ID, r.OrderNo)
	isInert()
	b.photograph("payments")

	b.open("/channels")
	b.shows("sim-a", "breaker closed", "Share of charges")
	b.do(b.enter("Drain…"), chromedp.Focus(chromedp.CSS("[open] [name=reason]")))
	b.follow(keys(markup + "\r"))
	b.shows("sim-a takes no new payments", "drained", markup)
	isInert()
	equal(t, "the channel of a payment during the drain", pay(t, alice, order("card", ""), client.Succeeded).Channel, "sim-b")
	b.photograph("channels")
	b.follow(b.enter("End the drain"))
	equal(t, "the channel after it", pay(t, alice, order("card", ""), client.Succeeded).Channel, "sim-a")

	// What goes wrong appears with no reload.
	b.open("/")
	write(t, s.path("next.yaml"), s.config+"mistyped: 1\n")
	move(t, s.path("next.yaml"), s.path("tollgate.yaml"))
	b.shows("was refused by gateway, cell-0", "mistyped")
	b.photograph("overview")
	b.follow(b.enter("config →"))
	b.shows("file refused", "mistyped", "ada refund "+p.ID+" 2.50 USD")
	isInert()
	b.photograph("config")
	write(t, s.path("next.yaml"), s.config)
	move(t, s.path("next.yaml"), s.path("tollgate.yaml"))

	write(t, s.path("bill.csv"), "type,reference,amount,currency,fee,channel_id,time\npayment,"+short.Attempts[0].Reference+",9.00,USD,0.20,,\n")
	b.open("/reconciliation")
	b.do(b.enter("Upload a statement…"), chromedp.SetUploadFiles(chromedp.CSS("[name=file]"), []string{s.path("bill.csv")}))
	b.evaluate(`document.querySelector("[name=channel]").value = "sim-a", document.querySelector("[name=day]").value = "` + today("UTC") + `"`)
	b.follow(b.enter("Upload"))
	b.shows("sim-a done", "P0 amount")
	b.photograph("reconciliation")
	b.follow(b.enter("amount"))
	b.shows("Our books payment succeeded 10.00 USD", "9.00 USD")
	b.photograph("case")
	b.do(chromedp.Focus(chromedp.CSS("#resolve [name=reason]")))
	b.follow(keys("their coupon\t\t-1.00\r"))
	b.shows("Waiting for a second person", "-1.00 USD")
	equal(t, "its author is offered to approve it", strings.Contains(b.evaluate("document.body.innerText"), "Approve"), false)
	before, address := must(s.as("").Balances(t.Context()))[0].Available, b.evaluate("location.pathname")
	b.follow(b.enter("Sign out"))
	b.open(address)
	signIn("finance")
	b.photograph("proposal")
	b.follow(b.enter("Approve"))
	b.shows("The case is now resolved", "approved by fiona")
	equal(t, "what the merchant has lost", before-must(s.as("").Balances(t.Context()))[0].Available, 100)

	b.open("/cells")
	b.shows("cell-0 256", "healthy")
	equal(t, "partitions on the map", b.evaluate(`document.querySelectorAll(".map .c0:not(.down)").length`), "256")
	b.photograph("cells")
	b.open("/webhooks")
	b.shows("No webhook is waiting")
	contains(t, s.run(0, "verify"), "The books are sound")
}

// A desk is the console with no browser, as its pages work with no script.
type desk struct {
	t    *testing.T
	site string
	http *http.Client
}

func newDesk(t *testing.T, address, role string) *desk {
	d := &desk{t, "http://" + address, &http.Client{Jar: must(cookiejar.New(nil)), Transport: plainHTTP.Transport}}
	d.page("/sign-in", "token", secret(role))
	return d
}

var tags = regexp.MustCompile(`<[^>]*>`)

// page gets one or, given fields and their values, posts a form to it.
func (d *desk) page(path string, fields ...string) *client.Response {
	method, form := http.MethodGet, url.Values{}
	for i := 0; i < len(fields); i += 2 {
		method, form[fields[i]] = http.MethodPost, fields[i+1:i+2]
	}
	request := must(http.NewRequestWithContext(d.t.Context(), method, d.site+path, strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return fetch(request, d.http)
}

// text is a page's status, then its words.
func (d *desk) text(path string, fields ...string) string {
	page := d.page(path, fields...)
	return fmt.Sprint(page.Status, " ", strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(string(page.Body), " "))), " "))
}

func TestTheConsoleWithACellDown(t *testing.T) {
	t.Parallel()
	a, b := newMember("cell-a", ""), newMember("cell-b", "")
	e := newEstate(t, nil, a, b)
	near, far := pay(t, e.as(usersOf(1, b, a, b)[0]), order("card", ""), client.Succeeded), pay(t, e.as(usersOf(1, a, a, b)[0]), order("card", ""), client.Succeeded)
	finance, viewer := newDesk(t, e.at.Load().Admin, "finance"), newDesk(t, e.at.Load().Admin, "viewer")
	for _, p := range []*client.Payment{near, far} {
		for _, text := range []string{p.ID, " " + strings.ToUpper(p.Attempts[0].Reference) + " ", p.OrderNo, p.User} {
			contains(t, viewer.text("/payments?q="+url.QueryEscape(text)), p.ID+" Merchant shop")
		}
	}

	refund := []string{"do", "refund", "key", "one form", "currency", "USD", "amount", "3.00"}
	contains(t, viewer.text("/payments/"+near.ID, refund...), "403 ", "this needs the role finance")
	for range 2 {
		contains(t, finance.text("/payments/"+near.ID, refund...), "Refund of 3.00 USD", "Refunded 3.00 USD")
	}
	contains(t, finance.text("/payments/"+near.ID, "do", "refund", "key", "another", "currency", "USD", "amount", "7.01"), "422 ", "Refused")

	a.kill()
	testkit.Eventually(t, "the gateway has noticed", func() bool { return strings.Contains(viewer.text("/"), "cell-a: its instance") })
	contains(t, viewer.text("/"), "200 ", "urgent cell-a does not answer", "Cannot check unfinished payments")
	contains(t, viewer.text("/channels"), "cell-a does not answer", "sim-a card")
	contains(t, viewer.text("/config"), "cell-a no answer", "cell-b up to date")
	contains(t, string(viewer.page("/cells").Body), fmt.Sprint(partitionsOf(far.User)[0], ": cell-a, not answering"), fmt.Sprint(partitionsOf(near.User)[0], `: cell-b"`))
	contains(t, viewer.text("/payments?q="+near.ID), "Refunded 3.00 USD")
	contains(t, viewer.text("/payments?q="+near.OrderNo), "needs every cell") // Never "there is none".
	contains(t, viewer.text("/payments/"+far.ID), "503 ", "cell-a cannot be reached")
}

func TestARefundsFormSaysWhatBecameOfItAndKeepsItsKey(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	d, alice := newDesk(t, s.at.Load().Admin, "finance"), s.as("alice")
	form := func(key, amount string) []string {
		return []string{"do", "refund", "key", key, "currency", "USD", "amount", amount}
	}
	paid := "/payments/" + pay(t, alice, order("card", ""), client.Succeeded).ID
	declining := "/payments/" + pay(t, alice, order("card", "refund_decline"), client.Succeeded).ID
	contains(t, d.text(paid, form("first", "3.00")...), "Refund of 3.00 USD: succeeded")
	for _, c := range []struct {
		path, key, amount, says string
		keepsKey                bool
	}{
		{paid, "first", "3,00", "write the amount like", true}, // As after an answer that was lost.
		{paid, "first", "4.00", "sent before with another amount", false},
		{paid, "second", "7.01", "more than is left to refund", false},
		{declining, "third", "1.00", "has failed (declined by bank), and no money was returned", false},
	} {
		page := string(d.page(c.path, form(c.key, c.amount)...).Body)
		contains(t, page, "Refused:", c.says, "Amount, up to")
		equal(t, c.says+": the key is kept", strings.Contains(page, `name="key" value="`+c.key+`"`), c.keepsKey)
	}

	faults := strings.NewReader(`{"garbage": 1, "lost_callback": 1}`)
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+s.at.Load().Simulator+"/sim-a/faults", faults))
	equal(t, "the simulator's answer", fetch(request, plainHTTP).Status, http.StatusOK)
	contains(t, d.text(paid, form("fourth", "2.00")...), "do not repeat it", "Refunded 3.00 USD Refunding 2.00 USD")
	contains(t, s.run(0, "admin", "payment", strings.TrimPrefix(paid, "/payments/")), "2.00 USD is being refunded")

	d.page("/sign-out", "", "")
	contains(t, d.text(paid, form("first", "3.00")...), "If you had sent it before, that may have worked")
}

func TestAFailingChannelIsNamedWhileItsBreakerIsClosed(t *testing.T) {
	for success, want := range map[float64]string{0.3: "failing", 0.99: "in use"} {
		r := new(channelsCommand).standingRow(&channels.Standing{Success: success, Breaker: "closed"})
		equal(t, "the state", r[len(r)-1].forPeople(), want)
	}
}

func TestDrainingTheLastChannelOfAMethodIsUrgent(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	d, warning := newDesk(t, s.at.Load().Admin, "operator"), "No other channel takes card"
	equal(t, "a warning while two take cards", strings.Contains(d.text("/channels"), warning), false)
	s.run(0, "admin", "drain", "sim-a", "--for", "1h", "--reason", "theirs")
	contains(t, d.text("/channels"), warning)
	s.run(0, "status", "--urgent")
	s.run(0, "admin", "drain", "sim-b", "--for", "1h", "--reason", "theirs too")
	contains(t, s.run(1, "status", "--urgent"), "no other channel takes card, so those payments are refused")
}

func TestTheConsoleOfAGatewayAlone(t *testing.T) {
	t.Parallel()
	at, dir := must(throwaway.Addresses(4)), t.TempDir()
	write(t, dir+"/tollgate.yaml", fmt.Sprintf(`
gateway: {listen: %q, routes: [{path: /}]}
admin: {listen: %q, operators: [{name: otto, role: operator, token: %s}]}
tokens: {keys: [{alg: HS256, secret: %s, merchants: [shop]}]}
merchants: [{id: shop, keys: [{id: shop, secret: %s}]}]
cells: [{name: main, stateless: true, instances: ["http://%s"], canaries: ["http://%s"]}]
drain: {delay: 0s}`, at[0], at[1], secret("operator"), secret("ours"), secret("shop"), at[2], at[3]))
	start(t, dir, `part="admin listener"`, "gateway", "--config", "tollgate.yaml")
	d := newDesk(t, at[1], "operator")
	for path, want := range map[string]string{
		"/": "Requests per second", "/channels": "has no channels", "/cells": "main 256", "/payments": "no Tollgate cell",
		"/reconciliation": "no Tollgate cell", "/webhooks": "no Tollgate cell", "/config": "gateway up to date",
	} {
		contains(t, d.text(path), "200 ", want)
	}
	contains(t, d.text("/cells", "do", "start", "on", "main"), "running, at 5%", "Canary")
	contains(t, d.text("/cells", "do", "advance", "on", "main", "from", "5"), "running, at 25%")
	contains(t, d.text("/cells", "do", "advance", "on", "main", "from", "5"), "409 ", "gone on to 25% meanwhile")
	contains(t, d.text("/cells", "do", "rollback", "on", "main", "reason", "a hunch"), "rolled back, at 0%", "Start a rollout")
	contains(t, d.text("/cells", "do", "non-core-off", "reason", "a sale"), "routes are off")
	contains(t, d.text("/"), "was rolled back: a hunch", "turned the non-core routes off")
}
