package app

import (
	"context"
	"crypto/rand"
	"fmt"
	dice "math/rand/v2"
	"net/http"
	"strings"

	"tollgate/channels"
	"tollgate/client"
)

var (
	regulars = []string{"alice", "bruno", "chen", "dara", "emeka", "farah", "goran"}
	goods    = []string{"Coffee beans", "Teapot", "Notebook", "Desk lamp", "Wool socks", "Train ticket", "Paperback"}
)

func demoOrder() string { return "demo-" + strings.ToLower(rand.Text()[:12]) }

// sale returns a tick's payment. Of each twenty, one tops up a regular's wallet, who then spends from it;
// three go by the other methods in turn, and the rest by the contested one.
func (d *demo) sale(tick int) func(context.Context) error {
	// Most are new, since a user stays with the channel that they last paid by, and traffic would never come back.
	user := fmt.Sprintf("guest-%06d", dice.N(1_000_000))
	r := client.PaymentRequest{
		OrderNo: demoOrder(), Amount: 100 * (3 + dice.Int64N(120)),
		Currency: d.contested.currency, Method: d.contested.method, Description: goods[dice.N(len(goods))], ReturnURL: d.payersURL,
	}
	switch slot := tick % 20; {
	case slot == 0:
		regular := d.shop.As(regulars[tick/20%len(regulars)], "")
		r.OrderNo, r.Description = "", "Top-up"
		return func(ctx context.Context) error { return d.topUpAndSpend(ctx, regular, r) }
	case slot%6 == 2 && len(d.others) > 0:
		other := d.others[tick/6%len(d.others)]
		r.Method, r.Currency = other.method, other.currency
	case tick%25 == 4:
		r.Metadata = map[string]string{"simulate": "decline"}
	}
	return func(ctx context.Context) error { return d.pay(ctx, d.shop.As(user, ""), r, tick%33 == 3) }
}

func (d *demo) pay(ctx context.Context, user *client.Client, r client.PaymentRequest, refund bool) error {
	p, err := user.Pay(ctx, r.OrderNo, r)
	if err != nil {
		return err
	}
	if r.Method == d.contested.method {
		d.saw(p.Channel)
	}
	switch {
	case p.NextAction != nil && strings.HasPrefix(p.NextAction.URL, d.payersURL):
		d.soon(func(ctx context.Context) error { return d.playPayer(ctx, p.NextAction.URL) })
	case refund && p.Status == client.Succeeded:
		d.soon(func(ctx context.Context) error {
			_, err := user.Refund(ctx, rand.Text(), p.ID, p.Amount/100/2*100)
			return err
		})
	}
	return nil
}

func (d *demo) topUpAndSpend(ctx context.Context, user *client.Client, r client.PaymentRequest) error {
	p, err := user.TopUp(ctx, rand.Text(), r)
	if err == nil && p.Status == client.Succeeded {
		r.OrderNo, r.Method, r.Amount, r.Description = demoOrder(), channels.MethodBalance, r.Amount/4*3, goods[dice.N(len(goods))]
		d.soon(func(ctx context.Context) error { return d.pay(ctx, user, r, false) })
	}
	return err
}

// playPayer pays on the simulator's page, as a person would after scanning the code.
func (d *demo) playPayer(ctx context.Context, page string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, page, nil)
	if err != nil {
		return err
	}
	response, err := d.shop.HTTP.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// soon makes a call as much later as a quick person would: one to three seconds.
func (d *demo) soon(call func(context.Context) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	due := d.tick + 20 + dice.N(40)
	d.later[due] = append(d.later[due], call)
}
