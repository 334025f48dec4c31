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

// Each of these, if it is set, has commands take what they need from the environment.
const (
	keyIDVariable      = "TOLLGATE_KEY_ID"
	adminTokenVariable = "TOLLGATE_ADMIN_TOKEN"
)

var urlVariables = map[string]string{keyIDVariable: "TOLLGATE_URL", adminTokenVariable: "TOLLGATE_ADMIN_URL"}

// deployment is the flags that name a config, directly or by its folder.
type deployment struct {
	Dir    string `xor:"source" placeholder:"DIR" help:"A folder made by up (default: .tollgate)."`
	Config string `xor:"source" placeholder:"FILE" help:"A config file, in place of --dir."`
}

func (d *deployment) load() (config *app.Config, err error) {
	if d.Config != "" {
		config, err = app.Load(d.Config)
	} else {
		config, err = app.LoadDir(cmp.Or(d.Dir, defaultDir))
	}
	return config, exitUsage.because(err)
}

// fromEnvironment reports whether no flag names a config, and the variable or its address is set.
func (d *deployment) fromEnvironment(variable string) bool {
	return d.Dir == "" && d.Config == "" && os.Getenv(variable)+os.Getenv(urlVariables[variable]) != ""
}

// target is the flags of commands that call a running Tollgate.
type target struct {
	deployment
	CAFile string `placeholder:"FILE" help:"Trust these PEM certificates, in place of the system's."`
}

// credentials come from the config, or else from the environment. The config is then nil.
func (d *deployment) credentials(variable string) (app.Credentials, *app.Config, error) {
	if d.fromEnvironment(variable) {
		if os.Getenv(variable) == "" { // To go on with the folder here would be to act on another deployment than was meant.
			return app.Credentials{}, nil, exitUsage.errorf("%s is set, so set %s too; or give --dir or --config", urlVariables[variable], variable)
		}
		return app.Credentials{
			URL:   cmp.Or(os.Getenv("TOLLGATE_URL"), "http://127.0.0.1:8080"),
			KeyID: os.Getenv(keyIDVariable), Secret: os.Getenv("TOLLGATE_SECRET"), Token: os.Getenv("TOLLGATE_TOKEN"),
			AdminURL: cmp.Or(os.Getenv("TOLLGATE_ADMIN_URL"), "http://127.0.0.1:9090"), AdminToken: os.Getenv(adminTokenVariable),
		}, nil, nil
	}
	config, err := d.load()
	if err != nil {
		return app.Credentials{}, nil, errors.Join(err, fmt.Errorf("to call a running Tollgate without this config, give another with --config, or set %s and %s", urlVariables[variable], variable))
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
	return config, exitUsage.because(err)
}

func (t *target) transport() (http.RoundTripper, error) {
	secure, err := t.tls()
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure}, err
}
