package api

import (
	"net/http"
	"strconv"
	"strings"

	"tollgate/internal/clock"
	"tollgate/payments"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/notify"
	"tollgate/payments/store"
)

const (
	get  = http.MethodGet
	post = http.MethodPost
	put  = http.MethodPut

	forUser, forEither = true, false
)

var publicRoutes = []route{
	{post, "/v1/payments", "payments:write", forUser, "", func(c *call) (any, error) { return c.pay(lifecycle.ForOrder) }},
	{get, "/v1/payments/{id}", "payments:read", forEither, "", (*call).getPayment},
	{get, "/v1/payments", "payments:read", forEither, "order_no " + paging, (*call).listPayments},
	{post, "/v1/payments/{id}/close", "payments:write", forEither, "", (*call).closePayment},
	{post, "/v1/payments/{id}/refunds", "refunds:write", forEither, "", (*call).refund},
	{get, "/v1/payments/{id}/refunds", "payments:read", forEither, paging, (*call).listRefunds},
	{get, "/v1/refunds/{id}", "payments:read", forEither, "", (*call).getRefund},
	{get, "/v1/methods", "payments:read", forEither, "amount currency", (*call).listMethods},
	{post, "/v1/topups", "payments:write", forUser, "", func(c *call) (any, error) { return c.pay(lifecycle.ForTopup) }},
	{get, "/v1/balances", "accounts:read", forEither, "", (*call).listBalances},
	{get, "/v1/settlements", "accounts:read", forEither, paging, (*call).listSettlements},
	{get, "/v1/entries", "accounts:read", forUser, paging, (*call).listEntries},
	{post, "/v1/transfers", "accounts:write", forUser, "", (*call).transfer},
	{get, "/v1/transfers/{id}", "accounts:read", forEither, "", (*call).getTransfer},
	{put, "/v1/holds/{name}", "holds:write", forUser, "", (*call).tryHold},
	{post, "/v1/holds/{name}/confirm", "holds:write", forUser, "", (*call).confirmHold},
	{post, "/v1/holds/{name}/cancel", "holds:write", forUser, "", (*call).cancelHold},
	{get, "/v1/holds/{name}", "accounts:read", forUser, "", (*call).getHold},
	{get, "/v1/events", "events:read", forEither, paging, (*call).listEvents},
	{post, "/v1/callbacks/{channel}", "", forEither, "", (*call).callback},
}

// show returns an object's view, unless there is an error instead.
func show[T, View any](view func(*T) View, object *T, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return view(object), nil
}

func (c *call) created(replayed bool) {
	if c.replayed = replayed; !replayed {
		c.status = http.StatusCreated
	}
}

func (c *call) pay(purpose lifecycle.Purpose) (any, error) {
	request, err := decode[payments.PayRequest](c)
	if err != nil {
		return nil, err
	}
	p, replayed, err := c.Core.Pay(&c.Caller, purpose, request)
	c.created(replayed)
	return show(payments.ViewPayment, p, err)
}

func (c *call) getPayment() (any, error) {
	p, err := c.Core.Payment(&c.Caller, c.segments[0])
	return show(payments.ViewPayment, p, err)
}

func (c *call) listPayments() (any, error) {
	orderNo := c.query.Get("order_no")
	if err := payments.CheckOrderNo(strings.TrimPrefix(orderNo, payments.TopupPrefix)); orderNo != "" && err != nil {
		return nil, err
	}
	return listPage(c, func(page store.Page) ([]*lifecycle.Payment, error) { return c.Core.Payments(&c.Caller, orderNo, page) },
		func(p *lifecycle.Payment) (string, *payments.PaymentView) { return p.ID, payments.ViewPayment(p) })
}

func (c *call) closePayment() (any, error) {
	if _, err := decode[struct{}](c); err != nil {
		return nil, err
	}
	p, err := c.Core.ClosePayment(&c.Caller, c.segments[0])
	if err == nil && p.Status.Live() {
		c.status = http.StatusAccepted
	}
	return show(payments.ViewPayment, p, err)
}

func (c *call) refund() (any, error) {
	request, err := decode[payments.RefundRequest](c)
	if err != nil {
		return nil, err
	}
	r, replayed, err := c.Core.Refund(&c.Caller, c.segments[0], request)
	c.created(replayed)
	return show(payments.ViewRefund, r, err)
}

func (c *call) listRefunds() (any, error) {
	p, err := c.Core.Payment(&c.Caller, c.segments[0])
	if err != nil {
		return nil, err
	}
	return listPage(c, ofPayment(c, p, c.Store.Refunds),
		func(r *lifecycle.Refund) (string, *payments.RefundView) { return r.ID, payments.ViewRefund(r) })
}

// ofPayment returns the reader of one of a payment's lists.
func ofPayment[Row any](c *call, p *lifecycle.Payment, read func(string, store.Page) ([]Row, error)) func(store.Page) ([]Row, error) {
	return func(page store.Page) ([]Row, error) {
		return store.Read(c.Store, p.Partition, func() ([]Row, error) { return read(p.ID, page) })
	}
}

func (c *call) getRefund() (any, error) {
	r, err := c.Core.FindRefund(&c.Caller, c.segments[0])
	return show(payments.ViewRefund, r, err)
}

func (c *call) listMethods() (any, error) {
	amount, _ := strconv.ParseInt(c.query.Get("amount"), 10, 64) // What is no number is out of range.
	methods, err := c.Core.Methods(&c.Caller, amount, c.query.Get("currency"))
	return list[string]{Data: methods}, err
}

func (c *call) listBalances() (any, error) {
	balances, err := c.Core.Balances(&c.Caller)
	return list[ledger.Balance]{Data: balances}, err
}

// An entryView is one line of a wallet's statement.
type entryView struct {
	ID         string     `json:"id"`
	Type       string     `json:"type"`
	ObjectID   string     `json:"object_id"`
	Currency   string     `json:"currency"`
	Amount     int64      `json:"amount"`
	AmountHeld int64      `json:"amount_held"`
	Available  int64      `json:"available"`
	Held       int64      `json:"held"`
	CreatedAt  clock.Time `json:"created_at"`
}

func (c *call) listEntries() (any, error) {
	limit, err := c.limit()
	if err != nil {
		return nil, err
	}
	wallet, err := c.Core.Wallet(c.Merchant, c.User)
	if err != nil {
		return nil, err
	}
	from, cursor := wallet.LastEntry, c.query.Get("cursor")
	if cursor != "" {
		from, _ = strconv.ParseInt(cursor, 10, 64)
	}
	records, err := store.Read(c.Store, wallet.Partition, func() ([]*store.Record, error) { return c.Store.Statement(wallet, from, limit) })
	if err == nil && cursor != "" && (len(records) == 0 || records[0].Seq != from || !records[0].Entry.TouchesWallet()) {
		return nil, errCursor
	}
	var page list[entryView]
	for i, r := range records {
		page.Data = append(page.Data, entryView{
			r.ID, r.Type, r.ObjectID, r.Entry.Currency, r.Entry.To(ledger.Available), r.Entry.To(ledger.Held), r.Available, r.Held, r.At,
		})
		if i == len(records)-1 && r.Previous != 0 {
			page.NextCursor = new(strconv.FormatInt(r.Previous, 10))
		}
	}
	return page, err
}

func (c *call) transfer() (any, error) {
	request, err := decode[payments.TransferRequest](c)
	if err != nil {
		return nil, err
	}
	t, replayed, err := c.Core.Transfer(&c.Caller, request)
	c.created(replayed)
	return show(payments.ViewTransfer, t, err)
}

func (c *call) getTransfer() (any, error) {
	t, err := c.Core.FindTransfer(&c.Caller, c.segments[0])
	return show(payments.ViewTransfer, t, err)
}

func (c *call) tryHold() (any, error) {
	request, err := decode[payments.HoldRequest](c)
	if err != nil {
		return nil, err
	}
	h, repeat, err := c.Core.TryHold(&c.Caller, c.segments[0], request)
	c.created(repeat)
	return show(payments.ViewHold, h, err)
}

func (c *call) confirmHold() (any, error) {
	request, err := decode[payments.ConfirmRequest](c)
	if err != nil {
		return nil, err
	}
	h, repeat, err := c.Core.ConfirmHold(&c.Caller, c.segments[0], request)
	c.replayed = repeat
	return show(payments.ViewHold, h, err)
}

func (c *call) cancelHold() (any, error) {
	if _, err := decode[struct{}](c); err != nil {
		return nil, err
	}
	h, repeat, err := c.Core.CancelHold(&c.Caller, c.segments[0])
	c.replayed = repeat
	return show(payments.ViewHold, h, err)
}

func (c *call) getHold() (any, error) {
	h, err := c.Core.FindHold(&c.Caller, c.segments[0])
	return show(payments.ViewHold, h, err)
}

func (c *call) listEvents() (any, error) {
	limit, err := c.limit()
	if err != nil {
		return nil, err
	}
	return notify.ReadFeed(c.Core, c.Store, &c.Caller, c.query.Get("cursor"), limit)
}

func (c *call) callback() (any, error) {
	return c.Core.Callback(&c.Caller, c.segments[0], c.header(), c.request.Body)
}

func (c *call) header() http.Header {
	header := http.Header{}
	for name, value := range c.request.Headers.All() {
		header.Add(string(name), string(value))
	}
	return header
}
