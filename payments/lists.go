package payments

import (
	"cmp"
	"slices"

	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

// These read every cell, unless the caller names a user.

// A listing asks for a page of a list.
type listing struct {
	Merchant, OrderNo string
	Page              store.Page
}

func listSurvey[Row any](name string, read func(*store.Reader, listing) ([]Row, error)) Survey[listing, []Row] {
	return Survey[listing, []Row]{name, func(books *store.Reader, _ []*store.Partition, l listing) ([]Row, error) { return read(books, l) }}
}

var (
	paymentsSurvey = listSurvey("payments", func(books *store.Reader, l listing) ([]*lifecycle.Payment, error) {
		return books.Payments(l.Merchant, "", l.OrderNo, l.Page)
	})
	deadLettersSurvey = listSurvey("dead-letters", func(books *store.Reader, l listing) ([]*store.Delivery, error) {
		return books.DeadLetters(l.Merchant, l.Page)
	})
	unmatchedSurvey    = listSurvey("unmatched", func(books *store.Reader, l listing) ([]*store.Exchange, error) { return books.Unmatched(l.Page) })
	actionsSurvey      = listSurvey("actions", func(books *store.Reader, l listing) ([]*store.Record, error) { return books.Actions(l.Page) })
	riskRefusalsSurvey = listSurvey("risk-refusals", func(books *store.Reader, l listing) ([]*store.Record, error) { return books.RiskRefusals(l.Page) })
	slicesSurvey       = listSurvey("merchant-slices", func(books *store.Reader, l listing) ([]*ledger.Slice, error) {
		earned, err := books.Slices(ledger.Merchant(l.Merchant))
		owed, owedErr := books.Slices(ledger.Owed(l.Merchant))
		payable, payableErr := books.Slices(ledger.Payable(l.Merchant))
		return slices.Concat(earned, owed, payable), cmp.Or(err, owedErr, payableErr)
	})
)

// Payments lists the caller's payments, newest first: those of one order, if orderNo is not empty.
func (c *Core) Payments(caller *Caller, orderNo string, page store.Page) ([]*lifecycle.Payment, error) {
	if caller.User == "" {
		return Newest(c, paymentsSurvey, listing{caller.Merchant, orderNo, page}, page.Limit, func(p *lifecycle.Payment) string { return p.ID })
	}
	return store.Read(c.store, caller.Partition(), func() ([]*lifecycle.Payment, error) {
		return c.store.Payments(caller.Merchant, caller.User, orderNo, page)
	})
}

// DeadLetters lists a merchant's webhooks whose retries have run out.
func (c *Core) DeadLetters(merchant string, page store.Page) ([]*store.Delivery, error) {
	return Newest(c, deadLettersSurvey, listing{Merchant: merchant, Page: page}, page.Limit, func(d *store.Delivery) string { return d.ID })
}

// Unmatched lists the channels' messages that fit none of our records.
func (c *Core) Unmatched(page store.Page) ([]*store.Exchange, error) {
	return Newest(c, unmatchedSurvey, listing{Page: page}, page.Limit, func(e *store.Exchange) string { return e.ID })
}

// Actions lists what operators have done.
func (c *Core) Actions(page store.Page) ([]*store.Record, error) {
	return Newest(c, actionsSurvey, listing{Page: page}, page.Limit, func(r *store.Record) string { return r.ID })
}

// RiskRefusals lists the movements that the risk checks have not allowed.
func (c *Core) RiskRefusals(page store.Page) ([]*store.Record, error) {
	return Newest(c, riskRefusalsSurvey, listing{Page: page}, page.Limit, func(r *store.Record) string { return r.ID })
}

// Balances returns the user's or, with no user, the merchant's.
func (c *Core) Balances(caller *Caller) ([]ledger.Balance, error) {
	if caller.User == "" {
		return c.MerchantBalances(caller.Merchant)
	}
	wallet, err := c.Wallet(caller.Merchant, caller.User)
	if err != nil {
		return nil, err
	}
	return wallet.Balances, nil
}

// MerchantBalances sums a merchant's slices.
func (c *Core) MerchantBalances(merchant string) ([]ledger.Balance, error) {
	parts, err := slicesSurvey.Run(c, listing{Merchant: merchant})
	if err != nil {
		return nil, err
	}
	return ledger.MerchantBalances(merchant, slices.Concat(parts...))
}
