package payments_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/testkit"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
)

// A hung channel answers no query until it is let go.
type hung struct {
	channels.Adapter
	asked atomic.Int64
	letGo chan struct{}
}

func (h *hung) Query(ctx context.Context, charge *channels.Charge) channels.Observation {
	h.asked.Add(1)
	<-h.letGo
	return h.Adapter.Query(ctx, charge)
}

func TestHungChannelDelaysNoOther(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		first, second := c.settings.Channels.Named("first"), c.settings.Channels.Named("second")
		stuck := &hung{Adapter: first.Adapter, letGo: make(chan struct{})}
		first.Adapter, second.Methods = stuck, []string{"wire"}
		defer c.AwaitPolls()
		defer close(stuck.letGo)
		c.bank.always(losesAnswer)
		together(600, func(int) error { return errorOf(c.Pay(as("ann"), lifecycle.ForOrder, order(1, "card"))) })
		c.advance(time.Second)
		healthy, _, err := c.Pay(as("bob"), lifecycle.ForOrder, order(1, "wire"))
		c.ok(err)

		c.bank.always(behaves)
		c.advance(time.Second)
		for more := true; more; {
			more, err = c.Sweep()
			c.ok(err)
		}
		testkit.Eventually(t, "the other channel's payment is settled", func() bool { return c.reload(healthy).Status == lifecycle.Succeeded })
		testkit.Eventually(t, "the hung channel has all its places, and no more", func() bool { return stuck.asked.Load() == 256 })
	})
}

func TestRefundThatNeverArrivedFailsWhenRefused(t *testing.T) {
	onEachDatabase(t, func(_ *testing.T, c *cell) {
		topUp := c.topUp("ann", 100)
		for firstSend, held := range map[move]int64{isUnreachable: 0, losesRequest: 10} { // A lost one may yet arrive.
			before := c.balance("ann", "EUR")
			c.bank.always(firstSend)
			c.ok(c.refund(as("ann"), topUp, 10))
			c.bank.always(refuses)
			c.after(time.Minute)
			c.wantBalance("ann", before[0]-held, before[1]+held)
		}
	})
}

func TestTopUpPaysForNoOrder(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		r := order(100, "card")
		topUp, _, err := c.Pay(as("ann"), lifecycle.ForTopup, r)
		c.ok(err)
		equal(t, "the top-up's order", topUp.OrderNo, payments.TopupPrefix+r.OrderNo)
		c.ok(errorOf(c.Pay(as("ann"), lifecycle.ForOrder, r)))
	})
}
