package payments_test

import (
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/payments/lifecycle"
)

func TestDailyCap(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.advance(c.now().Truncate(24 * time.Hour).Add(25 * time.Hour).Sub(c.now())) // Well inside a day.
		c.configure(func(first, second *channels.Config) {
			first.DailyCap, second.DailyCap = map[string]int64{"EUR": 1000}, map[string]int64{"EUR": 100}
		})
		for _, step := range []struct {
			name    string
			bank    move
			amount  int64
			channel string
		}{
			{"a decline gives its part back", declines, 900, "first"},
			{"a refusal too, as the payment moves on", refuses, 100, "second"},
			{"an unknown outcome keeps its part", losesAnswer, 600, "first"},
			{"so does a success", behaves, 350, "first"},
			{"what does not fit spills", behaves, 60, "second"},
			{"what fits exactly does not", behaves, 50, "first"},
		} {
			c.bank.always(step.bank)
			equal(t, step.name, c.pay("ann", step.amount).Channel(), step.channel)
		}

		c.ok(c.books.Close())
		c.open()
		equal(t, "after a restart", code(errorOf(c.Pay(as("bob"), lifecycle.ForOrder, order(41, "card")))), "no_channel")
		methods, err := c.Methods(as("bob"), 41, "EUR")
		c.ok(err)
		equal(t, "methods", methods, nil)

		c.advance(24 * time.Hour)
		instances := c.instances()
		equal(t, "a rush on the next day", together(40, func(i int) error {
			return errorOf(instances[i%2].Pay(as(string(rune('a'+i))), lifecycle.ForOrder, order(100, "card")))
		}), map[string]int{"ok": 11, "no_channel": 29})
	})
}

func TestAmountsAreNeverRounded(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.configure(func(first, second *channels.Config) {
			first.Units, second.Currencies = channels.Units{"EUR": {Decimals: 0}}, []string{"USD"}
		})
		equal(t, "cents, at a channel of whole euros", code(errorOf(c.Pay(as("ann"), lifecycle.ForOrder, order(250, "card")))), "no_channel")
		p := c.pay("ann", 300)
		equal(t, "status", p.Status, lifecycle.Succeeded)
		for _, it := range c.bank.items {
			equal(t, "the amount that the channel got", it.amount, 3)
		}
		equal(t, "a refund of cents", code(c.refund(as("ann"), p, 150)), "no_channel")
		c.ok(c.refund(as("ann"), p, 100))
		c.wantBalance("", 200, 0)
	})
}

func TestOpenBreakerStopsOnlyNewCharges(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.configure(func(first, second *channels.Config) {
			first.Breaker.MinCalls, first.Breaker.OpenFor, second.Currencies = 2, time.Hour, []string{"USD"}
		})
		paid := c.pay("ann", 100)
		c.bank.always(losesAnswer)
		unknown := c.pay("ann", 10)
		equal(t, "attempts after a lost answer", len(unknown.Attempts), 1)

		c.bank.always(behaves)
		caller, r := as("bob"), order(5, "card")
		equal(t, "a new charge", code(errorOf(c.Pay(caller, lifecycle.ForOrder, r))), "unavailable")
		c.ok(c.refund(as("ann"), paid, 30))
		c.after(time.Minute)
		equal(t, "the unknown payment", c.reload(unknown).Status, lifecycle.Succeeded)
		c.wantBalance("", 80, 0)

		c.advance(time.Hour)
		equal(t, "the same key, once there is a probe", code(errorOf(c.Pay(caller, lifecycle.ForOrder, r))), "ok")
	})
}
