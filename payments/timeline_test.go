package payments_test

import (
	"fmt"
	"testing"
	"time"

	"tollgate/internal/id"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

func TestTimelineOfAPaymentThatWasUnknownForAWhile(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.settings.Subscriptions["shop"] = []payments.Subscription{{Endpoint: "main"}}
		c.bank.always(losesAnswer)
		p := c.pay("ann", 500)
		for range 3 {
			c.after(20 * time.Second)
		}
		c.bank.always(behaves)
		c.advance(time.Second)
		_, err := c.QueryPayment(operator, p.ID)
		c.ok(err)
		c.advance(time.Second)
		c.ok(c.refund(as("ann"), p, 200))
		c.pay("ann", 7)

		timeline, err := c.Timeline(operator, p.ID)
		c.ok(err)
		var lines []string
		for _, step := range timeline.Steps {
			lines = append(lines, fmt.Sprint(step.Title, " +", step.Repeats, " ", step.Entry, " ", len(step.Webhooks)))
		}
		equal(t, "steps", lines, []string{
			"Payment of 5.00 EUR by card +0 [] 0", "Risk check: passed +0 [] 0", "Routed to first +0 [] 0", "Sent to first: unknown +0 [] 0",
			"Asked first: unknown +2 [] 0", "olga: query +0 [] 0", "Asked first: succeeded +0 [] 0",
			"payment.succeeded +0 [{channel:first -500} {merchant:shop 500}] 1",
			"refund.processing +0 [] 1", "Sent to first, about a refund: succeeded +0 [] 0",
			"refund.succeeded +0 [{merchant:shop -200} {channel:first 200}] 1",
		})
		equal(t, "refundable", timeline.Refundable, 300)
	})
}

func TestSearch(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		pay := func(merchant, user, orderNo string) string {
			c.advance(time.Millisecond)
			caller, r := as(user), order(100, "card")
			caller.Merchant, r.OrderNo = merchant, orderNo
			p, _, err := c.Pay(caller, lifecycle.ForOrder, r)
			c.ok(err)
			return p.ID
		}
		first, rivals, odd := pay("shop", "ann", "42"), pay("rival", "bob", "42"), pay("shop", "42", "42")
		refund, _, err := c.Refund(as("ann"), first, payments.RefundRequest{Amount: 1})
		c.ok(err)
		lookalike := id.Payment.New(3, 1)
		named := pay("shop", "ann", lookalike)
		c.bank.always(losesAnswer)
		unknown := pay("shop", "cat", "43")
		find := func(text string, processing bool, page store.Page) (ids []string) {
			found, err := c.Search(operator, text, processing, page)
			c.ok(err)
			for _, p := range found {
				ids = append(ids, p.ID)
			}
			return ids
		}
		for text, want := range map[string][]string{
			first: {first}, id.Reference(first, 1): {first}, refund.ID: {first}, id.Reference(refund.ID, 0): {first}, lookalike: {named},
			"42": {odd, rivals, first}, "ann": {named, first}, "4": nil, "4%": nil, "": {unknown, named, odd, rivals, first},
		} {
			equal(t, text, find(text, false, store.Page{Limit: 10}), want)
		}
		equal(t, "pasted with spaces", find(" 42 ", false, store.Page{Limit: 10}), []string{odd, rivals, first})
		equal(t, "a later page", find("42", false, store.Page{Before: odd, Limit: 1}), []string{rivals})
		equal(t, "the unknown", find("", true, store.Page{Limit: 10}), []string{unknown})
	})
}
