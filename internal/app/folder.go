package app

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"tollgate/internal/statefile"
	"tollgate/payments/store"
)

// The files in a folder made by up.
const (
	configName    = "tollgate.yaml"
	addressesName = "addresses.json"
)

// Addresses is where up last listened, which its flags and free ports decide.
type Addresses struct {
	Gateway   string            `json:"gateway"`
	Admin     string            `json:"admin"`
	Simulator string            `json:"simulator"`
	Cells     map[string]string `json:"cells"`
}

// LoadDir reads the config of a folder made by up, with the addresses of its last run.
func LoadDir(dir string) (*Config, error) {
	config, err := Load(filepath.Join(dir, configName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s; start with: tollgate up --dir %[1]s", dir, configName)
	} else if err != nil {
		return nil, err
	}
	last, err := statefile.Read[Addresses](filepath.Join(dir, addressesName))
	if last.Gateway != "" {
		config.Gateway.Listen, config.Admin.Listen = last.Gateway, last.Admin
		if last.fillIn(config); config.Simulator != nil {
			config.Simulator.Listen = cmp.Or(last.Simulator, config.Simulator.Listen)
		}
	}
	return config, err
}

// fillIn puts the ports that were picked where the config says 0, and has the simulator call back to this gateway.
func (a *Addresses) fillIn(c *Config) {
	for _, cell := range c.Cells {
		if _, port, err := net.SplitHostPort(a.Cells[cell.Name]); err == nil && cell.Instances[0].Port == "0" {
			cell.Instances[0].Port = port
		}
	}
	if a.Simulator == "" || c.Simulator == nil {
		return
	}
	for i := range c.Channels {
		for _, p := range c.Channels[i].protocols() {
			if path, simulated := strings.CutPrefix(*p.url, "http://"+c.Simulator.Listen+"/"); simulated {
				*p.url = "http://" + a.Simulator + "/" + path
			}
		}
	}
	c.Payments.PublicURL = cmp.Or(c.Payments.PublicURL, urlOf(a.Gateway, c.Gateway.TLS.Certificate != nil))
}

// refuseLostBooks keeps a restart in the middle of a restore from putting an empty database in the way.
func (a *Addresses) refuseLostBooks(c *Config, dir string) error {
	for _, cell := range c.Cells {
		database := string(cell.Database)
		if _, missing := os.Stat(database); missing != nil && a.Cells[cell.Name] != "" && !store.IsPostgres(database) {
			return fmt.Errorf("%s is missing; restore it or, to start with empty books, delete %s", database, filepath.Join(dir, addressesName))
		}
	}
	return nil
}
