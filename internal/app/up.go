package app

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/internal/conf"
	"tollgate/payments/store"
)

//go:embed up.yaml
var upConfig string

var errOneCell = errors.New("up runs one cell; for more, use tollgate gateway and tollgate cell")

// UpOptions is the flags of up. An address left empty is the config's.
type UpOptions struct{ Dir, Listen, AdminListen string }

// Up runs a gateway, one cell and the simulator in one process until ctx ends. It calls started once they serve.
func Up(ctx context.Context, options UpOptions, logs io.Writer, started func(Addresses)) error {
	if err := options.writeFirstConfig(); err != nil {
		return err
	}
	return run(ctx, filepath.Join(options.Dir, configName), logs, func(p *process) error {
		if len(p.config.Cells) != 1 {
			return errOneCell
		}
		cell, err := p.config.Cell("")
		if err != nil {
			return err
		}
		if err := options.refuseLostBooks(string(cell.Database)); err != nil {
			return err
		}
		bind := func(part, address string) (listener net.Listener) {
			if err == nil {
				listener, err = p.bind(part, address)
			}
			return listener
		}
		l := upListeners{
			gateway: bind("gateway", cmp.Or(options.Listen, p.config.Gateway.Listen)),
			admin:   bind("admin listener", cmp.Or(options.AdminListen, p.config.Admin.Listen)),
			cell:    bind("cell", cell.Instances[0].Address()),
		}
		if p.config.Simulator != nil {
			l.simulator = bind("simulator", p.config.Simulator.Listen)
		}
		if err != nil {
			return err
		}
		instances := slices.Clone(cell.Instances)
		p.adjust = func(next *Config) error { // Or the gateway would turn to instances that nothing serves.
			if len(next.Cells) != 1 {
				return errOneCell
			} else if !slices.Equal(next.Cells[0].Instances, instances) {
				return errors.New("the cell's instances cannot change while up runs; restart, or put them back")
			}
			l.fillIn(next)
			return nil
		}
		if err := p.startAll(ctx, cell, l); err != nil {
			return err
		}
		addresses, _ := json.Marshal(l.addresses()) // Addresses always marshal.
		if err := os.WriteFile(filepath.Join(options.Dir, addressesName), addresses, 0o600); err != nil {
			return err
		}
		started(l.addresses())
		return nil
	})
}

func (p *process) startAll(ctx context.Context, cell *Cell, l upListeners) error {
	l.fillIn(p.config)
	p.adopt(p.config)
	// The database's lock comes first, so that a second up in this folder stops before it touches the simulator's books.
	books, err := p.openStore(ctx, cell)
	if err != nil {
		return err
	}
	if l.simulator != nil {
		if err := p.startSimulator(l.simulator); err != nil {
			return err
		}
	}
	if err := p.startCell(cell, books, l.cell); err != nil {
		return err
	}
	if _, err := p.config.Cluster().Init(); err != nil {
		return err
	}
	if err := p.startGateway(l.gateway); err != nil {
		return err
	}
	p.startAdmin(l.admin)
	return nil
}

type upListeners struct{ gateway, admin, cell, simulator net.Listener }

func (l upListeners) addresses() Addresses {
	a := Addresses{Gateway: l.gateway.Addr().String(), Admin: l.admin.Addr().String()}
	if l.simulator != nil {
		a.Simulator = l.simulator.Addr().String()
	}
	return a
}

// fillIn puts the ports that were picked where the config says 0, and has the simulator call back to this gateway.
func (l upListeners) fillIn(c *Config) {
	if instance := &c.Cells[0].Instances[0]; instance.Port == "0" {
		_, instance.Port, _ = net.SplitHostPort(l.cell.Addr().String())
	}
	if l.simulator == nil || c.Simulator == nil {
		return
	}
	for i := range c.Channels {
		if path, simulated := strings.CutPrefix(c.Channels[i].Generic.URL, "http://"+c.Simulator.Listen+"/"); simulated {
			c.Channels[i].Generic.URL = "http://" + l.simulator.Addr().String() + "/" + path
		}
	}
	c.Payments.PublicURL = cmp.Or(c.Payments.PublicURL, urlOf(l.gateway.Addr().String(), c.Gateway.TLS.Certificate != nil))
}

// refuseLostBooks keeps a restart in the middle of a restore from showing every user an empty account.
func (o UpOptions) refuseLostBooks(database string) error {
	marker := filepath.Join(o.Dir, addressesName)
	_, neverRan := os.Stat(marker)
	if _, missing := os.Stat(database); neverRan == nil && missing != nil && !store.IsPostgres(database) {
		return fmt.Errorf("%s is missing; restore it or, to start with empty books, delete %s", database, marker)
	}
	return nil
}

func (o UpOptions) writeFirstConfig() error {
	path := filepath.Join(o.Dir, configName)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	key := make([]byte, 32)
	rand.Read(key)
	values := map[string]string{
		"LISTEN": cmp.Or(o.Listen, "127.0.0.1:8080"), "ADMIN_LISTEN": cmp.Or(o.AdminListen, "127.0.0.1:9090"),
		"WEBHOOK_SECRET": "whsec_" + base64.StdEncoding.EncodeToString(key),
	}
	for _, name := range []string{"LISTEN", "ADMIN_LISTEN"} {
		if !conf.IsAddress(values[name]) {
			return fmt.Errorf("%q is not an address like 127.0.0.1:8080", values[name])
		}
	}
	text := os.Expand(upConfig, func(name string) string {
		values[name] = cmp.Or(values[name], "tg"+strings.ToLower(rand.Text()+rand.Text()))
		return values[name]
	})
	// By way of another name, so that a crash cannot leave half a config to be reused.
	if err := cmp.Or(os.MkdirAll(o.Dir, 0o700), os.WriteFile(path+".new", []byte(text), 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
