package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"tollgate/channels"
	"tollgate/internal/admin"
)

type channelArg struct {
	Channel string `arg:"" help:"The channel's name."`
}

var errSilentCell = exitUnavailable.errorf("not every cell has answered; see: tollgate cells status")

type channelsCommand struct {
	Parts bool `help:"Show each score's five parts, in place of the measures behind them."`
}

func (c *channelsCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading("/channels"), func(s *screen, views *admin.List[admin.ChannelsView]) {
		for _, view := range views.Data {
			if view.Error != "" {
				s.failure = errSilentCell
				s.sayf("%s does not answer: %s", view.SeenBy, view.Error)
				continue
			} else if len(views.Data) > 1 {
				s.sayf("As %s sees them:", view.SeenBy)
			}
			table(s, view.Channels, c.standingRow, "There are no channels.")
		}
		if len(views.Data) == 0 {
			s.say("There are no channels.")
		}
	})
}

func (c *channelsCommand) standingRow(standing *channels.Standing) row {
	var state []string
	if standing.Failing() {
		state = append(state, "failing")
	}
	if standing.Breaker != "closed" {
		state = append(state, "breaker "+standing.Breaker)
	}
	if standing.Maintenance {
		state = append(state, "maintenance")
	}
	if drain := standing.Drain; drain != nil {
		state = append(state, because("drained, ending "+relative(drain.Until), drain.Reason))
	}
	if state == nil {
		state = []string{"in use"}
	}
	r := row{{"channel", standing.Name}}
	if c.Parts {
		r = append(r, scoreFields(&standing.Parts)...)
	} else {
		var latency figure // None until it has answered.
		if standing.LatencyMS > 0 {
			latency = figure(fmt.Sprint(standing.LatencyMS, " ms"))
		}
		r = append(r, row{
			{"score", points(standing.Score)}, {"success", percent(standing.Success)}, {"latency", latency},
			{"in flight", standing.Inside}, {"queued", standing.Queued}, {"headroom", percent(standing.Headroom)},
		}...)
	}
	return append(r, field{"state", strings.Join(state, "; ")})
}

func points(score float64) figure { return figure(fmt.Sprintf("%.1f", score)) }

// scoreFields are blank for a channel that has no score.
func scoreFields(p *channels.Parts) row {
	r := row{{name: "score"}, {name: "success"}, {name: "latency"}, {name: "fee"}, {name: "headroom"}, {name: "affinity"}}
	if p != nil {
		for i, part := range []float64{p.Sum(), p.Success, p.Latency, p.Fee, p.Headroom, p.Affinity} {
			r[i].value = points(part)
		}
	}
	return r
}

type drainCommand struct {
	channelArg
	reasonFlag
	For time.Duration `required:"" help:"How long, like 30m."`
}

func (c *drainCommand) Run(ctx context.Context, a *adminCommand) error {
	request := admin.DrainRequest{Reason: c.Reason, Seconds: int64(c.For.Seconds())}
	return ask(ctx, &a.operating, posting(pathOf("channels", c.Channel, "drain"), request), func(s *screen, drain *channels.Drain) {
		s.say(fmt.Sprintf("%s gets no new payments until %s. Those that it has are still followed up.", c.Channel, field{value: drain.Until}.forPeople()),
			"To end that early: tollgate admin undrain "+c.Channel)
	})
}

type undrainCommand struct{ channelArg }

func (c *undrainCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, posting(pathOf("channels", c.Channel, "undrain"), nil), saying("%s is not drained now.", c.Channel))
}
