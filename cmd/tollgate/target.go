package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"

	"tollgate/internal/app"
)

const defaultDir = ".tollgate"

// deployment is the flags that name a config, directly or by its folder.
type deployment struct {
	Dir    string `xor:"source" placeholder:"DIR" help:"A folder made by up (default: .tollgate)."`
	Config string `xor:"source" placeholder:"FILE" help:"A config file, in place of --dir."`
}

func (d *deployment) load() (*app.Config, error) {
	if d.Config != "" {
		return app.Load(d.Config)
	}
	return app.LoadDir(cmp.Or(d.Dir, defaultDir))
}

// target is the flags of commands that call a running Tollgate.
type target struct {
	deployment
	CAFile string `placeholder:"FILE" help:"Trust these PEM certificates, in place of the system's."`
}

// credentials come from TOLLGATE_* variables if the named one is set and no flag names a config.
// The config is then nil.
func (t *target) credentials(variable string) (app.Credentials, *app.Config, error) {
	if t.Dir == "" && t.Config == "" && os.Getenv(variable) != "" {
		return app.Credentials{
			URL:   cmp.Or(os.Getenv("TOLLGATE_URL"), "http://127.0.0.1:8080"),
			KeyID: os.Getenv("TOLLGATE_KEY_ID"), Secret: os.Getenv("TOLLGATE_SECRET"), Token: os.Getenv("TOLLGATE_TOKEN"),
			AdminURL: cmp.Or(os.Getenv("TOLLGATE_ADMIN_URL"), "http://127.0.0.1:9090"), AdminToken: os.Getenv("TOLLGATE_ADMIN_TOKEN"),
		}, nil, nil
	}
	config, err := t.load()
	if err != nil {
		return app.Credentials{}, nil, errors.Join(err, fmt.Errorf("for a Tollgate elsewhere, set %s and the other TOLLGATE_* variables", variable))
	}
	return config.Credentials(), config, nil
}

func (t *target) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CAFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(t.CAFile)
	if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no PEM certificate", t.CAFile)
	}
	return config, err
}

func (t *target) transport() (http.RoundTripper, error) {
	secure, err := t.tls()
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure}, err
}
