package app

import (
	"tollgate/gateway"
	"tollgate/internal/conf"
	"tollgate/internal/redis"
	"tollgate/limiter"
)

// checkRedis also refuses the settings that would do nothing without the section.
func (c *Config) checkRedis(root conf.Place) {
	if c.Redis != nil {
		if c.Redis.Check(root.At("redis")); c.Shadow { // Its config is often a copy, and must not draw on live limits.
			c.Redis.Prefix += ":shadow"
		}
		return
	}
	const mend = "this needs a redis section, like redis: {addresses: [\"10.0.0.5:6379\"]}"
	unshared := func(at conf.Place, rates map[string]limiter.Rate) {
		for name, rate := range rates {
			at.At(name).Require(!rate.Shared, mend)
		}
	}
	rates := func(l gateway.Limits) map[string]limiter.Rate {
		return map[string]limiter.Rate{"total": l.Total, "per_merchant": l.PerMerchant, "per_user": l.PerUser, "per_ip": l.PerIP}
	}
	at := root.At("gateway")
	at.At("refuse_without_redis").Require(!c.Gateway.RefuseWithoutRedis, mend)
	unshared(at.At("tiers"), c.Gateway.Tiers)
	unshared(at.At("limits"), rates(c.Gateway.Limits))
	for i, route := range c.Gateway.Routes {
		unshared(at.At("routes", i, "limits"), rates(route.Limits))
	}
	for i, channel := range c.Channels {
		root.At("channels", i, "limits", "rate").Require(!channel.Limits.Rate.Shared, mend)
	}
}

// joinRedis counts this process in a role, connecting first if it has yet to. With no Redis it returns the zero Group.
func (p *process) joinRedis(role redis.Role) redis.Group {
	if p.redis == nil && p.config.Redis != nil {
		p.redis = redis.Open(p.config.Redis, p.log, Now)
		p.metrics.RegisterMetricsWriter(p.redis.WriteMetrics)
		p.background(p.redis.Run)
	}
	return p.redis.Join(role)
}
