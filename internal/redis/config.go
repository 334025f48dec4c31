package redis

import (
	"cmp"
	"net"
	"time"

	"tollgate/internal/conf"
)

// Config is the redis section. Whether the addresses are one server's or a cluster's is asked of them.
type Config struct {
	Addresses []string       `yaml:"addresses"` // One server, some nodes of a cluster, or the sentinels, as host:port. Required.
	Sentinel  SentinelConfig `yaml:"sentinel"`  // Makes the addresses those of sentinels.
	Username  string         `yaml:"username"`  // For the servers.
	Password  conf.Secret    `yaml:"password"`  // For the servers.
	TLS       bool           `yaml:"tls"`       // Connect by TLS. By default on, unless every address is on loopback.
	Prefix    string         `yaml:"prefix"`    // Of every key, so that deployments can use one Redis.
	Timeout   time.Duration  `yaml:"timeout"`   // A call that takes longer begins an outage.
	Peers     int            `yaml:"peers"`     // How many processes are taken to share each limit, until Redis has said.

	conf.Trust `yaml:",inline"`
}

// SentinelConfig makes the addresses those of sentinels.
type SentinelConfig struct {
	Master   string      `yaml:"master"`   // The name under which the sentinels watch the server.
	Username string      `yaml:"username"` // For the sentinels themselves.
	Password conf.Secret `yaml:"password"` // For the sentinels themselves.
}

// Check fills in defaults and validates the section.
func (c *Config) Check(at conf.Place) {
	c.Prefix, c.Timeout, c.Peers = cmp.Or(c.Prefix, "tollgate"), cmp.Or(c.Timeout, 250*time.Millisecond), cmp.Or(c.Peers, 1)
	at.At("addresses").Require(len(c.Addresses) > 0, `list the server, the cluster's nodes or the sentinels, like ["10.0.0.5:6379"]`)
	for i, address := range c.Addresses { // The message leaves it out, since a URL may hold a password.
		at.At("addresses", i).Require(conf.IsAddress(address), "write host:port, and give any password and tls as settings of their own")
		if host, _, _ := net.SplitHostPort(address); !conf.IsLoopback(host) && !at.At("tls").Written() {
			c.TLS = true
		}
	}
	at.At("sentinel").Require(c.Sentinel.Master != "" || c.Sentinel == SentinelConfig{}, "give master, the name under which the sentinels watch the server")
	at.At("prefix").Name(c.Prefix, map[string]bool{})
	conf.Between(at.At("timeout"), c.Timeout, 10*time.Millisecond, 10*time.Second)
	conf.Between(at.At("peers"), c.Peers, 1, 10_000)
	at.At("ca_file").Require(c.CAFile == "" || c.TLS, "this is used only with tls: true")
	c.Trust.Check(at)
}
