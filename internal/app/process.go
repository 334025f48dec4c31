package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/channels"
	"tollgate/gateway"
	"tollgate/internal/admin"
	"tollgate/internal/admin/console"
	"tollgate/internal/cluster"
	"tollgate/internal/conf"
	"tollgate/internal/controls"
	"tollgate/internal/heap"
	"tollgate/internal/link"
	"tollgate/internal/redis"
	"tollgate/payments"
)

// A process is one run of Tollgate, with whichever parts its command asks for.
type process struct {
	path    string
	adjust  func(*Config) error // Fits each config that is loaded to this run, if not nil.
	applied func()              // Follows each reload, if not nil.
	config  *Config
	level   slog.LevelVar
	log     *slog.Logger
	metrics *metrics.Set
	hangups chan os.Signal
	succession

	shadowCells   *cluster.Cluster
	followsShadow bool

	cluster   *cluster.Cluster
	refreshed func() // Follows each round of asking the cells.
	board     *controls.Board
	redis     *redis.Conn                 // Nil if there is none.
	versions  chan payments.ConfigVersion // Yet to be journalled.
	status    atomic.Pointer[admin.ConfigStatus]
	joined    bool
	pool      *channels.Pool // Of the channels that cells call.

	gateway    *gateway.Gateway
	recording  sync.Map // The cells whose rollout's change is on its way to the controls.
	cells      atomic.Pointer[[]*cell]
	admin      *admin.Server
	simulating bool

	failed   chan error                    // A part has stopped by itself.
	stops    []func(context.Context) error // Run last first.
	draining atomic.Bool

	adminCertificate atomic.Pointer[tls.Certificate]
	link             atomic.Pointer[link.Config]
}

// run loads the config, starts the parts, reloads on demand, and stops everything when ctx ends.
func run(ctx context.Context, configPath string, logs io.Writer, start func(*process) error) error {
	heap.Tune()
	p := &process{path: configPath, metrics: metrics.NewSet(), hangups: make(chan os.Signal, 1), failed: make(chan error, 1),
		versions: make(chan payments.ConfigVersion, maxVersions)}
	signal.Notify(p.hangups, syscall.SIGHUP) // At once, since the default is to die.
	defer signal.Stop(p.hangups)
	p.signals, p.obstacle = make(chan os.Signal, 1), errNotUpgradable
	signal.Notify(p.signals, syscall.SIGUSR2)
	defer signal.Stop(p.signals)
	var err error
	if p.config, err = Load(configPath); err != nil {
		return err
	}
	p.log = p.config.Log.logger(logs, &p.level)
	p.pool = channels.NewPool(p.log, Now)
	p.cluster, p.refreshed = cluster.New(nil, link.Secrets{}), func() {}
	defer p.cluster.Close()
	p.shadowCells = cluster.New(nil, link.Secrets{})
	defer p.shadowCells.Close()
	p.cells.Store(new([]*cell))
	p.adopt(p.config)
	p.background(p.pool.Run)
	p.noteReload(nil, 0)

	if err = start(p); err == nil {
		defer p.withdraw()
		if err = p.announce(); err == nil {
			err = p.reloadUntil(ctx)
		}
		p.drain()
	}
	return errors.Join(err, p.stop())
}

func (p *process) drain() {
	if p.left != nil { // Its successor serves the same addresses, so load balancers must notice nothing.
		return
	}
	p.log.Info("draining")
	p.draining.Store(true)
	if p.gateway != nil {
		p.gateway.Drain()
		time.Sleep(p.config.Drain.Delay)
	}
}

func (p *process) stop() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), p.config.Drain.Timeout)
	defer cancel()
	for _, stop := range slices.Backward(p.stops) {
		err = errors.Join(err, stop(ctx))
	}
	return err
}

// background runs work until the process stops, which then waits for it.
func (p *process) background(work func(context.Context)) {
	working, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(working) })
	p.stops = append(p.stops, func(context.Context) error { // Each work's calls have their own timeouts.
		stop()
		running.Wait()
		return nil
	})
}

// A server is a part that serves a listener.
type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// bind opens a part's listener, which is closed when the process stops.
func (p *process) bind(part, address string) (net.Listener, error) {
	listener, err := p.listen(address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("start the %s: %s is in use; stop what has it, or give another address in the config, --listen or --admin-listen", part, address)
	} else if err != nil {
		return nil, fmt.Errorf("start the %s: %w", part, err)
	}
	p.stops = append(p.stops, func(context.Context) error {
		_ = listener.Close() // Its server has closed it already, unless it never began.
		return nil
	})
	return listener, nil
}

// serve runs a part in the background until the process stops.
func (p *process) serve(part string, s server, listener net.Listener) {
	p.stops = append(p.stops, s.Shutdown)
	go func() {
		if err := s.Serve(listener); err != nil && !errors.Is(err, net.ErrClosed) {
			select {
			case p.failed <- fmt.Errorf("the %s stopped: %w", part, err):
			default:
			}
		}
	}()
	p.log.Info("listening", "part", part, "address", listener.Addr().String())
}

// newBoard starts the process's copy of the operators' controls.
func (p *process) newBoard(saved controls.Document, save func(controls.Document) error) {
	var original controls.Original
	if len(p.cluster.Cells()) > 0 {
		original = controls.AtHome(p.cluster)
	} else if p.redis != nil {
		original = controls.InRedis(p.redis, saved, Now)
	}
	p.board = controls.NewBoard(saved, save, original)
	p.board.Watch(func(d controls.Document) { p.pool.SetDrains(admin.Drains(d)) })
}

// join learns who owns what and what the operators have set, and then keeps up with both.
func (p *process) join() {
	p.cluster.Refresh()
	_ = p.board.Refresh() // Home may not be up yet. Until it is, the saved copy holds.
	if !p.joined {
		p.joined = true
		p.background(func(ctx context.Context) { p.cluster.Watch(ctx, p.refreshed) })
		p.background(p.board.Run)
		p.noteVersion(p.config, nil)
		p.background(p.journalVersions)
	}
}

// startAdmin comes last, since it reports on the other parts.
func (p *process) startAdmin(listener net.Listener) {
	p.admin = admin.New(&p.config.Admin, p.config.channelNames(), admin.Process{
		Ready: p.ready, WriteMetrics: p.writeMetrics, Cells: p.cluster, Controls: p.board, EdgeChannels: p.edgeChannels, Gateway: p.gateway,
		Redis: p.redis, Config: p.configStatus, Console: func(api http.Handler) http.Handler { return console.New(api, p.log, time.Now) },
	}, p.log)
	p.background(p.admin.SampleTraffic)
	if p.config.Admin.TLS.Certificate != nil {
		listener = conf.ServeTLS(listener, p.adminCertificate.Load)
	}
	p.serve("admin listener", p.admin, listener)
}

func (p *process) ready() error {
	if p.draining.Load() {
		return errors.New("draining")
	}
	for _, c := range *p.cells.Load() {
		if err := c.ready(); err != nil {
			return err
		}
	}
	if p.gateway != nil {
		return cmp.Or(p.gateway.Refusing(), p.gateway.Ready())
	}
	return nil
}

func (p *process) writeMetrics(w io.Writer) {
	p.metrics.WritePrometheus(w)
	if p.gateway != nil {
		p.gateway.WriteMetrics(w)
	}
	if len(*p.cells.Load()) > 0 {
		p.pool.WriteMetrics(w)
	}
	for _, c := range *p.cells.Load() {
		c.core.WriteMetrics(w)
	}
}

func (p *process) edgeChannels() []channels.Standing {
	if p.gateway == nil {
		return nil
	}
	return p.gateway.Channels.Standings()
}
