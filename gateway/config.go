package gateway

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"tollgate/breaker"
	"tollgate/channels"
	"tollgate/gateway/token"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/redis"
	"tollgate/limiter"
	"tollgate/router"
)

// Settings is every part of the config file that the gateway reads.
type Settings struct {
	*Config
	Tokens    *token.Config
	Merchants []MerchantConfig
	Cells     []router.CellConfig
	Link      link.Secrets
	Owners    *router.Owners // Of Tollgate cells' partitions. The gateway adds what referrals teach it.
	Channels  []Channel
	Routing   *channels.Routing
	Redis     redis.Group // Of the gateways. It is the same at every reload.

	IsShadow     bool                // Cells are shadow ones, and only shadow keys are served.
	ShadowOwners *router.Owners      // Of the cells in Config.Shadow.
	Inherited    map[string]*os.File // What the last process's Share returned, in an upgrade.
}

// Config is the gateway section.
type Config struct {
	Listen string       `yaml:"listen" conf:"restart"` // Where clients and channels reach it.
	TLS    conf.KeyPair `yaml:"tls"`                   // Turning it on or off needs a restart.
	// Holds its nonces, charges and controls: see docs/deploying.md#the-state-folder. By default the config's name, with `.state`.
	StateDir       string        `yaml:"state_dir" conf:"restart"`
	MaxConnections int           `yaml:"max_connections" conf:"restart"`  // From clients, at once.
	MaxHeaderBytes int           `yaml:"max_header_bytes" conf:"restart"` // Of a request.
	MaxBodyBytes   int           `yaml:"max_body_bytes" conf:"restart"`   // Of a request.
	ReadTimeout    time.Duration `yaml:"read_timeout" conf:"restart"`     // For a request to arrive.
	WriteTimeout   time.Duration `yaml:"write_timeout" conf:"restart"`    // For a response to be taken.
	IdleTimeout    time.Duration `yaml:"idle_timeout" conf:"restart"`     // A client's unused connection is closed after this.
	// Your peak rate × the replay window, or up to twice that if clients' clocks run fast. Past it, 503. Each takes 12 bytes of disk.
	MaxNonces int `yaml:"max_nonces" conf:"restart"`
	// Of addresses, and again of users. Full buckets are forgotten to make room; with none, a new caller gets 503.
	MaxBuckets int `yaml:"max_buckets" conf:"restart"`

	Routes         []RouteConfig           `yaml:"routes"`          // The longest prefix that takes the method applies. See docs/gateway.md#routes. Required.
	Limits         Limits                  `yaml:"limits"`          // For all routes together. See docs/gateway.md#limits.
	Tiers          map[string]limiter.Rate `yaml:"tiers"`           // Merchants' rates, by the tier that each names.
	TrustedProxies []Network               `yaml:"trusted_proxies"` // Those whose `X-Forwarded-For` is believed.
	ReplayWindow   time.Duration           `yaml:"replay_window"`   // How far a timestamp may be from the gateway's clock.
	ChargeMemory   time.Duration           `yaml:"charge_memory"`   // How long a retry of a charge is sent to its first channel. See docs/sidecar.md#retries.
	Upstream       UpstreamConfig          `yaml:"upstream"`        // How instances are called.
	Breaker        breaker.Config          `yaml:"breaker"`         // One for each instance. Changing any of its settings closes the breakers.
	AccessLog      float64                 `yaml:"access_log"`      // The share of requests to log, 0 to 1.

	RefuseWithoutRedis bool          `yaml:"refuse_without_redis"` // While Redis is down, every request gets 503. See docs/redis.md.
	LostBooks          []string      `yaml:"lost_books"`           // Books of charges that are gone for good, and not to be waited for. See docs/redis.md#charges.
	Shadow             *ShadowConfig `yaml:"shadow"`               // Where shadow keys' requests go. See docs/load-testing.md#shadow-traffic.
}

// Limits is the rates of the whole gateway, or of one route. One left out is no limit.
type Limits struct {
	Total       limiter.Rate `yaml:"total"`        // For all callers together.
	PerMerchant limiter.Rate `yaml:"per_merchant"` // For each merchant.
	PerUser     limiter.Rate `yaml:"per_user"`     // For each user.
	PerIP       limiter.Rate `yaml:"per_ip"`       // For each address, or IPv6 /64.
}

// UpstreamConfig is how the gateway calls instances.
type UpstreamConfig struct {
	Timeout          time.Duration `yaml:"timeout"`            // For a whole call, unless its route has its own.
	ConnectTimeout   time.Duration `yaml:"connect_timeout"`    // For a connection to an instance.
	IdleTimeout      time.Duration `yaml:"idle_timeout"`       // An unused HTTP connection is closed after this. Keep it below the upstream's own.
	MaxConnections   int           `yaml:"max_connections"`    // To each HTTP instance.
	MaxResponseBytes int           `yaml:"max_response_bytes"` // From an HTTP instance.
}

// A Network is a range of addresses, or one address.
type Network struct{ netip.Prefix }

// UnmarshalText reads a network.
func (n *Network) UnmarshalText(text []byte) error {
	if address, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(address, address.BitLen())
	} else if n.Prefix, err = netip.ParsePrefix(string(text)); err != nil {
		return errors.New("write an address or a range, like 10.0.0.7 or 10.0.0.0/8")
	}
	return nil
}

// Defaults returns the default settings.
func Defaults() Config {
	return Config{
		Listen: "127.0.0.1:8080", MaxConnections: 32768, MaxHeaderBytes: 16 << 10, MaxBodyBytes: 1 << 20,
		ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 75 * time.Second,
		MaxNonces: 8_000_000, MaxBuckets: 250_000, ReplayWindow: time.Minute, ChargeMemory: 7 * 24 * time.Hour,
		Upstream: UpstreamConfig{
			Timeout: 15 * time.Second, ConnectTimeout: time.Second, IdleTimeout: 4 * time.Second,
			MaxConnections: 4096, MaxResponseBytes: 8 << 20,
		},
		Breaker: breaker.Defaults(),
	}
}

// Check fills in defaults and validates the sections that only the gateway reads. root is the top of the file.
func (s *Settings) Check(root conf.Place) {
	s.check(root.At("gateway"))
	s.Tokens.Check(root.At("tokens"), checkMerchants(root.At("merchants"), s.Merchants, s.Tiers))
	checkRoutes(root.At("gateway", "routes"), s)
	s.checkShadow(root)
}

func (c *Config) check(at conf.Place) {
	at.At("listen").Address(c.Listen)
	c.TLS.Check(at.At("tls"))
	if c.StateDir == "" {
		name := filepath.Base(at.File())
		c.StateDir = strings.TrimSuffix(name, filepath.Ext(name)) + ".state"
	}
	c.StateDir = at.Path(c.StateDir)
	conf.Between(at.At("max_connections"), c.MaxConnections, 1, 1<<20)
	conf.Between(at.At("max_header_bytes"), c.MaxHeaderBytes, 1<<10, 256<<10)
	conf.Between(at.At("max_body_bytes"), c.MaxBodyBytes, 1, link.MaxBody)
	conf.Between(at.At("read_timeout"), c.ReadTimeout, 10*time.Millisecond, time.Hour)
	conf.Between(at.At("write_timeout"), c.WriteTimeout, 10*time.Millisecond, time.Hour)
	conf.Between(at.At("idle_timeout"), c.IdleTimeout, 10*time.Millisecond, 24*time.Hour)
	conf.Between(at.At("max_nonces"), c.MaxNonces, 1, 500_000_000)
	conf.Between(at.At("max_buckets"), c.MaxBuckets, 1000, 100_000_000)
	conf.Between(at.At("replay_window"), c.ReplayWindow, time.Second, time.Hour)
	conf.Between(at.At("charge_memory"), c.ChargeMemory, time.Hour, 366*24*time.Hour)
	conf.Between(at.At("access_log"), c.AccessLog, 0, 1)
	for name, rate := range c.Tiers {
		at.At("tiers", name).Require(rate.Limited(), "give the tier a rate, like 500/s")
	}
	c.Breaker.Check(at.At("breaker"), breaker.Defaults())

	at = at.At("upstream")
	conf.Between(at.At("timeout"), c.Upstream.Timeout, time.Millisecond, maxTimeout)
	conf.Between(at.At("connect_timeout"), c.Upstream.ConnectTimeout, time.Millisecond, time.Minute)
	conf.Between(at.At("idle_timeout"), c.Upstream.IdleTimeout, time.Millisecond, time.Hour)
	conf.Between(at.At("max_connections"), c.Upstream.MaxConnections, 1, 65535)
	conf.Between(at.At("max_response_bytes"), c.Upstream.MaxResponseBytes, 1, 1<<30)
}
