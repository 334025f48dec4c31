package payments_test

import (
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/internal/cluster"
	"tollgate/internal/link"
	"tollgate/payments"
	"tollgate/payments/api"
	"tollgate/payments/store"
	"tollgate/router"
)

// homeAndUsers returns two linked cells, each with its own clock. The first owns home, and the second all the users.
func homeAndUsers(t *testing.T) (home, users *cell) {
	secrets, like := link.Secrets{Secret: "secret"}, newCell(t, filepath.Join(t.TempDir(), "like.db"))
	peers := cluster.New(nil, secrets)
	t.Cleanup(peers.Close)
	var listed []router.CellConfig
	open := func(name string, partitions ...int) *cell {
		c := &cell{t: t, millis: new(atomic.Int64), bank: like.bank, settings: like.settings}
		c.millis.Store(like.millis.Load())
		books, err := store.Open(t.Context(), filepath.Join(t.TempDir(), name+".db"), name, quiet)
		c.ok(err)
		t.Cleanup(func() { _ = books.Close() })
		c.ok(books.Claim(partitions))
		c.books, c.Core = books, payments.New(books, peers, c.settings, quiet, c.now)

		listener, err := net.Listen("tcp", "127.0.0.1:0")
		c.ok(err)
		t.Cleanup(func() { _ = listener.Close() })
		handler := &api.Handler{Core: c.Core, Store: books, Log: quiet}
		handler.Serve(c.Endpoints()...)
		server := &link.Server{Cell: name, Secrets: func() link.Secrets { return secrets }, Commands: handler.Command, Log: quiet}
		go func() { _ = server.Serve(listener) }()
		host, port, _ := net.SplitHostPort(listener.Addr().String())
		listed = append(listed, router.CellConfig{Name: name, Weight: 1, Instances: []router.Endpoint{{Scheme: "link", Host: host, Port: port}}})
		return c
	}
	var all []int
	for partition := range router.Partitions {
		all = append(all, partition)
	}
	home, users = open("home", router.Home), open("users", all...)
	peers.Apply(listed, secrets)
	return home, users
}

func TestSettlementWaitsForTheSlowestClock(t *testing.T) {
	home, users := homeAndUsers(t)
	settled := func() (gross int64) {
		for more := true; more; {
			var err error
			_, more, err = home.Reckon(t.Context())
			home.ok(err)
		}
		settlements, err := home.Settlements("shop", store.Page{Limit: 10})
		home.ok(err)
		for _, s := range settlements {
			gross += s.Gross
		}
		return gross
	}
	users.pay("ann", 100)
	home.advance(48 * time.Hour)
	equal(t, "settled while only home thinks that the day is over", settled(), 0)
	users.pay("ann", 20)
	users.advance(48 * time.Hour)
	equal(t, "settled once both do", settled(), 120)
}
