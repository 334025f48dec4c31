package main

import "testing"

// The target's copy is then the only one with the latest payment.
func TestAHandoverOutlivesItsSourcesDatabase(t *testing.T) {
	t.Parallel()
	for _, fate := range []string{"restored", "wiped"} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			east, west := newMember("east", ""), newMember("west", "")
			west.weight = 0
			e := newEstate(t, nil, east, west)
			alice := e.as("alice")
			topUp(t, alice)
			restore := byCommand(e, east)
			spend(t, alice)
			e.pullAndKill(east, "source handed over", east, west, "alice")
			if e.removeFiles("east.db*"); fate == "restored" {
				restore()
			}
			e.launch(east)
			e.cells(0, "confirm", "east")
			e.awaitState(west, "restored") // For all that anyone knows, the source went on after the copy was made.
			awaitAnswer(t, "503 unavailable", alice, "GET /v1/balances", "", "")
			e.cells(0, "confirm", "west")
			awaitAnswer(t, "200", alice, "GET /v1/balances", "", "")
			hasBalance(t, alice, 4000, 0)
		})
	}
}
