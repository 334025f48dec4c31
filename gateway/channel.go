package gateway

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/internal/outbound"
	"tollgate/internal/problem"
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

var outcomes = [...]channels.Outcome{
	channels.Took: channels.Succeeded, channels.PayerDeclined: channels.Declined, channels.TurnedAway: channels.NotSent,
	channels.Lost: channels.Unknown, channels.Excused: channels.Refused,
}

func (g *Gateway) sendToChannel(x *exchange, channel *channels.Channel, call string, timeouts outbound.Timeouts) (channels.Verdict, *problem.Problem) {
	to, known := x.config.channels[channel.Name]
	if !known { // A reload has come between the route and the pool.
		return channels.TurnedAway, refusals[unreachable]
	}
	x.ctx.Response.Reset()
	x.channel = channel.Name
	began := g.now()
	left := min(timeouts.Total, max(x.deadline().Sub(began), time.Millisecond))
	result, _ := x.sendOverHTTP(to.client, began.Add(left), timeouts.Read)
	verdict := to.verdict(result, &x.ctx.Response)
	channel.Count(call, outcomes[verdict], g.now().Sub(began))
	return verdict, cmp.Or(channelRefusals[result], refusals[result])
}

var channelRefusals = map[delivery]*problem.Problem{
	busy:        errChannelsFull,
	unreachable: problem.Unavailable.New("no channel that could take this can be reached; try again shortly"),
}
