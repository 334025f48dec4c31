package app

import (
	"slices"
	"strings"

	"tollgate/channels"
	"tollgate/channels/alipay"
	"tollgate/channels/generic"
	"tollgate/channels/stripe"
	"tollgate/channels/wechat"
	"tollgate/gateway"
	"tollgate/internal/conf"
	"tollgate/payments/reconcile"
)

// Channel is one item of channels, with the section of its protocol.
type Channel struct {
	channels.Config `yaml:",inline"`

	Statement reconcile.Config `yaml:"statement"` // How its statements are fetched and read. See docs/reconciliation.md#statements.

	Stripe  *stripe.Config      `yaml:"stripe"`  // See docs/adapters.md#stripe.
	Alipay  *alipay.Config      `yaml:"alipay"`  // See docs/adapters.md#alipay.
	WeChat  *wechat.Config      `yaml:"wechat"`  // See docs/adapters.md#wechat-pay.
	Generic *generic.Config     `yaml:"generic"` // See docs/adapters.md#the-generic-protocol.
	HTTP    *gateway.HTTPConfig `yaml:"http"`    // A service of your own, for the gateway's routes and not for cells. See docs/sidecar.md.
}

// A protocol is one of a channel's sections that has an adapter.
type protocol struct {
	name    string
	url     *string
	check   func(conf.Place, *channels.Config)
	adapter func() channels.Adapter
}

// protocols returns those that the channel has. Once it is checked, that is one or, with an http section, none.
func (c *Channel) protocols() (all []protocol) {
	if s := c.Stripe; s != nil {
		all = append(all, protocol{"stripe", &s.URL, s.Check, func() channels.Adapter { return stripe.New(s, Now) }})
	}
	if s := c.Alipay; s != nil {
		all = append(all, protocol{"alipay", &s.URL, s.Check, func() channels.Adapter { return alipay.New(s, Now) }})
	}
	if s := c.WeChat; s != nil {
		all = append(all, protocol{"wechat", &s.URL, s.Check, func() channels.Adapter { return wechat.New(s, Now) }})
	}
	if s := c.Generic; s != nil {
		all = append(all, protocol{"generic", &s.URL, s.Check, func() channels.Adapter { return generic.New(s, Now) }})
	}
	return all
}

// simulates reports whether a channel is at this config's simulator.
func (c *Config) simulates(channel *Channel) bool {
	protocols := channel.protocols()
	return c.Simulator != nil && len(protocols) == 1 && strings.HasPrefix(*protocols[0].url, "http://"+c.Simulator.Listen+"/")
}

// IsSimulated reports whether the config shows that no payment can be real: it has every cell's books, and only simulated channels.
func (c *Config) IsSimulated() bool {
	for i := range c.Channels {
		if !c.simulates(&c.Channels[i]) {
			return false
		}
	}
	return !slices.ContainsFunc(c.Cells, func(cell Cell) bool { return cell.Database == "" })
}

func (c *Config) checkChannels(root conf.Place) {
	var merchants []string
	for _, merchant := range c.Merchants {
		merchants = append(merchants, merchant.ID)
	}
	var configs []*channels.Config
	names := map[string]bool{}
	for i := range c.Channels {
		channel, at := &c.Channels[i], root.At("channels", i)
		channel.Check(at, names, merchants)
		switch protocols := channel.protocols(); {
		case len(protocols) == 0 && channel.HTTP != nil:
			channel.HTTP.Check(at.At("http"))
			at.At("statement").Require(!at.At("statement").Written(), "only a cell's channels are reconciled; remove this")
		case len(protocols) == 1 && channel.HTTP == nil:
			protocols[0].check(at.At(protocols[0].name), &channel.Config)
			channel.Statement.Check(at.At("statement"), &channel.Config)
		default:
			at.Errorf("give the channel exactly one of the sections stripe, alipay, wechat, generic and http")
		}
		configs = append(configs, &channel.Config)
	}
	c.Routing.Check(root.At("routing"), configs, merchants)
}

// members returns the channels that cells call, with new adapters.
func (c *Config) members() (members []channels.Member) {
	for i := range c.Channels {
		for _, p := range c.Channels[i].protocols() {
			members = append(members, channels.Member{Config: &c.Channels[i].Config, Adapter: p.adapter()})
		}
	}
	return members
}

func (c *Config) statements() map[string]*reconcile.Config {
	configs := map[string]*reconcile.Config{}
	for i := range c.Channels {
		configs[c.Channels[i].Name] = &c.Channels[i].Statement
	}
	return configs
}

func (c *Config) channelNames() (names []string) {
	for _, channel := range c.Channels {
		names = append(names, channel.Name)
	}
	return names
}
