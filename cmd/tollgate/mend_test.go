package main

import (
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/testkit"
	"tollgate/payments/cases"
)

func TestConfirmingARestoreMendsTransfers(t *testing.T) {
	t.Parallel()
	east, west := newMember("east", ""), newMember("west", testkit.Postgres(t))
	e := newEstate(t, func(e *estate) { e.head = strings.Replace(e.head, "audit: {", "audit: {ship_to: shipped, ", 1) }, east, west)
	users, walt := usersOf(4, east, east, west), usersOf(1, west, east, west)[0]
	eve, relay, poor, mover := users[0], users[1], users[2], users[3]
	var retries []func()
	send := func(key, from, to string, amount int64) string {
		call := func(want string) string {
			body := asJSON(client.TransferRequest{ToUser: to, Amount: amount, Currency: "USD"})
			return parse[client.Transfer](t, expect(t, want, e.as(from), "POST /v1/transfers", key, body).Body).ID
		}
		first := call("201 succeeded")
		retries = append(retries, func() { equal(t, "the retry of "+key, call("200 succeeded replayed"), first) })
		return first
	}
	topUp(t, e.as(eve))
	topUp(t, e.as(walt))
	send("kept", eve, poor, 100)
	restoreEast := byCommand(e, east)

	send("parted", eve, mover, 50)
	e.mustPull(east, west, mover)
	restoreWest := byDump(e, west)
	debit, credit, onward := send("debit", eve, walt, 300), send("credit", walt, relay, 700), send("onward", relay, walt, 500)
	topUp(t, e.as(poor)) // This is lost for good, and with it most of what they send.
	short := send("short", poor, walt, 1000)
	reused := send("reused", eve, walt, 10)
	retries = retries[:len(retries)-1]
	itsKey := e.sql(east, `SELECT '''' || digest || ''', ' || partition FROM idempotency_keys WHERE object_id = '`+reused+"'")
	agree := func() {
		t.Helper()
		for _, retry := range retries {
			retry()
		}
		for user, balance := range map[string]int64{eve: 4540, relay: 200, poor: 0, mover: 50, walt: 6110} {
			hasBalance(t, e.as(user), balance, 0)
		}
		e.run(0, "verify")
	}

	east.stop()
	restoreEast()
	e.sql(east, "INSERT INTO idempotency_keys VALUES ("+itsKey+", 'another call', '', '')") // As if that had come before the loss was noticed.
	const unpaid = ": it was received, and its sender has not paid it"
	contains(t, e.run(1, "verify"), debit+unpaid, onward+unpaid, short+unpaid, credit+": it was sent and never received")
	contains(t, e.run(1, "audit", "verify"), "is missing")
	e.launch(east)
	e.cells(0, "confirm", "east")
	agree()

	e.sql(east, "UPDATE partitions SET doubt = 'mending' WHERE owner = 'east'") // As if it had died before it could serve.
	isFenced(t, e.as(eve))
	contains(t, e.cells(1, "status"), "east is mending its transfers")
	e.cells(0, "confirm", "east")

	west.stop() // Now the other side has only what was put back to go by.
	restoreWest()
	e.launch(west)
	e.cells(0, "confirm", "west")
	agree()
	contains(t, e.run(0, "audit", "verify"), "east was restored from a backup", "west was restored from a backup", "is whole")

	open := parse[struct {
		Data []cases.Case `json:"data"`
	}](t, e.admin(t, "viewer", "GET /cases", "").Body).Data
	equal(t, "cases", len(open), 1)
	equal(t, "the case", open[0].Reference+" "+open[0].Priority+" "+open[0].Class, short+" P0 shortfall")
	path := "POST /cases/" + open[0].ID
	equal(t, "a fee", e.admin(t, "finance", path+"/resolve", `{"reason":"lost","fee":900}`).Status, 400)
	bear := func(resolution string) cases.Case {
		proposal := parse[cases.Case](t, e.admin(t, "finance", path+"/resolve", resolution).Body).Proposal
		return parse[cases.Case](t, e.admin(t, "admin", path+"/approve", `{"proposal":"`+proposal.ID+`"}`).Body)
	}
	contains(t, bear(`{"reason":"the merchant's part","amount":-400}`).Why, "lacked 9.00 USD of it; nobody bears 5.00 USD")
	equal(t, "once it is all borne", bear(`{"reason":"ours","amount":-500,"platform":true}`).State, cases.Resolved)
	equal(t, "the shortfall account", e.sql(east, "SELECT sum(balance) FROM accounts WHERE account = 'shortfall'"), "0")
	e.run(0, "verify")
}
