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
	cells     [Partitions][]*cell // The owner, then any that may stand in for it.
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
	t := new(Table)
	cells := make([]cell, len(configs))
	for i := range configs {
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

// Candidates yields the instances that may serve a partition, in the order to try them.
// Those of one cell take turns at being first.
func (t *Table) Candidates(partition int) iter.Seq[*Instance] {
	return func(yield func(*Instance) bool) {
		for _, c := range t.cells[partition] {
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
