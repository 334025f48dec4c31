package payments_test

import (
	"math"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments"
)

func (c *cell) backlog() payments.Backlog {
	c.t.Helper()
	all, err := c.Backlog()
	c.ok(err)
	here, err := c.BacklogHere()
	c.ok(err)
	equal(c.t, "the only cell's backlog", here, all)
	return all
}

func TestBacklogHoldsWhatIsUnfinished(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		paid := c.pay("ann", 1000)
		c.bank.always(asksPayer)
		c.pay("ann", 7) // It waits for its payer, which is no doubt of ours.
		late := c.pay("bob", 50)
		c.bank.always(behaves)
		_, err := c.ClosePayment(operator, late.ID)
		c.ok(err)
		equal(t, "payments at rest", c.backlog().Payments, payments.Pile{})

		c.bank.always(losesAnswer)
		first, began := c.pay("cat", 100), clock.At(c.now())
		c.advance(time.Millisecond)
		c.pay("dan", 20)
		c.ok(c.refund(as("ann"), paid, 300))
		c.bank.callBack(c.bank.items[id.Reference(late.ID, 1)], channels.Succeeded)
		b, unknown := c.backlog(), payments.Pile{Count: 2, Value: payments.Amounts{"EUR": 120}, Oldest: began, OldestID: first.ID}
		equal(t, "payments", b.Payments, unknown)
		equal(t, "by channel", b.PaymentsByChannel, map[string]payments.Pile{"first": unknown})
		equal(t, "refunds, with that of the surplus", b.Refunds.Value, payments.Amounts{"EUR": 350})
		equal(t, "surplus", b.Surplus, payments.Amounts{"EUR": 50})

		c.bank.always(behaves)
		c.after(time.Minute)
		b = c.backlog()
		equal(t, "what is left", b.Payments.Count+b.Refunds.Count+len(b.Surplus)+len(b.PaymentsByChannel), 0)
	})
}

func TestBacklogCountsWebhooksOfItsOwnPartitionsAndReusesALargeCount(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.damaged = true
		db, began := c.sql(), clock.At(c.now())
		exec := func(statement string, args ...any) {
			_, err := db.Exec(statement, args...)
			c.ok(err)
		}
		add := func(partition int, merchant, state string, due int) string {
			made := id.Delivery.New(partition, clock.At(c.now()))
			exec("INSERT INTO deliveries VALUES ($1, $2, '', $3, 'main', $4, 0, '', $5)", made, partition, merchant, state, due)
			c.advance(time.Second)
			return made
		}
		oldest, dead := add(1, "shop", "pending", 9), add(1, "rival", "dead", 0)
		add(2, "shop", "pending", 1)
		add(2, "shop", "delivered", 0)
		b := c.backlog()
		equal(t, "waiting", b.Webhooks, map[string]payments.Pile{"shop": {Count: 2, Oldest: began, OldestID: oldest}})
		equal(t, "dead", b.DeadLetters, map[string]payments.Pile{"rival": {Count: 1, Oldest: began.Add(time.Second), OldestID: dead}})

		exec("UPDATE partitions SET owner = 'cell-1' WHERE partition = 2")
		here := func() payments.Backlog {
			b, err := c.BacklogHere()
			c.ok(err)
			return b
		}
		equal(t, "waiting, once a partition has left", here().Webhooks["shop"].Count, 1)

		exec(`WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9999)
			INSERT INTO deliveries SELECT 'dlv_z' || n, 1, '', 'shop', 'main', 'pending', 0, '', 1 FROM numbers`)
		equal(t, "a large backlog", here().Webhooks["shop"].Count, 10_000)
		exec("DELETE FROM deliveries WHERE id = 'dlv_z1'")
		equal(t, "at once", here().Webhooks["shop"].Count, 10_000)
		c.advance(time.Second)
		equal(t, "a second later", here().Webhooks["shop"].Count, 9999)

		exec(`INSERT INTO transfers VALUES ('trf_1', 1, 'shop', 'ann', 'bob', $1, 'EUR', 0, '', '', 0, 'processing', '', 1, 1),
			('trf_2', 1, 'shop', 'ann', 'bob', 5, 'EUR', 0, '', '', 0, 'processing', '', 1, 1)`, int64(math.MaxInt64))
		c.advance(time.Second)
		equal(t, "a sum past 64 bits", here().Transfers.Value, payments.Amounts{"EUR": math.MaxInt64})
	})
}
