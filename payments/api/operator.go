package api

import (
	"cmp"

	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/audit"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/payments/vault"
)

// operatorRoutes is what the admin listener may ask of a cell. internal/admin says which role may ask each.
var operatorRoutes = append([]route{
	{method: get, path: "/payments/{id}", serve: (*call).getPaymentWithRisk},
	{method: get, path: "/payments/{id}/timeline", serve: func(c *call) (any, error) { return c.Core.Timeline(&c.Caller, c.segments[0]) }},
	{method: get, path: "/find", parameters: "q status " + paging, serve: (*call).findPayments},
	{method: get, path: "/backlog", serve: func(c *call) (any, error) { return c.Core.Backlog() }},
	{method: get, path: "/payments/{id}/refunds", parameters: paging, serve: (*call).listRefunds},
	{method: get, path: "/payments/{id}/exchanges", parameters: paging, serve: (*call).listExchanges},
	{method: post, path: "/payments/{id}/query", serve: (*call).queryPayment},
	{method: post, path: "/payments/{id}/close", serve: (*call).closePayment},
	{method: post, path: "/payments/{id}/refunds", serve: (*call).refund},
	{method: post, path: "/payments/{id}/return-surplus", serve: (*call).returnSurplus},
	{method: get, path: "/merchants/{merchant}/wallets/{user}", serve: (*call).getWallet},
	{method: post, path: "/merchants/{merchant}/wallets/{user}/state", serve: (*call).setWalletState},
	{method: get, path: "/merchants/{merchant}/balances", serve: (*call).listMerchantBalances},
	{method: get, path: "/merchants/{merchant}/dead-letters", parameters: paging, serve: (*call).listDeadLetters},
	{method: post, path: "/merchants/{merchant}/resend", serve: (*call).resend},
	{method: get, path: "/unmatched", parameters: paging, serve: (*call).listUnmatched},
	{method: get, path: "/risk-refusals", parameters: paging, serve: (*call).listRiskRefusals},
	{method: post, path: "/reveal/{id}", serve: (*call).reveal},
	{method: get, path: "/actions", parameters: paging, serve: (*call).listActions},
}, reconcileRoutes...)

func (c *call) getPaymentWithRisk() (any, error) {
	p, err := c.Core.Payment(&c.Caller, c.segments[0])
	if err != nil {
		return nil, err
	}
	view := payments.ViewPayment(p)
	view.Risk = cmp.Or(p.Risk, &risk.Decision{Outcome: risk.Passed})
	return view, nil
}

func (c *call) listRiskRefusals() (any, error) {
	return listPage(c, c.Core.RiskRefusals, func(r *store.Record) (string, audit.Entry) { return r.ID, audit.NewEntry(r) })
}

func (c *call) reveal() (any, error) {
	request, err := decode[payments.RevealRequest](c)
	if err != nil {
		return nil, err
	}
	return c.Core.Reveal(&c.Caller, c.segments[0], request)
}

func (c *call) queryPayment() (any, error) {
	p, err := c.Core.QueryPayment(&c.Caller, c.segments[0])
	return show(payments.ViewPayment, p, err)
}

func (c *call) returnSurplus() (any, error) {
	r, err := c.Core.ReturnSurplus(&c.Caller, c.segments[0])
	c.created(false)
	return show(payments.ViewRefund, r, err)
}

type exchangeView struct {
	ID        string     `json:"id"`
	At        clock.Time `json:"at"`
	PaymentID string     `json:"payment_id"`
	Channel   string     `json:"channel"`
	Reference string     `json:"reference"`
	Source    string     `json:"source"`
	Outcome   string     `json:"outcome"`
	Mismatch  string     `json:"mismatch"`
	Sent      int        `json:"sent_bytes"` // The messages themselves must be revealed.
	Received  int        `json:"received_bytes"`
}

func showExchange(e *store.Exchange) (string, exchangeView) {
	return e.ID, exchangeView{e.ID, e.At, e.PaymentID, e.Channel, e.Reference, e.Source, e.Outcome, e.Mismatch, vault.PlainSize(e.Sent), vault.PlainSize(e.Received)}
}

func (c *call) listExchanges() (any, error) {
	p, err := c.Core.Payment(&c.Caller, c.segments[0])
	if err != nil {
		return nil, err
	}
	return listPage(c, ofPayment(c, p, c.Store.Exchanges), showExchange)
}

func (c *call) listUnmatched() (any, error) { return listPage(c, c.Core.Unmatched, showExchange) }

type walletView struct {
	Merchant string             `json:"merchant"`
	User     string             `json:"user"`
	State    ledger.WalletState `json:"state"`
	Balances []ledger.Balance   `json:"balances"`
}

func viewWallet(w *ledger.Wallet) walletView {
	return walletView{w.Merchant, w.User, w.State, w.Balances}
}

func (c *call) getWallet() (any, error) {
	if err := c.Core.CheckMerchant(c.segments[0]); err != nil {
		return nil, err
	}
	wallet, err := c.Core.Wallet(c.segments[0], c.segments[1])
	return show(viewWallet, wallet, err)
}

func (c *call) setWalletState() (any, error) {
	request, err := decode[payments.StateRequest](c)
	if err != nil {
		return nil, err
	}
	wallet, err := c.Core.SetWalletState(&c.Caller, c.segments[0], c.segments[1], request)
	return show(viewWallet, wallet, err)
}

func (c *call) listMerchantBalances() (any, error) {
	if err := c.Core.CheckMerchant(c.segments[0]); err != nil {
		return nil, err
	}
	balances, err := c.Core.MerchantBalances(c.segments[0])
	return list[ledger.Balance]{Data: balances}, err
}

func (c *call) listDeadLetters() (any, error) {
	if err := c.Core.CheckMerchant(c.segments[0]); err != nil {
		return nil, err
	}
	return listPage(c, func(page store.Page) ([]*store.Delivery, error) { return c.Core.DeadLetters(c.segments[0], page) },
		func(d *store.Delivery) (string, *store.Delivery) { return d.ID, d })
}

func (c *call) resend() (any, error) {
	request, err := decode[payments.ResendRequest](c)
	if err != nil {
		return nil, err
	}
	return c.Core.Resend(&c.Caller, c.segments[0], request)
}

func (c *call) listActions() (any, error) {
	return listPage(c, c.Core.Actions, func(r *store.Record) (string, payments.ActionView) { return r.ID, payments.ViewAction(r) })
}

func (c *call) findPayments() (any, error) {
	status := c.query.Get("status")
	if status != "" && status != string(lifecycle.Processing) {
		return nil, problem.InvalidRequest.New("status can only be processing")
	}
	return listPage(c, func(page store.Page) ([]*lifecycle.Payment, error) {
		return c.Core.Search(&c.Caller, c.query.Get("q"), status != "", page)
	}, func(p *lifecycle.Payment) (string, payments.Found) {
		return p.ID, payments.Found{Merchant: p.Merchant, PaymentView: payments.ViewPayment(p)}
	})
}
