// Package app holds the root of the config, and wires the packages into the ways that Tollgate runs.
package app

import (
	"io"
	"log/slog"
	"time"

	"tollgate/gateway"
	"tollgate/gateway/token"
	"tollgate/internal/admin"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/router"
)

// Config is the whole config file. Gateways and cells can read the same one.
type Config struct {
	Gateway   gateway.Config `yaml:"gateway"`
	Admin     admin.Config   `yaml:"admin"`
	Tokens    token.Config   `yaml:"tokens"`
	Merchants []Merchant     `yaml:"merchants"`
	Link      link.Config    `yaml:"link"`
	Cells     []Cell         `yaml:"cells"`
	Log       Log            `yaml:"log"`
	Drain     Drain          `yaml:"drain"`

	source *conf.Source
}

// Merchant is one item of merchants.
type Merchant struct {
	gateway.MerchantConfig `yaml:",inline"`
}

// Cell is one item of cells.
type Cell struct {
	router.CellConfig `yaml:",inline"`
}

// Log is the log section.
type Log struct {
	Level  slog.Level `yaml:"level"`
	Format string     `yaml:"format" conf:"restart"`
}

// Drain is how a process stops on SIGTERM.
type Drain struct {
	Delay   time.Duration `yaml:"delay"`   // It goes on serving this long while not ready, for load balancers to notice.
	Timeout time.Duration `yaml:"timeout"` // Then it waits this long for the requests in progress.
}

// Load reads and checks a config file. With an error, the config is good only for watching its files.
func Load(path string) (*Config, error) {
	c := &Config{
		Gateway: gateway.Defaults(), Admin: admin.Defaults(), Tokens: token.Defaults(),
		Log: Log{Format: "text"}, Drain: Drain{Delay: 200 * time.Millisecond, Timeout: 25 * time.Second},
	}
	var err error
	c.source, err = conf.Load(path, c, c.check)
	return c, err
}

func (c *Config) check(root conf.Place) {
	settings := c.gatewaySettings()
	router.CheckCells(root.At("cells"), settings.Cells)
	for i, checked := range settings.Cells {
		c.Cells[i].CellConfig = checked
	}
	settings.Check(root)
	c.Admin.Check(root.At("admin"))
	c.Link.Check(root.At("link"), router.UsesLink(settings.Cells))
	root.At("log", "format").Require(c.Log.Format == "text" || c.Log.Format == "json", "use text or json")
	conf.Between(root.At("drain", "delay"), c.Drain.Delay, 0, 5*time.Minute)
	conf.Between(root.At("drain", "timeout"), c.Drain.Timeout, 0, time.Hour)
}

func (c *Config) gatewaySettings() gateway.Settings {
	s := gateway.Settings{Config: &c.Gateway, Tokens: &c.Tokens, LinkSecret: c.Link.Secret}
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
