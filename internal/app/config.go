// Package app holds the root of the config, and wires the packages into the ways that Tollgate runs.
package app

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"tollgate/channels"
	"tollgate/channels/sim"
	"tollgate/gateway"
	"tollgate/gateway/token"
	"tollgate/internal/admin"
	"tollgate/internal/cluster"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/redis"
	"tollgate/payments"
	"tollgate/payments/audit"
	"tollgate/payments/notify"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/payments/vault"
	"tollgate/router"
)

// Config is the whole config file. Gateways and cells can read the same one.
type Config struct {
	Shadow    bool           `yaml:"shadow" conf:"restart"` // The whole file is a shadow deployment. See docs/load-testing.md#shadow-traffic.
	Gateway   gateway.Config `yaml:"gateway"`               // The edge. See docs/gateway.md. Required.
	Admin     admin.Config   `yaml:"admin"`                 // The console, the operators' API, health and metrics.
	Tokens    token.Config   `yaml:"tokens"`                // How users' JWTs are verified.
	Merchants []Merchant     `yaml:"merchants"`             // Who may call, and where their events go.
	Link      link.Config    `yaml:"link"`                  // How gateways and Tollgate cells know each other.
	Redis     *redis.Config  `yaml:"redis" conf:"restart"`  // Optional. It makes nonces, chosen limits and controls common to all processes. See docs/redis.md.
	Cells     []Cell         `yaml:"cells"`                 // What serves the users: Tollgate cells, or your own HTTP services. See docs/cells.md.
	// Each has exactly one of the sections `stripe`, `alipay`, `wechat`, `generic` and `http`. Amounts are minor units. See docs/channels.md.
	Channels   []Channel        `yaml:"channels"`
	Routing    channels.Routing `yaml:"routing"`                  // How a payment's channel is chosen. See docs/channels.md#how-one-is-chosen.
	Payments   payments.Config  `yaml:"payments"`                 // The payment core. See docs/payments.md.
	Risk       risk.Config      `yaml:"risk"`                     // Checks before money moves. See docs/risk.md.
	Audit      audit.Config     `yaml:"audit"`                    // Signed checkpoints of the journal. See docs/security.md#the-audit-trail.
	Encryption vault.Config     `yaml:"encryption"`               // Of personal data. See docs/security.md.
	Simulator  *sim.Config      `yaml:"simulator" conf:"restart"` // Channels on loopback, for trying Tollgate. See docs/simulator.md.
	Log        Log              `yaml:"log"`                      // Logs go to standard error.
	Drain      Drain            `yaml:"drain"`                    // How a process stops on SIGTERM. See docs/deploying.md#stopping.

	source *conf.Source
}

// Merchant is one item of merchants.
type Merchant struct {
	gateway.MerchantConfig `yaml:",inline"`

	Webhooks []notify.EndpointConfig `yaml:"webhooks"` // The endpoints that get its events. See docs/payments.md#events.
}

// Cell is one item of cells.
type Cell struct {
	router.CellConfig `yaml:",inline"`

	Database    conf.Secret `yaml:"database"`     // The path of an SQLite file, or a `postgres://` URL: see docs/databases.md#postgresql. A change needs the cell's restart.
	AdminListen string      `yaml:"admin_listen"` // Where an instance serves its health and metrics. A change needs its restart.
	PIDFile     string      `yaml:"pid_file"`     // Where an instance writes its process id. A change needs its restart. See docs/upgrades.md.
}

// Log is the log section.
type Log struct {
	Level  slog.Level `yaml:"level"`                                                  // The least that is logged.
	Format string     `yaml:"format" conf:"restart" jsonschema:"enum=text,enum=json"` // Of each line.
}

// Drain is how a process stops on SIGTERM.
type Drain struct {
	Delay   time.Duration `yaml:"delay"`   // It goes on serving this long while not ready, for load balancers to notice.
	Timeout time.Duration `yaml:"timeout"` // Then it waits this long for the requests in progress.
}

// Load reads and checks a config file. With an error, the config is good only for watching its files.
func Load(path string) (*Config, error) {
	c := &Config{
		Gateway: gateway.Defaults(), Admin: admin.Defaults(), Tokens: token.Defaults(), Payments: payments.Defaults(),
		Routing: channels.DefaultRouting(),
		Log:     Log{Format: "text"}, Drain: Drain{Delay: 200 * time.Millisecond, Timeout: 25 * time.Second},
	}
	var err error
	c.source, err = conf.Load(path, c, c.check)
	return c, err
}

func (c *Config) check(root conf.Place) {
	c.checkChannels(root)
	settings := c.gatewaySettings()
	router.CheckCells(root.At("cells"), settings.Cells)
	for i, checked := range settings.Cells {
		c.Cells[i].CellConfig = checked
	}
	settings.Check(root)
	c.Admin.Check(root.At("admin"))
	c.Link.Check(root.At("link"), router.UsesLink(settings.Cells))
	c.checkRedis(root)
	c.checkCore(root)
	c.checkSecretsApart(root)
	c.checkShadow(root)
	root.At("log", "format").Require(c.Log.Format == "text" || c.Log.Format == "json", "use text or json")
	conf.Between(root.At("drain", "delay"), c.Drain.Delay, 0, 5*time.Minute)
	conf.Between(root.At("drain", "timeout"), c.Drain.Timeout, 0, time.Hour)
}

// checkSecretsApart refuses a secret that a merchant holds and that also gives some greater power.
func (c *Config) checkSecretsApart(root conf.Place) {
	ours := map[conf.Secret]string{c.Link.Secret: "link.secret", c.Link.AlsoAccept: "link.also_accept"}
	for _, key := range c.Tokens.Keys {
		ours[key.Secret] = "a token key"
	}
	for _, operator := range c.Admin.Operators {
		ours[operator.Token] = "an operator's token"
	}
	for _, key := range c.Encryption.MasterKeys {
		ours[key] = "a master key"
	}
	ours[c.Audit.SigningKey] = "audit.signing_key"
	delete(ours, "")
	for i, merchant := range c.Merchants {
		for j, key := range merchant.Keys {
			power, shared := ours[key.Secret]
			root.At("merchants", i, "keys", j, "secret").Require(!shared, "this secret is also %s; give each its own", power)
		}
	}
}

func (c *Config) checkCore(root conf.Place) {
	databases := map[conf.Secret]bool{}
	for i := range c.Cells {
		cell, at := &c.Cells[i], root.At("cells", i)
		if cell.AdminListen != "" {
			at.At("admin_listen").Address(cell.AdminListen)
		}
		if cell.PIDFile != "" {
			cell.PIDFile = at.Path(cell.PIDFile)
		}
		if cell.Database == "" {
			continue
		}
		if address := string(cell.Database); !store.IsPostgres(address) {
			at.At("database").Require(!strings.ContainsAny(address, ":="), "write the path of an SQLite file, or a postgres:// URL")
			at.At("instances").Require(len(cell.Instances) <= 1, "a cell on SQLite has one instance; several need PostgreSQL")
			at.At("canaries").Require(len(cell.Canaries) == 0, "a canary is one more instance on the same database, which needs PostgreSQL")
			cell.Database = conf.Secret(at.Path(address))
		}
		at.At("database").Require(!databases[cell.Database], "another cell has this database; give each its own")
		at.At("instances").Require(!slices.ContainsFunc(cell.Instances, func(e router.Endpoint) bool { return !e.IsLink() }),
			"a cell with a database is Tollgate's own; write its instances as link:// or links://")
		databases[cell.Database] = true
	}
	for i := range c.Merchants {
		notify.CheckEndpoints(root.At("merchants", i, "webhooks"), c.Merchants[i].Webhooks)
	}
	c.Payments.Check(root.At("payments"))
	c.Risk.Check(root.At("risk"))
	c.Audit.Check(root.At("audit"), len(databases) > 0)
	c.Encryption.Check(root.At("encryption"), len(databases) > 0)
	if c.Simulator != nil {
		c.Simulator.Check(root.At("simulator"))
	}
}

// Cell returns the cell of that name, or the only one if name is empty. It must have a database.
func (c *Config) Cell(name string) (*Cell, error) {
	var names []string
	for i := range c.Cells {
		cell := &c.Cells[i]
		if names = append(names, cell.Name); cell.Name != name && (name != "" || len(c.Cells) > 1) {
			continue
		}
		if cell.Database == "" {
			return nil, fmt.Errorf("the cell %s has no database in this config; add one, like database: %[1]s.db", cell.Name)
		}
		return cell, nil
	}
	return nil, fmt.Errorf("name one of the cells %v with --name", names)
}

// Cluster returns the config's cells, to send commands to. The caller closes it.
func (c *Config) Cluster() *cluster.Cluster {
	return cluster.New(c.gatewaySettings().Cells, c.Link.Secrets)
}

func (c *Config) gatewaySettings() gateway.Settings {
	s := gateway.Settings{Config: &c.Gateway, Tokens: &c.Tokens, Link: c.Link.Secrets, Routing: &c.Routing, IsShadow: c.Shadow}
	for i := range c.Channels {
		if channel := &c.Channels[i]; channel.HTTP != nil {
			s.Channels = append(s.Channels, gateway.Channel{Config: &channel.Config, HTTP: channel.HTTP})
		}
	}
	for _, merchant := range c.Merchants {
		s.Merchants = append(s.Merchants, merchant.MerchantConfig)
	}
	for _, cell := range c.Cells {
		s.Cells = append(s.Cells, cell.CellConfig)
	}
	return s
}

func (l *Log) logger(out io.Writer, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
