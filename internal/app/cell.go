package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"tollgate/channels"
	"tollgate/channels/sim"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/payments"
	"tollgate/payments/api"
	"tollgate/payments/notify"
	"tollgate/payments/store"
)

// CellOptions says which instance of which cell a process is.
type CellOptions struct {
	Name        string // May be empty if the config has one cell.
	Listen      string // May be empty if the cell has one instance.
	AdminListen string // In place of the cell's admin_listen.
}

// RunCell serves as an instance of a cell until ctx ends.
func RunCell(ctx context.Context, configPath string, options CellOptions, logs io.Writer) error {
	return run(ctx, configPath, logs, func(p *process) error {
		config, err := p.config.Cell(options.Name)
		if err != nil {
			return err
		}
		if options.Listen == "" && len(config.Instances) > 1 {
			return fmt.Errorf("%s has several instances; give this one's address with --listen", config.Name)
		}
		listener, err := p.bind("cell", cmp.Or(options.Listen, config.Instances[0].Address()))
		if err != nil {
			return err
		}
		books, err := p.openStore(ctx, config)
		if err == nil {
			err = p.startCell(config, books, listener)
		}
		if err != nil {
			return err
		}
		if err := p.cell.ready(); err != nil {
			p.log.Warn("not ready", "reason", err)
		}
		if address := cmp.Or(options.AdminListen, config.AdminListen); address != "" {
			if listener, err = p.bind("admin listener", address); err == nil {
				p.startAdmin(listener)
			}
		}
		return err
	})
}

// RunSimulator serves as the simulated channels until ctx ends.
func RunSimulator(ctx context.Context, configPath string, logs io.Writer) error {
	return run(ctx, configPath, logs, func(p *process) error {
		if p.config.Simulator == nil {
			return errors.New("the config has no simulator section; give it listen and secret")
		}
		listener, err := p.bind("simulator", p.config.Simulator.Listen)
		if err != nil {
			return err
		}
		return p.startSimulator(listener)
	})
}

func (p *process) startSimulator(listener net.Listener) error {
	simulator, err := sim.Open(p.config.Simulator, p.log, time.Now)
	if err == nil {
		p.simulating = true
		p.serve("simulator", simulator, listener)
	}
	return err
}

// A cell is the parts of one instance.
type cell struct {
	config   *Cell
	store    *store.Store
	core     *payments.Core
	notifier *notify.Notifier

	pool  *channels.Pool
	peers atomic.Pointer[peers]
}

// openStore opens a cell's database, which is closed when the process stops.
func (p *process) openStore(ctx context.Context, config *Cell) (*store.Store, error) {
	books, err := store.Open(ctx, string(config.Database), config.Name, p.log)
	if err == nil {
		p.stops = append(p.stops, func(context.Context) error { return books.Close() })
	}
	return books, err
}

func (p *process) startCell(config *Cell, books *store.Store, listener net.Listener) (err error) {
	if config.Instances[0].IsTLS() {
		if p.config.Link.TLS.Certificate == nil {
			return errors.New("serving links:// needs link.tls.cert_file and link.tls.key_file")
		}
		listener = conf.ServeTLS(listener, p.linkCertificate.Load)
	} else if host, _, _ := net.SplitHostPort(listener.Addr().String()); !conf.IsLoopback(host) {
		return errors.New("link:// is not encrypted, so it is for loopback only; use links:// and set link.tls")
	}
	c := &cell{config: config, store: books, pool: p.pool}
	c.core, c.notifier = payments.New(c.store, c.settings(p.config), p.log, time.Now), notify.New(c.store, p.log, time.Now)
	c.apply(p.config)
	p.cell = c
	p.background(c.core.Run)
	p.background(func(ctx context.Context) {
		<-ctx.Done()
		c.notifier.Close()
	})

	handler := &api.Handler{Core: c.core, Store: c.store, Log: p.log, Relay: c.relay}
	p.serve("cell", &link.Server{
		Cell: config.Name, Secret: string(p.config.Link.Secret), Requests: handler.Public, Commands: handler.Command, Log: p.log,
	}, listener)
	return nil
}

// accepts refuses a config in which this cell is gone, or has other books.
func (c *cell) accepts(next *Config) error {
	if config, err := next.Cell(c.config.Name); err != nil || config.Database != c.config.Database || config.AdminListen != c.config.AdminListen {
		return fmt.Errorf("the name, database and admin_listen of %s cannot change while it runs", c.config.Name)
	}
	return nil
}

func (c *cell) apply(config *Config) {
	c.core.Apply(c.settings(config))
	c.peers.Store(&peers{config.Cluster(), c.pool})
	endpoints := map[string][]notify.EndpointConfig{}
	for _, merchant := range config.Merchants {
		endpoints[merchant.ID] = merchant.Webhooks
	}
	c.notifier.Apply(endpoints)
}

func (c *cell) settings(config *Config) payments.Settings {
	s := payments.Settings{Config: &config.Payments, Channels: c.pool, Subscriptions: map[string][]payments.Subscription{}}
	for _, merchant := range config.Merchants {
		var subscriptions []payments.Subscription
		for _, endpoint := range merchant.Webhooks {
			subscriptions = append(subscriptions, payments.Subscription{Endpoint: endpoint.Name, Events: endpoint.Events})
		}
		s.Subscriptions[merchant.ID] = subscriptions
	}
	return s
}

func (c *cell) ready() error {
	owned, err := c.store.Owned()
	switch {
	case err != nil:
		return store.ErrUnreadable // The rest would name the database's host and user to anyone.
	case c.store.Trouble() != nil:
		return store.ErrUnavailable
	case len(owned) == 0:
		return errors.New("the cell owns no partition; start every cell, then run: tollgate cells init")
	default:
		return nil
	}
}

func (c *cell) writeMetrics(w io.Writer) {
	c.store.WriteMetrics(w)
	c.core.WriteMetrics(w)
	c.notifier.WriteMetrics(w)
}
