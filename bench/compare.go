package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"tollgate/client"
	"tollgate/gateway"
	"tollgate/router"
)

const (
	mostCompared     = 1_000_000 // Requests.
	shownDifferences = 20
)

// A Comparison is one seeded run at two deployments, and where their books then differ.
type Comparison struct {
	Targets     [2]string    `json:"targets"`
	Reports     [2]Report    `json:"reports"`
	Orders      int          `json:"orders"`
	Differing   int          `json:"differing"`
	Differences []Difference `json:"differences"` // The first few.
}

// A Difference is what each deployment says of one order, or of the merchant's balance.
type Difference struct {
	Of    string    `json:"of"`
	Books [2]string `json:"books"`
}

// ErrBooksDiffer comes with a Comparison that says where.
var ErrBooksDiffer = errors.New("the books differ")

// Compare sends the same mix to the load's target and then to another, and reads back what each has recorded.
// The key must be a server's, and the merchant must have no other traffic meanwhile.
func (l *Load) Compare(ctx context.Context, other router.Endpoint) (*Comparison, error) {
	if l.Requests < 1 || l.Requests > mostCompared || l.Mix == (Mix{}) {
		return nil, fmt.Errorf("a comparison needs a mix, and 1 to %d requests", mostCompared)
	}
	c, prefix := new(Comparison), newRunPrefix()
	var books [2][]string
	var orders []*order
	for i, target := range []router.Endpoint{l.Target, other} {
		side := *l
		side.Target, side.Duration, c.Targets[i] = target, longestLoad, target.String()
		mix := newScript(&side, prefix)
		mix.keep = true
		var err error
		if c.Reports[i], books[i], err = side.runAndRead(ctx, mix, orders); err != nil {
			return nil, fmt.Errorf("%s: %w", target, err)
		}
		orders = mix.orders
	}
	c.Orders = len(orders)
	for i := range books[0] {
		difference := Difference{"the merchant's balance", [2]string{books[0][i], books[1][i]}}
		if i > 0 {
			difference.Of = orders[i-1].number
		}
		if difference.Books[0] != difference.Books[1] {
			if c.Differing++; c.Differing <= shownDifferences {
				c.Differences = append(c.Differences, difference)
			}
		}
	}
	if c.Differing > 0 {
		return c, ErrBooksDiffer
	}
	return c, nil
}

// runAndRead returns a line for the change in the merchant's balance, then one for each order.
func (l *Load) runAndRead(ctx context.Context, mix *script, elsewhere []*order) (report Report, books []string, err error) {
	merchant := l.client()
	defer merchant.HTTP.CloseIdleConnections()
	before, err := dollars(ctx, merchant)
	if err != nil {
		return report, nil, err
	}
	if len(elsewhere) > 0 {
		if line, _, err := readOrder(ctx, merchant, elsewhere[0]); err != nil || line != "" {
			return report, nil, cmp.Or(err, errors.New("it has the first deployment's payments; give two with books of their own"))
		}
	}
	if report, err = l.run(ctx, mix); err != nil || ctx.Err() != nil {
		return report, nil, fmt.Errorf("%w\n%s", cmp.Or(err, ctx.Err()), report)
	}

	books = make([]string, 1+len(mix.orders))
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(16)
	settleBy := time.Now().Add(l.Timeout)
	for i, o := range mix.orders {
		readers.Go(func() error {
			for {
				line, settled, err := readOrder(reading, merchant, o)
				if books[1+i] = cmp.Or(line, "no payment"); err != nil || settled || time.Now().After(settleBy) {
					return err
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	if err := readers.Wait(); err != nil {
		return report, nil, fmt.Errorf("read the books: %w", err)
	}
	after, err := dollars(ctx, merchant)
	books[0] = fmt.Sprintf("available %+d, held %+d", after.Available-before.Available, after.Held-before.Held)
	return report, books, err
}

// readOrder leaves out what two sound deployments differ in: ids, times, and which channel was chosen.
func readOrder(ctx context.Context, merchant *client.Client, o *order) (line string, settled bool, err error) {
	c := merchant.As(o.user.Name, o.user.Token)
	payments, err := c.ListPayments(ctx, o.number, client.Paging{})
	if err != nil {
		return "", false, err
	}
	var parts []string
	settled = true
	for _, p := range payments.Data {
		parts = append(parts, fmt.Sprintf("%s %d %s by %s, %d refunded", p.Status, p.Amount, p.Currency, p.User, p.AmountRefunded))
		refunds, err := c.ListRefunds(ctx, p.ID, client.Paging{})
		if err != nil {
			return "", false, err
		}
		settled = settled && p.Status != client.Processing
		for _, r := range refunds.Data {
			parts = append(parts, fmt.Sprintf("refund %s %d", r.Status, r.Amount))
			// The refund may have ended between the two calls.
			settled = settled && r.Status != client.Processing && (r.Status != client.Succeeded || p.AmountRefunded > 0)
		}
	}
	return strings.Join(parts, "; "), settled, nil
}

func dollars(ctx context.Context, merchant *client.Client) (client.Balance, error) {
	balances, err := merchant.Balances(ctx)
	if err != nil {
		return client.Balance{}, fmt.Errorf("read the merchant's balance, which needs a server key with accounts:read: %w", err)
	}
	for _, balance := range balances {
		if balance.Currency == "USD" {
			return balance, nil
		}
	}
	return client.Balance{}, nil
}

// client returns one that calls as the load does.
func (l *Load) client() *client.Client {
	c := client.New(l.Target.String(), l.KeyID, l.Secret)
	transport := &http.Transport{TLSClientConfig: l.secure(), MaxIdleConnsPerHost: 16}
	if c.HTTP.Transport = transport; l.Shadow {
		c.HTTP.Transport = marking{transport}
	}
	return c
}

type marking struct{ *http.Transport }

func (m marking) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(gateway.HeaderPressureMark, "true")
	return m.Transport.RoundTrip(request)
}

// Verdict says in a sentence whether the books agree.
func (c *Comparison) Verdict() string {
	if c.Differing == 0 {
		return fmt.Sprintf("The books agree on %d orders and the merchant's balance.", c.Orders)
	}
	return fmt.Sprintf("The books differ in %d of %d orders and balances.", c.Differing, c.Orders+1)
}

func (c *Comparison) String() string {
	var text strings.Builder
	for i, report := range c.Reports {
		fmt.Fprintf(&text, "%c: %s\n%s\n", 'A'+i, c.Targets[i], report)
	}
	fmt.Fprintln(&text, c.Verdict())
	for _, d := range c.Differences {
		fmt.Fprintf(&text, "%s\n  A: %s\n  B: %s\n", d.Of, d.Books[0], d.Books[1])
	}
	return text.String()
}
