package drills

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"tollgate/client"
)

// Evidence is all that the checker goes by.
type Evidence struct {
	operations []*Operation
	events     []event
	delivered  map[string]uint64         // The content of each webhook.
	objects    map[string]*object        // As their events last showed them.
	payments   map[string]*object        // As their users' lists show them.
	balances   map[string]client.Balance // By user; the merchant's is under "".
	items      []item
}

// An item is a charge or a refund in the simulator's books.
type item struct {
	Reference   string `json:"reference"`
	Refunds     string `json:"refunds"`
	Status      string `json:"status"`
	Amount      int64  `json:"amount"`
	Fee         int64  `json:"fee"`
	Description string `json:"description"`
}

// Size counts the events, and the times that the simulator has moved money.
func (e *Evidence) Size() (events, movements int) {
	for _, item := range e.items {
		if item.Status == "succeeded" {
			movements++
		}
	}
	return len(e.events), movements
}

// Gather asks Tollgate for every user's payments and balance, and the simulator at an address for its books.
func (f *Feed) Gather(ctx context.Context, simulator string) (*Evidence, error) {
	e := &Evidence{
		operations: f.shop.Operations(), objects: f.objects,
		delivered: map[string]uint64{}, payments: map[string]*object{}, balances: map[string]client.Balance{},
	}
	var mu sync.Mutex
	asking, asked := errgroup.WithContext(ctx)
	asking.SetLimit(8)
	asking.Go(func() error { return exchange(asked, http.MethodGet, "http://"+simulator+"/books", "", &e.items) })
	for n := range userCount {
		asking.Go(func() error { return f.shop.readAccount(asked, userName(n), e, &mu) })
	}
	asking.Go(func() error { return f.shop.readAccount(asked, "", e, &mu) })
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	for id, content := range f.receiver.delivered.Range { // Before the feed, which must then have them all.
		e.delivered[id.(string)] = content.(uint64)
	}
	err := f.catchUp(ctx)
	e.events = f.events
	return e, err
}

func (s *Shop) readAccount(ctx context.Context, user string, e *Evidence, mu *sync.Mutex) error {
	balances, err := insist(ctx, s, func(ctx context.Context, c *client.Client) ([]client.Balance, error) {
		if user != "" {
			c = c.As(user, "")
		}
		return c.Balances(ctx)
	})
	if err != nil {
		return fmt.Errorf("read the balance of %q: %w", user, err)
	}
	var payments []client.Payment
	for paging, more := (client.Paging{Limit: pageSize}), user != ""; more; more = paging.Cursor != "" {
		page, err := insist(ctx, s, func(ctx context.Context, c *client.Client) (*client.Page[client.Payment], error) {
			return c.As(user, "").ListPayments(ctx, "", paging)
		})
		if err != nil {
			return fmt.Errorf("list the payments of %s: %w", user, err)
		}
		payments, paging.Cursor = append(payments, page.Data...), page.NextCursor
	}
	mu.Lock()
	defer mu.Unlock()
	for _, balance := range balances {
		e.balances[user] = balance
	}
	for _, p := range payments {
		e.payments[p.ID] = &object{ID: p.ID, Status: p.Status, User: p.User, Amount: p.Amount, Description: p.Description, Refunded: p.AmountRefunded}
	}
	return nil
}

// exchange calls the simulator, or the operator API with a token.
func exchange(ctx context.Context, method, url, token string, result any) error {
	ctx, cancel := context.WithTimeout(ctx, persistence)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		refusal := new(client.Error)
		_ = json.UnmarshalRead(response.Body, refusal) // The status is enough.
		return fmt.Errorf("%s %s: %s: %w", method, url, response.Status, refusal)
	}
	return json.UnmarshalRead(response.Body, result)
}
