package router

import (
	"fmt"
	"slices"
)

// A Placement is where one gateway would send a user's call now.
type Placement struct {
	Partition int    `json:"partition"`
	Cell      string `json:"cell"`
	Epoch     int64  `json:"epoch,omitzero"`   // Since which the cell owns the partition. Zero if it is only the ring's proposal.
	Proposed  string `json:"proposed"`         // By the ring. If it is another cell, a rebalance would move the partition there.
	Canary    string `json:"canary,omitempty"` // What a rollout makes of the call, if there are canaries for the cell's users.
	Instances []Stop `json:"instances"`        // In the order that the next call would try them. Equals take turns.
}

// A Stop is an instance on a call's way.
type Stop struct {
	Cell      string    `json:"cell"`
	Address   string    `json:"address"`
	Canary    bool      `json:"canary,omitzero"`
	Weight    float64   `json:"weight"`
	Condition Condition `json:"condition"`
	Reason    string    `json:"reason,omitempty"`
}

// Explain follows Route and Candidates for a user's call, and takes no instance's turn.
func (t *Table) Explain(owners *Owners, call Call) Placement {
	partition := Partition(call.User)
	claim := owners.Claims()[partition]
	way := t.Route(partition, claim.Cell, call)
	p := Placement{Partition: partition, Cell: way.cells[0].Name, Proposed: t.ring[partition][0].Name}
	if p.Cell == claim.Cell {
		p.Epoch = claim.Epoch
	}
	p.Canary, way.canary = way.canaryRule(call)

	way.cells = slices.Clone(way.cells)
	for i, cell := range way.cells {
		if way.cells[i] = cell.understudy(); cell.tested != nil {
			way.cells[i].tested = cell.tested.understudy()
		}
	}
	for i := range way.Candidates() {
		condition, reason := i.Condition()
		p.Instances = append(p.Instances, Stop{i.Cell.Name, i.Endpoint.String(), i.Canary, i.Weight(), condition, reason})
	}
	return p
}

// understudy returns a cell with the same instances, whose turns are its own.
func (c *Cell) understudy() *Cell {
	other := &Cell{stable: group{instances: c.stable.instances}, canaries: group{instances: c.canaries.instances}}
	other.stable.turn.Store(c.stable.turn.Load())
	other.canaries.turn.Store(c.canaries.turn.Load())
	return other
}

// canaryRule puts Route's choice into words. Where that was by chance, the canary counts as on the way.
func (w Way) canaryRule(call Call) (rule string, onTheWay bool) {
	tested := w.cells[0].tested
	if tested == nil {
		return "", false
	}
	switch t := tested.Trial(); {
	case t == nil:
		return "no: the canaries have no rollout", false
	case t.Stage == RolledBack:
		return "no: the rollout was rolled back: " + t.Reason, false
	case t.halted.Load() != nil:
		return "no: this gateway has stopped the rollout: " + t.halted.Load().Reason, false
	case w.trial == nil:
		return "no: the rollout is for other routes or times", false
	case t.Stage == Promoted:
		return "yes: the rollout has been promoted", w.canary
	case t.users[string(call.User)]:
		return "yes: the rollout names this user", w.canary
	case t.By != "users":
		return fmt.Sprintf("for %d%% of requests, at random; the rest skip it", t.Percent), t.Percent > 0
	case w.canary:
		return fmt.Sprintf("yes: this user is in the rollout's %d%%", t.Percent), true
	default:
		return fmt.Sprintf("no: this user is not in the rollout's %d%%", t.Percent), false
	}
}
