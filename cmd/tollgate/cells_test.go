package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
	"tollgate/router"
)

// fleet returns a site whose gateway and simulator are processes of their own.
func fleet(t *testing.T, at []string, cells string) (s *site, gateway *process) {
	s = newSite(t, app.Addresses{Gateway: at[0], Admin: at[1], Simulator: at[2]}, cells+"payments: {public_url: \"http://"+at[0]+"\"}\n")
	s.serve("simulator")
	return s, s.serve("gateway")
}

func (s *site) serve(role string, args ...string) *process {
	s.t.Helper()
	return start(s.t, s.dir, "part="+role, append([]string{role, "--config", "tollgate.yaml"}, args...)...)
}

func (s *site) initCells(exitCode int) string {
	s.t.Helper()
	return execute(s.t, exitCode, s.dir, nil, self, "cells", "init", "--config", "tollgate.yaml")
}

// userOf returns a user whom the config in the folder gives to a cell.
func (s *site) userOf(cell string) string {
	cells := must(app.LoadDir(s.dir)).Cluster()
	for i := 0; ; i++ {
		if user := fmt.Sprint("user-", i); cells.Owner(router.Partition([]byte(user))) == cell {
			return user
		}
	}
}

func (s *site) showsNoEmptyAccount(c *client.Client) {
	s.t.Helper()
	for _, path := range []string{"balances", "entries", "payments", "events", "holds/h"} {
		contains(s.t, string(expect(s.t, "503 unavailable", c, "GET /v1/"+path, "", "").Body), "no cell serves this user")
	}
	expect(s.t, "503 unavailable", c, "POST /v1/payments", "k", asJSON(order("card", "")))
}

func TestTwoCells(t *testing.T) {
	t.Parallel()
	at := must(throwaway.Addresses(7))
	cell := func(name string, i int) string {
		return fmt.Sprintf("  - {name: %s, instances: [\"link://%s\"], database: %[1]s.db}\n", name, at[i])
	}
	s, gateway := fleet(t, at, cell("east", 3)+cell("west", 4))
	east := s.serve("cell", "--name", "east", "--admin-listen", at[6])
	contains(t, s.initCells(5), "west cannot be reached")
	west := s.serve("cell", "--name", "west")
	east.await(`part="admin listener"`)
	contains(t, get(at[6], "/readyz"), "tollgate cells init")
	shares := regexp.MustCompile(`\w+: \d+ partitions`)
	given := shares.FindAllString(s.initCells(0), -1)
	equal(t, "the cells that init names", len(given), 2)
	equal(t, "a second init", fmt.Sprint(shares.FindAllString(s.initCells(0), -1)), fmt.Sprint(given))
	equal(t, "readiness", get(at[6], "/readyz"), "ready\n")

	eve, walt := s.as(s.userOf("east")), s.as(s.userOf("west"))
	for _, c := range []*client.Client{eve, walt} {
		topUp(t, c)
		p := pay(t, c, order("card", "late"), client.RequiresAction)
		expect(t, "200 closed", s.as(""), "POST /v1/payments/"+p.ID+"/close", "", "")
		testkit.Eventually(t, "the callback finds its cell", func() bool { return must(c.GetPayment(t.Context(), p.ID)).Attempts[0].Surplus })
		equal(t, "an operator's read", summary(s.admin(t, "viewer", "GET /payments/"+p.ID, "")), "200 closed")
		s.awaitWebhooks(allEvents(t, c))
	}
	equal(t, "the merchant's payments", len(must(s.as("").ListPayments(t.Context(), "", client.Paging{})).Data), 4)
	expect(t, "201 succeeded", eve, "POST /v1/transfers", "k", asJSON(client.TransferRequest{ToUser: s.userOf("west"), Amount: 1, Currency: "USD"}))
	expect(t, "201 succeeded", walt, "POST /v1/transfers", "k", asJSON(client.TransferRequest{ToUser: s.userOf("east"), Amount: 1, Currency: "USD"}))
	contains(t, s.run(0, "admin", "wallet", "shop", s.userOf("west")), "50.00 USD")
	contains(t, s.run(0, "verify"), "east: 2 payments", "west: 2 payments")
	s.initCells(0)

	reload := func(text string) {
		before := s.reloads("applied")
		write(t, s.path("next.yaml"), text)
		move(t, s.path("next.yaml"), s.path("tollgate.yaml"))
		gateway.signal(syscall.SIGHUP)
		testkit.Eventually(t, "the gateway reloads", func() bool { return s.reloads("applied") > before })
	}
	reload(strings.Replace(s.config, "cells:\n", "cells:\n"+cell("north", 5), 1))
	north := s.serve("cell", "--name", "north")
	contains(t, s.initCells(0), "north: 0 partitions")
	hasBalance(t, eve, 5000, 0)
	hasBalance(t, walt, 5000, 0)
	north.stop()
	reload(s.config)

	west.stop()
	for _, path := range must(filepath.Glob(s.path("west.db*"))) {
		move(t, path, path+".lost")
	}
	s.serve("cell", "--name", "west")
	contains(t, s.initCells(1), "restore the database")
	s.showsNoEmptyAccount(walt)
	hasBalance(t, eve, 5000, 0)
	contains(t, s.run(1, "verify"), "do not have exactly one owner")

	// What only the gateway must restart for does not stop a cell from reloading.
	write(t, s.path("tollgate.yaml"), strings.Replace(s.config, "access_log: 1", "max_nonces: 5000", 1))
	gateway.await("max_nonces cannot change while running")
	east.await("setting=gateway.max_nonces")
}

func TestTwoInstancesOnPostgreSQL(t *testing.T) {
	t.Parallel()
	database, at := testkit.Postgres(t), must(throwaway.Addresses(5))
	s, _ := fleet(t, at, fmt.Sprintf("  - {name: cell-0, instances: [\"link://%s\", \"link://%s\"], database: %q}\n", at[3], at[4], database))
	first := s.serve("cell", "--listen", at[3])
	second := s.serve("cell", "--listen", at[4])
	s.initCells(0)
	busy := s.startLoad(5)
	busy.await(40)
	first.kill()
	busy.await(40)
	s.serve("cell", "--listen", at[3])
	second.kill()
	busy.await(40)
	busy.stop()
	equal(t, "failures", fmt.Sprint(busy.failed), "[]")
	s.settle(busy.acknowledged)
	equal(t, "orders charged", len(s.charges(t)), len(busy.acknowledged))
}
