package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tollgate/channels/sim"
	"tollgate/internal/statefile"
	"tollgate/router"
)

// maxUpCells keeps one machine's cells within its memory: each SQLite cell has a cache of its own.
const maxUpCells = 16

// UpOptions is the flags of up. An address left empty, or no count of cells, is the config's.
type UpOptions struct {
	Dir, Listen, AdminListen string
	Cells                    int
	Demo                     io.Writer // If not nil, the demo runs, and tells its story here.
}

// An up is a process that plays every role.
type up struct {
	*process
	dir       string
	isDemo    bool
	at, last  Addresses // This run's, and those of the one before.
	simulator *sim.Server
	instances map[string]router.Endpoint // Each running cell's, as the config has it.
	arrivals  map[*cell]net.Listener     // Cells that are open, and have yet to be served.
}

// Up runs a gateway, the cells and the simulator in one process until ctx ends. Once they serve,
// it calls started with the URLs of the gateway and the admin listener.
func Up(ctx context.Context, options UpOptions, logs io.Writer, started func(gateway, admin string)) error {
	return runUp(ctx, options, logs, func(u *up) {
		started(urlOf(u.at.Gateway, u.config.Gateway.TLS.Certificate != nil), urlOf(u.at.Admin, u.config.Admin.TLS.Certificate != nil))
		if u.isDemo {
			d := u.newDemo(options.Demo, demoScript)
			u.background(func(running context.Context) {
				running, stop := context.WithCancel(running)
				defer stop()
				defer context.AfterFunc(ctx, stop)() // Before the gateway drains.
				d.run(running, time.Tick(demoTick))
			})
		}
	})
}

func runUp(ctx context.Context, options UpOptions, logs io.Writer, started func(*up)) error {
	if err := options.writeFirstConfig(); err != nil {
		return err
	}
	return run(ctx, filepath.Join(options.Dir, configName), logs, func(p *process) error {
		if options.Cells != 0 && options.Cells != len(p.config.Cells) {
			return fmt.Errorf("%s lists %d cells; to change that, edit its cells, then run: tollgate cells rebalance", p.path, len(p.config.Cells))
		}
		u := &up{
			process: p, dir: options.Dir, isDemo: options.Demo != nil, at: Addresses{Cells: map[string]string{}},
			instances: map[string]router.Endpoint{}, arrivals: map[*cell]net.Listener{},
		}
		if err := u.start(ctx, options); err != nil {
			return err
		}
		p.adjust = func(next *Config) error { return u.fit(ctx, next) }
		p.applied = func() {
			if err := cmp.Or(u.serveArrivals(), u.saveAddresses()); err != nil {
				p.log.Error("cannot start a new cell", "error", err)
			}
		}
		started(u)
		return nil
	})
}

func (u *up) start(ctx context.Context, options UpOptions) error {
	last, err := statefile.Read[Addresses](filepath.Join(u.dir, addressesName))
	u.last = last
	bind := func(part, address string, at *string) (listener net.Listener) {
		if err == nil {
			if listener, err = u.bind(part, address); err == nil {
				*at = listener.Addr().String()
			}
		}
		return listener
	}
	public := bind("gateway", cmp.Or(options.Listen, u.config.Gateway.Listen), &u.at.Gateway)
	private := bind("admin listener", cmp.Or(options.AdminListen, u.config.Admin.Listen), &u.at.Admin)
	var simulator net.Listener
	if config := u.config.Simulator; config != nil && err == nil {
		if simulator, err = u.rebind("simulator", config.Listen, last.Simulator); err == nil {
			u.at.Simulator = simulator.Addr().String()
		}
	}
	// The databases' locks come first, so that a second up in this folder stops before it touches any other file.
	if err := cmp.Or(err, last.refuseLostBooks(u.config, u.dir)); err != nil {
		return err
	}
	if err := u.fit(ctx, u.config); err != nil {
		return err
	}
	u.adopt(u.config)
	if simulator != nil {
		if u.simulator, err = u.startSimulator(simulator); err != nil {
			return err
		}
	}
	if err := u.openGateway(); err != nil {
		return err
	}
	if err := u.serveArrivals(); err != nil {
		return err
	}
	for try := 1; last.Gateway == ""; try++ {
		const tries = 10 // On a crowded machine, a cell that has just started can be slow to answer.
		if err := u.cluster.Init(); err == nil {
			break
		} else if try == tries {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
	u.serveGateway(public, private)
	return u.saveAddresses()
}

// rebind takes the last run's port where the config leaves it open: a payer's page or a rebalance may still be using it.
func (u *up) rebind(part, address, last string) (net.Listener, error) {
	if _, port, err := net.SplitHostPort(last); err == nil && strings.HasSuffix(address, ":0") {
		if listener, err := u.bind(part, strings.TrimSuffix(address, "0")+port); err == nil {
			return listener, nil
		}
		u.log.Warn("the last address is taken, so open links and running commands will not find the new one", "part", part, "address", last)
	}
	return u.bind(part, address)
}

// fit opens the config's new cells, and puts the ports that were picked where it says 0.
func (u *up) fit(ctx context.Context, config *Config) error {
	if len(config.Cells) == 0 || len(config.Cells) > maxUpCells {
		return fmt.Errorf("up runs 1 to %d cells; for more, use tollgate gateway and tollgate cell", maxUpCells)
	}
	if u.isDemo { // At each reload too, and before any database is opened.
		if err := config.checkDemo(); err != nil {
			return err
		}
	}
	for _, listed := range config.Cells {
		cell, err := config.Cell(listed.Name)
		if err != nil {
			return err
		}
		if instance, runs := u.instances[cell.Name]; runs && (len(cell.Instances) != 1 || cell.Instances[0] != instance) {
			return errors.New("a cell's instances cannot change while up runs; restart, or put them back")
		} else if runs {
			continue
		}
		listener, err := u.rebind("cell", cell.Instances[0].Address(), u.last.Cells[cell.Name])
		if err != nil {
			return err
		}
		opened, err := u.openCell(ctx, cell)
		if err != nil {
			return errors.Join(err, listener.Close())
		}
		u.instances[cell.Name], u.at.Cells[cell.Name], u.arrivals[opened] = cell.Instances[0], listener.Addr().String(), listener
	}
	u.at.fillIn(config)
	return nil
}

func (u *up) serveArrivals() error {
	for c, listener := range u.arrivals {
		if err := u.serveCell(c, listener); err != nil {
			return err
		}
	}
	u.admit(slices.Collect(maps.Keys(u.arrivals))...)
	clear(u.arrivals)
	return nil
}

func (u *up) saveAddresses() error { return statefile.Write(filepath.Join(u.dir, addressesName), u.at) }
