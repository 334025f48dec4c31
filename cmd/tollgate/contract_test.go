package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/testkit"
)

func TestContract(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	t.Run("calls", func(t *testing.T) {
		for name, test := range map[string]func(*site, *testing.T, *client.Client){
			"payments": (*site).testPayments, "scenarios": (*site).testScenarios, "refund-scenarios": (*site).testRefundScenarios,
			"wallets": (*site).testWallets, "holds": (*site).testHolds, "credentials": (*site).testCredentials,
			"isolation": (*site).testIsolation, "bad-input": (*site).testBadInput,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(s, t, s.as(name))
			})
		}
	})
	s.awaitWebhooks(allEvents(t, s.as("")))
	contains(t, s.run(0, "verify"), "The books are sound")
}

func eventTypes(t *testing.T, c *client.Client, objectID string) string {
	var types []string
	for _, event := range allEvents(t, c) {
		if parse[client.Payment](t, []byte(event.Data)).ID == objectID {
			types = append(types, event.Type)
		}
	}
	return strings.Join(types, " ")
}

// topUp puts 5000 in the wallet.
func topUp(t *testing.T, c *client.Client) *client.Payment {
	t.Helper()
	p := must(c.TopUp(t.Context(), "top-up", client.PaymentRequest{Amount: 5000, Currency: "USD", Method: "card"}))
	equal(t, "the top-up", p.Status, client.Succeeded)
	return p
}

func hasBalance(t *testing.T, c *client.Client, available, held int64) {
	t.Helper()
	var got []string
	for _, b := range must(c.Balances(t.Context())) {
		got = append(got, fmt.Sprint(b.Currency, " ", b.Available, b.Held))
	}
	equal(t, "balances", strings.Join(got, ", "), fmt.Sprint("USD ", available, held))
}

func (s *site) testPayments(t *testing.T, c *client.Client) {
	const body, trace = `{"order_no":"订单 1","amount":1000,"currency":"USD","method":"card","description":"Tea"}`, "00-0af7651916cd43dd8448eb211c80319c-"
	request := signed(t, c, "POST /v1/payments", "k", body)
	request.Header.Set("Traceparent", trace+"b7ad6b7169203331-01")
	response := fetch(request, c.HTTP)
	equal(t, "the answer", summary(response), "201 succeeded")
	p := parse[client.Payment](t, response.Body)
	charge, path := s.charges(t)[p.OrderNo][0], "/v1/payments/"+p.ID
	equal(t, "the channel's request id", charge.RequestID, response.Header.Get("X-Request-Id"))
	contains(t, charge.Traceparent, trace)

	again := expect(t, "200 succeeded replayed", c, "POST /v1/payments", "k", " "+body)
	equal(t, "the replay", string(again.Body), string(response.Body))
	expect(t, "422 idempotency_key_reused", c, "POST /v1/payments", "k", strings.Replace(body, "1000", "1001", 1))
	expect(t, "422 idempotency_key_reused", c, "POST /v1/topups", "k", body)
	expect(t, "400 idempotency_key_required", c, "POST /v1/payments", "", body)
	expect(t, "409 order_already_paid", c, "POST /v1/payments", "k2", body)
	expect(t, "409 invalid_state", c, "POST "+path+"/close", "", "")
	nowhere := asJSON(order("cheque", ""))
	expect(t, "422 no_channel", c, "POST /v1/payments", "k3", nowhere)
	expect(t, "422 no_channel replayed", c, "POST /v1/payments", "k3", nowhere)
	expect(t, "405 method_not_allowed", c, "DELETE "+path, "", "")
	expect(t, "404 not_found", c, "GET /v1/nothing", "", "")
	equal(t, "methods", fmt.Sprint(must(c.Methods(t.Context(), 5, "EUR"))), "[card]")

	r := must(c.Refund(t.Context(), "r", p.ID, 600))
	equal(t, "the refund", must(c.GetRefund(t.Context(), r.ID)).Status, client.Succeeded)
	expect(t, "200 succeeded replayed", s.as(""), "POST "+path+"/refunds", "r", `{"amount":600}`) // The key is the user's.
	expect(t, "422 refund_exceeds_payment", c, "POST "+path+"/refunds", "r2", `{"amount":401}`)
	expect(t, "201 succeeded", s.as(""), "POST "+path+"/refunds", "r3", `{"amount":400}`)
	equal(t, "refunded", must(c.GetPayment(t.Context(), p.ID)).AmountRefunded, 1000)
	equal(t, "refunded at the channel", s.charges(t)[p.OrderNo][0].Refunded, 1000)
	page := must(c.ListRefunds(t.Context(), p.ID, client.Paging{Limit: 1}))
	last := must(c.ListRefunds(t.Context(), p.ID, client.Paging{Cursor: page.NextCursor}))
	equal(t, "the pages of refunds", fmt.Sprint(page.Data[0].Amount+last.Data[0].Amount, len(last.Data), last.NextCursor), "1000 1")

	pay(t, c, order("card", ""), client.Succeeded)
	equal(t, "payments", len(must(c.ListPayments(t.Context(), "", client.Paging{})).Data), 2)
	equal(t, "payments of the order", len(must(c.ListPayments(t.Context(), p.OrderNo, client.Paging{})).Data), 1)
}

func (s *site) testScenarios(t *testing.T, c *client.Client) {
	silent := pay(t, c, order("quick", "timeout"), client.Processing)
	declined := pay(t, c, order("card", "decline"), client.Failed)
	expect(t, "409 invalid_state", c, "POST /v1/payments/"+declined.ID+"/refunds", "r", `{"amount":1}`)
	retry := order("card", "")
	retry.OrderNo = declined.OrderNo
	expect(t, "201 succeeded", c, "POST /v1/payments", "another card", asJSON(retry))
	equal(t, "attempts when all refuse", len(pay(t, c, order("card", "refuse"), client.Failed).Attempts), 2)
	equal(t, "the channel after a refusal", pay(t, c, order("card", "refuse:sim-a"), client.Succeeded).Channel, "sim-b")

	r := order("card", "action")
	waiting := pay(t, c, r, client.RequiresAction)
	expect(t, "409 order_in_progress", c, "POST /v1/payments", "impatient", asJSON(r))
	fetch(must(http.NewRequest(http.MethodPost, waiting.NextAction.URL, nil)), plainHTTP)
	awaitPayment(t, c, waiting.ID, client.Succeeded)
	expect(t, "200 succeeded replayed", c, "POST /v1/payments", r.OrderNo, asJSON(r))

	r = order("card", "action")
	r.ExpiresIn = 2
	expiring := must(c.Pay(t.Context(), r.OrderNo, r))
	late := pay(t, c, order("card", "late"), client.RequiresAction)
	equal(t, "the late one", must(c.ClosePayment(t.Context(), late.ID)).Status, client.Closed)
	twice := pay(t, c, order("card", "duplicate_callback"), client.Succeeded)
	expect(t, "401 invalid_signature", c, "POST /v1/callbacks/sim-a", "", `{"status":"declined"}`)
	expect(t, "404 not_found", c, "POST /v1/callbacks/sim-z", "", `{}`)

	testkit.Eventually(t, "the late money is returned", func() bool {
		charges := s.charges(t)[late.OrderNo]
		return len(charges) == 1 && charges[0].Refunded == late.Amount
	})
	expect(t, "200 closed", c, "POST /v1/payments/"+late.ID+"/close", "", "")
	equal(t, "the late one's events", eventTypes(t, c, late.ID), "payment.requires_action payment.closed payment.surplus")
	testkit.Eventually(t, "both callbacks are kept", func() bool {
		return strings.Count(string(s.admin(t, "viewer", "GET /payments/"+twice.ID+"/exchanges", "").Body), `"source":"callback"`) == 2
	})
	equal(t, "events after two callbacks", eventTypes(t, c, twice.ID), "payment.succeeded")
	awaitPayment(t, c, expiring.ID, client.Closed)
	awaitPayment(t, c, silent.ID, client.Succeeded)
	equal(t, "charges after a timeout", len(s.charges(t)[silent.OrderNo]), 1)
}

func (s *site) testRefundScenarios(t *testing.T, c *client.Client) {
	for _, test := range []struct {
		method, scenario string
		first, last      client.Status
		refunded         int64
	}{
		{"card", "refund_decline", client.Failed, client.Failed, 0},
		{"card", "refund_pending", client.Processing, client.Succeeded, 1000},
		{"quick", "refund_timeout", client.Processing, client.Succeeded, 1000},
		{"card", "refund_fails_late", "", client.Failed, 0}, // Its callback may overtake the answer.
	} {
		p := must(c.Pay(t.Context(), test.scenario, order(test.method, test.scenario)))
		awaitPayment(t, c, p.ID, client.Succeeded)
		r := must(c.Refund(t.Context(), p.ID, p.ID, 1000))
		if test.first != "" {
			equal(t, test.scenario, r.Status, test.first)
		}
		testkit.Eventually(t, test.scenario+" ends", func() bool { return must(c.GetRefund(t.Context(), r.ID)).Status == test.last })
		equal(t, test.scenario, must(c.GetPayment(t.Context(), p.ID)).AmountRefunded, test.refunded)
		equal(t, test.scenario+" at the channel", s.charges(t)[p.OrderNo][0].Refunded, test.refunded)
		if test.first == "" {
			equal(t, "the second try", must(c.Refund(t.Context(), "again", p.ID, 1000)).Status, client.Succeeded)
		}
	}
}

func (s *site) testWallets(t *testing.T, c *client.Client) {
	r := asJSON(order("balance", ""))
	expect(t, "422 insufficient_funds", c, "POST /v1/payments", "poor", r)
	top := topUp(t, c)
	expect(t, "422 insufficient_funds replayed", c, "POST /v1/payments", "poor", r)
	equal(t, "methods", fmt.Sprint(must(c.Methods(t.Context(), 5000, "USD"))), "[card quick balance]")
	paid := pay(t, c, order("balance", ""), client.Succeeded)
	expect(t, "201 succeeded", c, "POST /v1/payments/"+paid.ID+"/refunds", "back", `{"amount":100}`)
	expect(t, "422 insufficient_funds", c, "POST /v1/payments/"+top.ID+"/refunds", "spent", `{"amount":5000}`)

	gift := client.TransferRequest{ToUser: "friend", Amount: 300, Currency: "USD"}
	sent := must(c.Transfer(t.Context(), "gift", gift))
	equal(t, "the transfer", *must(c.GetTransfer(t.Context(), sent.ID)), *sent)
	expect(t, "200 succeeded replayed", c, "POST /v1/transfers", "gift", asJSON(gift))
	expect(t, "422 insufficient_funds", c, "POST /v1/transfers", "too much", `{"to_user":"friend","amount":3801,"currency":"USD"}`)
	expect(t, "400 invalid_request", c, "POST /v1/transfers", "self", `{"to_user":"wallets","amount":1,"currency":"USD"}`)
	hasBalance(t, c, 3800, 0)
	hasBalance(t, s.as("friend"), 300, 0)

	first := must(c.ListEntries(t.Context(), client.Paging{Limit: 3}))
	rest := must(c.ListEntries(t.Context(), client.Paging{Cursor: first.NextCursor}))
	var statement string
	for _, entry := range slices.Concat(first.Data, rest.Data) {
		statement += fmt.Sprintf("%+d=%d ", entry.Amount, entry.Available)
	}
	equal(t, "the statement", statement+rest.NextCursor, "-300=3800 +100=4100 -1000=4000 +5000=5000 ")
	expect(t, "400 invalid_request", s.client("other", "wallets", ""), "GET /v1/entries?cursor="+first.NextCursor, "", "")
}

func (s *site) testHolds(t *testing.T, c *client.Client) {
	const thousand = `{"amount":1000,"currency":"USD"}`
	topUp(t, c)
	for _, name := range []string{"part", "all of it?", "freed"} {
		equal(t, "the hold", must(c.TryHold(t.Context(), name, client.HoldRequest{Amount: 1000, Currency: "USD"})).Name, name)
	}
	hasBalance(t, c, 2000, 3000)
	for _, step := range [][3]string{
		{"200 held replayed", "PUT part", thousand},
		{"422 idempotency_key_reused", "PUT part", `{"amount":1,"currency":"USD"}`},
		{"400 invalid_request", "POST part/confirm", `{"amount":1001}`},
		{"400 invalid_request", "POST part/confirm", `{"amount":null}`},
		{"400 invalid_request", "POST part/confirm", `{"amount":0}`},
		{"400 invalid_request", "POST part/confirm", `{"amount":"1"}`},
		{"200 confirmed", "POST part/confirm", `{"amount":400}`},
		{"200 confirmed replayed", "POST part/confirm", `{"amount":400}`},
		{"409 invalid_state", "POST part/cancel", ""},
		{"404 not_found", "POST overtaken/confirm", ""},
		{"200 cancelled", "POST overtaken/cancel", ""},
		{"200 cancelled replayed", "POST overtaken/cancel", ""},
		{"409 invalid_state", "PUT overtaken", thousand},
		{"422 insufficient_funds", "PUT greedy", `{"amount":9000,"currency":"USD"}`},
		{"201 held", "PUT brief", `{"amount":1,"currency":"USD","expires_in":1}`},
	} {
		expect(t, step[0], c, strings.Replace(step[1], " ", " /v1/holds/", 1), "", step[2])
	}
	equal(t, "confirmed in part", must(c.ConfirmPartOfHold(t.Context(), "part", 400)).AmountConfirmed, 400)
	equal(t, "confirmed", must(c.ConfirmHold(t.Context(), "all of it?")).AmountConfirmed, 1000)
	equal(t, "freed", must(c.CancelHold(t.Context(), "freed")).Status, client.Cancelled)
	testkit.Eventually(t, "the hold expires", func() bool { return must(c.GetHold(t.Context(), "brief")).Reason == "expired" })
	hasBalance(t, c, 3600, 0)
}

func (s *site) testCredentials(t *testing.T, c *client.Client) {
	config, r := must(app.LoadDir(s.dir)), asJSON(order("card", ""))
	full, reader := must(config.MintToken("tom")), must(config.MintToken("tom", "payments:read"))
	expect(t, "403 forbidden", s.client("app", "tom", reader), "POST /v1/payments", "k", r)
	expect(t, "403 forbidden", s.client("app", "tom", full), "GET /v1/balances", "", "") // The key lacks the scope.
	expect(t, "401 invalid_token", s.client("app", "tom", ""), "POST /v1/payments", "k", r)
	expect(t, "401 invalid_token", s.client("app", "tom", full+"x"), "POST /v1/payments", "k", r)
	expect(t, "403 forbidden", s.client("app", "tim", full), "POST /v1/payments", "k", r)
	expect(t, "403 forbidden", s.client("other", "tom", full), "POST /v1/payments", "k", r)
	expect(t, "401 invalid_signature", s.client("nobody", "tom", ""), "POST /v1/payments", "k", r)
	expect(t, "400 invalid_request", s.as(""), "POST /v1/payments", "k", r)
	p := parse[client.Payment](t, expect(t, "201 succeeded", s.client("app", "tom", full), "POST /v1/payments", "k", r).Body)
	expect(t, "200 succeeded", s.client("app", "tom", reader), "GET /v1/payments/"+p.ID, "", "")

	for _, test := range [][3]string{
		{"X-Timestamp", "1000", "401 stale_timestamp"},
		{"X-User", "tom", "401 invalid_signature"},
		{"Idempotency-Key", "changed", "401 invalid_signature"},
		{"X-Nonce", "short", "400 invalid_request"},
		{"X-Padding", strings.Repeat("x", 17<<10), "431 headers_too_large"},
	} {
		request := signed(t, c, "GET /v1/balances", "k", "")
		request.Header.Set(test[0], test[1])
		equal(t, "with another "+test[0], s.resend(request), test[2])
	}
	request := signed(t, c, "GET /v1/balances", "", "")
	equal(t, "a request, twice", s.resend(request)+", "+s.resend(request), "200, 409 replayed_nonce")
}

func (s *site) testIsolation(t *testing.T, c *client.Client) {
	p := topUp(t, c)
	r := must(c.Refund(t.Context(), "r", p.ID, 1))
	sent := must(c.Transfer(t.Context(), "t", client.TransferRequest{ToUser: "payee", Amount: 1, Currency: "USD"}))
	must(c.TryHold(t.Context(), "h", client.HoldRequest{Amount: 1, Currency: "USD"}))
	neighbour, namesake := s.as("neighbour"), s.client("other", "isolation", "")
	for _, path := range []string{"payments/" + p.ID, "payments/" + p.ID + "/refunds", "refunds/" + r.ID, "transfers/" + sent.ID} {
		equal(t, "the merchant's own "+path, fetch(signed(t, s.as(""), "GET /v1/"+path, "", ""), s.http).Status, http.StatusOK)
		for _, stranger := range []*client.Client{neighbour, namesake, s.client("other", "", "")} {
			expect(t, "404 not_found", stranger, "GET /v1/"+path, "", "")
		}
	}
	for _, stranger := range []*client.Client{neighbour, namesake} {
		expect(t, "404 not_found", stranger, "POST /v1/payments/"+p.ID+"/close", "", "")
		expect(t, "404 not_found", stranger, "POST /v1/payments/"+p.ID+"/refunds", "r", `{"amount":1}`)
		expect(t, "404 not_found", stranger, "GET /v1/holds/h", "", "")
		expect(t, "404 not_found", stranger, "POST /v1/holds/h/confirm", "", "")
		expect(t, "422 insufficient_funds", stranger, "POST /v1/payments", "spend", asJSON(order("balance", "")))
		for _, list := range []string{"payments", "balances", "entries", "events"} {
			contains(t, string(expect(t, "200", stranger, "GET /v1/"+list, "", "").Body), `"data":[]`)
		}
		equal(t, "the same key makes the same payment", topUp(t, stranger).ID == p.ID, false)
	}
	hasBalance(t, c, 4997, 1)
	equal(t, "the other merchant's payments", len(must(s.client("other", "", "").ListPayments(t.Context(), "", client.Paging{})).Data), 1)
}

func (s *site) testBadInput(t *testing.T, c *client.Client) {
	const good = `{"order_no":"bad","amount":1000,"currency":"USD","method":"card"}`
	for _, test := range []struct{ from, to, detail string }{
		{`1000`, `1,"amount":1000`, "amount is given twice"},
		{`1000`, `1000,"colour":"red"`, "colour"},
		{`"amount"`, `"Amount"`, "Amount"},
		{`1000`, `10.5`, "amount"}, {`1000`, `1000.0`, "amount"}, {`1000`, `1e3`, "amount"}, {`1000`, `"1000"`, "amount"},
		{`1000`, `0`, "amount"}, {`1000`, `-1`, "amount"}, {`1000`, `null`, "amount"},
		{`1000`, `1000000000000001`, "amount"}, {`1000`, `18446744073709552616`, "amount"},
		{`1000`, `1000,"expires_in":0`, "expires_in"},
		{`1000`, `1000,"metadata":{"a":1}`, "metadata.a"},
		{`1000`, `1000,"metadata":[]`, "metadata"},
		{`1000`, `1000,"description":"\u0000"`, "description"},
		{`1000`, `1000,"return_url":"/done"`, "return_url"},
		{`USD`, `usd`, "currency"}, {`"bad"`, `""`, "order_no"}, {`card`, ``, "method"},
		{`bad`, "\xff", "UTF-8"}, {`}`, `}{}`, "JSON"}, {`}`, ``, "JSON"}, {good, `null`, "JSON object"}, {good, `[]`, "JSON object"},
	} {
		response := expect(t, "400 invalid_request", c, "POST /v1/payments", "k", strings.Replace(good, test.from, test.to, 1))
		refusal := parse[client.Error](t, response.Body)
		contains(t, refusal.Detail, test.detail)
		equal(t, "the request id", refusal.RequestID, response.Header.Get("X-Request-Id"))
	}
	for _, path := range []string{
		"payments?order=1", "payments?order_no=", "payments?order_no=%00", "payments?limit=0", "payments?limit=201", "payments?limit=1&limit=2",
		"payments?cursor=x", "entries?cursor=x", "events?cursor=x", "methods", "methods?amount=1.5&currency=USD",
	} {
		expect(t, "400 invalid_request", c, "GET /v1/"+path, "", "")
	}
	expect(t, "400 invalid_request", c, "POST /v1/payments", strings.Repeat("k", 256), good)
	huge := signed(t, c, "POST /v1/payments", "k", good+strings.Repeat(" ", 1<<20))
	equal(t, "a huge body", s.resend(huge), "413 body_too_large")

	equal(t, "payments", len(must(c.ListPayments(t.Context(), "", client.Paging{})).Data), 0)
	equal(t, "charges", len(s.charges(t)["bad"]), 0)
	expect(t, "201 succeeded", c, "POST /v1/payments", "k", strings.Replace(good, "1000", "1000000000000000", 1)) // The key is unused.
}
