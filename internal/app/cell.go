package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"tollgate/channels"
	"tollgate/gateway"
	"tollgate/internal/admin"
	"tollgate/internal/cluster"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/internal/redis"
	"tollgate/payments"
	"tollgate/payments/api"
	"tollgate/payments/audit"
	"tollgate/payments/move"
	"tollgate/payments/notify"
	"tollgate/payments/reconcile"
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
		if p.pidFile = config.PIDFile; store.IsPostgres(string(config.Database)) {
			p.allowUpgrades(config.PIDFile)
		}
		listener, err := p.bind("cell", cmp.Or(options.Listen, config.Instances[0].Address()))
		if err != nil {
			return err
		}
		c, err := p.openCell(ctx, config)
		if err == nil {
			err = p.serveCell(c, listener)
		}
		if err != nil {
			return err
		}
		p.admit(c)
		if err := c.ready(); err != nil {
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

// A cell is the parts of one instance.
type cell struct {
	config     *Cell
	store      *store.Store
	core       *payments.Core
	notifier   *notify.Notifier
	mover      *move.Mover
	signer     *audit.Signer
	reconciler *reconcile.Reconciler
	masterKeys []conf.Secret
	admitted   chan struct{} // Closed once it has heard what the other cells claim.
}

// openCell opens a cell's database, which is closed when the process stops.
func (p *process) openCell(ctx context.Context, config *Cell) (*cell, error) {
	p.pool.Share(p.joinRedis(redis.Cells))
	log := p.log.With("cell", config.Name)
	books, err := store.Open(ctx, string(config.Database), config.Name, log)
	if err != nil {
		return nil, err
	}
	p.stops = append(p.stops, func(context.Context) error { return books.Close() })
	c := &cell{
		config: config, store: books, core: payments.New(books, p.cluster, p.config.coreSettings(p.pool), log, Now),
		notifier: notify.New(books, log, Now), admitted: make(chan struct{}),
		signer: audit.NewSigner(books, &p.config.Audit, log, Now),
	}
	c.reconciler, c.mover = reconcile.New(c.core, books, log, Now), move.New(books, p.cluster, c.core, c.signer.Attest, log, Now)
	if err := c.core.CheckMasterKeys(&p.config.Encryption); err != nil {
		return nil, err
	}
	p.background(c.signer.Run) // It stops after all that writes, so that it signs the last record too.
	if p.board == nil {
		saved, err := c.core.SavedControls()
		if err != nil {
			return nil, err
		}
		p.newBoard(saved, c.core.SaveControls)
	}
	return c, nil
}

// serveCell answers other cells and operators at once. Users wait for admit.
func (p *process) serveCell(c *cell, listener net.Listener) error {
	if c.config.Instances[0].IsTLS() {
		if p.config.Link.TLS.Certificate == nil {
			return errors.New("serving links:// needs link.tls.cert_file and link.tls.key_file")
		}
		listener = conf.ServeTLS(listener, func() *tls.Certificate { return p.link.Load().TLS.Certificate })
	} else if host, _, _ := net.SplitHostPort(listener.Addr().String()); !conf.IsLoopback(host) {
		return errors.New("link:// is not encrypted, so it is for loopback only; use links:// and set link.tls")
	}

	p.background(func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-c.admitted:
			var reconciling sync.WaitGroup
			reconciling.Go(func() { c.reconciler.Run(ctx) })
			c.core.Run(ctx)
			reconciling.Wait()
		}
		c.notifier.Close()
	})
	p.background(c.mover.Run)

	handler := &api.Handler{Core: c.core, Store: c.store, Reconciler: c.reconciler, Log: p.log}
	handler.Serve(slices.Concat(c.core.Endpoints(), c.mover.Endpoints(), c.reconciler.Endpoints(), []cluster.Endpoint{
		notify.FeedSurvey.Endpoint(c.core),
		gateway.ReadyOp.Endpoint(func(none cluster.None) (cluster.None, error) {
			if err := c.ready(); err != nil {
				return none, problem.Unavailable.New("%v", err)
			}
			return none, nil
		}),
		admin.OutlookOp.Endpoint(c.core.Explain),
		admin.ConfigOp.Endpoint(func(cluster.None) (admin.ConfigStatus, error) { return p.configStatus(), nil }),
		admin.StandingsOp.Endpoint(func(cluster.None) ([]channels.Standing, error) { return p.pool.Standings(), nil }),
	})...)
	p.serve("cell", &link.Server{
		Cell: c.config.Name, Secrets: func() link.Secrets { return p.link.Load().Secrets }, Commands: handler.Command, Log: p.log,
		Requests: func(request *link.Request, reply *link.Reply) {
			<-c.admitted
			handler.Public(request, reply)
		},
	}, listener)
	p.stops = append(p.stops, func(context.Context) error {
		c.mover.Stop()
		return nil
	})
	return nil
}

// admit lets cells serve users, once they have given up whatever other cells have taken over while they were away.
func (p *process) admit(cells ...*cell) {
	p.join()
	for _, c := range cells {
		if err := c.mover.Tend(context.Background()); err != nil {
			p.log.Warn("cannot tend the partitions yet", "cell", c.config.Name, "error", err)
		}
		c.apply(p.config, p.pool)
		close(c.admitted)
	}
	p.cells.Store(new(slices.Concat(*p.cells.Load(), cells)))
}

// accepts refuses a config in which this cell is gone, or has other books.
func (c *cell) accepts(next *Config) error {
	if config, err := next.Cell(c.config.Name); err != nil {
		return fmt.Errorf("%s runs in this process, and is no longer listed; restart to remove it, or put it back", c.config.Name)
	} else if config.Database != c.config.Database || config.AdminListen != c.config.AdminListen {
		return fmt.Errorf("the database and admin_listen of %s cannot change while it runs", c.config.Name)
	}
	if slices.Equal(next.Encryption.MasterKeys, c.masterKeys) {
		return nil
	}
	return c.core.CheckMasterKeys(&next.Encryption)
}

func (c *cell) apply(config *Config, pool *channels.Pool) {
	c.core.Apply(config.coreSettings(pool))
	c.reconciler.Apply(pool, config.statements())
	c.signer.Apply(&config.Audit)
	c.masterKeys = config.Encryption.MasterKeys
	endpoints := map[string][]notify.EndpointConfig{}
	for _, merchant := range config.Merchants {
		endpoints[merchant.ID] = merchant.Webhooks
	}
	c.notifier.Apply(endpoints)
}

func (c *Config) coreSettings(pool *channels.Pool) payments.Settings {
	s := payments.Settings{Config: &c.Payments, Channels: pool, Risk: &c.Risk, Vault: &c.Encryption, Subscriptions: map[string][]payments.Subscription{}}
	for _, merchant := range c.Merchants {
		var subscriptions []payments.Subscription
		for _, endpoint := range merchant.Webhooks {
			subscriptions = append(subscriptions, payments.Subscription{Endpoint: endpoint.Name, Events: endpoint.Events})
		}
		s.Subscriptions[merchant.ID] = subscriptions
	}
	return s
}

// ready is true of a cell with no partitions, if others have them: it must be reachable to be given some.
func (c *cell) ready() error {
	partitions, err := c.store.Partitions()
	switch {
	case err != nil:
		return store.ErrUnreadable // The rest would name the database's host and user to anyone.
	case c.store.Trouble() != nil:
		return store.ErrUnavailable
	case slices.ContainsFunc(partitions, func(p *store.Partition) bool { return p.Doubt == cluster.Restored }):
		return fmt.Errorf("the books have been restored; check them, then run: tollgate cells confirm %s", c.config.Name)
	case c.mover.NobodyOwnsAnything(partitions):
		return errors.New("no cell owns a partition; start every cell, then run: tollgate cells init")
	default:
		return nil
	}
}
