package app

import (
	"time"

	"tollgate/channels"
	"tollgate/channels/generic"
	"tollgate/internal/conf"
)

// Channel is one item of channels, with the section of its protocol.
type Channel struct {
	channels.Config `yaml:",inline"`

	Generic generic.Config `yaml:"generic"`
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
		channel.Generic.Check(at.At("generic"), &channel.Config)
		configs = append(configs, &channel.Config)
	}
	c.Routing.Check(root.At("routing"), configs, merchants)
}

// members returns the channels with new adapters.
func (c *Config) members() (members []channels.Member) {
	for i := range c.Channels {
		members = append(members, channels.Member{Config: &c.Channels[i].Config, Adapter: generic.New(&c.Channels[i].Generic, time.Now)})
	}
	return members
}
