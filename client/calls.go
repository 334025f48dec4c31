package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-json-experiment/json"
)

// Pay takes a payment from the client's user. A decline is a payment whose status is Failed, not an error.
//
// Save the idempotency key before calling. If errors.Is(err, ErrOutcomeUnknown), call again with the same key;
// check for that first, since it may wrap an *Error. Any other *Error is a refusal. The same goes for every call.
func (c *Client) Pay(ctx context.Context, idempotencyKey string, r PaymentRequest) (*Payment, error) {
	return call[Payment](ctx, c, http.MethodPost, "/v1/payments", idempotencyKey, r)
}

// TopUp takes a payment that credits the user's wallet.
func (c *Client) TopUp(ctx context.Context, idempotencyKey string, r PaymentRequest) (*Payment, error) {
	return call[Payment](ctx, c, http.MethodPost, "/v1/topups", idempotencyKey, r)
}

// GetPayment returns a payment as it now stands.
func (c *Client) GetPayment(ctx context.Context, id string) (*Payment, error) {
	return get[Payment](ctx, c, paymentPath(id), nil)
}

// ListPayments lists payments: those of one order, if orderNo is not empty.
func (c *Client) ListPayments(ctx context.Context, orderNo string, page Paging) (*Page[Payment], error) {
	query := page.query()
	if orderNo != "" {
		query.Set("order_no", orderNo)
	}
	return get[Page[Payment]](ctx, c, "/v1/payments", query)
}

// ClosePayment closes a payment that is not paid yet. If its channel has not said so yet, it is returned still open.
func (c *Client) ClosePayment(ctx context.Context, id string) (*Payment, error) {
	return step[Payment](ctx, c, http.MethodPost, paymentPath(id)+"/close", nil)
}

// Refund returns some of a payment.
func (c *Client) Refund(ctx context.Context, idempotencyKey, paymentID string, amount int64) (*Refund, error) {
	return call[Refund](ctx, c, http.MethodPost, paymentPath(paymentID)+"/refunds", idempotencyKey, map[string]int64{"amount": amount})
}

// GetRefund returns a refund as it now stands.
func (c *Client) GetRefund(ctx context.Context, id string) (*Refund, error) {
	return get[Refund](ctx, c, "/v1/refunds/"+url.PathEscape(id), nil)
}

// ListRefunds lists a payment's refunds.
func (c *Client) ListRefunds(ctx context.Context, paymentID string, page Paging) (*Page[Refund], error) {
	return get[Page[Refund]](ctx, c, paymentPath(paymentID)+"/refunds", page.query())
}

// Methods returns the methods that can take an amount now.
func (c *Client) Methods(ctx context.Context, amount int64, currency string) ([]string, error) {
	return all[string](ctx, c, "/v1/methods", url.Values{"amount": {strconv.FormatInt(amount, 10)}, "currency": {currency}})
}

// Balances returns the user's balances or, with no user, the merchant's.
func (c *Client) Balances(ctx context.Context) ([]Balance, error) {
	return all[Balance](ctx, c, "/v1/balances", nil)
}

// ListEntries returns a page of the user's statement.
func (c *Client) ListEntries(ctx context.Context, page Paging) (*Page[Entry], error) {
	return get[Page[Entry]](ctx, c, "/v1/entries", page.query())
}

// ListSettlements returns a page of the merchant's settlements. The client must name no user.
func (c *Client) ListSettlements(ctx context.Context, page Paging) (*Page[Settlement], error) {
	return get[Page[Settlement]](ctx, c, "/v1/settlements", page.query())
}

// Transfer moves wallet money to another user.
func (c *Client) Transfer(ctx context.Context, idempotencyKey string, r TransferRequest) (*Transfer, error) {
	return call[Transfer](ctx, c, http.MethodPost, "/v1/transfers", idempotencyKey, r)
}

// GetTransfer returns a transfer that the user sent.
func (c *Client) GetTransfer(ctx context.Context, id string) (*Transfer, error) {
	return get[Transfer](ctx, c, "/v1/transfers/"+url.PathEscape(id), nil)
}

// TryHold sets wallet money aside, once for each name.
func (c *Client) TryHold(ctx context.Context, name string, r HoldRequest) (*Hold, error) {
	return step[Hold](ctx, c, http.MethodPut, holdPath(name), r)
}

// ConfirmHold pays the merchant all of a hold.
func (c *Client) ConfirmHold(ctx context.Context, name string) (*Hold, error) {
	return step[Hold](ctx, c, http.MethodPost, holdPath(name)+"/confirm", nil)
}

// ConfirmPartOfHold pays the merchant an amount, and frees the rest.
func (c *Client) ConfirmPartOfHold(ctx context.Context, name string, amount int64) (*Hold, error) {
	return step[Hold](ctx, c, http.MethodPost, holdPath(name)+"/confirm", map[string]int64{"amount": amount})
}

// CancelHold frees a hold's money, or bars a try that has not arrived yet.
func (c *Client) CancelHold(ctx context.Context, name string) (*Hold, error) {
	return step[Hold](ctx, c, http.MethodPost, holdPath(name)+"/cancel", nil)
}

// GetHold returns a hold as it now stands.
func (c *Client) GetHold(ctx context.Context, name string) (*Hold, error) {
	return get[Hold](ctx, c, holdPath(name), nil)
}

// ListEvents returns the events after a cursor, from the first if it is empty.
func (c *Client) ListEvents(ctx context.Context, page Paging) (*EventPage, error) {
	return get[EventPage](ctx, c, "/v1/events", page.query())
}

func paymentPath(id string) string { return "/v1/payments/" + url.PathEscape(id) }
func holdPath(name string) string  { return "/v1/holds/" + url.PathEscape(name) }

func (p Paging) query() url.Values {
	query := url.Values{}
	if p.Cursor != "" {
		query.Set("cursor", p.Cursor)
	}
	if p.Limit != 0 {
		query.Set("limit", strconv.Itoa(p.Limit))
	}
	return query
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (*T, error) {
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	return call[T](ctx, c, http.MethodGet, path, "", nil)
}

func all[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	page, err := get[Page[T]](ctx, c, path, query)
	if err != nil {
		return nil, err
	}
	return page.Data, nil
}

// step makes a call that is idempotent by its path. The key only tells Do that it may be sent again.
func step[T any](ctx context.Context, c *Client, method, path string, request any) (*T, error) {
	return call[T](ctx, c, method, path, rand.Text(), request)
}

func call[T any](ctx context.Context, c *Client, method, path, idempotencyKey string, request any) (_ *T, err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request, json.Deterministic(true)); err != nil {
			return nil, err
		}
	}
	response, err := c.Do(ctx, method, path, idempotencyKey, body)
	if err == nil {
		err = response.Err()
	}
	if err != nil {
		return nil, err
	}
	result := new(T)
	if err := json.Unmarshal(response.Body, result); err != nil {
		return nil, fmt.Errorf("%w: the answer cannot be read: %w", ErrOutcomeUnknown, err)
	}
	return result, nil
}
