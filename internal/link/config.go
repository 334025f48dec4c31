package link

import "tollgate/internal/conf"

// Config is the link section, which gateways and cells share.
type Config struct {
	Secrets `yaml:",inline"`

	TLS conf.KeyPair `yaml:"tls" conf:"restart"` // A cell's certificate, for `links://` instances.
}

// Secrets is what one side proves itself with, and a second that it accepts while one is replacing the other.
type Secrets struct {
	Secret     conf.Secret `yaml:"secret"`      // Shared by gateways and cells. Whoever has it can command the cells.
	AlsoAccept conf.Secret `yaml:"also_accept"` // A second, for replacing the first. See docs/security.md#rotating-keys.
}

// Check validates the section. Only a config with link instances needs it.
func (c *Config) Check(at conf.Place, needed bool) {
	if needed || c.Secret != "" {
		c.Secret.Check(at.At("secret"))
	}
	if c.AlsoAccept != "" {
		c.AlsoAccept.Check(at.At("also_accept"))
	}
	c.TLS.Check(at.At("tls"))
}
