package payments_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/breaker"
	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/money"
	"tollgate/internal/outbound"
	"tollgate/internal/problem"
	"tollgate/internal/testkit"
	"tollgate/limiter"
	"tollgate/payments"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/payments/vault"
	"tollgate/payments/verify"
	"tollgate/router"
)

// The tests of notify and verify are in this package too, since they need books that a real core has written.

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	quiet    = slog.New(slog.DiscardHandler)
	operator = &payments.Caller{Operator: "olga"}
)

// A cell is one instance on a real database, with a clock that moves only when told to.
// Its merchants are shop and rival. Its channels are first, which keeps 3 of each USD charge, and second.
type cell struct {
	*payments.Core
	t        *testing.T
	address  string
	books    *store.Store
	settings payments.Settings
	bank     *bank
	millis   *atomic.Int64
	damaged  bool // On purpose, so the books are not verified at the end.
}

func onEachDatabase(t *testing.T, test func(*testing.T, *cell)) {
	testkit.OnEachDatabase(t, func(t *testing.T, address string) { test(t, newCell(t, address)) })
}

// newCell returns a cell whose books are verified when the test ends.
func newCell(t *testing.T, address string) *cell {
	config := payments.Defaults()
	c := &cell{t: t, address: address, millis: new(atomic.Int64)}
	c.millis.Store(time.Now().UnixMilli())
	c.bank = &bank{cell: c, items: map[string]*item{}}
	c.settings = payments.Settings{
		Risk: new(risk.Config), Vault: &vault.Config{MasterKeys: []conf.Secret{"master"}},
		Config: &config, Channels: channels.NewPool(quiet, c.now), Subscriptions: map[string][]payments.Subscription{"shop": nil, "rival": nil},
	}
	c.configure(func(_, _ *channels.Config) {})
	c.open()
	var all []int
	for partition := range router.Home + 1 {
		all = append(all, partition)
	}
	c.ok(c.books.Claim(all))
	t.Cleanup(func() {
		if c.damaged {
			return
		}
		for _, fault := range c.faults() {
			t.Error("verify:", fault)
		}
	})
	return c
}

// configure sets the channels. The first is pinned and no breaker opens, so that what a test does alone decides where a payment goes.
func (c *cell) configure(edit func(first, second *channels.Config)) {
	var members []channels.Member
	for _, name := range []string{"first", "second"} {
		send, query, never := outbound.Timeouts{Total: 8 * time.Second}, outbound.Timeouts{Total: 5 * time.Second}, breaker.Defaults()
		never.MinCalls = math.MaxInt
		members = append(members, channels.Member{Adapter: &branch{c.bank, name}, Config: &channels.Config{
			Name: name, Methods: []string{"card"}, Currencies: []string{"USD", "EUR"}, Timeouts: channels.Timeouts{Pay: send, Refund: send, Query: query},
			Limits: channels.Limits{GateLimits: limiter.GateLimits{Concurrency: 4096}}, Breaker: never,
		}})
	}
	members[0].Fee.Fixed = map[string]int64{"USD": 3}
	edit(members[0].Config, members[1].Config)
	routing := channels.DefaultRouting()
	routing.Splits = []channels.Split{{Channel: "first", Share: money.Whole}}
	c.settings.Channels.Apply(members, &routing)
}

func (c *cell) open() {
	books, err := store.Open(c.t.Context(), c.address, "cell-0", quiet)
	c.ok(err)
	c.t.Cleanup(func() { _ = books.Close() })
	c.books, c.Core = books, payments.New(books, cluster.New(nil, link.Secrets{}), c.settings, quiet, c.now)
}

// instances returns two instances of the cell. An SQLite cell has only one, so there they share a store.
func (c *cell) instances() [2]*cell {
	other := *c
	if store.IsPostgres(c.address) {
		other.open()
	}
	return [2]*cell{c, &other}
}

func (c *cell) faults() []string {
	books, err := store.OpenReader(context.Background(), c.address, "cell-0")
	c.ok(err)
	defer books.Close()
	transit := verify.NewTransit(clock.At(c.now()))
	report, err := verify.Books(context.Background(), books, transit)
	if c.ok(err); transit.Faults() != nil {
		transit = transit.Again()
		report, err = verify.Books(context.Background(), books, transit)
		c.ok(err)
	}
	return append(report.Faults, transit.Faults()...)
}

func (c *cell) sql() *sql.DB {
	driver, address := "pgx", c.address
	if !store.IsPostgres(address) {
		driver, address = "sqlite", "file:"+address+"?_pragma=busy_timeout(5000)"
	}
	db, err := sql.Open(driver, address)
	c.ok(err)
	c.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (c *cell) count(db *sql.DB, rows string) (n int) {
	c.t.Helper()
	c.ok(db.QueryRow("SELECT count(*) FROM " + rows).Scan(&n))
	return n
}

func (c *cell) now() time.Time          { return time.UnixMilli(c.millis.Load()) }
func (c *cell) advance(d time.Duration) { c.millis.Add(d.Milliseconds()) }

// after moves the clock, and does the background work that is then due.
func (c *cell) after(d time.Duration) {
	c.t.Helper()
	c.advance(d)
	for more := true; more; c.AwaitPolls() {
		var err error
		more, err = c.Sweep()
		c.ok(err)
	}
}

func (c *cell) ok(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// as returns one of shop's users, with a new idempotency key.
func as(user string) *payments.Caller {
	return &payments.Caller{Merchant: "shop", User: user, IdempotencyKey: rand.Text()}
}

func order(amount int64, method string) payments.PayRequest {
	return payments.PayRequest{OrderNo: rand.Text(), Amount: amount, Currency: "EUR", Method: method}
}

func (c *cell) pay(user string, amount int64) *lifecycle.Payment {
	c.t.Helper()
	p, _, err := c.Pay(as(user), lifecycle.ForOrder, order(amount, "card"))
	c.ok(err)
	return p
}

func (c *cell) topUp(user string, amount int64) *lifecycle.Payment {
	c.t.Helper()
	p, _, err := c.Pay(as(user), lifecycle.ForTopup, order(amount, "card"))
	c.ok(err)
	return p
}

func (c *cell) spend(caller *payments.Caller, amount int64) error {
	return errorOf(c.Pay(caller, lifecycle.ForOrder, order(amount, "balance")))
}

func (c *cell) refund(caller *payments.Caller, p *lifecycle.Payment, amount int64) error {
	return errorOf(c.Refund(caller, p.ID, payments.RefundRequest{Amount: amount}))
}

func (c *cell) transfer(caller *payments.Caller, to string, amount int64) error {
	return errorOf(c.Transfer(caller, payments.TransferRequest{ToUser: to, Amount: amount, Currency: "EUR"}))
}

func (c *cell) hold(caller *payments.Caller, name string, amount int64) error {
	return errorOf(c.TryHold(caller, name, payments.HoldRequest{Amount: amount, Currency: "EUR"}))
}

func (c *cell) reload(p *lifecycle.Payment) *lifecycle.Payment {
	c.t.Helper()
	p, err := c.Payment(operator, p.ID)
	c.ok(err)
	return p
}

// balance returns what a user has with shop or, for no user, what shop has.
func (c *cell) balance(user, currency string) [2]int64 {
	c.t.Helper()
	balances, err := c.Balances(as(user))
	c.ok(err)
	b := (&ledger.Wallet{Balances: balances}).In(currency)
	return [2]int64{b.Available, b.Held}
}

func (c *cell) wantBalance(user string, available, held int64) {
	c.t.Helper()
	equal(c.t, "available and held of "+cmp.Or(user, "shop"), c.balance(user, "EUR"), [2]int64{available, held})
}

func errorOf[T any](_ T, _ bool, err error) error { return err }

// code returns a refusal's code, any other error's text, or "ok".
func code(err error) string {
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		return refusal.Code
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// together makes n calls at once, and counts their results by code.
func together(n int, call func(i int) error) map[string]int {
	var calls sync.WaitGroup
	start, results := make(chan struct{}), make([]error, n)
	for i := range n {
		calls.Go(func() {
			<-start
			results[i] = call(i)
		})
	}
	close(start)
	calls.Wait()
	counts := map[string]int{}
	for _, err := range results {
		counts[code(err)]++
	}
	return counts
}
