package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/cluster"
	"tollgate/internal/statefile"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

func (e *estate) removeFiles(pattern string) {
	for _, path := range must(filepath.Glob(e.path(pattern))) {
		succeed(e.t, os.Remove(path))
	}
}

// A way to back a cell up returns how to restore it, once it has been stopped.
type way func(e *estate, m *member) (restore func())

func byCommand(e *estate, m *member) func() {
	e.run(0, "backup", "--name", m.name, m.name+"-backup")
	return func() {
		e.removeFiles(m.database + "*")
		e.run(0, "restore", "--name", m.name, m.name+"-backup")
	}
}

// byCopying puts the file back after removing those that match its name and a pattern.
func byCopying(pattern string) way {
	return func(e *estate, m *member) func() {
		m.stop()
		saved := must(os.ReadFile(e.path(m.database)))
		e.launch(m)
		return func() {
			e.removeFiles(m.database + pattern)
			write(e.t, e.path(m.database), string(saved))
		}
	}
}

func byDump(e *estate, m *member) func() {
	programs := must(throwaway.FindPostgres())
	execute(e.t, 0, e.dir, nil, filepath.Join(programs, "pg_dump"), "--clean", "--file=dump.sql", m.database)
	return func() {
		execute(e.t, 0, e.dir, nil, filepath.Join(programs, "psql"), "--set=ON_ERROR_STOP=1", "--file=dump.sql", m.database)
	}
}

func isFenced(t *testing.T, c *client.Client) {
	t.Helper()
	contains(t, string(expect(t, "503 unavailable", c, "GET /v1/balances", "", "").Body), "in doubt")
	contains(t, string(expect(t, "503 unavailable", c, "POST /v1/payments", "k", asJSON(order("card", ""))).Body), "in doubt")
}

func spend(t *testing.T, c *client.Client) {
	t.Helper()
	pay(t, c, order("balance", ""), client.Succeeded)
}

func TestARestoredCellIsFencedUntilConfirmed(t *testing.T) {
	t.Parallel()
	for name, backUp := range map[string]way{"restore": byCommand, "copy": byCopying("-*"), "copy of the folder": byCopying("*"), "pg_dump": byDump} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			east, west := newMember("east", ""), newMember("west", "")
			if name == "pg_dump" {
				east.database = testkit.Postgres(t)
			}
			e := newEstate(t, nil, east, west)
			users := usersOf(2, east, east, west)
			stays, leaves := e.as(users[0]), e.as(users[1])
			topUp(t, stays)
			topUp(t, leaves)
			restore := backUp(e, east)
			spend(t, stays)
			cursor := must(stays.ListEvents(t.Context(), client.Paging{})).NextCursor
			if name == "copy of the folder" { // With nothing left beside the file, it is the gateway that knows.
				mark := must(e.cluster().Statuses())[0].Mark
				testkit.Eventually(t, "the gateway has seen the payment", func() bool {
					seen, _ := statefile.Read[map[string]cluster.Mark](filepath.Join(e.stateDir(), "marks.json"))
					return !mark.After(seen["east"])
				})
			}

			for round := range 2 { // The second time, a partition has moved since the backup.
				east.stop()
				restore()
				if e.launch(east); name == "copy of the folder" && round == 0 {
					e.awaitState(east, "restored")
				}
				isFenced(t, stays)
				contains(t, e.cells(1, "status"), "east has been restored")
				contains(t, e.cells(1, "rebalance"), "in doubt")
				if round == 1 {
					hasBalance(t, leaves, 4000, 0)
					west.stop()
					contains(t, e.cells(5, "confirm", "east"), "every cell must answer")
					e.launch(west)
				}
				e.cells(0, "confirm", "east")
				hasBalance(t, stays, 5000, 0)
				expect(t, "400 invalid_request", stays, "GET /v1/events?cursor="+cursor, "", "")
				if round == 0 {
					e.mustPull(east, west, users[1])
					spend(t, leaves)
				}
			}
			hasBalance(t, leaves, 4000, 0)
			e.awaitState(east, "")
			contains(t, e.run(0, "verify"), "east: 1 payments", "west: 2 payments")
			contains(t, string(e.admin(t, "viewer", "GET /actions", "").Body), "confirm_books")
		})
	}
}

func TestACopyFromBeforeTheLastRestoreIsFencedToo(t *testing.T) {
	t.Parallel()
	only := newMember("east", "")
	e := newEstate(t, nil, only)
	alice := e.as("alice")
	topUp(t, alice)
	restore := byCopying("-*")(e, only)
	for range 2 {
		spend(t, alice)
		only.stop()
		restore()
		e.launch(only)
		isFenced(t, alice)
		e.cells(0, "confirm", "east")
	}
}

func TestTheLaterClaimHoldsWithNoMarkToGoBy(t *testing.T) {
	t.Parallel()
	east, west := newMember("east", ""), newMember("west", "")
	e := newEstate(t, nil, east, west)
	users := usersOf(2, east, east, west)
	stays, leaves := e.as(users[0]), e.as(users[1])
	topUp(t, leaves)
	restore := byCopying("*")(e, east)
	topUp(t, stays)
	e.mustPull(east, west, users[1])
	spend(t, leaves)
	for _, p := range []*process{e.gateway, east.process, west.process} {
		p.stop()
	}
	succeed(t, os.RemoveAll(e.stateDir()))
	restore()
	e.launch(west)
	e.launch(east)
	e.serve("gateway")
	hasBalance(t, leaves, 4000, 0)
	isFenced(t, stays)
}

func TestAPartitionThatItsTargetHasLostComesBackFromTheSourcesBackup(t *testing.T) {
	t.Parallel()
	east, west := newMember("east", ""), newMember("west", "")
	west.weight = 0
	e := newEstate(t, nil, east, west)
	alice := e.as("alice")
	topUp(t, alice)
	restore := byCommand(e, east)
	e.mustPull(east, west, "alice")
	e.awaitState(east, "")
	west.stop()
	e.removeFiles("west.db*")
	e.launch(west)
	awaitAnswer(t, "503 unavailable", alice, "GET /v1/balances", "", "")
	e.showsNoEmptyAccount(alice)
	contains(t, e.cells(1, "status"), "1 partitions are in no cell")
	east.stop()
	restore()
	e.launch(east)
	e.cells(0, "confirm", "east")
	awaitAnswer(t, "200", alice, "GET /v1/balances", "", "")
	hasBalance(t, alice, 5000, 0)
	e.run(0, "verify")
}

func TestASourceTakesBackWhatItsTargetLostAtTheHandover(t *testing.T) {
	t.Parallel()
	east, west := newMember("east", ""), newMember("west", "")
	west.weight = 0
	e := newEstate(t, nil, east, west)
	alice := e.as("alice")
	topUp(t, alice)
	e.pullAndKill(west, "source handed over", east, west, "alice")
	e.removeFiles("west.db*")
	e.launch(west)
	e.showsNoEmptyAccount(alice)
	contains(t, e.cells(1, "status"), "1 left", "1 partitions are in no cell")
	e.cells(0, "confirm", "east")
	awaitAnswer(t, "200", alice, "GET /v1/balances", "", "")
	hasBalance(t, alice, 5000, 0)
}

func TestEqualClaimsStopBothUntilOneIsConfirmed(t *testing.T) {
	t.Parallel()
	east, stray := newMember("east", ""), newMember("stray", "")
	e := newEstate(t, nil, east)
	alice := e.as("alice")
	topUp(t, alice)
	e.writeConfig("stray.yaml", stray)
	stray.process = start(t, e.dir, "part=cell", "cell", "--config", "stray.yaml")
	execute(t, 0, e.dir, nil, self, "cells", "init", "--config", "stray.yaml")
	stray.stop()

	e.relist(stray, east)
	leisurely(t, "the cells stop serving", func() bool {
		response := fetch(signed(t, alice, "GET /v1/balances", "", ""), e.http)
		if response.Status == 200 {
			contains(t, string(response.Body), "5000")
		}
		return strings.Contains(string(response.Body), "in doubt")
	})
	e.awaitState(east, "disputed")
	isFenced(t, alice)
	contains(t, e.cells(1, "status"), "east and another cell both claim 257 partitions")
	e.cells(0, "confirm", "east")
	awaitAnswer(t, "200", alice, "GET /v1/balances", "", "")
	hasBalance(t, alice, 5000, 0)
	e.awaitState(stray, "superseded")
	contains(t, e.cells(1, "status"), "stray has rows of 257 partitions that another cell serves")
	e.cells(0, "confirm", "stray")
	e.awaitState(stray, "")
	contains(t, e.cells(0, "status"), "east: 257 partitions", "stray: 0 partitions")
	e.run(0, "verify")
}
