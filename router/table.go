package router

import (
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"tollgate/breaker"
)

// A Table routes partitions to instances under one config.
type Table struct {
	Instances []*Instance
	cells     [Home + 1][]*cell // The ring's proposal, then any that may stand in for it.
	all       []*cell
	byName    map[string][]*cell
	turn      atomic.Uint32
}

type cell struct {
	instances []*Instance
	turn      atomic.Uint32
}

// An Instance is one process that serves a cell.
type Instance struct {
	Index    int // Its position in Table.Instances.
	Cell     *CellConfig
	Endpoint Endpoint
	Breaker  *breaker.Breaker
}

// NewTable builds a table. An instance that is also in the previous one, which may be nil,
// keeps its breaker unless the breaker's settings have changed.
func NewTable(configs []CellConfig, breakers breaker.Config, previous *Table, log *slog.Logger) *Table {
	t := &Table{byName: map[string][]*cell{}}
	cells := make([]cell, len(configs))
	for i := range configs {
		t.all = append(t.all, &cells[i])
		t.byName[configs[i].Name] = []*cell{&cells[i]}
		for _, endpoint := range configs[i].Instances {
			instance := &Instance{Index: len(t.Instances), Cell: &configs[i], Endpoint: endpoint}
			if old := previous.Find(instance); old != nil && old.Breaker.Config() == breakers {
				instance.Breaker = old.Breaker
			} else {
				log := log.With("cell", configs[i].Name, "instance", endpoint.String())
				instance.Breaker = breaker.New(breakers, time.Now, func(to breaker.State) { log.Warn("breaker is " + to.String()) })
			}
			t.Instances = append(t.Instances, instance)
			cells[i].instances = append(cells[i].instances, instance)
		}
	}
	for partition := range t.cells {
		ranked := Rank(configs, partition)
		for _, i := range ranked {
			if i == ranked[0] || configs[ranked[0]].Stateless && configs[i].Stateless {
				t.cells[partition] = append(t.cells[partition], &cells[i])
			}
		}
	}
	return t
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

// Anywhere stands for the partition of a call that every cell can answer.
const Anywhere = -1

// Candidates yields the instances that may serve a partition, in the order to try them: its owner's if that is
// one of the cells, or else those that the ring proposes. Those of one cell take turns at being first.
func (t *Table) Candidates(partition int, owner string) iter.Seq[*Instance] {
	return func(yield func(*Instance) bool) {
		cells, start := t.byName[owner], 0
		if partition == Anywhere {
			cells, start = t.all, int(t.turn.Add(1)%uint32(len(t.all)))
		} else if cells == nil {
			cells = t.cells[partition]
		}
		for n := range cells {
			c := cells[(start+n)%len(cells)]
			first, count := 0, len(c.instances)
			if count > 1 {
				first = int(c.turn.Add(1) % uint32(count))
			}
			for i := range count {
				if !yield(c.instances[(first+i)%count]) {
					return
				}
			}
		}
	}
}
