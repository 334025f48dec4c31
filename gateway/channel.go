package gateway

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/valyala/fasthttp"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/router"
)

// A Channel is a service that routes can send charges to, as they are.
type Channel struct {
	*channels.Config
	HTTP *HTTPConfig
}

// HTTPConfig is a channel's http section.
type HTTPConfig struct {
	URL      router.Endpoint `yaml:"url"`      // The service, by `http://` or `https://`. Required.
	Declines Replies         `yaml:"declines"` // The payer's declines, which do not count against the channel.
	Failures Replies         `yaml:"failures"` // The channel's failures, besides every 5xx, 408 and 429.
	Refusals Replies         `yaml:"refusals"` // Replies that promise that nothing was done, so that another channel may try.

	conf.Trust `yaml:",inline"`
}

// Replies picks out those with one of the statuses and one of the texts in their body. A list left out allows any.
type Replies struct {
	Statuses     []int    `yaml:"statuses"`      // A reply must have one of these, if any are listed.
	BodyContains []string `yaml:"body_contains"` // Its body must have one of these, if any are listed.
}

// Check fills in defaults and validates the section.
func (c *HTTPConfig) Check(at conf.Place) {
	at.At("url").Require(c.URL.Scheme == "http" || c.URL.Scheme == "https", "write the service as http://host:port or https://host:port")
	if !at.At("declines").Written() {
		c.Declines.Statuses = []int{http.StatusPaymentRequired}
	}
	for name, replies := range map[string]Replies{"declines": c.Declines, "failures": c.Failures, "refusals": c.Refusals} {
		for i, status := range replies.Statuses {
			conf.Between(at.At(name, "statuses", i), status, 200, 599)
		}
		at.At(name, "body_contains").Require(!slices.Contains(replies.BodyContains, ""), "an empty text is in every body; remove it")
	}
	at.At("refusals").Require(len(c.Refusals.BodyContains) == 0 || len(c.Refusals.Statuses) > 0,
		"give statuses too: a success that happened to quote the text would be charged again at another channel")
	c.Trust.Check(at)
}

func (r *Replies) match(response *fasthttp.Response) bool {
	inBody := func(text string) bool { return bytes.Contains(response.Body(), []byte(text)) }
	return len(r.Statuses)+len(r.BodyContains) > 0 &&
		(len(r.Statuses) == 0 || slices.Contains(r.Statuses, response.StatusCode())) &&
		(len(r.BodyContains) == 0 || slices.ContainsFunc(r.BodyContains, inBody))
}

// verdict returns what one send says of the channel.
func (c *HTTPConfig) verdict(result delivery, response *fasthttp.Response) channels.Verdict {
	switch status := response.StatusCode(); {
	case result >= cutOff:
		return channels.Lost
	case result != answered || c.Refusals.match(response):
		return channels.TurnedAway
	case c.Declines.match(response):
		return channels.PayerDeclined
	case c.Failures.match(response) || status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		return channels.Lost
	case status >= 400: // The caller's mistake, with which it must not be able to open a breaker.
		return channels.Excused
	default:
		return channels.Took
	}
}

// A channelClient is the connections to one channel.
type channelClient struct {
	*HTTPConfig
	client *fasthttp.HostClient
}

func (s *snapshot) addChannel(channel Channel) channels.Member {
	upstream, config := s.Upstream, channel.HTTP
	upstream.ConnectTimeout = channel.Timeouts.Pay.Connect
	secure := (&router.CellConfig{Trust: config.Trust}).TLSFor(config.URL)
	s.channels[channel.Name] = channelClient{config, newHTTPClient(config.URL, secure, upstream)}
	return channels.Member{Config: channel.Config}
}
