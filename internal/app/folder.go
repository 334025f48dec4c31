package app

import (
	"cmp"
	"crypto/rand"
	_ "embed" // For the first config.
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"tollgate/channels/sim"
	"tollgate/internal/conf"
	"tollgate/internal/statefile"
	"tollgate/payments/store"
)

//go:embed up.yaml
var upConfig string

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

func (o UpOptions) writeFirstConfig() error {
	path := filepath.Join(o.Dir, configName)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if o.Cells < 0 || o.Cells > maxUpCells {
		return fmt.Errorf("give --cells from 1 to %d", maxUpCells)
	}
	key := make([]byte, 32)
	rand.Read(key)
	values := map[string]string{
		"LISTEN": cmp.Or(o.Listen, "127.0.0.1:8080"), "ADMIN_LISTEN": cmp.Or(o.AdminListen, "127.0.0.1:9090"),
		"WEBHOOK_SECRET": "whsec_" + base64.StdEncoding.EncodeToString(key),
	}
	values["SIMULATOR_SECRET"] = newSecret()
	values["API_V3_KEY"] = values["SIMULATOR_SECRET"][:32]
	for _, name := range []string{"LISTEN", "ADMIN_LISTEN"} {
		if !conf.IsAddress(values[name]) {
			return fmt.Errorf("%q is not an address like 127.0.0.1:8080", values[name])
		}
	}
	text := os.Expand(upConfig, func(name string) string {
		values[name] = cmp.Or(values[name], newSecret())
		return values[name]
	})
	for i := range max(o.Cells, 1) {
		text += fmt.Sprintf("  - {name: cell-%d, instances: [\"link://127.0.0.1:0\"], database: cell-%[1]d.db}\n", i)
	}
	_, absence := os.Stat(o.Dir)
	if err := cmp.Or(os.MkdirAll(o.Dir, 0o700), sim.WriteKeys(filepath.Join(o.Dir, "simulator-keys"))); err != nil {
		return err
	}
	if absence != nil { // It is often inside a working tree, and holds secrets. A folder that was there may hold more than ours.
		if err := statefile.WriteText(filepath.Join(o.Dir, ".gitignore"), []byte("*\n")); err != nil {
			return err
		}
	}
	return statefile.WriteText(path, []byte(text)) // It has the only copy of the master key, so it is on disk before any books are.
}

func newSecret() string { return "tg" + strings.ToLower(rand.Text()+rand.Text()) }
