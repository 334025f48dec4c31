package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/testkit"
)

// admin calls the operator API with a role's token.
func (s *site) admin(t *testing.T, role admin.Role, line, body string) *client.Response {
	method, path, _ := strings.Cut(line, " ")
	request := must(http.NewRequestWithContext(t.Context(), method, "http://"+s.at.Load().Admin+admin.Prefix+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+secret(string(role)))
	request.Header.Set("Idempotency-Key", rand.Text())
	return fetch(request, plainHTTP)
}

func TestAdminRolesAndJournal(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	alice := s.as("alice")
	paid, open := pay(t, alice, order("card", ""), client.Succeeded), pay(t, alice, order("card", "action"), client.RequiresAction)
	owed := pay(t, alice, order("card", "late"), client.RequiresAction)
	type action struct {
		Operator string `json:"operator"`
		Action   string `json:"action"`
	}
	journal := func() []action {
		all := parse[client.Page[action]](t, s.admin(t, "viewer", "GET /actions", "").Body).Data
		return slices.DeleteFunc(all, func(a action) bool { return a.Action == "config" }) // The start journals one, in its own time.
	}
	// Who may change things is written out here, so that a slip in admin.Calls fails.
	changes := map[string]struct {
		role                   admin.Role
		id, body, want, action string
	}{
		"query":          {"operator", paid.ID, "", "200 succeeded", "query"},
		"close":          {"operator", open.ID, "", "200 closed", "close"},
		"refunds":        {"finance", paid.ID, `{"amount":1}`, "201 succeeded", "refund"},
		"return-surplus": {"finance", owed.ID, "", "409 invalid_state", ""},
		"state":          {"finance", "", `{"state":"frozen","reason":"a test"}`, "200", "wallet_state"},
		"resend":         {"operator", "", `{"event":"` + allEvents(t, alice)[0].ID + `"}`, "200", "resend"},
	}
	for _, call := range admin.Calls {
		if call.Role == admin.Reveal || strings.HasPrefix(call.Path, "/cases/") || strings.Contains(call.Path, "{day}") { // Those have tests of their own.
			continue
		}
		change := changes[call.Path[strings.LastIndex(call.Path, "/")+1:]]
		if call.Method == http.MethodGet {
			change.id, change.body, change.action = paid.ID, "", ""
		}
		line := call.Method + " " + strings.NewReplacer("{id}", change.id, "{merchant}", "shop", "{user}", "alice").Replace(call.Path)
		equal(t, line+" with a merchant's secret", summary(s.admin(t, "shop", line, change.body)), "401 invalid_token")
		for role, name := range map[admin.Role]string{"viewer": "vera", "operator": "otto", "finance": "fiona", "admin": "ada"} {
			what, want := fmt.Sprint(line, " as ", role), journal()
			switch response := s.admin(t, role, line, change.body); {
			case call.Method == http.MethodGet:
				equal(t, what, response.Status, http.StatusOK)
			case role != change.role && role != "admin":
				equal(t, what, summary(response), "403 forbidden")
			default:
				if equal(t, what, summary(response), change.want); change.action != "" {
					want = append(want, action{name, change.action})
				}
			}
			sorted := func(actions []action) string {
				slices.SortFunc(actions, func(a, b action) int { return strings.Compare(a.Operator+a.Action, b.Operator+b.Action) })
				return fmt.Sprint(actions)
			}
			equal(t, "the journal after "+what, sorted(journal()), sorted(want))
		}
	}
	equal(t, "a cell's own command", summary(s.admin(t, "admin", "POST /claim", "{}")), "404 not_found")
	contains(t, get(s.at.Load().Admin, "/debug/pprof/"), "invalid_token")
	equal(t, "health", get(s.at.Load().Admin, "/healthz")+get(s.at.Load().Admin, "/readyz"), "ok\nready\n")
}

func TestAdminCommands(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	alice := s.as("alice@example.com")
	paid, open := pay(t, alice, order("card", ""), client.Succeeded), pay(t, alice, order("card", "action"), client.RequiresAction)
	events := allEvents(t, alice)
	s.awaitWebhooks(events)
	s.received.Clear()
	run := func(exitCode int, line string, want ...string) {
		t.Helper()
		line = strings.NewReplacer("PAID", paid.ID, "OPEN", open.ID, "WALLET", "shop alice@example.com").Replace(line)
		contains(t, s.run(exitCode, strings.Fields("admin "+line)...), want...)
	}
	run(0, "resend shop --from "+paid.CreatedAt.Format(time.RFC3339Nano), "Queued 2 webhooks.")
	s.awaitWebhooks(events)
	run(0, "resend shop --dead --json", `"queued": 0`)
	run(0, "payment PAID", paid.OrderNo, "10.00 USD", "s ago)", "Routed to sim-a (split 100%)", "entry: merchant:shop", "webhook "+events[0].ID)
	run(0, "find "+paid.Attempts[0].Reference, paid.ID, "10.00 USD", "alice@example.com")
	run(0, "find --limit 1", open.ID, "--cursor "+open.ID)
	run(3, "find nothing", "no payment has that")
	run(0, "whoami", "ada", s.at.Load().Admin)
	run(0, "exchanges PAID", paid.Attempts[0].Reference)
	run(0, "query OPEN", "requires_action")
	run(0, "close OPEN", "closed")
	run(0, "refund PAID 1 usd --idempotency-key k", "succeeded", "1.00 USD")
	run(0, "refund PAID 1.00 USD --idempotency-key k --json", `"succeeded"`, `"amount": 100,`)
	run(1, "refund PAID 9.01 USD", "refund_exceeds_payment", "1.00 USD has been returned")
	run(2, "refund PAID 1.001 USD", "more decimals")
	run(2, "refund PAID 100 JPY", "give the refund in USD")
	run(0, "refunds PAID --limit 1 --json", `"amount": 100`, `"next_cursor": null`)
	run(1, "return-surplus PAID", "invalid_state")
	run(0, "balances shop", "8.80 USD") // Less the fee.
	run(3, "balances shpo", "no such merchant")
	run(0, "dead-letters shop", "no dead letters")
	run(0, "unmatched --json", `"data": []`)

	run(0, "close-wallet WALLET --reason left", "closed")
	run(0, "open-wallet WALLET --reason back", "open")
	topUp(t, alice)
	run(0, "freeze-wallet WALLET --reason fraud", "frozen")
	expect(t, "409 invalid_state", alice, "POST /v1/payments", "frozen", asJSON(order("balance", "")))
	run(0, "wallet WALLET", "50.00 USD")
	newest := s.run(0, "admin", "actions", "--limit", "1")
	contains(t, newest, "ada", "reason: fraud")
	_, cursor, _ := strings.Cut(newest, "repeat the command with:")
	run(0, "actions "+cursor, "reason: back", "1.00 USD, as ")
	contains(t, s.run(0, "verify"), "The books are sound")
}

func TestStatusSaysWhatIsWrongAndWhereToLook(t *testing.T) {
	t.Parallel()
	s, up := upSite(t)
	contains(t, s.run(0, "status"), "Nothing needs an operator")
	s.run(0, "admin", "drain", "sim-b", "--for", "1h", "--reason", "a\x1b[2J\nURGENT  forged")
	contains(t, s.run(1, "status"), `notice  sim-b is drained`, `a\x1b[2J\nURGENT␣␣forged`, "tollgate admin channels", "0 urgent, and 1 notice")
	s.run(0, "status", "--urgent")

	write(t, s.path("next.yaml"), strings.Replace(s.config, "role: finance", "role: boss", 1))
	move(t, s.path("next.yaml"), s.path("tollgate.yaml"))
	// The commands cannot read the config either, so they are given the address.
	env := []string{"TOLLGATE_ADMIN_URL=http://" + s.at.Load().Admin, "TOLLGATE_ADMIN_TOKEN=" + secret("viewer")}
	testkit.Eventually(t, "the config is refused", func() bool {
		return strings.Contains(string(s.admin(t, "viewer", "GET /config", "").Body), `"stale":true`)
	})
	contains(t, execute(t, 1, s.dir, env, self, "admin", "config"), "gateway, cell-0", "use one of", "an older version is in force")
	contains(t, execute(t, 0, s.dir, env, self, "cells", "status"), "cell-0: 257 partitions")
	contains(t, execute(t, 4, s.dir, env, self, "admin", "undrain", "sim-b"), "needs the role operator")
	up.stop()
	contains(t, execute(t, 5, s.dir, env, self, "status"), "is it running?")
}
