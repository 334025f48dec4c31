package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/gateway"
	"tollgate/internal/admin"
	"tollgate/internal/sock"
)

// A process is one run of Tollgate, with whichever parts its command asks for.
type process struct {
	load    func() (*Config, error)
	config  *Config
	level   slog.LevelVar
	log     *slog.Logger
	metrics *metrics.Set
	hangups chan os.Signal

	gateway *gateway.Gateway
	admin   *admin.Server

	failed   chan error                    // A part has stopped by itself.
	stops    []func(context.Context) error // Run last first.
	draining atomic.Bool
}

// RunGateway serves as a gateway until ctx ends.
func RunGateway(ctx context.Context, configPath string, logs io.Writer) error {
	return run(ctx, func() (*Config, error) { return Load(configPath) }, logs, func(p *process) error {
		if _, err := p.startGateway(); err != nil {
			return err
		}
		_, err := p.startAdmin(p.config.Admin.Listen)
		return err
	})
}

// run loads the config, starts the parts, reloads on demand, and stops everything when ctx ends.
func run(ctx context.Context, load func() (*Config, error), logs io.Writer, start func(*process) error) error {
	p := &process{load: load, metrics: metrics.NewSet(), hangups: make(chan os.Signal, 1), failed: make(chan error, 1)}
	signal.Notify(p.hangups, syscall.SIGHUP) // At once, since the default is to die.
	defer signal.Stop(p.hangups)
	var err error
	if p.config, err = load(); err != nil {
		return err
	}
	p.level.Set(p.config.Log.Level)
	p.log = p.config.Log.logger(logs, &p.level)
	p.countReload(nil, 0)

	if err = start(p); err == nil {
		err = p.reloadUntil(ctx)
		p.drain()
	}
	return errors.Join(err, p.stop())
}

func (p *process) drain() {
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

// listen binds an address and serves it in the background. It returns the address bound.
func (p *process) listen(part, address string, serve func(sock.Listener) error, shutdown func(context.Context) error) (net.Addr, error) {
	listener, err := sock.Listen(address)
	if err != nil {
		return nil, fmt.Errorf("start the %s: %w", part, err)
	}
	p.stops = append(p.stops, func(ctx context.Context) error {
		defer listener.Close() // In case serving has not begun.
		return shutdown(ctx)
	})
	go func() {
		if err := serve(listener); err != nil {
			select {
			case p.failed <- fmt.Errorf("the %s stopped: %w", part, err):
			default:
			}
		}
	}()
	p.log.Info("listening", "part", part, "address", listener.Addr().String())
	return listener.Addr(), nil
}

func (p *process) startGateway() (net.Addr, error) {
	g, err := gateway.New(p.config.gatewaySettings(), p.log, time.Now)
	if err != nil {
		return nil, err
	}
	p.gateway = g
	p.stops = append(p.stops, func(context.Context) error { return g.Close() })
	return p.listen("gateway", p.config.Gateway.Listen, g.Serve, g.Shutdown)
}

func (p *process) startAdmin(address string) (net.Addr, error) {
	p.admin = admin.New(&p.config.Admin, admin.Process{Ready: p.ready, WriteMetrics: p.writeMetrics}, p.log)
	return p.listen("admin listener", address, func(l sock.Listener) error { return p.admin.Serve(l) }, p.admin.Shutdown)
}

func (p *process) ready() error {
	if p.draining.Load() {
		return errors.New("draining")
	}
	return nil
}

func (p *process) writeMetrics(w io.Writer) {
	p.metrics.WritePrometheus(w)
	if p.gateway != nil {
		p.gateway.WriteMetrics(w)
	}
}
