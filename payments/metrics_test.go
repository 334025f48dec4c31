package payments_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/internal/series"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
)

// metrics returns each sample by its name and labels, with no prefix and no quotes.
func (c *cell) metrics() map[string]float64 {
	var page strings.Builder
	series.Write(&page, c.WriteMetrics)
	samples := map[string]float64{}
	for _, line := range regexp.MustCompile(`(?m)^tollgate_(\S+) (\S+)$`).FindAllStringSubmatch(page.String(), -1) {
		value, err := strconv.ParseFloat(line[2], 64)
		c.ok(err)
		samples[strings.ReplaceAll(line[1], `"`, "")] = value
	}
	return samples
}

// wantRises checks how the samples whose names fit a pattern have changed. The counters are the whole process's.
func (c *cell) wantRises(before map[string]float64, pattern string, want map[string]int) {
	c.t.Helper()
	rises := map[string]int{}
	for name, value := range c.metrics() {
		if rise := int(value - before[name] + 0.5); rise != 0 && regexp.MustCompile(pattern).MatchString(name) {
			rises[name] = rise
		}
	}
	equal(c.t, "rises", rises, want)
}

// newNamedCell has channels that no other test's cell has, so that its counters are its own.
func newNamedCell(t *testing.T, name string) *cell {
	c := newCell(t, t.TempDir()+"/cell.db")
	c.configure(func(_, second *channels.Config) { second.Name, second.Methods = name, []string{name} })
	return c
}

func (c *cell) payBy(method string, m move) (*lifecycle.Payment, *item) {
	c.bank.always(m)
	p, _, err := c.Pay(as("ann"), lifecycle.ForOrder, order(100, method))
	c.ok(err)
	it := c.bank.items[id.Reference(p.ID, 1)]
	it.channel = method
	return p, it
}

func TestEachOutcomeIsCountedOnce(t *testing.T) {
	c := newNamedCell(t, "outcomes")
	before := c.metrics()
	paid, charge := c.payBy("outcomes", behaves)
	c.bank.callBack(charge, channels.Succeeded)
	c.ok(c.refund(as("ann"), paid, 10))
	c.payBy("outcomes", declines)
	c.payBy("outcomes", isUnreachable)
	abandoned, _ := c.payBy("outcomes", asksPayer)
	_, err := c.ClosePayment(operator, abandoned.ID)
	c.ok(err)
	c.payBy("outcomes", losesAnswer)

	c.advance(90 * time.Second)
	now := c.metrics()
	equal(t, "unknown payments", now["unknown_payments{cell=cell-0,channel=outcomes}"], 1)
	equal(t, "their age", now["unknown_payments_oldest_seconds{cell=cell-0,channel=outcomes}"], 90)
	equal(t, "their value", now["unknown_payments_minor_units{cell=cell-0,currency=EUR}"], 100)

	c.bank.always(behaves)
	c.after(time.Second)
	c.wantRises(before, "outcomes_total.*channel=outcomes", map[string]int{
		"payment_outcomes_total{merchant=shop,channel=outcomes,method=outcomes,outcome=succeeded}":   2,
		"payment_outcomes_total{merchant=shop,channel=outcomes,method=outcomes,outcome=failed}":      1,
		"payment_outcomes_total{merchant=shop,channel=outcomes,method=outcomes,outcome=unavailable}": 1,
		"payment_outcomes_total{merchant=shop,channel=outcomes,method=outcomes,outcome=closed}":      1,
		"refund_outcomes_total{merchant=shop,channel=outcomes,outcome=succeeded}":                    1,
	})
}

func TestWalletOutcomesAreCountedButNotTheirReplays(t *testing.T) {
	c := newCell(t, t.TempDir()+"/cell.db")
	c.settings.Subscriptions["counted"] = nil
	caller := func(key string) *payments.Caller {
		return &payments.Caller{Merchant: "counted", User: "ann", IdempotencyKey: key}
	}
	c.ok(errorOf(c.Pay(caller("in"), lifecycle.ForTopup, order(100, "card"))))
	before, r := c.metrics(), order(30, "balance")
	for range 2 {
		p, _, err := c.Pay(caller("out"), lifecycle.ForOrder, r)
		c.ok(err)
		c.ok(c.refund(caller("back"), p, 5))
	}
	c.wantRises(before, "merchant=counted", map[string]int{
		"payment_outcomes_total{merchant=counted,channel=,method=balance,outcome=succeeded}": 1,
		"refund_outcomes_total{merchant=counted,channel=,outcome=succeeded}":                 1,
	})
}

func TestCallbacksAreCountedByWhatTheyAdd(t *testing.T) {
	c := newNamedCell(t, "calling")
	before := c.metrics()
	_, answered := c.payBy("calling", behaves)
	_, scanned := c.payBy("calling", asksPayer)
	c.advance(3 * time.Second)
	c.bank.callBack(answered, channels.Succeeded)
	c.advance(4 * time.Second)
	for _, outcome := range []channels.Outcome{channels.Succeeded, channels.Succeeded, channels.Pending} {
		c.bank.callBack(scanned, outcome)
	}
	c.bank.callBack(answered, channels.Succeeded)
	c.bank.post("calling", channels.Observation{Outcome: channels.Succeeded, Reference: "theirs"})
	c.bank.post("calling", channels.Observation{Outcome: channels.Unrelated})
	_, err := c.Callback(new(payments.Caller), "calling", nil, []byte("forged"))
	equal(t, "a forgery", code(err), "invalid_signature")
	c.wantRises(before, "^callback(s_total|_delay_seconds_sum).channel=calling", map[string]int{
		"callbacks_total{channel=calling,result=confirmation}":            1,
		"callback_delay_seconds_sum{channel=calling,result=confirmation}": 3,
		"callbacks_total{channel=calling,result=news}":                    1,
		"callback_delay_seconds_sum{channel=calling,result=news}":         7,
		"callbacks_total{channel=calling,result=duplicate}":               2,
		"callbacks_total{channel=calling,result=stale}":                   1,
		"callbacks_total{channel=calling,result=unmatched}":               1,
		"callbacks_total{channel=calling,result=unrelated}":               1,
		"callbacks_total{channel=calling,result=refused}":                 1,
	})
}

func TestMetricsKeepTheLastBacklogWhenTheDatabaseIsGone(t *testing.T) {
	c := newCell(t, t.TempDir()+"/cell.db")
	c.payBy("card", losesAnswer)
	const counted = "backlog_counted_timestamp_seconds{cell=cell-0}"
	last := c.metrics()[counted]
	equal(t, "when it was counted", last, float64(c.now().Unix()))
	c.ok(c.books.Close())
	c.advance(time.Hour)
	equal(t, "when it was last counted", c.metrics()[counted], last)
	equal(t, "unknown payments", c.metrics()["unknown_payments{cell=cell-0,channel=first}"], 1)
}
