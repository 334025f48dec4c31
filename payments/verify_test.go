package payments_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tollgate/payments"
)

func TestVerifyReportsTampering(t *testing.T) {
	const sale = "purpose = 'order' AND status = 'succeeded'"
	tests := []struct{ name, table, statement, want string }{
		{"merchant's balance is raised", "accounts", "UPDATE accounts SET balance = balance + 1 WHERE account = 'merchant:shop'", "its entries sum to"},
		{"account is deleted", "accounts", "DELETE FROM accounts WHERE account = 'transit'", "entries but no balance"},
		{"wallet's balance is raised", "wallets", "UPDATE wallets SET balances = replace(balances, '65', '66')", "66 available"},
		{"wallet's held money is lowered", "wallets", `UPDATE wallets SET balances = replace(balances, '"held":30', '"held":29')`, "open holds and refunds come to 30"},
		{"wallet is deleted", "wallets", "DELETE FROM wallets WHERE user_id = 'bob'", "entries but no balance"},
		{"one leg is changed", "journal", "UPDATE journal SET legs = replace(legs, '-500', '-501')", "off by -1"},
		{"both legs are changed", "journal", "UPDATE journal SET legs = replace(legs, '500', '400')", "do not move what that calls for"},
		{"balance after an entry is changed", "journal", "UPDATE journal SET available = 1 WHERE type = 'hold.held'", "does not follow from the entries before"},
		{"record is missing in the middle", "journal", "DELETE FROM journal WHERE type = 'refund.processing'", "journal jumps"},
		{"record is missing at the end", "journal", "DELETE FROM journal WHERE type = 'payment.failed'", "journal ends at"},
		{"event is missing", "journal", "UPDATE journal SET type = 'payment.closed' WHERE type = 'payment.succeeded'", "lacks its event"},
		{"hold is made smaller", "holds", "UPDATE holds SET amount = 20 WHERE status = 'held'", "open holds and refunds come to 20"},
		{"hold is cancelled", "holds", "UPDATE holds SET status = 'cancelled' WHERE status = 'held'", "lacks its event"},
		{"refund total is reset", "payments", "UPDATE payments SET refunded = 0", "against totals of 0"},
		{"refund exceeds its payment", "refunds", "UPDATE refunds SET amount = 501", "501 done"},
		{"refund is marked failed", "refunds", "UPDATE refunds SET status = 'failed'", "lacks its event"},
		{"failed payment is marked paid", "payments", "UPDATE payments SET status = 'succeeded' WHERE status = 'failed'", "was paid 0 times"},
		{"paid payment is marked failed", "payments", "UPDATE payments SET status = 'failed' WHERE " + sale, "was paid 1 times"},
		{"open payment is forgotten", "payments", "UPDATE payments SET due_at = 0", "nothing will follow it up"},
		{"order has two payments", "payments", "UPDATE payments SET order_no = 'same'", "another live or paid payment"},
		{"payment is deleted", "payments", "DELETE FROM payments WHERE " + sale, "has refunds but does not exist"},
		{"payment's key is deleted", "idempotency_keys", "DELETE FROM idempotency_keys WHERE object_id LIKE 'pay%'", "key is missing"},
		{"refund's key is deleted", "idempotency_keys", "DELETE FROM idempotency_keys WHERE object_id LIKE 'ref%'", "key is missing"},
		{"transfer's key is deleted", "idempotency_keys", "DELETE FROM idempotency_keys WHERE object_id LIKE 'trf%'", "key is missing"},
		{"open payment is deleted", "payments", "DELETE FROM payments WHERE status = 'processing'", "has records or a key, but does not exist"},
		{"transfer is redirected", "transfers", "UPDATE transfers SET to_user = 'eve'", "received by another user"},
	}
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 110)
		c.ok(errors.Join(
			c.transfer(as("ann"), "bob", 5), c.hold(as("ann"), "room", 30), c.hold(as("ann"), "car", 10),
			errorOf(c.ConfirmHold(as("ann"), "car", payments.ConfirmRequest{})), c.refund(as("cat"), c.pay("cat", 500), 40),
		))
		for _, m := range []move{losesAnswer, declines} {
			c.bank.always(m)
			c.pay("cat", 7)
		}
		db := c.sql()
		for _, tt := range tests {
			equal(t, "faults before "+tt.name, c.faults(), nil)
			_, err := db.Exec("CREATE TABLE saved AS SELECT * FROM " + tt.table + "; " + tt.statement)
			c.ok(err)
			if faults := c.faults(); !slices.ContainsFunc(faults, func(fault string) bool { return strings.Contains(fault, tt.want) }) {
				t.Errorf("%s: got %q, want one with %q", tt.name, faults, tt.want)
			}
			_, err = db.Exec(strings.ReplaceAll("DELETE FROM ?; INSERT INTO ? SELECT * FROM saved; DROP TABLE saved", "?", tt.table))
			c.ok(err)
		}
	})
}

func TestVerifyFindsNoFaultUnderWrites(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 1000)
		var writing sync.WaitGroup
		defer writing.Wait()
		var done atomic.Bool
		writing.Go(func() {
			defer done.Store(true)
			for range 100 {
				if err := c.transfer(as("ann"), "bob", 1); err != nil {
					t.Error(err)
				}
			}
		})
		for last := false; !last; {
			last = done.Load()
			equal(t, "faults", c.faults(), nil)
		}
	})
}
