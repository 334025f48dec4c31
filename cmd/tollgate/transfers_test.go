package main

import (
	"math/rand/v2"
	"testing"

	"tollgate/client"
	"tollgate/internal/testkit"
)

func TestTransfersConserveMoneyThroughKillsAndCutLinks(t *testing.T) {
	t.Parallel()
	members := []*member{newMember("east", ""), newMember("west", testkit.Postgres(t)), newMember("north", "")}
	e := newEstate(t, nil, members...)
	// The gateway reaches the cells directly, and they reach each other by wires.
	var wires []*wire
	var wired []*member
	var users, closed []string
	for _, m := range members {
		w, some := newWire(t, m.address), usersOf(3, m, members...)
		wires, wired = append(wires, w), append(wired, &member{name: m.name, address: w.address, database: m.database, weight: 1})
		users, closed = append(users, some[1:]...), append(closed, some[0])
		equal(t, "closing a wallet", e.admin(t, "finance", "POST /merchants/shop/wallets/"+some[0]+"/state", `{"state":"closed","reason":"a test"}`).Status, 200)
	}
	e.writeConfig("wired.yaml", wired...)
	restart := func(m *member) {
		m.kill()
		m.process = start(t, e.dir, "part=cell", "cell", "--config", "wired.yaml", "--name", m.name, "--listen", m.address)
	}
	for _, m := range members {
		restart(m)
	}

	busy, random := e.startTraffic(true, transfersOnly, users, closed...), rand.New(rand.NewPCG(5, 5))
	expect(t, "201 failed", e.as(users[0]), "POST /v1/transfers", "k", asJSON(client.TransferRequest{ToUser: closed[1], Amount: 1, Currency: "USD"}))
	for round := range 6 {
		i := random.IntN(len(members))
		busy.await(1, users...)
		switch own := users[2*i : 2*i+2]; round % 3 {
		case 0:
			restart(members[i])
		case 1:
			wires[i].set(severed)
			busy.await(3, users...)
		case 2: // The receiver answers, and the sender never hears.
			wires[i].set(stuck)
			busy.await(3, own...)
			wires[i].set(severed)
		}
		wires[i].set(whole)
	}
	busy.stop()
	counts := map[client.Status]int{}
	for _, u := range busy.shoppers {
		for _, transfer := range u.transfers {
			counts[transfer.Status]++
		}
	}
	if counts[client.Processing] == 0 || counts[client.Succeeded] == 0 {
		t.Errorf("want some transfers to have been held up, and some not; got %v", counts)
	}
	busy.audit()
}

func TestViewsNameAMissingCellAndVerifyMatchesHalves(t *testing.T) {
	t.Parallel()
	east, west := newMember("east", ""), newMember("west", "")
	e := newEstate(t, nil, east, west)
	eve, walt, merchant := usersOf(1, east, east, west)[0], usersOf(1, west, east, west)[0], e.as("")
	var fees int64
	for _, user := range []string{eve, walt} {
		fees += feeOf(topUp(t, e.as(user)))
		pay(t, e.as(user), client.PaymentRequest{OrderNo: "shared", Amount: 100, Currency: "USD", Method: "balance"}, client.Succeeded)
	}
	hasBalance(t, merchant, 200-fees, 0)
	equal(t, "an order's payments", len(must(merchant.ListPayments(t.Context(), "shared", client.Paging{})).Data), 2)
	restoreWest := byCommand(e, west)

	west.kill()
	for _, path := range []string{"balances", "payments", "payments?order_no=shared", "events"} {
		contains(t, string(awaitAnswer(t, "503 unavailable", merchant, "GET /v1/"+path, "", "").Body), "none from west")
	}
	sent := parse[client.Transfer](t, expect(t, "201 processing", e.as(eve), "POST /v1/transfers", "k", asJSON(client.TransferRequest{ToUser: walt, Amount: 30, Currency: "USD"})).Body)
	hasBalance(t, e.as(eve), 4870, 0)
	contains(t, e.run(0, "verify"), "1 transfers are on their way")
	e.launch(west)
	awaitAnswer(t, "200 succeeded", e.as(walt), "GET /v1/transfers/"+sent.ID, "", "")
	e.run(0, "verify")

	// A receiver that forgets its answer takes the money twice.
	e.sql(west, "DELETE FROM arrivals")
	e.sql(east, "UPDATE transfers SET status = 'processing', due_at = 1")
	awaitAnswer(t, "200 succeeded", e.as(eve), "GET /v1/transfers/"+sent.ID, "", "")
	contains(t, e.run(1, "verify"), ", 30 more minor units of USD were received than sent", sent.ID+": it was received 2 times, and sent 1")

	west.stop()
	restoreWest()
	contains(t, e.run(1, "verify"), ", 30 more minor units of USD were sent than received")
	e.run(0, "verify", "--name", "west")
}
