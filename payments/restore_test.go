package payments_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tollgate/internal/clock"
	"tollgate/payments/audit"
	"tollgate/payments/store"
	"tollgate/router"
)

func TestLoneHalvesAreFoundAcrossPages(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.damaged = true
		c.topUp("ann", 100)
		for amount := range int64(9) {
			c.advance(time.Second)
			c.ok(c.transfer(as("ann"), "bob", amount+1))
		}
		_, err := c.sql().Exec("DELETE FROM arrivals WHERE id IN (SELECT id FROM transfers WHERE amount IN (2, 3, 9)); DELETE FROM transfers WHERE amount IN (1, 8)")
		c.ok(err)
		for half, want := range map[store.Half][]int64{store.Debit: {2, 3, 9}, store.Credit: {1, 8}} {
			var got []int64
			for after, more := "", true; more; more = after != "" {
				lone, next, err := c.books.LoneHalves(half, after, 2)
				c.ok(err)
				for _, transfer := range lone {
					got = append(got, transfer.Amount)
				}
				after = next
			}
			equal(t, "lone "+string(half), got, want)
		}
	})
}

// backUp saves the trail under a name, and returns how to put it back.
func (tr *trail) backUp(name string) (restore func()) {
	var putBack []string
	for _, table := range []string{"journal", "partitions", "notes"} {
		tr.exec(fmt.Sprintf("CREATE TABLE %s_%s AS SELECT * FROM %[2]s", name, table))
		putBack = append(putBack, "DELETE FROM "+table, fmt.Sprintf("INSERT INTO %s SELECT * FROM %s_%[1]s", table, name))
	}
	return func() { tr.exec(putBack...) }
}

// confirm has an operator accept ann's partition as restored.
func (tr *trail) confirm() {
	tr.advance(time.Minute)
	tr.exec("UPDATE partitions SET doubt = 'restored' WHERE ANN")
	tr.ok(tr.books.Confirm([router.Home + 1]router.Claim{}, "olga", clock.At(tr.now()), tr.signer.Attest))
	tr.exec("UPDATE partitions SET doubt = ''")
}

func (tr *trail) addSigned(records int) {
	for range records {
		tr.pay("ann", 1)
	}
	tr.advance(time.Minute)
	tr.ok(tr.signer.Sign())
}

func TestOnlyASignedConfirmationAccountsForALostTail(t *testing.T) {
	tr := newTrail(onSQLite(t))
	tr.damaged = true
	want := func(what, text string) {
		t.Helper()
		tr.wantReport(what, text, tr.config.ShipTo)
	}
	toSix := tr.backUp("six")
	tr.addSigned(2)
	toEight := tr.backUp("eight")
	tr.addSigned(2)

	toSix()
	tr.exec(fmt.Sprintf("UPDATE partitions SET restored_at = %d WHERE ANN", tr.now().Add(time.Hour).UnixMilli()))
	want("the database's own word", "record 7 is missing")
	equal(t, "signing on that word", strings.Contains(code(tr.signer.Sign()), "is no longer as it was signed"), true)

	tr.confirm()
	const whole = "The rest of the audit trail is whole"
	want("confirmed", "cell-0 was restored from a backup, as olga confirmed at")
	want("confirmed", "That lost 4 signed records.\n"+whole)
	tr.addSigned(5)
	want("grown past the lost records", whole)

	afterwards := tr.backUp("afterwards")
	toSix()
	want("cut back to the confirmed head again", "record 7 is missing")
	afterwards()
	tr.exec("UPDATE journal SET user_id = 'eve' WHERE ANN AND seq = 8")
	tr.rechain()
	want("rewritten after the restore", "has been rewritten")

	toEight() // A better backup has turned up.
	tr.confirm()
	tr.addSigned(1)
	want("restored to the branch that had been given up", "That lost 2 signed records.\ncell-0 was restored")
	want("restored to the branch that had been given up", "That lost 6 signed records.\n"+whole)
}

func TestAConfirmationExcusesNoForgedBackup(t *testing.T) {
	tr := newTrail(onSQLite(t))
	tr.damaged = true
	tr.exec("UPDATE journal SET user_id = 'eve' WHERE ANN AND seq = 2", "DELETE FROM journal WHERE ANN AND seq > 4")
	tr.rechain()
	tr.confirm()
	tr.wantReport("changed before its head", "rewritten from somewhere between record 1 and record 3", tr.config.ShipTo)
}

func TestAnotherKeysConfirmationExcusesNothing(t *testing.T) {
	tr := newTrail(onSQLite(t))
	tr.damaged = true
	tr.exec("DELETE FROM journal WHERE ANN AND seq > 3")
	tr.rechain()
	tr.signer = audit.NewSigner(tr.books, &audit.Config{SigningKey: "another"}, quiet, tr.now)
	tr.confirm()
	tr.wantReport("its tail", "record 5 is missing", tr.config.ShipTo)
}
