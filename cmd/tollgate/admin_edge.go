package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"tollgate/internal/admin"
	"tollgate/limiter"
	"tollgate/router"
)

type showLoadCommand struct{}

func (*showLoadCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading("/load"), func(s *screen, view *admin.LoadView) {
		if view.NonCoreOff {
			s.say("An operator has turned the non-core routes off. To undo that: tollgate admin non-core-on")
		}
		table(s, view.Cells, func(c *admin.CellLoad) row {
			return row{{"cell", c.Name}, {"load", percent(c.Load)}, {"in flight", c.InFlight}, {"queued", c.Queued}, {"limit", c.Limit}}
		}, "There are no cells.")
		var instances []router.Stop
		for _, cell := range view.Cells {
			for _, i := range cell.Instances {
				instances = append(instances, router.Stop{Cell: cell.Name, Address: i.Address, Canary: i.Canary, Weight: i.Weight, Condition: i.Condition, Reason: i.Reason})
			}
		}
		table(s, instances, instanceRow, "")
		table(s, view.HotMerchants, hotRow, "")
		table(s, view.HotUsers, hotRow, "")
	})
}

func instanceRow(i *router.Stop) row {
	cell := i.Cell
	if i.Canary {
		cell += " (canary)"
	}
	return row{{"instance", i.Address}, {"cell", cell}, {"weight", percent(i.Weight)}, {"health", because(i.Condition, i.Reason)}}
}

func hotRow(h *limiter.Hot) row {
	return row{{"calls/s", points(h.PerSecond)}, {"share", percent(h.Share)}, {"merchant", h.Merchant}, {"user", h.User}}
}

type nonCoreOffCommand struct{ reasonFlag }

func (c *nonCoreOffCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, posting("/non-core/off", admin.Reason(c.reasonFlag)), saying("The non-core routes are off, until: tollgate admin non-core-on"))
}

type nonCoreOnCommand struct{}

func (*nonCoreOnCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, posting("/non-core/on", nil), saying("The non-core routes are on."))
}

func drawRollout(s *screen, r *admin.RolloutView) {
	s.card(row{
		{"cell", r.Cell}, {"stage", because(r.Stage, r.Reason)}, {"share", fmt.Sprintf("%d%% of %s", r.Percent, r.By)}, {"since", r.Since},
		{"steps", mapped(r.Steps, func(step int) string { return fmt.Sprint(step, "%") })},
		{"each needs", fmt.Sprintf("%s, and %d calls on each side", span(time.Duration(r.HoldSeconds)*time.Second), r.MinCalls)},
		{"canaries", r.Canaries}, {"named users", r.Users}, {"only under", r.Routes},
		{"only at", mapped(r.Windows, func(window string) string { return strings.TrimSpace(window + " " + r.Zone) })},
	})
	type side struct {
		name string
		admin.Figures
	}
	if r.Canary.Calls+r.Stable.Calls > 0 {
		table(s, []side{{"canary", r.Canary}, {"stable", r.Stable}}, func(f *side) row {
			return row{{"this step", f.name}, {"calls", f.Calls}, {"failed", f.Failed}, {"p50", points(f.P50) + " ms"}, {"p99", points(f.P99) + " ms"}}
		}, "")
	}
}

type rolloutsCommand struct{}

func (*rolloutsCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading("/rollouts"), func(s *screen, rollouts *admin.List[admin.RolloutView]) {
		for i := range rollouts.Data {
			drawRollout(s, &rollouts.Data[i])
		}
		if len(rollouts.Data) == 0 {
			s.say("There are no rollouts.")
		}
	})
}

type rolloutArg struct {
	Cell string `arg:"" help:"The cell that lists the canaries."`
}

func (r rolloutArg) change(ctx context.Context, a *adminCommand, action string, request any) error {
	return ask(ctx, &a.operating, posting(pathOf("rollouts", r.Cell, action), request), drawRollout)
}

type startRolloutCommand struct {
	rolloutArg
	Steps    []int         `placeholder:"PERCENT" help:"The steps (default: 5,25,50,100). A step of 0 waits for advance."`
	By       string        `enum:"users,requests" default:"users" help:"What the steps are percentages of: users or requests."`
	User     []string      `sep:"none" help:"Send this user to the canary at every step. Repeatable."`
	Route    []string      `sep:"none" placeholder:"PATH" help:"Only calls under this path take part. Repeatable."`
	Window   []string      `help:"Only calls at these times take part, like \"Mon-Fri 09:00-18:00\"."`
	Zone     string        `help:"The time zone of the windows (default: UTC)."`
	Hold     time.Duration `help:"The shortest that a step lasts (default: 1m)."`
	MinCalls int64         `help:"The calls that a step needs on each side (default: 200)."`
}

func (c *startRolloutCommand) Run(ctx context.Context, a *adminCommand) error {
	return c.change(ctx, a, "start", router.Plan{
		Steps: c.Steps, By: c.By, Users: c.User, Routes: c.Route, Windows: c.Window, Zone: c.Zone,
		HoldSeconds: int64((c.Hold + time.Second - 1) / time.Second), MinCalls: c.MinCalls,
	})
}

type advanceCommand struct {
	rolloutArg
	From *int `placeholder:"PERCENT" help:"Only if it is at this step, so that a script that repeats the command skips none."`
}

func (c *advanceCommand) Run(ctx context.Context, a *adminCommand) error {
	call := posting(pathOf("rollouts", c.Cell, "advance"), nil)
	if c.From != nil {
		call.path += fmt.Sprint("?from=", *c.From)
	}
	return ask(ctx, &a.operating, call, drawRollout)
}

type rollbackCommand struct {
	rolloutArg
	reasonFlag
}

func (c *rollbackCommand) Run(ctx context.Context, a *adminCommand) error {
	return c.change(ctx, a, "rollback", admin.Reason(c.reasonFlag))
}
