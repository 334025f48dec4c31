package main

import (
	"net/url"
	"time"

	"tollgate/internal/admin"
	"tollgate/router"
)

type rolloutArg struct {
	Cell string `arg:"" help:"The cell that lists the canaries."`
}

func (a rolloutArg) path(rest string) string { return "/rollouts/" + url.PathEscape(a.Cell) + rest }

// edgeCommands are the admin commands for rollouts and load.
type edgeCommands struct {
	Load       struct{} `cmd:"" help:"Show each cell's load, each instance's health, and the busiest merchants and users."`
	NonCoreOff struct {
		Reason string `required:"" help:"Why, for the journal."`
	} `cmd:"" help:"Turn off the routes marked non_core, on every gateway."`
	NonCoreOn    struct{} `cmd:"" help:"Turn them on again."`
	Rollouts     struct{} `cmd:"" help:"Show each rollout, with the canary's calls beside the stable ones."`
	StartRollout struct {
		rolloutArg
		Steps    []int         `placeholder:"PERCENT" help:"The steps (default: 5,25,50,100). A step of 0 waits for advance."`
		By       string        `enum:"users,requests" default:"users" help:"What the steps are percentages of: users or requests."`
		User     []string      `sep:"none" help:"Send this user to the canary at every step. Repeatable."`
		Route    []string      `sep:"none" placeholder:"PATH" help:"Only calls under this path take part. Repeatable."`
		Window   []string      `help:"Only calls at these times take part, like \"Mon-Fri 09:00-18:00\"."`
		Zone     string        `help:"The time zone of the windows (default: UTC)."`
		Hold     time.Duration `help:"The shortest that a step lasts (default: 1m)."`
		MinCalls int64         `help:"The calls that a step needs on each side (default: 200)."`
	} `cmd:"" help:"Begin to send calls to a cell's canaries."`
	Advance  rolloutArg `cmd:"" help:"Take a rollout to its next step now."`
	Rollback struct {
		rolloutArg
		Reason string `required:"" help:"Why, for the journal."`
	} `cmd:"" help:"Take every call off a cell's canaries."`
}

// edgeCall returns the path and body of one of these commands. The path is empty for any other.
func (c *edgeCommands) edgeCall(name string) (path string, body any) {
	switch start := &c.StartRollout; name {
	case "load", "rollouts":
		return "/" + name, nil
	case "non-core-off":
		return "/non-core/off", admin.Reason(c.NonCoreOff)
	case "non-core-on":
		return "/non-core/on", struct{}{}
	case "start-rollout":
		return start.path("/start"), router.Plan{
			Steps: start.Steps, By: start.By, Users: start.User, Routes: start.Route, Windows: start.Window, Zone: start.Zone,
			HoldSeconds: int64((start.Hold + time.Second - 1) / time.Second), MinCalls: start.MinCalls,
		}
	case "advance":
		return c.Advance.path("/advance"), struct{}{}
	case "rollback":
		return c.Rollback.path("/rollback"), admin.Reason{Reason: c.Rollback.Reason}
	default:
		return "", nil
	}
}
