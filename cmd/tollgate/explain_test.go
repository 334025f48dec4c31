package main

import (
	"fmt"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/router"
)

func TestExplainForetellsAPayment(t *testing.T) {
	t.Parallel()
	east, west := newMember("east", ""), newMember("west", "")
	e := newEstate(t, func(e *estate) {
		e.head = strings.Replace(e.head, "fee: {rate: 2%},", "fee: {rate: 2%}, daily_cap: {USD: 3400},", 1) // East's part holds one payment.
	}, east, west)
	user := usersOf(1, east, east, west)[0]
	explain := func(exitCode int, more ...string) string {
		return e.run(exitCode, append([]string{"explain", user, "10", "usd", "--merchant", "shop"}, more...)...)
	}
	var paid *client.Payment
	for _, want := range []string{"sim-a", "sim-b"} {
		foretold := parse[admin.Explanation](t, explain(0, "--json"))
		equal(t, "where", fmt.Sprint(foretold.Placement.Partition, foretold.Placement.Cell, foretold.SeenBy), fmt.Sprint(router.Partition([]byte(user)), "east", "east"))
		paid = pay(t, e.as(user), order("card", ""), client.Succeeded)
		equal(t, "the channel and the reason", [3]string{foretold.Outlook.Chosen, foretold.Outlook.Why, want}, [3]string{paid.Channel, paid.Attempts[0].Chosen, paid.Channel})
	}
	contains(t, explain(0), "east would choose sim-b", "AFFINITY", "ruled out: has reached its daily cap", "ruled out: takes only quick")
	contains(t, explain(0, "--method", "balance"), "would refuse the payment: insufficient_funds")
	contains(t, e.run(2, "explain", user, "10", "USD"), "give the payment's merchant")
	contains(t, e.run(3, "explain", paid.ID[:20]), "no such payment")

	e.mustPull(east, west, user)
	contains(t, e.run(0, "explain", paid.ID), "sim-b", paid.Attempts[0].Chosen, "west, the owner at epoch 2; the ring proposes east")
	west.kill()
	contains(t, explain(5), "link://", "west cannot say which channel")
}

func TestExplainInASidecar(t *testing.T) {
	t.Parallel()
	s := newSidecar(t)
	explain := func(sum string) string {
		return execute(t, 0, s.dir, nil, self, "explain", "ann", sum, "EUR", "--config", "tollgate.yaml")
	}
	contains(t, explain("0.90"), "gateway would choose alpha: split 100%")
	s.send("first", "", "200 alpha", "alpha", charging(90, "EUR")...)
	contains(t, explain("0.11"), "gateway would choose beta", "has reached its daily cap")
	contains(t, explain("0.10"), "gateway would choose alpha")
	s.send("the rest of the cap", "", "200 alpha", "alpha", charging(10, "EUR")...)
}
