package payments_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/link"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

func (c *cell) chargeOf(p *lifecycle.Payment) *item {
	return c.bank.items[id.Reference(p.ID, len(p.Attempts))]
}

func TestTwoRefundsOfSixtyOnAHundred(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		on := c.instances()
		for _, m := range []move{behaves, takesItsTime, losesAnswer} {
			for range 5 {
				c.bank.always(behaves)
				p := c.pay("ann", 100)
				c.bank.always(m)
				got := together(2, func(i int) error { return on[i].refund(as("ann"), p, 60) })
				equal(t, "results when the bank "+string(m), got, map[string]int{"ok": 1, "refund_exceeds_payment": 1})
				equal(t, "refunds at the bank", len(c.chargeOf(p).refunds), 1)
			}
		}
		c.wantBalance("", 1500-5*60, 0)
	})
}

func TestSimultaneousPaymentsChargeOnce(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		on, caller, request := c.instances(), as("ann"), order(100, "card")
		got := together(20, func(i int) error { return errorOf(on[i%2].Pay(caller, lifecycle.ForOrder, request)) })
		equal(t, "results under one key", got, map[string]int{"ok": 20})

		request = order(10, "card")
		got = together(20, func(i int) error { return errorOf(on[i%2].Pay(as("ann"), lifecycle.ForOrder, request)) })
		equal(t, "results for one order", [2]int{got["ok"], got["order_in_progress"] + got["order_already_paid"]}, [2]int{1, 19})
		equal(t, "calls to the bank", len(c.bank.said), 2)
		c.wantBalance("", 110, 0)
	})
}

func TestRefusalAfterAPollHasSentAgainGoesToNoOtherChannel(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.bank.always(refuses)
		c.bank.during = func() { // The sender is paused with the refusal in hand.
			c.bank.pick = func(_ *item, moves []move) move {
				if slices.Contains(moves, declines) { // A send.
					return losesAnswer
				}
				return behaves
			}
			c.after(time.Minute)
		}
		p := c.pay("ann", 100)
		equal(t, "status", p.Status, lifecycle.Processing)
		c.after(time.Minute)
		equal(t, "charges at the bank", len(c.bank.items), 1)
		c.wantBalance("", 100, 0)
	})
}

func TestSilenceNeverFailsAPayment(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.bank.always(losesAnswer)
		p := c.pay("ann", 100)
		for range 20 {
			c.after(24 * time.Hour)
		}
		equal(t, "status", c.reload(p).Status, lifecycle.Processing)
		c.bank.always(behaves)
		c.after(5 * time.Minute)
		c.wantBalance("", 100, 0)
	})
}

func TestAnswerThatIsNeverSavedIsAskedForAgain(t *testing.T) {
	for name, mishap := range map[string]func(*cell){
		"the instance stops with it in hand": func(c *cell) { _ = c.books.Close() },
		"the adapter panics":                 func(*cell) { panic("careless") },
	} {
		t.Run(name, func(t *testing.T) {
			onEachDatabase(t, func(t *testing.T, c *cell) {
				suffer := func(call func()) {
					c.bank.during = func() { mishap(c) }
					call()
					c.ok(c.books.Close())
					c.open()
					c.after(time.Minute)
				}
				var p *lifecycle.Payment
				suffer(func() { p = c.pay("ann", 100) })
				equal(t, "status first given", p.Status, lifecycle.Processing)
				suffer(func() { c.ok(c.refund(as("ann"), p, 30)) })
				equal(t, "charges and refunds at the bank", len(c.bank.items), 2)
				c.wantBalance("", 70, 0)
			})
		})
	}
}

// An error would have the caller resend, and the key that would stop a second charge is lost with the row.
func TestWhatAFailoverForgetsDuringItsCallIsAnsweredAndBecomesACase(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.damaged = true
		db, paid := c.sql(), c.pay("ann", 100)
		forget := func(table string) {
			c.bank.during = func() {
				_, err := db.Exec("DELETE FROM " + table + " WHERE status = 'processing'")
				c.ok(err)
			}
		}
		forget("payments")
		equal(t, "the payment's status", c.pay("ann", 50).Status, lifecycle.Processing)
		forget("refunds")
		r, _, err := c.Refund(as("ann"), paid.ID, payments.RefundRequest{Amount: 30})
		c.ok(err)
		equal(t, "the refund's status", r.Status, lifecycle.Processing)
		equal(t, "cases", c.count(db, "cases"), 2)
	})
}

func TestPaidAfterItsCloseWithNoCallback(t *testing.T) {
	for name, closing := range map[string]func(*cell, *lifecycle.Payment, func()){
		"nothing else happens": func(_ *cell, _ *lifecycle.Payment, closeIt func()) { closeIt() },
		"an operator asks at once": func(c *cell, p *lifecycle.Payment, closeIt func()) {
			closeIt()
			_, err := c.QueryPayment(operator, p.ID)
			c.ok(err)
		},
		"a poll from before the close answers after it": func(c *cell, _ *lifecycle.Payment, closeIt func()) {
			c.bank.during = closeIt
			c.after(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachDatabase(t, func(t *testing.T, c *cell) {
				c.bank.always(asksPayer)
				p := c.pay("ann", 100)
				c.bank.always(behaves)
				closing(c, p, func() {
					if closed, err := c.ClosePayment(as("ann"), p.ID); err != nil || closed.Status != lifecycle.Closed {
						t.Errorf("close: got %v, %v", closed, err)
					}
				})
				c.chargeOf(p).become(channels.Succeeded)
				for range 3 {
					c.after(10 * time.Minute)
				}
				equal(t, "refunds at the bank", len(c.chargeOf(p).refunds), 1)
				equal(t, "status", c.reload(p).Status, lifecycle.Closed)
				c.wantBalance("", 0, 0)
			})
		})
	}
}

func TestInstancesShareDuePolls(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		const count = 300 // More than one sweep takes.
		c.bank.always(losesAnswer)
		together(count, func(i int) error {
			return errorOf(c.Pay(as(fmt.Sprint("user", i)), lifecycle.ForOrder, order(1, "card")))
		})
		c.bank.always(behaves)
		c.advance(time.Minute)
		var cores []*payments.Core
		for _, instance := range c.instances() {
			cores = append(cores, payments.New(instance.books, cluster.New(nil, link.Secrets{}), c.settings, quiet, c.now))
		}
		for range 2 {
			equal(t, "sweeps", together(2, func(i int) error {
				defer cores[i].AwaitPolls()
				_, err := cores[i].Sweep()
				return err
			}), map[string]int{"ok": 2})
		}
		equal(t, "sends and queries", len(c.bank.said), 2*count)
		c.wantBalance("", count, 0)
	})
}

func TestRetentionPrunesOnlyWorkingRecords(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.settings.Subscriptions["shop"] = []payments.Subscription{{Endpoint: "up"}, {Endpoint: "down"}}
		db, caller, request := c.sql(), as("ann"), order(100, "card")
		p, _, err := c.Pay(caller, lifecycle.ForOrder, request)
		c.ok(err)
		wrong := c.chargeOf(p).observation(channels.Succeeded)
		wrong.Amount++
		c.bank.post("first", wrong)
		c.bank.post("first", channels.Observation{Outcome: channels.Succeeded, Reference: "someone else's"})
		_, err = db.Exec("UPDATE deliveries SET state = 'delivered', due_at = 0 WHERE endpoint = 'up'")
		c.ok(err)

		const day = 24 * time.Hour
		for _, tt := range []struct {
			wait time.Duration
			want [2]int
		}{{29 * day, [2]int{2, 3}}, {2 * day, [2]int{1, 3}}, {150 * day, [2]int{1, 2}}} {
			c.advance(tt.wait)
			for more := true; more; c.ok(err) {
				more, err = c.Prune()
			}
			equal(t, "deliveries and exchanges", [2]int{c.count(db, "deliveries"), c.count(db, "exchanges")}, tt.want)
		}
		unmatched, err := c.books.Unmatched(store.Page{Limit: 10})
		c.ok(err)
		equal(t, "unmatched exchanges, and pending deliveries", [2]int{len(unmatched), c.count(db, "deliveries WHERE state = 'pending'")}, [2]int{2, 1})
		_, replayed, err := c.Pay(caller, lifecycle.ForOrder, request)
		c.ok(err)
		equal(t, "the key still replays", replayed, true)
	})
}

func TestCardNumbersAreRefusedUnsent(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		for token, refused := range map[string]bool{
			"4242424242424242": true, "4242 4242 4242 4242": true, "3782-822463-10005": true, "2223003122003222": true,
			"4242424242424243": false, "tok_4242424242424242": false,
		} {
			request, before := order(100, "card"), len(c.bank.said)
			request.PaymentToken = token
			err := errorOf(c.Pay(as("ann"), lifecycle.ForOrder, request))
			equal(t, token+": refused, and unsent", [2]bool{err != nil, len(c.bank.said) == before}, [2]bool{refused, refused})
		}
	})
}
