package bench

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/client"
)

// A tour is everything that can be asked of a deployment, with something for each question to find.
type tour struct {
	*deployment
	browser        *http.Client
	user, merchant *client.Client
	names          *strings.Replacer // Fills in the {names} of a stop.
	failure        error             // Of a stop's preparation.
}

// prepare leaves a payment with a history, webhooks that cannot be delivered, and open cases. All are older than the bulk of the books.
func (t *tour) prepare() error {
	t.browser = &http.Client{Timeout: time.Minute}
	t.merchant = client.New("http://"+t.config.Gateway.Listen, "server", t.secret+"-server")
	t.user = t.merchant.As("user-1", "")
	fill := strings.NewReplacer("{new}", "order-1")
	p := t.made(fill, "POST /v1/payments "+cardPayment)
	refund := t.made(fill, "POST /v1/payments/"+p.ID+`/refunds {"amount":1}`)
	transfer := t.made(fill, "POST /v1/transfers "+aTransfer)
	t.made(fill, "PUT /v1/holds/held "+aHold)

	_ = t.receiver.listener.Close()
	undelivered := t.load("cards", "card", time.Hour)
	undelivered.Requests = waitingWebhooks
	if _, err := undelivered.Run(t.ctx); cmp.Or(t.failure, err) != nil {
		return cmp.Or(t.failure, err)
	}
	statement := "type,reference,amount,currency,fee,channel_id,time\n"
	for n := range openCases {
		statement += fmt.Sprintf("payment,stray-%d,1.00,USD,,,\n", n)
	}
	run := "/admin/v1/books/statements/sim/" + time.Now().UTC().AddDate(0, 0, -2).Format(time.DateOnly)
	state, err := t.admin(http.MethodPut, run, statement)
	for ; err == nil && strings.Contains(state, `"running"`); time.Sleep(100 * time.Millisecond) {
		state, err = t.admin(http.MethodGet, run, "")
	}
	cases, casesErr := t.admin(http.MethodGet, "/admin/v1/cases", "")
	t.names = strings.NewReplacer("{payment}", p.ID, "{reference}", p.Attempts[0].Reference, "{refund}", refund.ID, "{transfer}", transfer.ID,
		"{case}", regexp.MustCompile(`cas_\w+`).FindString(cases), "{order}", p.OrderNo, "{dir}", t.dir)
	return cmp.Or(err, casesErr)
}

const (
	cardPayment = `{"order_no":"{new}","amount":1999,"currency":"USD","method":"card"}`
	aTransfer   = `{"to_user":"user-2","amount":1,"currency":"USD"}`
	aHold       = `{"amount":1,"currency":"USD"}`
)

// send makes a call like "POST /path body".
func (t *tour) send(as *client.Client, line string) ([]byte, error) {
	parts := append(strings.SplitN(line, " ", 3), "")
	response, err := as.Do(t.ctx, parts[0], parts[1], rand.Text(), []byte(parts[2]))
	if err != nil {
		return nil, err
	}
	return response.Body, response.Err()
}

// made returns the object that a call makes, as far as it is like a payment.
func (t *tour) made(fill *strings.Replacer, line string) (p client.Payment) {
	body, err := t.send(t.user, fill.Replace(line))
	t.failure = cmp.Or(t.failure, err, json.Unmarshal(body, &p))
	return p
}

// Each page is followed by words that it must show, so that a page which has failed is not taken for a quick one.
var pagesToTime = [][2]string{
	{"/", "money at stake"}, {"/channels", "breaker closed"}, {"/cells", "healthy"}, {"/payments", "Older"},
	{"/payments?status=processing", "outcome is known"}, {"/payments?q={payment}", "refund.succeeded"}, {"/payments?q={reference}", "refund.succeeded"},
	{"/payments?q={refund}", "refund.succeeded"}, {"/payments?q={order}", "refund.succeeded"}, {"/payments?q=user-1", "user-1</td>"},
	{"/payments?q=nobody", "No payment has"}, {"/reconciliation", "stray-"}, {"/reconciliation?priority=P3", "no such case"},
	{"/cases/{case}", "stray-"}, {"/webhooks", "cards"}, {"/config", "up to date"},
}

var adminCallsToTime = []string{
	"GET /overview", "GET /traffic", "GET /backlog", "GET /config", "GET /cells", "GET /channels", "GET /load", "GET /rollouts", "GET /find?q={order}",
	"GET /explain?user=user-1&merchant=wallets&method=card&currency=USD&amount=100", "GET /payments/{payment}", "GET /payments/{payment}/timeline",
	"GET /payments/{payment}/refunds", "GET /payments/{payment}/exchanges", "GET /merchants/wallets/wallets/user-1", "GET /merchants/wallets/balances",
	"GET /merchants/cards/dead-letters", "GET /merchants/wallets/settlements", "GET /unmatched", "GET /actions", "GET /risk-refusals", "GET /cases",
	"GET /cases/{case}", "GET /books/statements",
	"POST /payments/{payment}/query {}", `POST /payments/{payment}/refunds {"amount":1}`, `POST /cases/{case}/notes {"text":"seen"}`,
	`POST /merchants/cards/resend {"dead":true}`, `POST /merchants/wallets/wallets/somebody/state {"state":"frozen","reason":"a test"}`,
	"POST /channels/sim/undrain {}",
}

// A call may follow another, whose object's id is then {made}. One for the whole merchant names no user.
var callsToTime = []struct {
	first, line string
	noUser      bool
}{
	{line: "POST /v1/payments " + cardPayment}, {line: "POST /v1/payments " + strings.Replace(cardPayment, "card", "balance", 1)},
	{line: "POST /v1/topups " + cardPayment}, {line: `POST /v1/payments/{payment}/refunds {"amount":1}`},
	{first: "POST /v1/payments " + strings.Replace(cardPayment, "{", `{"description":"simulate:action",`, 1), line: "POST /v1/payments/{made}/close"},
	{line: "POST /v1/transfers " + aTransfer}, {line: "PUT /v1/holds/{new} " + aHold},
	{first: "PUT /v1/holds/{new} " + aHold, line: "POST /v1/holds/{new}/confirm"}, {first: "PUT /v1/holds/{new} " + aHold, line: "POST /v1/holds/{new}/cancel"},
	{line: "GET /v1/payments/{payment}"}, {line: "GET /v1/payments/{payment}/refunds"}, {line: "GET /v1/refunds/{refund}"},
	{line: "GET /v1/transfers/{transfer}"}, {line: "GET /v1/holds/held"}, {line: "GET /v1/methods?amount=100&currency=USD"},
	{line: "GET /v1/payments"}, {line: "GET /v1/balances"}, {line: "GET /v1/entries"}, {line: "GET /v1/events"},
	{line: "GET /v1/payments", noUser: true}, {line: "GET /v1/payments?order_no={order}", noUser: true}, {line: "GET /v1/balances", noUser: true},
	{line: "GET /v1/events", noUser: true}, {line: "GET /v1/settlements", noUser: true},
}

var commandsToTime = []string{
	"check --config {dir}/tollgate.yaml", "call GET /v1/payments --user user-1 --dir {dir}", "admin payment {payment} --dir {dir}",
	"admin channels --dir {dir}", "cells status --dir {dir}", "cells plan --dir {dir}", "reconcile runs --dir {dir}",
	"admin find {order} --dir {dir}", "explain user-1 --dir {dir}", "version",
}

// A report reads all that it covers: every open case, or the journal since the last whole hour, which here is all of it.
var reportsToTime = []string{"reconcile cases --dir {dir}", "reconcile trial-balance --dir {dir}"}

func (t *tour) stops() (stops []stop) {
	add := func(kind, name string, timed func() error) {
		stops = append(stops, stop{kind, name, func() func() error { return timed }})
	}
	for _, page := range pagesToTime {
		add("page", page[0], func() error {
			html, err := t.admin(http.MethodGet, t.names.Replace(page[0]), "")
			if err == nil && (!strings.Contains(html, page[1]) || strings.Contains(html, "No answer:") || strings.Contains(html, "Cannot check")) {
				err = fmt.Errorf("it has failed, or does not show %q", page[1])
			}
			return err
		})
	}
	add("admin call", "GET /metrics", func() error { return errorOf(t.admin(http.MethodGet, "/metrics", "")) })
	for _, line := range adminCallsToTime {
		parts := append(strings.SplitN(line, " ", 3), "")
		add("admin call", parts[0]+" "+parts[1], func() error { return errorOf(t.admin(parts[0], "/admin/v1"+t.names.Replace(parts[1]), parts[2])) })
	}
	for _, call := range callsToTime {
		as, name := t.user, strings.Join(strings.Fields(call.line)[:2], " ")
		if call.noUser {
			as, name = t.merchant, name+", of the merchant"
		} else if strings.Contains(call.line, `"balance"`) {
			name += ", from a wallet"
		}
		stops = append(stops, stop{"public call", name, func() func() error {
			fill, made := strings.NewReplacer("{new}", rand.Text()), ""
			if call.first != "" {
				made = t.made(fill, call.first).ID
			}
			line := strings.ReplaceAll(t.names.Replace(fill.Replace(call.line)), "{made}", made)
			return func() error { return errorOf(t.send(as, line)) }
		}})
	}
	for i, line := range slices.Concat(commandsToTime, reportsToTime) {
		name, _, _ := strings.Cut(line, " --")
		kind := "command"
		if i >= len(commandsToTime) {
			kind = "report"
		}
		add(kind, name, func() error {
			if output, err := exec.CommandContext(t.ctx, t.program, strings.Fields(t.names.Replace(line))...).CombinedOutput(); err != nil {
				return errors.Join(err, errors.New(string(output)))
			}
			return nil
		})
	}
	return stops
}

func errorOf[T any](_ T, err error) error { return err }
