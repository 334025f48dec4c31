// Package gateway is the edge: it identifies callers, refuses replays, limits, routes and forwards.
//
// pipeline.go is the path of a request. The gateway never parses a body. Its config is one immutable snapshot
// behind one pointer; buckets, breakers, connections, verified tokens and nonces outlive a reload.
package gateway

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/channels"
	"tollgate/gateway/charges"
	"tollgate/gateway/replay"
	"tollgate/gateway/token"
	"tollgate/limiter"
	"tollgate/router"
)

// A Gateway serves one listener.
type Gateway struct {
	Channels *channels.Pool // Those that routes send charges to.

	log      *slog.Logger
	now      func() time.Time
	server   *fasthttp.Server
	draining atomic.Bool
	snapshot atomic.Pointer[snapshot]
	shadow   atomic.Pointer[Gateway] // Serves marked requests. Opened with the first shadow section.

	bodies      largeBodies
	nonces      *replay.Memory
	fleetNonces *replay.Fleet // Nil with no Redis.
	book        *charges.Book // Opened with the first channel.
	// Apart, so that a flood of one kind of key cannot crowd out another.
	ipBuckets, userBuckets, sharedBuckets *limiter.Buckets

	overload
	rollouts rollouts
}

// A snapshot is one config, made ready for requests.
type snapshot struct {
	Settings
	routes    []*route
	tokens    *token.Verifier
	merchants map[string]*merchant
	keys      map[string]*signingKey
	table     *router.Table
	upstreams []*upstream // By router.Instance.Index.
	overLink  bool
	channels  map[string]channelClient
	book      *charges.Book
	meters    *meters
}

// New opens the gateway's state and applies its first, checked, settings.
func New(settings Settings, log *slog.Logger, now func() time.Time) (*Gateway, error) {
	if err := os.MkdirAll(settings.StateDir, 0o700); err != nil {
		return nil, errors.Join(errors.New("gateway.state_dir must name a folder that can be written, and that outlasts a restart"), err)
	}
	nonces, err := openNonces(settings, log, now())
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		Channels: channels.NewPool(log, now), log: log, now: now, nonces: nonces,
		bodies:        largeBodies{maxBody: settings.MaxBodyBytes, patience: settings.ReadTimeout, now: now, arrival: map[*fasthttp.RequestHeader]share{}},
		ipBuckets:     limiter.NewBuckets(settings.MaxBuckets),
		userBuckets:   limiter.NewBuckets(settings.MaxBuckets),
		sharedBuckets: limiter.NewBuckets(settings.MaxBuckets),
	}
	g.joinFleet(settings)
	g.server = g.newServer(settings.Config)
	if err := g.Apply(settings); err != nil {
		return nil, errors.Join(err, nonces.Close())
	}
	return g, nil
}

// Apply puts checked settings in force, wholly or not at all. Calls must not overlap.
func (g *Gateway) Apply(settings Settings) error {
	old := g.snapshot.Load()
	if old == nil {
		old = &snapshot{Settings: settings}
	}
	if (old.TLS.Certificate == nil) != (settings.TLS.Certificate == nil) {
		return errors.New("turning gateway.tls on or off needs a restart")
	}
	err := g.applyShadow(settings)
	if err != nil {
		return err
	}
	if g.book == nil && len(settings.Channels) > 0 {
		if g.book, err = g.openBook(settings); err != nil {
			return err
		}
	}
	settings.Owners = cmp.Or(settings.Owners, old.Owners, new(router.Owners))
	tokens, err := token.New(settings.Tokens, old.tokens, g.log)
	if err != nil {
		return err
	}

	s := &snapshot{
		Settings: settings, tokens: tokens, merchants: map[string]*merchant{}, keys: map[string]*signingKey{},
		table:    router.NewTable(settings.Cells, settings.Breaker, old.table, g.log),
		overLink: router.UsesLink(settings.Cells),
		meters:   newMeters(old.meters), channels: map[string]channelClient{}, book: g.book,
	}
	for i := range s.Routes {
		s.addRoute(&s.Routes[i])
	}
	for _, config := range s.Merchants {
		s.addMerchant(config)
	}
	for _, instance := range s.table.Instances {
		s.upstreams = append(s.upstreams, s.upstreamFor(instance, old))
	}
	var members []channels.Member
	for _, channel := range s.Channels {
		members = append(members, s.addChannel(channel))
	}
	g.Channels.Apply(members, s.Routing)
	s.meters.addTable(s.table)
	g.adopt(s)

	s.meters.dropUnused(old.meters)
	for _, u := range old.upstreams {
		if !slices.Contains(s.upstreams, u) {
			time.AfterFunc(retireAfter, u.close)
		}
	}
	return nil
}

// retireAfter is long enough for any request that holds the old snapshot to have reached its upstream.
const retireAfter = 30 * time.Second

// Close frees the gateway's state. Call it after Shutdown.
func (g *Gateway) Close() error {
	s := g.snapshot.Load()
	s.tokens.Close()
	for _, u := range s.upstreams {
		u.close()
	}
	if g.book != nil {
		_ = g.book.Close() // All in it is on disk.
	}
	if shadow := g.shadow.Load(); shadow != nil {
		return errors.Join(shadow.Close(), g.nonces.Close())
	}
	return g.nonces.Close()
}
