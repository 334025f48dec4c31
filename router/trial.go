package router

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"tollgate/internal/clock"
)

// A Trial is one step of a rollout at this gateway, with the calls that it has seen.
type Trial struct {
	Rollout
	canaries []Endpoint
	users    map[string]bool
	routes   [][]byte
	windows  []clock.Window
	zone     clock.Zone

	canary, stable liveTally
	// Why this gateway has stopped using the canary. It does not wait for the controls, which may be out of reach.
	// Shared by a rollout's steps, so that another gateway's advance does not undo it.
	halted *atomic.Pointer[Halt]
}

// A Halt is a rollback that is in force at this gateway, whether or not the controls have it.
type Halt struct {
	Reason                  string
	Operator, RequestID, IP string // Empty if it is the gateway's own verdict.
	At                      clock.Time
}

// SetRollouts puts rollouts in force, by the name of their cell. Calls must not overlap.
func (t *Table) SetRollouts(rollouts map[string]Rollout) {
	for _, c := range t.Cells {
		r, has := rollouts[c.Name]
		old := c.trial.Load()
		if old != nil && old.Stage == Promoted && !old.IsFor(c.CellConfig) {
			c.leftPromotion = old.Started
		}
		if !has || !r.IsFor(c.CellConfig) || r.Started == c.leftPromotion || r.Check() != nil {
			c.trial.Store(nil)
			continue
		}
		same := old != nil && old.Started == r.Started
		if same && old.Stage == r.Stage && old.Percent == r.Percent {
			continue
		}
		trial := &Trial{Rollout: r, canaries: c.Canaries, users: map[string]bool{}, halted: new(atomic.Pointer[Halt])}
		if trial.windows, trial.zone, _ = r.times(); same {
			trial.halted = old.halted
		}
		for _, user := range r.Users {
			trial.users[user] = true
		}
		for _, path := range r.Routes {
			trial.routes = append(trial.routes, bytes.TrimSuffix([]byte(path), []byte("/")))
		}
		c.trial.Store(trial)
	}
}

// Trial returns that of the cell's canaries, or nil.
func (c *Cell) Trial() *Trial {
	if trial := c.trial.Load(); trial != nil && slices.Equal(trial.canaries, c.Canaries) {
		return trial
	}
	return nil
}

func (t *Trial) covers(call Call) bool {
	if t.Stage == RolledBack || t.halted.Load() != nil {
		return false
	}
	under := func(prefix []byte) bool {
		rest, has := bytes.CutPrefix(call.Path, prefix)
		return has && (len(rest) == 0 || rest[0] == '/')
	}
	return t.Stage == Promoted ||
		(len(t.routes) == 0 || slices.ContainsFunc(t.routes, under)) && (len(t.windows) == 0 || clock.Within(t.windows, call.At, t.zone))
}

// chooses gives each user one place in the line for a whole rollout, so that a higher percentage only adds users.
// The next rollout has another line, so that the same users do not always go first.
func (t *Trial) chooses(user []byte) bool {
	if t.By != "users" || len(user) == 0 {
		return rand.IntN(100) < t.Percent || t.users[string(user)]
	}
	var hash xxhash.Digest
	hash.ResetWithSeed(uint64(t.Started))
	_, _ = hash.Write(user)
	return int(hash.Sum64()%100) < t.Percent || t.users[string(user)]
}

// Note counts a call's first send toward its trial. A call for the canary that had to go elsewhere is the canary's failure.
func (w Way) Note(to *Instance, took time.Duration, failed bool) {
	if w.canary {
		w.trial.canary.add(took, failed || !to.Canary)
	} else if w.trial != nil {
		w.trial.stable.add(took, failed)
	}
}

// Tallies returns the canary's calls in this step, and those to compare them with.
func (t *Trial) Tallies() (canary, stable Tally) {
	if t.Baseline != nil {
		return t.canary.read((*atomic.Int64).Load), *t.Baseline
	}
	return t.canary.read((*atomic.Int64).Load), t.stable.read((*atomic.Int64).Load)
}

// Next judges the trial. It returns what the rollout should become, if that is not what it is.
func (t *Trial) Next(now clock.Time) (next Rollout, changed bool) {
	canary, stable := t.Tallies()
	if t.Stage == Running && t.halted.Load() == nil {
		if t.Percent == 100 && t.Baseline == nil { // An operator has hurried it here. Compare it with a service that is slow, and fails 1%.
			stable = Tally{Failed: 10 * t.MinCalls}
			stable.Served[latencyBuckets-1] = 990 * t.MinCalls
		}
		switch verdict, reason := t.Judge(&canary, &stable, now.Std().Sub(t.Since.Std())); {
		case verdict == RollBack:
			t.Halt(Halt{Reason: reason, At: now})
		case verdict == Advance && t.Percent > 0:
			return t.Advanced(stable, now), true
		}
	}
	next, halt := t.InForce()
	return next, halt != nil
}

// Halt stops this gateway's use of the canaries at once. The first reason stands.
func (t *Trial) Halt(halt Halt) { t.halted.CompareAndSwap(nil, &halt) }

// InForce returns the rollout as this gateway applies it, and any halt that the controls have yet to record.
func (t *Trial) InForce() (Rollout, *Halt) {
	if halt := t.halted.Load(); halt != nil && t.Stage != RolledBack {
		return t.Withdrawn(halt.Reason, halt.At), halt
	}
	return t.Rollout, nil
}
