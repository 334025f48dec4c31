package payments_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"tollgate/internal/testkit"
	"tollgate/payments"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

func TestSixHoldsOnMoneyForFive(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 5000)
		on := c.instances()
		for range 2 { // The repeats find the same.
			got := together(6, func(i int) error { return on[i%2].hold(as("ann"), fmt.Sprint("seat ", i), 1000) })
			equal(t, "results", got, map[string]int{"ok": 5, "insufficient_funds": 1})
			c.wantBalance("ann", 0, 5000)
		}
	})
}

func TestTwoHundredWritersToOneMerchant(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		const users = 20
		user := func(i int) string { return fmt.Sprint("user", i%users) }
		for i := range users {
			c.topUp(user(i), 1000)
		}
		on := c.instances()
		got := together(200, func(i int) error {
			c, me, name := on[i/users%2], user(i), fmt.Sprint("hold ", i) // Each wallet is written by both instances.
			return errors.Join(
				c.spend(as(me), 7), errorOf(c.Pay(as(me), lifecycle.ForOrder, order(100, "card"))),
				c.transfer(as(me), user(i+1), 5), c.transfer(as(user(i+1)), me, 3),
				c.hold(as(me), name, 11), errorOf(c.ConfirmHold(as(me), name, payments.ConfirmRequest{})),
			)
		})
		equal(t, "results", got, map[string]int{"ok": 200})
		c.wantBalance("", 200*(7+100+11), 0)
		for i := range users {
			c.wantBalance(user(i), 1000-200/users*(7+11), 0)
		}
	})
}

func TestRefusedAndRepeatedCallsMoveNothing(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 100)
		paid, sent, refunded, turnedDown, tooMuch := c.pay("ann", 50), as("ann"), as("ann"), as("ann"), order(500, "balance")
		c.ok(errors.Join(c.transfer(sent, "bob", 10), c.refund(refunded, paid, 5), c.hold(as("ann"), "room", 20), errorOf(c.CancelHold(as("ann"), "overtaken"))))
		equal(t, "overspending", code(errorOf(c.Pay(turnedDown, lifecycle.ForOrder, tooMuch))), "insufficient_funds")
		equal(t, "overholding", code(c.hold(as("ann"), "suite", 500)), "insufficient_funds")
		c.topUp("ann", 1000)
		again, yen := order(50, "balance"), order(50, "card")
		again.OrderNo, yen.Currency = paid.OrderNo, "JPY"
		confirm := func(name string, amount int64) error {
			return errorOf(c.ConfirmHold(as("ann"), name, payments.ConfirmRequest{Amount: payments.OptionalAmount{Given: true, Value: amount}}))
		}

		db := c.sql()
		records := c.count(db, "journal")
		for _, tt := range []struct {
			name string
			err  error
			want string
		}{
			{"transfer is retried", c.transfer(sent, "bob", 10), "ok"},
			{"refund is retried", c.refund(refunded, paid, 5), "ok"},
			{"refund is retried by the server, with no user", c.refund(&payments.Caller{Merchant: "shop", IdempotencyKey: refunded.IdempotencyKey}, paid, 5), "ok"},
			{"try is retried", c.hold(as("ann"), "room", 20), "ok"},
			{"key comes back with another amount", c.transfer(sent, "bob", 11), "idempotency_key_reused"},
			{"key comes back on another call", c.spend(sent, 10), "idempotency_key_reused"},
			{"hold's name comes back with another amount", c.hold(as("ann"), "room", 21), "idempotency_key_reused"},
			{"key is left out", c.spend(&payments.Caller{Merchant: "shop", User: "ann"}, 1), "idempotency_key_required"},
			{"refused payment is retried after a top-up", errorOf(c.Pay(turnedDown, lifecycle.ForOrder, tooMuch)), "insufficient_funds"},
			{"refused try is retried after a top-up", c.hold(as("ann"), "suite", 500), "insufficient_funds"},
			{"try arrives after its cancel", c.hold(as("ann"), "overtaken", 1), "invalid_state"},
			{"confirm arrives with no try", confirm("nothing", 1), "not_found"},
			{"confirm asks for more than is held", confirm("room", 21), "invalid_request"},
			{"confirm asks for nothing", confirm("room", 0), "invalid_request"},
			{"order is paid a second time", errorOf(c.Pay(as("ann"), lifecycle.ForOrder, again)), "order_already_paid"},
			{"no channel takes the currency", errorOf(c.Pay(as("ann"), lifecycle.ForOrder, yen)), "no_channel"},
			{"wallet tops itself up", errorOf(c.Pay(as("ann"), lifecycle.ForTopup, order(1, "balance"))), "invalid_request"},
			{"transfer would need held money", c.transfer(as("ann"), "bob", 1071), "insufficient_funds"},
			{"transfer is negative", c.transfer(as("ann"), "bob", -1), "invalid_request"},
			{"transfer is to its sender", c.transfer(as("ann"), "ann", 1), "invalid_request"},
			{"refund is negative", c.refund(as("ann"), paid, -1), "invalid_request"},
			{"refund is more than is left", c.refund(as("ann"), paid, 46), "refund_exceeds_payment"},
		} {
			equal(t, tt.name, code(tt.err), tt.want)
		}
		equal(t, "journal records", c.count(db, "journal"), records)
		c.wantBalance("ann", 1070, 20)
		c.wantBalance("bob", 10, 0)
		c.wantBalance("", 45, 0)
	})
}

func TestTopUpIsSpentOrRefundedNeverBoth(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		topUp := c.topUp("ann", 100)
		c.ok(c.spend(as("ann"), 70))
		equal(t, "refund of spent money", code(c.refund(as("ann"), topUp, 31)), "insufficient_funds")

		c.bank.always(losesAnswer)
		c.ok(c.refund(as("ann"), topUp, 30))
		c.wantBalance("ann", 0, 30)
		equal(t, "spending money that is being refunded", code(c.spend(as("ann"), 1)), "insufficient_funds")
		c.bank.always(behaves)
		c.after(time.Minute)
		c.wantBalance("ann", 0, 0)
		equal(t, "refunded", c.reload(topUp).Refunded, 30)
	})
}

func TestMerchantsAndUsersAreApart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		p := c.topUp("ann", 100)
		c.ok(c.hold(as("ann"), "room", 10))
		r, _, err := c.Refund(as("ann"), p.ID, payments.RefundRequest{Amount: 10})
		c.ok(err)
		key := as("ann")
		sent, _, err := c.Transfer(key, payments.TransferRequest{ToUser: "cat", Amount: 10, Currency: "EUR"})
		c.ok(err)
		failure := func(_ any, err error) error { return err }

		for _, stranger := range []payments.Caller{{Merchant: "rival", User: "ann"}, {Merchant: "rival"}, {Merchant: "shop", User: "bob"}} {
			stranger.IdempotencyKey = key.IdempotencyKey
			for call, err := range map[string]error{
				"read payment":  failure(c.Payment(&stranger, p.ID)),
				"close payment": failure(c.ClosePayment(&stranger, p.ID)),
				"refund":        c.refund(&stranger, p, 1),
				"read refund":   failure(c.FindRefund(&stranger, r.ID)),
				"read transfer": failure(c.FindTransfer(&stranger, sent.ID)),
				"read hold":     failure(c.FindHold(&stranger, "room")),
				"confirm hold":  errorOf(c.ConfirmHold(&stranger, "room", payments.ConfirmRequest{})),
			} {
				equal(t, fmt.Sprint(call, " as ", stranger), code(err), "not_found")
			}
			listed, err := c.Payments(&stranger, "", store.Page{Limit: 10})
			balances, balancesErr := c.Balances(&stranger)
			c.ok(errors.Join(err, balancesErr))
			equal(t, "payments and balances seen", len(listed)+len(balances), 0)
			if stranger.User != "" {
				equal(t, "transfer under ann's key", code(c.transfer(&stranger, "cat", 10)), "insufficient_funds")
				stranger.IdempotencyKey = "another"
				equal(t, "spending", code(c.spend(&stranger, 1)), "insufficient_funds")
				equal(t, "holding", code(c.hold(&stranger, "room", 10)), "insufficient_funds")
			}
		}
		c.wantBalance("ann", 70, 10)
	})
}

func TestFrozenAndClosedWallets(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		set := func(state ledger.WalletState) error {
			_, err := c.SetWalletState(operator, "shop", "ann", payments.StateRequest{State: state, Reason: "court order"})
			return err
		}
		topUp := c.topUp("ann", 100)
		c.topUp("bob", 100)
		c.ok(errors.Join(c.hold(as("ann"), "room", 10), set(ledger.Frozen)))
		for _, err := range []error{
			c.spend(as("ann"), 1), c.transfer(as("ann"), "bob", 1), c.hold(as("ann"), "car", 1), c.refund(as("ann"), topUp, 1), set(ledger.Closed),
		} {
			equal(t, "taking from a frozen wallet, or closing a full one", code(err), "invalid_state")
		}
		c.ok(errors.Join(c.transfer(as("bob"), "ann", 5), errorOf(c.ConfirmHold(as("ann"), "room", payments.ConfirmRequest{}))))
		c.wantBalance("ann", 95, 0)
		for _, name := range []string{"olga", "oscar"} { // The second repeats a colleague's refund.
			c.ok(c.refund(&payments.Caller{Operator: name, IdempotencyKey: "stolen card"}, topUp, 5))
		}
		c.wantBalance("ann", 90, 0)
		equal(t, "spending after an operator's refund", code(c.spend(as("ann"), 1)), "invalid_state")

		c.ok(set(ledger.Open))
		last, _, err := c.Pay(as("ann"), lifecycle.ForOrder, order(90, "balance"))
		c.ok(errors.Join(err, set(ledger.Closed)))
		for _, err := range []error{
			c.transfer(as("bob"), "ann", 1), errorOf(c.Pay(as("ann"), lifecycle.ForTopup, order(1, "card"))), c.refund(as("ann"), last, 1),
		} {
			equal(t, "adding to a closed wallet", code(err), "invalid_state")
		}
		c.wantBalance("ann", 0, 0)
		actions, err := c.books.Actions(store.Page{Limit: 10})
		c.ok(err)
		equal(t, "operator's actions in the journal", len(actions), 4)
	})
}

func TestHoldExpiresOnAnIdleSystem(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 100)
		c.ok(c.hold(as("ann"), "room", 60))
		c.after(c.settings.HoldExpiry - time.Millisecond)
		c.wantBalance("ann", 40, 60)

		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { c.Run(ctx) })
		defer running.Wait()
		defer stop()
		c.advance(time.Millisecond)
		testkit.Eventually(t, "the money is free", func() bool { return c.balance("ann", "EUR") == [2]int64{100, 0} })
		h, err := c.FindHold(as("ann"), "room")
		c.ok(err)
		equal(t, "reason", h.Reason, ledger.ReasonExpired)
		equal(t, "late confirm", code(errorOf(c.ConfirmHold(as("ann"), "room", payments.ConfirmRequest{}))), "invalid_state")
	})
}

func TestStatementPages(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 100)
		c.pay("ann", 999) // By card, so not on the statement.
		c.ok(errors.Join(
			c.spend(as("ann"), 10), c.hold(as("ann"), "room", 30), c.transfer(as("ann"), "bob", 5),
			errorOf(c.ConfirmHold(as("ann"), "room", payments.ConfirmRequest{Amount: payments.OptionalAmount{Given: true, Value: 20}})),
		))
		wallet, err := c.Wallet("shop", "ann")
		c.ok(err)
		var pages []string
		for from := wallet.LastEntry; from != 0; c.topUp("ann", 1) { // New entries do not shift the pages.
			records, err := c.books.Statement(wallet, from, 2)
			c.ok(err)
			page := ""
			for _, r := range records {
				page, from = page+fmt.Sprintf("%s %d/%d;", r.Type, r.Available, r.Held), r.Previous
			}
			pages = append(pages, page)
		}
		equal(t, "pages", pages, []string{
			"hold.confirmed 65/0;transfer.sent 55/30;", "hold.held 60/30;payment.succeeded 90/0;", "payment.succeeded 100/0;",
		})
	})
}
