package link

import "tollgate/internal/conf"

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
