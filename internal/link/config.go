package link

import (
	"crypto/tls"
	"errors"
	"net"

	"tollgate/internal/conf"
)

// Config is the link section, which gateways and cells share.
type Config struct {
	Secret conf.Secret  `yaml:"secret" conf:"restart"`
	TLS    conf.KeyPair `yaml:"tls" conf:"restart"` // A cell's certificate, for links:// instances.
}

// Check validates the section. Only a config with link instances needs it.
func (c *Config) Check(at conf.Place, needed bool) {
	if needed || c.Secret != "" {
		c.Secret.Check(at.At("secret"))
	}
	c.TLS.Check(at.At("tls"))
}

// Secure wraps a listener in TLS, with the section's certificate.
func (c *Config) Secure(listener net.Listener) (net.Listener, error) {
	if c.TLS.Certificate == nil {
		return nil, errors.New("serving with TLS needs link.tls.cert_file and link.tls.key_file")
	}
	return tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*c.TLS.Certificate}}), nil
}
