package router

import (
	"iter"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"tollgate/breaker"
	"tollgate/internal/clock"
	"tollgate/limiter"
)

// A Table routes partitions to instances under one config.
type Table struct {
	Cells     []*Cell
	Instances []*Instance
	ring      [Home + 1][]*Cell // The ring's proposal, then any that may stand in for it.
	twice     []*Cell           // Cells, and again, so that a turn can start at any.
	byName    map[string][]*Cell
	turn      atomic.Uint32
}

// A Cell is the instances of one, and what is known of them together.
type Cell struct {
	*CellConfig
	*cellState
	stable, canaries group
	tested           *Cell // Whose canaries may serve its users: its own, a canary cell's, or nil.
}

// cellState outlives a table.
type cellState struct {
	Limit *limiter.Adaptive
	trial atomic.Pointer[Trial]
	// The start of a promotion whose canaries have left the list. What is listed at their address later is another version.
	leftPromotion clock.Time
}

// A group is instances that share traffic.
type group struct {
	instances []*Instance
	turn      atomic.Uint32
}

// An Instance is one process that serves a cell.
type Instance struct {
	Index    int // Its position in Table.Instances.
	Cell     *Cell
	Endpoint Endpoint
	Canary   bool
	Breaker  *breaker.Breaker
	*health
	standIns []*Instance // The others that may serve its users.
}

// NewTable builds a table. What is also in the previous one, which may be nil, keeps its state,
// except for a breaker whose settings have changed.
func NewTable(configs []CellConfig, breakers breaker.Config, previous *Table, log *slog.Logger) *Table {
	t := &Table{byName: map[string][]*Cell{}}
	for i := range configs {
		c := &Cell{CellConfig: &configs[i]}
		if previous != nil && previous.Has(c.Name) {
			c.cellState = previous.byName[c.Name][0].cellState
			c.Limit.Configure(c.Overload)
		} else {
			c.cellState = &cellState{Limit: limiter.NewAdaptive(c.Overload)}
		}
		t.Cells, t.byName[c.Name] = append(t.Cells, c), []*Cell{c}
		for j, endpoint := range c.Endpoints() {
			t.add(&Instance{Cell: c, Endpoint: endpoint, Canary: j >= len(c.Instances)}, breakers, previous, log)
		}
	}
	t.twice = slices.Concat(t.Cells, t.Cells)
	for _, c := range t.Cells {
		for _, other := range t.Cells {
			if other == c && len(c.Canaries) > 0 || c.Stateless && len(c.Canaries) == 0 && other.IsCanary() {
				c.tested = other
			}
		}
	}
	for _, instance := range t.Instances {
		instance.standIns = slices.DeleteFunc(slices.Clone(t.Instances), func(other *Instance) bool {
			return other == instance || other.Canary || other.Cell != instance.Cell && !other.Cell.standsInFor(instance.Cell)
		})
	}
	for partition := range t.ring {
		ranked := Rank(configs, partition)
		if len(ranked) == 0 { // A sidecar has no cells.
			break
		}
		// Most partitions have one cell, and share its list: so it is in the processor's cache.
		t.ring[partition] = slices.Clip(t.byName[t.Cells[ranked[0]].Name])
		for _, i := range ranked[1:] {
			if t.Cells[i].standsInFor(t.Cells[ranked[0]]) {
				t.ring[partition] = append(t.ring[partition], t.Cells[i])
			}
		}
	}
	return t
}

func (c *Cell) standsInFor(other *Cell) bool { return c.Stateless && other.Stateless && c.Weight > 0 }

func (t *Table) add(instance *Instance, breakers breaker.Config, previous *Table, log *slog.Logger) {
	old := previous.Find(instance)
	if instance.Index, instance.health = len(t.Instances), newHealth(); old != nil {
		instance.health = old.health
	}
	if old != nil && old.Breaker.Config() == breakers {
		instance.Breaker = old.Breaker
	} else {
		log := log.With("cell", instance.Cell.Name, "instance", instance.Endpoint.String())
		instance.Breaker = breaker.New(breakers, time.Now, func(to breaker.State) { log.Warn("breaker is " + to.String()) })
	}
	t.Instances, instance.group().instances = append(t.Instances, instance), append(instance.group().instances, instance)
}

func (i *Instance) group() *group {
	if i.Canary {
		return &i.Cell.canaries
	}
	return &i.Cell.stable
}

// Find returns this table's counterpart of another's instance, or nil. The table may be nil.
func (t *Table) Find(like *Instance) *Instance {
	if t == nil {
		return nil
	}
	for _, instance := range t.Instances {
		if instance.Cell.Name == like.Cell.Name && instance.Endpoint == like.Endpoint {
			return instance
		}
	}
	return nil
}

// Has reports whether a cell is in the table.
func (t *Table) Has(cell string) bool { return t.byName[cell] != nil }

// Serving returns the cell that a partition's calls go to first.
func (t *Table) Serving(partition int, owner string) *Cell {
	return t.Route(partition, owner, Call{}).cells[0]
}

// Anywhere stands for the partition of a call that every cell can answer.
const Anywhere = -1

// A Way is where one call may go.
type Way struct {
	cells  []*Cell
	trial  *Trial // The one that the call is part of, if any.
	canary bool
}

// A Call is what a rollout may choose by.
type Call struct {
	User, Path []byte
	At         time.Time
}

// Route returns the way to a partition's owner if that is one of the cells, or else to those that the ring proposes.
func (t *Table) Route(partition int, owner string, call Call) Way {
	w := Way{cells: t.byName[owner]}
	if partition == Anywhere {
		w.cells = t.twice[t.turn.Add(1)%uint32(len(t.Cells)):][:len(t.Cells)]
	} else if w.cells == nil {
		w.cells = t.ring[partition]
	}
	if tested := w.cells[0].tested; tested != nil {
		if trial := tested.Trial(); trial != nil && trial.covers(call) {
			w.trial, w.canary = trial, trial.chooses(call.User)
		}
	}
	return w
}

// Candidates yields the instances that may serve the call, in the order to try them. Those with no weight come
// last, since one may be back by now. A call that is not for a canary never reaches one.
func (w Way) Candidates() iter.Seq[*Instance] {
	return func(yield func(*Instance) bool) {
		resting := make([]*Instance, 0, 8)
		for n := -1; n < len(w.cells); n++ {
			var g *group
			switch {
			case n >= 0:
				g = &w.cells[n].stable
			case w.canary:
				g = &w.cells[0].tested.canaries
			default:
				continue
			}
			first := g.pick()
			for i := range g.instances {
				if instance := g.instances[(first+i)%len(g.instances)]; instance.resting() {
					resting = append(resting, instance)
				} else if !yield(instance) {
					return
				}
			}
		}
		for _, instance := range resting {
			if !yield(instance) {
				return
			}
		}
	}
}

// pick has the instances take turns at being first. One that weighs less than the best passes up that share of its turns.
func (g *group) pick() (first int) {
	if len(g.instances) < 2 {
		return 0
	}
	best := 0.0
	for _, instance := range g.instances {
		best = max(best, instance.Weight())
	}
	for range 2 * len(g.instances) {
		if first = int(g.turn.Add(1) % uint32(len(g.instances))); g.instances[first].Weight() >= best*rand.Float64() {
			break
		}
	}
	return first
}
