package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/cluster"
	"tollgate/internal/testkit"
	"tollgate/router"
)

// It runs alone, since it allows no request to fail.
func TestGrowingOntoPostgreSQLAndBackUnderLoad(t *testing.T) {
	east, west, north := newMember("east", ""), newMember("west", ""), newMember("north", testkit.Postgres(t))
	east.weight, west.weight = 10, 10
	e := newEstate(t, nil, east, west)
	users := slices.Concat(usersOf(6, north, east, west, north), usersOf(1, east, east, west, north), usersOf(1, west, east, west, north))
	before := parse[cluster.Summaries](t, e.cells(0, "status", "--json"))
	busy := e.startTraffic(false, everyDeed, users)
	busy.await(5, users...)

	e.relist(east, west, north)
	planned := regexp.MustCompile(`(\d+) of 257`).FindStringSubmatch(e.cells(0, "plan"))[1]
	contains(t, e.cells(0, "rebalance"), "north: "+planned+" partitions")
	contains(t, e.cells(0, "plan"), "0 of 257")
	busy.await(5, users...)
	contains(t, e.run(0, "verify"), "The books are sound")

	north.weight = 0
	e.relist(east, west, north)
	after := parse[cluster.Summaries](t, e.cells(0, "rebalance", "--json"))
	for i := range before {
		equal(t, "the partitions of "+before[i].Cell, fmt.Sprint(after[i].Partitions), fmt.Sprint(before[i].Partitions))
	}
	equal(t, "rows left", e.sql(north, "SELECT count(*) FROM (SELECT FROM journal UNION ALL SELECT FROM payments UNION ALL SELECT FROM wallets) AS rows"), "0")
	e.relist(east, west)
	north.stop()
	busy.await(5, users...)
	busy.audit()
}

func TestWhatIsUnderWaySurvivesAMove(t *testing.T) {
	t.Parallel()
	from, to := newMember("east", testkit.Postgres(t)), newMember("west", "")
	to.weight = 0
	var channel, receiver *wire
	e := newEstate(t, func(e *estate) {
		simulator, hooks := e.at.Load().Simulator, regexp.MustCompile(`http://([^/]+)/hook`).FindStringSubmatch(e.head)[1]
		channel, receiver = newWire(t, simulator), newWire(t, hooks)
		e.head = strings.NewReplacer(simulator+"/", channel.address+"/", hooks+"/", receiver.address+"/").Replace(e.head)
		_, e.head, _ = strings.Cut(e.head, "\n") // With no callbacks, only the call in flight can bring its answer.
	}, from, to)
	alice, cells := e.as("alice"), e.cluster()
	receiver.set(severed)
	first := topUp(t, alice)
	must(alice.TryHold(t.Context(), "h", client.HoldRequest{Amount: 300, Currency: "USD"}))
	cursors := map[*client.Client]string{}
	for _, reader := range []*client.Client{alice, e.as("")} {
		cursors[reader] = must(reader.ListEvents(t.Context(), client.Paging{})).NextCursor
	}
	equal(t, "a drain", e.admin(t, "operator", "POST /channels/sim-b/drain", `{"reason":"before the move","seconds":600}`).Status, 200)
	channel.set(stuck)
	r, answered := order("card", ""), make(chan string, 1)
	go func() { answered <- summary(fetch(signed(t, alice, "POST /v1/payments", "k", asJSON(r)), e.http)) }()
	testkit.Eventually(t, "the channel has the call", func() bool { return e.charges(t)[r.OrderNo] != nil })

	must(cluster.PullOp.Ask(cells, to.name, cluster.Step{From: from.name, To: to.name, Partitions: append(partitionsOf("alice"), router.Home)}))
	channel.set(whole)
	receiver.set(whole)
	equal(t, "the call in flight", <-answered, "201 succeeded")
	equal(t, "its sends", e.charges(t)[r.OrderNo][0].Sends, 1)
	equal(t, "a key from before", topUp(t, alice).ID, first.ID)
	hasBalance(t, alice, 4700, 300)
	expect(t, "200 confirmed", alice, "POST /v1/holds/h/confirm", "", "")
	for reader, cursor := range cursors {
		var types []string
		for _, event := range must(reader.ListEvents(t.Context(), client.Paging{Cursor: cursor})).Data {
			types = append(types, event.Type)
		}
		equal(t, "the events after a cursor from before", fmt.Sprint(types), "[payment.succeeded hold.confirmed]")
	}
	e.awaitWebhooks(allEvents(t, alice))
	e.awaitState(from, "")
	equal(t, "an undrain", e.admin(t, "operator", "POST /channels/sim-b/undrain", "").Status, 200)
	contains(t, string(e.admin(t, "viewer", "GET /actions", "").Body), `"before":{"reason":"before the move"`)
	contains(t, e.run(0, "verify"), "east: 0 payments, 0 journal records", "west: 2 payments")
}

// Each try moves a partition of its own, so that what the earlier ones have left is mended meanwhile.
func TestKillsAtEveryStepOfAMove(t *testing.T) {
	t.Parallel()
	steps := []string{
		"cleared", "target began", "source began", "source sent a page", "target saved a page", "target checked", "source fenced",
		"target was ready", "source handed over", "target heard the handover", "target took over",
	}
	for _, victim := range []string{"source", "target"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			pair := []*member{newMember("east", ""), newMember("west", testkit.Postgres(t))}
			e := newEstate(t, nil, pair...)
			users := [][]string{usersOf((len(steps)+1)/2, pair[0], pair...), usersOf(len(steps)/2, pair[1], pair...)}
			busy := e.startTraffic(true, everyDeed, slices.Concat(users...))
			for i, step := range steps {
				from, to, user := pair[i%2], pair[1-i%2], users[i%2][i/2]
				doomed := map[string]*member{"source": from, "target": to}[victim]
				busy.await(1, user)
				e.pullAndKill(doomed, step, from, to, user)
				e.launch(doomed)
			}
			var moves []string
			for i, m := range pair {
				m.weight = 1 + i*9999
				for _, partition := range partitionsOf(users[i]...) {
					moves = append(moves, fmt.Sprint(partition))
				}
			}
			e.relist(pair...)
			e.cells(0, "rebalance", "--only", strings.Join(moves, ","))
			busy.await(5, slices.Concat(users...)...)
			busy.audit()
			equal(t, "rows left behind", e.sql(pair[0], "SELECT count(*) FROM (SELECT 1 FROM payments UNION ALL SELECT 1 FROM journal WHERE user_id <> '')"), "0")
			e.cells(0, "status")
		})
	}
}

// Nobody asks a second time, and a move that was undone would leave the partition where it was.
func TestAMoveGoesOnFromWhereAKillLeftIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ victim, step string }{{"east", "target saved a page"}, {"west", "target saved a page"}, {"west", "target was ready"}} {
		t.Run(c.victim+" when "+c.step, func(t *testing.T) {
			t.Parallel()
			east, west := newMember("east", ""), newMember("west", "")
			west.weight = 0
			e := newEstate(t, nil, east, west)
			alice, doomed := e.as("alice"), map[string]*member{"east": east, "west": west}[c.victim]
			topUp(t, alice)
			if e.pullAndKill(doomed, c.step, east, west, "alice"); doomed == east {
				e.launch(east)
			} else {
				e.awaitState(east, "leaving") // A fence is lifted, and the whole copy that waits behind it falls behind.
			}
			awaitAnswer(t, "201 succeeded", alice, "POST /v1/payments", "k", asJSON(order("balance", "")))
			if doomed == west {
				e.launch(west)
			}
			e.awaitState(west, "")
			e.awaitState(east, "")
			hasBalance(t, alice, 4000, 0)
			contains(t, e.run(0, "verify"), "east: 0 payments", "west: 2 payments")
		})
	}
}

func TestADamagedCopyIsNotHandedOver(t *testing.T) {
	t.Parallel()
	from, to := newMember("east", ""), newMember("west", "")
	to.weight = 0
	e := newEstate(t, nil, from, to)
	alice := e.as("alice")
	topUp(t, alice)
	for _, damage := range []string{
		"AFTER INSERT ON wallets BEGIN UPDATE wallets SET balances = replace(balances, '5000', '5001'); END",
		"BEFORE INSERT ON idempotency_keys BEGIN SELECT RAISE(IGNORE); END",
	} {
		e.sql(to, "CREATE TRIGGER damage "+damage)
		contains(t, fmt.Sprint(e.pull(from, to, "alice")), "differs from the original")
		e.sql(to, "DROP TRIGGER damage")
		e.awaitState(to, "")
		contains(t, e.cells(0, "status"), "west: 0 partitions")
	}
	e.mustPull(from, to, "alice")
	topUp(t, alice)
	hasBalance(t, alice, 5000, 0)
}

func TestEditingTheCellsMovesNobody(t *testing.T) {
	t.Parallel()
	east, west, north := newMember("east", ""), newMember("west", ""), newMember("north", "")
	e := newEstate(t, nil, east, west)
	var users []*client.Client
	for _, m := range []*member{east, west} { // The ring would give both to north.
		all := usersOf(20, north, east, west, north)
		user := all[slices.IndexFunc(all, func(user string) bool { return ringOwner(partitionsOf(user)[0], east, west) == m })]
		users = append(users, e.as(user))
		topUp(t, e.as(user))
	}
	unmoved := func() {
		t.Helper()
		hasBalance(t, users[0], 5000, 0)
		hasBalance(t, users[1], 5000, 0)
	}
	e.relist(west, east)
	unmoved()

	e.writeConfig("wider.yaml", east, west, north)
	north.process = start(t, e.dir, "part=cell", "cell", "--config", "wider.yaml", "--name", "north")
	step := cluster.Step{From: east.name, To: north.name, Partitions: partitionsOf(usersOf(1, east, east, west)...)}
	wider := must(app.Load(e.path("wider.yaml"))).Cluster()
	defer wider.Close()
	_, err := cluster.PullOp.Ask(wider, north.name, step)
	contains(t, fmt.Sprint(err), "the config of east does not list north")
	north.stop()
	write(t, e.path("other-key.yaml"), strings.Replace(string(must(os.ReadFile(e.path("wider.yaml")))), "[master-", "[new-master-", 1))
	north.process = start(t, e.dir, "part=cell", "cell", "--config", "other-key.yaml", "--name", "north")
	otherKey := must(app.Load(e.path("other-key.yaml"))).Cluster()
	defer otherKey.Close()
	step.From, step.Partitions = west.name, partitionsOf(usersOf(1, west, east, west)...)
	_, err = cluster.PullOp.Ask(otherKey, north.name, step)
	contains(t, fmt.Sprint(err), "north lacks a master key that west has")
	north.stop()
	e.relist(north, west, east)
	e.gateway.stop()
	e.gateway = e.serve("gateway")
	unmoved()

	east.stop()
	west.stop()
	east.address, west.address = west.address, east.address
	e.relist(north, west, east)
	unmoved()

	e.relist(north, east)
	e.showsNoEmptyAccount(users[1])
	hasBalance(t, users[0], 5000, 0)
	contains(t, e.cells(1, "rebalance"), "belongs to no cell in this config")
	contains(t, e.initCells(1), "put back the cell")
	west.stop()
	e.relist(east, west)
	unmoved()
}

func TestUpWithThreeCellsAndAFourth(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	up := start(t, dir, "--user alice", "up", "--cells", "3", "--dir", ".", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	s := &site{t: t, dir: dir}
	s.run(0, "bench", "load", "--requests", "60", "--users", "60", "--connections", "4", "--max-error-rate", "0")
	for _, cell := range parse[app.Verdict](t, s.run(0, "verify", "--json")).Cells {
		equal(t, cell.Cell+" has payments", cell.Payments > 0, true)
	}
	write(t, s.path("next.yaml"), string(must(os.ReadFile(s.path("tollgate.yaml"))))+`  - {name: cell-3, instances: ["link://127.0.0.1:0"], database: cell-3.db}`+"\n")
	move(t, s.path("next.yaml"), s.path("tollgate.yaml"))
	up.await("config reloaded")
	testkit.Eventually(t, "the new cell is served", func() bool { return strings.Contains(string(must(os.ReadFile(s.path("addresses.json")))), "cell-3") })
	first := parse[[]cluster.Step](t, s.run(0, "cells", "plan", "--json"))[0].Partitions[0]
	contains(t, s.run(0, "cells", "rebalance", "--only", fmt.Sprint(first)), "cell-3: 1 partitions")
	s.run(0, "verify")
}
