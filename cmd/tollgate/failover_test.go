package main

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/client"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

// replicated returns a primary and its synchronous standby, with a cell whose URL names both.
func replicated(t *testing.T) (primary, standby *throwaway.Postgres, m *member) {
	if _, err := throwaway.FindPostgres(); err != nil {
		testkit.Missing(t, "PostgreSQL", throwaway.InstallPostgres)
	}
	primary = must(throwaway.StartPostgres())
	t.Cleanup(primary.Stop)
	url := must(primary.NewDatabase())
	standby = must(primary.StartStandby())
	t.Cleanup(standby.Stop)
	return primary, standby, newMember("east", primary.OrStandby(url, standby))
}

func TestFailoverKeepsAllThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	primary, standby, m := replicated(t)
	e, users := newEstate(t, nil, m), usersOf(6, m, m)
	busy := e.startTraffic(true, everyDeed, users)
	busy.await(5, users...)
	primary.Crash()
	succeed(t, standby.Promote())
	busy.await(5, users...)
	busy.audit()
	e.cells(0, "status")
}

func TestACommitThatTheStandbyLacksIsNeverAnsweredFrom(t *testing.T) {
	t.Parallel()
	primary, standby, m := replicated(t)
	e, other := newEstate(t, nil, m), &member{name: m.name, address: must(throwaway.Addresses(1))[0], database: m.database, weight: 1}
	// A second instance, with a gateway of its own.
	second := &estate{site: newSite(t, *e.at.Load(), "")}
	at, free := *e.at.Load(), must(throwaway.Addresses(2))
	second.head = strings.NewReplacer("listen: "+at.Gateway, "listen: "+free[0], "listen: "+at.Admin, "listen: "+free[1]).Replace(e.head)
	at.Gateway = free[0]
	second.at.Store(&at)
	second.writeConfig("tollgate.yaml", other)
	second.launch(other)
	second.serve("gateway")
	topUp(t, e.as("alice"))
	hasBalance(t, second.as("alice"), 5000, 0)

	standby.Crash()
	var back atomic.Bool
	var cancelling sync.WaitGroup
	stopCancelling := func() {
		back.Store(true)
		cancelling.Wait()
	}
	defer stopCancelling()
	cancelling.Go(func() {
		for ; !back.Load(); time.Sleep(10 * time.Millisecond) {
			_ = primary.Exec("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") // The next does as well.
		}
	})
	const hold = `{"amount":300,"currency":"USD"}`
	payment := asJSON(order("balance", ""))
	expect(t, "502 outcome_unknown", e.as("alice"), "POST /v1/payments", "k", payment)
	expect(t, "502 outcome_unknown", e.as("alice"), "PUT /v1/holds/h", "", hold)
	equal(t, "records to be seen on the primary", e.sql(m, "SELECT count(*) FROM journal WHERE user_id = 'alice'"), "3")
	id := e.sql(m, "SELECT id FROM payments WHERE method = 'balance'")
	for _, s := range []*estate{e, second} {
		expect(t, "502 outcome_unknown", s.as("alice"), "POST /v1/payments", "k", payment)
		for _, path := range []string{"balances", "entries", "events", "payments", "payments/" + id, "holds/h"} {
			expect(t, "503 unavailable", s.as("alice"), "GET /v1/"+path, "", "")
		}
		for _, path := range []string{"balances", "events", "payments", "payments/" + id} {
			expect(t, "503 unavailable", s.as(""), "GET /v1/"+path, "", "")
		}
	}

	stopCancelling()
	succeed(t, standby.Start())
	awaitAnswer(t, "200 succeeded replayed", second.as("alice"), "POST /v1/payments", "k", payment)
	primary.Crash()
	succeed(t, standby.Promote())
	awaitAnswer(t, "200 succeeded", e.as("alice"), "GET /v1/payments/"+id, "", "")
	hasBalance(t, e.as("alice"), 3700, 300)
}

func TestPromotingAStandbyThatWasBehindFencesTheCell(t *testing.T) {
	t.Parallel()
	primary, standby, m := replicated(t)
	e := newEstate(t, nil, m)
	alice := e.as("alice")
	topUp(t, alice)
	succeed(t, primary.Exec("ALTER SYSTEM RESET synchronous_standby_names"), primary.Exec("SELECT pg_reload_conf()"))
	standby.Crash()
	r := order("balance", "")
	pay(t, alice, r, client.Succeeded)
	primary.Crash()
	succeed(t, standby.Start(), standby.Promote())
	testkit.Eventually(t, "the cell is fenced", func() bool {
		response := fetch(signed(t, alice, "POST /v1/payments", r.OrderNo, asJSON(r)), e.http)
		if response.Status < 500 {
			t.Fatalf("the payment was taken again: %s", response.Body)
		}
		return strings.Contains(string(response.Body), "in doubt")
	})
	isFenced(t, alice)
	e.cells(0, "confirm", "east")
	hasBalance(t, alice, 5000, 0)
}
