package payments

import (
	"fmt"
	"io"
	"maps"
	"time"

	"tollgate/internal/clock"
)

// scrapePatience is how long a scrape waits for the backlog. It must still answer when the database hangs.
const scrapePatience = time.Second

// WriteMetrics writes the cell's backlog, pools and queues in Prometheus's text format.
func (c *Core) WriteMetrics(w io.Writer) {
	c.store.WriteMetrics(w)
	g, settings := gauges{w, c.store.Cell()}, c.settings.Load()

	// Each thing in the config has its series from the start, so that its first rise shows as one.
	channels, currencies, merchants := map[string]Pile{}, Amounts{}, map[string]Pile{}
	for _, channel := range settings.Channels.All() {
		channels[channel.Name] = Pile{}
		for _, currency := range channel.Currencies {
			currencies[currency] = 0
		}
		for _, result := range callbackResults {
			callbackCounter(channel.Name, result)
		}
		for kind, l := range map[string]lane{"payment": {channel: channel.Name}, "refund": {channel: channel.Name, refunds: true}} {
			g.write("polls_in_flight", label("channel", channel.Name)+label("kind", kind), c.underWay(l).Load())
		}
	}
	for merchant := range settings.Subscriptions {
		merchants[merchant] = Pile{}
	}
	g.write("polls_limit", "", maxPolls)

	select {
	case <-c.backlogs.here.scrapes.DoChan("", func() (any, error) { return c.BacklogHere() }):
	case <-time.After(scrapePatience):
	}
	b := c.backlogs.here.Load()
	if b == nil {
		g.write("backlog_counted_timestamp_seconds", "", 0)
		return
	}
	g.write("backlog_counted_timestamp_seconds", "", b.At.Std().Unix())
	g.pile("unknown_refunds", "", b.Refunds, b.At)
	g.pile("crossing_transfers", "", b.Transfers, b.At)
	g.piles("unknown_payments", "channel", withZeros(channels, b.PaymentsByChannel), b.At)
	g.piles("waiting_webhooks", "merchant", withZeros(merchants, b.Webhooks), b.At)
	g.piles("dead_letters", "merchant", withZeros(merchants, b.DeadLetters), b.At)
	for name, amounts := range map[string]Amounts{
		"unknown_payments": b.Payments.Value, "unknown_refunds": b.Refunds.Value, "crossing_transfers": b.Transfers.Value, "surplus": b.Surplus,
	} {
		for currency, amount := range withZeros(currencies, amounts) {
			g.write(name+"_minor_units", label("currency", currency), amount)
		}
	}
}

func withZeros[Map ~map[string]V, V any](zeros, values Map) Map {
	all := maps.Clone(zeros)
	maps.Copy(all, values)
	return all
}

// gauges writes one cell's series. Their labels are names that the config has or once had, and ISO's currencies.
type gauges struct {
	w    io.Writer
	cell string
}

func label(name, value string) string { return fmt.Sprintf(",%s=%q", name, value) }

func (g gauges) write(name, labels string, value int64) {
	fmt.Fprintf(g.w, "tollgate_%s{cell=%q%s} %d\n", name, g.cell, labels, value)
}

func (g gauges) pile(name, labels string, p Pile, now clock.Time) {
	var age int64
	if p.Oldest != 0 {
		age = int64(max(0, now-p.Oldest)) / 1000
	}
	g.write(name, labels, int64(p.Count))
	g.write(name+"_oldest_seconds", labels, age)
}

func (g gauges) piles(name, by string, piles map[string]Pile, now clock.Time) {
	for key, p := range piles {
		g.pile(name, label(by, key), p, now)
	}
}
