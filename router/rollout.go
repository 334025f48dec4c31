package router

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/problem"
)

// A Plan says which calls a canary gets, and how fast that grows.
type Plan struct {
	Steps       []int    `json:"steps,omitempty"`       // Percentages, rising to 100. One of 0 waits for an operator.
	By          string   `json:"by,omitempty"`          // What they are percentages of: users, or requests.
	Users       []string `json:"users,omitempty"`       // These go to the canary at every step.
	Routes      []string `json:"routes,omitempty"`      // If given, only calls under these paths take part.
	Windows     []string `json:"windows,omitempty"`     // If given, only calls at these times take part.
	Zone        string   `json:"zone,omitempty"`        // Of the windows.
	HoldSeconds int64    `json:"hold_seconds,omitzero"` // The shortest that a step lasts.
	MinCalls    int64    `json:"min_calls,omitzero"`    // A step needs this many calls on each side, at one gateway.
}

// Check fills in defaults and validates the plan.
func (p *Plan) Check() error {
	if len(p.Steps) == 0 {
		p.Steps = []int{5, 25, 50, 100}
	}
	p.By, p.Zone, p.HoldSeconds, p.MinCalls = cmp.Or(p.By, "users"), cmp.Or(p.Zone, "UTC"), cmp.Or(p.HoldSeconds, 60), cmp.Or(p.MinCalls, 200)
	_, _, badTime := p.times()
	last := len(p.Steps) - 1
	switch {
	case !slices.IsSorted(p.Steps) || len(slices.Compact(slices.Clone(p.Steps))) <= last || p.Steps[0] < 0 || p.Steps[last] != 100:
		return problem.InvalidRequest.New("steps must be percentages that rise to 100, like 5,25,50,100")
	case p.By != "users" && p.By != "requests":
		return problem.InvalidRequest.New("by must be users or requests")
	case slices.ContainsFunc(p.Users, func(user string) bool { return !ValidUser([]byte(user)) }):
		return problem.InvalidRequest.New("each of users must be %s", UserRule)
	case slices.ContainsFunc(p.Routes, func(path string) bool { return !strings.HasPrefix(path, "/") }):
		return problem.InvalidRequest.New("each of routes must be the start of a path, like /v1/payments")
	// A control holds 8 KiB, and a rollout that could not record its rollback would never end.
	case len(strings.Join(slices.Concat(p.Users, p.Routes, p.Windows), `","`)) > 3000:
		return problem.InvalidRequest.New("users, routes and windows may take 3000 bytes together")
	case p.HoldSeconds < 1 || p.HoldSeconds > 7*24*3600 || p.MinCalls < 20:
		return problem.InvalidRequest.New("a step must be held from 1 second to 7 days, and need at least 20 calls")
	case badTime != nil:
		return problem.InvalidRequest.New("%v", badTime)
	}
	return nil
}

func (p *Plan) times() (windows []clock.Window, zone clock.Zone, err error) {
	windows, err = make([]clock.Window, len(p.Windows)), zone.UnmarshalText([]byte(p.Zone))
	for i, text := range p.Windows {
		err = cmp.Or(err, windows[i].UnmarshalText([]byte(text)))
	}
	return windows, zone, err
}

// A Stage is how far a rollout has got.
type Stage string

// The stages.
const (
	Running    Stage = "running"
	Promoted   Stage = "promoted"    // The canary has every call.
	RolledBack Stage = "rolled_back" // It has none.
)

// A Rollout is a plan under way. Every gateway has the same one, from the controls.
type Rollout struct {
	Plan
	Canaries []string   `json:"canaries"` // It applies only while the config lists these, so that the next canary starts from nothing.
	Started  clock.Time `json:"started"`
	Stage    Stage      `json:"stage"`
	Percent  int        `json:"percent"`
	Since    clock.Time `json:"since"` // When it came to this step or stage.
	Reason   string     `json:"reason,omitempty"`
	Baseline *Tally     `json:"baseline,omitzero"` // At 100%, the stable calls of the step before.
	// The last roll call of a promotion: when it began, and whether a gateway has answered that it lists the canaries.
	RollCall clock.Time `json:"roll_call,omitzero"`
	Listed   bool       `json:"listed,omitzero"`
}

// Start returns a checked plan at its first step.
func (p *Plan) Start(cell *CellConfig, now clock.Time) Rollout {
	return Rollout{Plan: *p, Canaries: cell.canaryNames(), Started: now, Stage: Running, Percent: p.Steps[0], Since: now}
}

// Advanced returns the rollout at its next step, or promoted if there is none.
func (r Rollout) Advanced(stable Tally, now clock.Time) Rollout {
	r.Since, r.Baseline = now, nil
	if next := slices.Index(r.Steps, r.Percent) + 1; next == len(r.Steps) {
		r.Stage = Promoted
	} else if r.Percent = r.Steps[next]; r.Percent == 100 && stable.Calls() >= r.MinCalls {
		r.Baseline = &stable
	}
	return r
}

// Withdrawn returns the rollout rolled back.
func (r Rollout) Withdrawn(reason string, now clock.Time) Rollout {
	r.Stage, r.Percent, r.Since, r.Reason, r.Baseline = RolledBack, 0, now, reason, nil
	return r
}

const (
	rollCallEvery = 30 * time.Second
	rollCallLasts = 10 * time.Second // Gateways' clocks may be 5 s apart.
)

// CallRoll returns what a gateway that does, or does not, use the canaries should make of a rollout. A zero one is none.
//
// A promotion must end once its canaries are unlisted, or the next version at their address would get every call.
// But gateways' configs change one by one, so one that lacks the canaries first asks whether any still has them.
func (r Rollout) CallRoll(listed bool, now clock.Time) (next Rollout, changed bool) {
	switch open := r.RollCall != 0 && !r.Listed; {
	case r.Stage != Promoted:
	case listed:
		r.Listed, changed = r.Listed || open, open
	case open && now >= r.RollCall.Add(rollCallLasts):
		return Rollout{}, true
	case !open && now >= r.RollCall.Add(rollCallEvery):
		r.RollCall, r.Listed, changed = now, false, true
	}
	return r, changed
}

// Is reports whether two rollouts are the same one, at the same point.
func (r *Rollout) Is(other Rollout) bool {
	return r.Started == other.Started && r.Stage == other.Stage && r.Percent == other.Percent && r.RollCall == other.RollCall && r.Listed == other.Listed
}

// IsFor reports whether the rollout is of the canaries that a cell has now.
func (r *Rollout) IsFor(cell *CellConfig) bool { return slices.Equal(r.Canaries, cell.canaryNames()) }
