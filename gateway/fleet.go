package gateway

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"tollgate/gateway/charges"
	"tollgate/gateway/replay"
	"tollgate/internal/clock"
	"tollgate/internal/problem"
)

var (
	errRefusingAll    = problem.Unavailable.New("the gateway is set to refuse everything while Redis is down; try again shortly")
	errNoncesUnknown  = problem.Unavailable.New("the gateway cannot tell replays while Redis is down; try again shortly")
	errChargesUnknown = problem.Unavailable.New("the gateway cannot tell whether another has sent this charge; try again shortly")
)

// joinFleet shares the nonces and the channels' rates, if there is a Redis.
func (g *Gateway) joinFleet(settings Settings) {
	if conn := settings.Redis.Conn; conn != nil {
		g.fleetNonces = replay.InRedis(conn, g.now)
		g.Channels.Share(settings.Redis)
	}
}

// Refusing returns an error while the gateway refuses everything for want of Redis.
func (g *Gateway) Refusing() error {
	if g.snapshot.Load().refusesAll() {
		return errRefusingAll
	}
	return nil
}

func (s *snapshot) refusesAll() bool {
	return s.RefuseWithoutRedis && s.Redis.Conn != nil && !s.Redis.Up()
}

func (g *Gateway) openBook(settings Settings) (*charges.Book, error) {
	book, err := charges.Open(filepath.Join(settings.StateDir, "charges.db"))
	if err != nil || settings.Redis.Conn == nil {
		return book, err
	}
	if err := book.Share(settings.Redis.Conn, settings.ChargeMemory, g.now); err != nil {
		return nil, errors.Join(err, book.Close())
	}
	g.log.Info("sharing the book of charges", "book", book.ID())
	return book, nil
}

// claimInFleet follows the claim in the gateway's own memory.
func (g *Gateway) claimInFleet(x *exchange) error {
	harmless := x.deduplicated()
	if x.route.Channels != nil { // Whatever the cells are, this goes to none of them.
		// X-Channel is not signed, so a replay could name a channel that has not seen its key. Only the book prevents that,
		// and only for a charge.
		harmless = x.route.Idempotent && (!x.isFollowUp() || x.reads())
	}
	return g.fleetNonces.Claim(x.merchant.id, x.nonce, x.signedAt, x.began, x.config.ReplayWindow, !harmless)
}

// TendFleet gives Redis what it has missed or lost, until ctx ends. With no Redis it returns at once.
func (g *Gateway) TendFleet(ctx context.Context) {
	if g.fleetNonces == nil {
		return
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { g.fleetNonces.Run(ctx) })

	var known []string
	var complained time.Time
	for range clock.NowAndTicks(ctx, 200*time.Millisecond) {
		s := g.snapshot.Load()
		if s.book == nil {
			continue
		}
		awaited, err := s.book.Sync(ctx, s.ChargeMemory, s.LostBooks)
		switch {
		case errors.Is(err, charges.ErrUnsure) || ctx.Err() != nil:
			continue
		case err != nil && time.Since(complained) > time.Minute:
			complained = time.Now()
			g.log.Error("cannot share the book of charges", "error", err)
		case len(awaited) > 0 && !slices.Equal(awaited, known):
			g.log.Error("Redis has lost charges, so new ones are refused until the gateways that have these books are running", "books", awaited)
		}
		known = awaited
		s.meters.set.GetOrCreateGauge("tollgate_charge_books_awaited", nil).Set(float64(len(awaited)))
	}
}
