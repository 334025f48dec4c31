package main

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"tollgate/channels/sim"
	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/testkit"
)

// The config that up writes has a channel of each protocol, and a person can pay at each.
func TestEveryProtocolUnderUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start(t, dir, "--user alice", "up", "--dir", ".", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	at, keys := parse[app.Addresses](t, must(os.ReadFile(dir+"/addresses.json"))), must(app.LoadDir(dir)).Credentials()
	alice := client.New(keys.URL, keys.KeyID, keys.Secret).As("alice", "")

	for _, row := range []struct {
		method, currency string
		amount, received int64
	}{
		{"stripe", "USD", 1999, 1999}, {"stripe", "JPY", 500, 500}, {"stripe", "KWD", 12340, 12340}, {"stripe", "ISK", 700, 70000},
		{"alipay", "CNY", 1001, 1001}, {"wechat", "CNY", 1, 1},
	} {
		r := order(row.method, "")
		r.Amount, r.Currency, r.ReturnURL = row.amount, row.currency, "http://"+at.Admin+"/healthz"
		p := pay(t, alice, r, client.RequiresAction)
		equal(t, "the payer's last page", fetch(must(http.NewRequest(http.MethodPost, p.NextAction.URL, nil)), plainHTTP).Status, http.StatusOK)
		testkit.Eventually(t, "its callback has come through the gateway", func() bool {
			return strings.Contains(execute(t, 0, dir, nil, self, "admin", "exchanges", p.ID, "--dir", "."), "callback")
		})
		awaitPayment(t, alice, p.ID, client.Succeeded)
		refund := must(alice.Refund(t.Context(), p.ID, p.ID, row.amount))
		testkit.Eventually(t, "it is refunded", func() bool { return must(alice.GetRefund(t.Context(), refund.ID)).Status == client.Succeeded })

		var received []int64
		for _, item := range parse[[]sim.Item](t, get(at.Simulator, "/books")) {
			if item.Reference == p.Attempts[0].Reference || item.Refunds == p.Attempts[0].Reference {
				received = append(received, item.Amount)
			}
		}
		equal(t, "the charge and refund that the simulator got in "+row.currency, asJSON(received), asJSON([]int64{row.received, row.received}))
	}
	r := order("stripe", "")
	r.Amount, r.Currency = 12345, "KWD"
	contains(t, string(expect(t, "422 no_channel", alice, "POST /v1/payments", "k", asJSON(r)).Body), "without rounding")
	equal(t, "unmatched messages", strings.Contains(execute(t, 0, dir, nil, self, "admin", "unmatched", "--dir", "."), "exc_"), false)
	execute(t, 0, dir, nil, self, "verify", "--dir", ".")
}

func TestDrainOutlastsReloadAndRestart(t *testing.T) {
	t.Parallel()
	s, up := upSite(t)
	alice := s.as("alice")
	avoided := func(when string) {
		t.Helper()
		for range 5 {
			p := pay(t, alice, order("card", ""), client.Succeeded)
			equal(t, "the channel "+when, p.Channel+": "+p.Attempts[0].Chosen, "sim-b: the only channel available")
		}
	}
	equal(t, "a viewer's drain", summary(s.admin(t, "viewer", "POST /channels/sim-a/drain", `{"reason":"x","seconds":60}`)), "403 forbidden")
	equal(t, "a drain with no end", summary(s.admin(t, "operator", "POST /channels/sim-a/drain", `{"reason":"x"}`)), "400 invalid_request")
	contains(t, s.run(3, "admin", "drain", "sim-z", "--reason", "typo", "--for", "1h"), "no such channel")
	s.run(0, "admin", "drain", "sim-a", "--reason", "their incident", "--for", "1h")
	avoided("at once")

	write(t, s.path("tollgate.yaml"), strings.Replace(s.config, "rate: 3%", "rate: 4%", 1))
	up.await("config reloaded")
	avoided("after a reload")
	up.kill()
	s.up()
	avoided("after a crash")
	euros := order("card", "")
	euros.Currency = "EUR"
	contains(t, string(expect(t, "422 no_channel", alice, "POST /v1/payments", "k", asJSON(euros)).Body), "sim-a is drained")
	contains(t, s.run(0, "admin", "channels"), "their incident")
	contains(t, s.run(0, "admin", "actions"), "drain/sim-a", " ada ")

	s.run(0, "admin", "undrain", "sim-a")
	equal(t, "the channel afterwards", pay(t, alice, euros, client.Succeeded).Channel, "sim-a")
}
