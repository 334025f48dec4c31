package api

import (
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/audit"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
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
	{method: get, path: "/merchants/{merchant}/wallets/{user}", serve: ofMerchant((*call).getWallet)},
	{method: post, path: "/merchants/{merchant}/wallets/{user}/state", serve: (*call).setWalletState},
	{method: get, path: "/merchants/{merchant}/balances", serve: ofMerchant((*call).listMerchantBalances)},
	{method: get, path: "/merchants/{merchant}/dead-letters", parameters: paging, serve: ofMerchant((*call).listDeadLetters)},
	{method: post, path: "/merchants/{merchant}/resend", serve: withBody((*payments.Core).Resend)},
	{method: get, path: "/unmatched", parameters: paging, serve: (*call).listUnmatched},
	{method: get, path: "/risk-refusals", parameters: paging, serve: (*call).listRiskRefusals},
	{method: post, path: "/reveal/{id}", serve: withBody((*payments.Core).Reveal)},
	{method: get, path: "/actions", parameters: paging, serve: (*call).listActions},
}, reconcileRoutes...)

// withBody serves a command that takes what the path names, and the body.
func withBody[Request, Result any](act func(*payments.Core, *payments.Caller, string, Request) (Result, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		request, err := decode[Request](c)
		if err != nil {
			return nil, err
		}
		return act(c.Core, &c.Caller, c.segments[0], request)
	}
}

// ofMerchant serves a call only if the config has the merchant that its path names.
func ofMerchant(serve func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if err := c.Core.CheckMerchant(c.segments[0]); err != nil {
			return nil, err
		}
		return serve(c)
	}
}

func (c *call) getPaymentWithRisk() (any, error) {
	p, err := c.Core.Payment(&c.Caller, c.segments[0])
	return show(payments.ViewPaymentWithRisk, p, err)
}

func (c *call) listRiskRefusals() (any, error) {
	return listPage(c, c.Core.RiskRefusals, func(r *store.Record) (string, audit.Entry) { return r.ID, audit.NewEntry(r) })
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

func showExchange(e *store.Exchange) (string, payments.ExchangeView) {
	return e.ID, payments.ViewExchange(e)
}

func (c *call) listExchanges() (any, error) {
	p, err := c.Core.Payment(&c.Caller, c.segments[0])
	if err != nil {
		return nil, err
	}
	return listPage(c, ofPayment(c, p, c.Store.Exchanges), showExchange)
}

func (c *call) listUnmatched() (any, error) { return listPage(c, c.Core.Unmatched, showExchange) }

func (c *call) getWallet() (any, error) {
	wallet, err := c.Core.Wallet(c.segments[0], c.segments[1])
	return show(payments.ViewWallet, wallet, err)
}

func (c *call) setWalletState() (any, error) {
	request, err := decode[payments.StateRequest](c)
	if err != nil {
		return nil, err
	}
	wallet, err := c.Core.SetWalletState(&c.Caller, c.segments[0], c.segments[1], request)
	return show(payments.ViewWallet, wallet, err)
}

func (c *call) listMerchantBalances() (any, error) {
	balances, err := c.Core.MerchantBalances(c.segments[0])
	return list[ledger.Balance]{Data: balances}, err
}

func (c *call) listDeadLetters() (any, error) {
	return listPage(c, func(page store.Page) ([]*store.Delivery, error) { return c.Core.DeadLetters(c.segments[0], page) },
		func(d *store.Delivery) (string, *store.Delivery) { return d.ID, d })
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
