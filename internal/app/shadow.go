package app

import (
	"context"

	"tollgate/internal/conf"
	"tollgate/internal/link"
)

// checkShadow refuses, in a shadow deployment, every setting that could lead out of it.
func (c *Config) checkShadow(root conf.Place) {
	if !c.Shadow {
		return
	}
	for i := range c.Channels {
		root.At("channels", i).Require(c.simulates(&c.Channels[i]), "a shadow deployment has only simulated channels; give it a url under this file's simulator.listen")
	}
	for i, merchant := range c.Merchants {
		root.At("merchants", i, "webhooks").Require(len(merchant.Webhooks) == 0, "a shadow deployment sends no webhooks; remove them")
	}
	root.At("risk", "scorer").Require(c.Risk.Scorer == nil, "a shadow deployment calls no outside scorer, which would learn from made-up payments; remove it")
	own := urlOf(c.Gateway.Listen, c.Gateway.TLS.Certificate != nil)
	root.At("payments", "public_url").Require(c.Payments.PublicURL == "" || c.Payments.PublicURL == own,
		"a shadow deployment takes its callbacks at its own gateway; write %s, or leave it out", own)
}

// followShadow keeps up with who owns what among the shadow cells, from the first config that lists any.
func (p *process) followShadow() {
	shadow := p.config.Gateway.Shadow
	if p.gateway == nil || shadow == nil {
		p.shadowCells.Close()
		return
	}
	if p.shadowCells.Apply(shadow.Cells, link.Secrets{Secret: shadow.LinkSecret}); !p.followsShadow {
		p.followsShadow = true
		p.background(func(ctx context.Context) { p.shadowCells.Watch(ctx, func() {}) })
	}
}
