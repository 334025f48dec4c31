// Package sim is a simulated channel on a real socket, with books of its own.
//
// It shares no code with the adapters, so that a mistake in one shows against the other. Each first path
// segment is a channel, and the next picks the protocol. The protocols only translate: the rules are in
// charges.go, and docs/simulator.md lists what can be made to go wrong.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/internal/conf"
	"tollgate/internal/money"
	"tollgate/internal/outbound"
)

// Config is the simulator section.
type Config struct {
	Listen string      `yaml:"listen"` // A loopback address. Required.
	Secret conf.Secret `yaml:"secret"` // Also Stripe's API key and webhook secret. It begins with WeChat Pay's APIv3 key. Required.
	Books  string      `yaml:"books"`  // The file that it keeps them in.
	Keys   string      `yaml:"keys"`   // A folder of the keys that Alipay and WeChat Pay need, such as `up` makes.

	Channels map[string]Terms `yaml:"-"`
}

// Terms are what a merchant has agreed with one channel.
type Terms struct {
	FeeRate     money.Rate
	FixedFee    map[string]int64 // By currency, in ISO 4217's minor units.
	Zone        *time.Location   // Where a statement's day begins. If nil, UTC+8 for Alipay and WeChat Pay, and otherwise UTC.
	CallbackURL string           // For Stripe's webhooks. The other protocols name one in each call.
}

// Check fills in defaults and validates the section.
func (c *Config) Check(at conf.Place) {
	at.At("listen").Address(c.Listen)
	host, _, _ := net.SplitHostPort(c.Listen)
	at.At("listen").Require(conf.IsLoopback(host), "anyone who reaches the simulator can pay with it, so it is for loopback only")
	c.Secret.Check(at.At("secret"))
	c.Books = at.Path(cmp.Or(c.Books, "simulator.jsonl"))
	if c.Keys != "" {
		c.Keys = at.Path(c.Keys)
	}
}

// A Server is the simulator.
type Server struct {
	secret []byte
	keys   *keys // Nil if the config names none.
	terms  map[string]Terms
	now    func() time.Time
	log    *slog.Logger
	http   *fasthttp.Server
	client *outbound.Client

	open      context.Context
	stop      context.CancelFunc
	callbacks sync.WaitGroup
	calling   chan struct{} // A place for each callback under way.

	mu        sync.Mutex
	books     *books
	faults    map[string]*faultPlan
	downloads []download // Oldest first.
}

// Open reads the simulator's keys and books. The clock dates the books and the callbacks.
func Open(config *Config, log *slog.Logger, now func() time.Time) (s *Server, err error) {
	s = &Server{
		secret: []byte(config.Secret), terms: config.Channels, now: now, log: log, faults: map[string]*faultPlan{},
		client: outbound.New(new(conf.Trust)), calling: make(chan struct{}, maxCallbacks),
	}
	if config.Keys != "" {
		if s.keys, err = readKeys(config.Keys); err != nil {
			return nil, fmt.Errorf("read the simulator's keys: %w", err)
		}
	}
	if s.books, err = openBooks(config.Books); err != nil {
		return nil, err
	}
	s.open, s.stop = context.WithCancel(context.Background())
	s.http = &fasthttp.Server{
		Handler: s.handle, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxRequestBodySize: 1 << 20, Concurrency: 16384, CloseOnShutdown: true,
		ReadBufferSize: 16 << 10, // Alipay's redirects carry a whole signed order in the URL.
		Logger:         slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	return s, nil
}

// Serve answers until Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.http.Serve(listener) }

// Shutdown stops the simulator.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	err := s.http.ShutdownWithContext(ctx)
	s.callbacks.Wait()
	return errors.Join(err, s.books.file.Close())
}

// Books returns every charge and refund in order of reference, which for Tollgate's is oldest first.
func (s *Server) Books() []Item {
	var all []*Item
	s.mu.Lock()
	for _, ledger := range s.books.ledgers {
		all = append(all, ledger.items...)
	}
	s.mu.Unlock()
	slices.SortStableFunc(all, func(a, b *Item) int { return strings.Compare(a.Reference, b.Reference) })
	items := make([]Item, len(all))
	for i, item := range all {
		items[i] = *item
	}
	return items
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	c := &call{Server: s, ctx: ctx}
	c.channel, c.path, _ = strings.Cut(strings.TrimPrefix(string(ctx.Path()), "/"), "/")
	switch first, rest, _ := strings.Cut(c.path, "/"); {
	case c.channel == "books" && c.path == "":
		c.writeJSON(http.StatusOK, s.Books())
	case c.is("PUT faults"):
		c.putFaults()
	case first == "payer":
		c.payerPage(rest)
	case first == "v1":
		c.serve(stripe, &stripeCall{call: c})
	case first == "gateway.do" || first == alipayBillPath:
		c.serve(alipay, &alipayCall{call: c})
	case first == "v3":
		c.serve(wechat, &wechatCall{call: c})
	default:
		c.serve(generic, genericCall{c})
	}
}

// sleep reports false if the simulator is shut down first.
func (s *Server) sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-s.open.Done():
		return false
	case <-time.After(d):
		return true
	}
}
