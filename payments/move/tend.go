package move

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/time/rate"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/payments/store"
	"tollgate/router"
)

const tendEvery, tendMovesEvery = time.Second, 200 * time.Millisecond

// Run tends the partitions, and clears away what moves leave behind, until ctx ends.
func (m *Mover) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	for _, job := range []func(context.Context) error{m.Tend, m.clear} { // Apart, since clearing can take long.
		jobs.Go(func() {
			complaints := rate.Sometimes{Interval: 10 * time.Second}
			var last time.Time
			for range clock.NowAndTicks(ctx, tendMovesEvery) {
				if time.Since(last) < tendEvery && !m.moving.Load() {
					continue
				}
				last = time.Now()
				if err := job(ctx); err != nil && ctx.Err() == nil {
					complaints.Do(func() { m.log.Warn("cannot tend the partitions, and will try again", "error", err) })
				}
			}
		})
	}
	jobs.Wait()
	_, _ = m.look() // For the next start.
}

// Tend sees to the moves that have gone silent, and holds this cell's claims against the others' last word.
func (m *Mover) Tend(context.Context) error {
	m.tending.Lock()
	defer m.tending.Unlock()
	others := newRivalry(m.books.Cell(), m.cells.LastStatuses()) // First, so that none of it is newer than the rows.
	status, err := m.look()
	if err != nil {
		return err
	}
	partitions := status.Partitions
	m.count(partitions)
	m.sight(partitions)
	m.moving.Store(slices.ContainsFunc(partitions, func(p *store.Partition) bool { return p.Move != nil || p.Stage == cluster.Litter }))
	if slices.ContainsFunc(partitions, others.overtakes) {
		return m.books.Fence("it owns a partition that it has handed over")
	}

	var changing []int
	arriving := map[string][]*store.Partition{}
	for _, p := range partitions {
		if after := m.next(*p, others); after != *p {
			changing = append(changing, p.Number)
			if after.Doubt != p.Doubt || after.Stage == cluster.Superseded {
				m.log.Error("this cell has stopped serving a partition that another claims; see tollgate cells status", "partition", p.Number)
			}
		} else if p.Stage == cluster.Arriving || p.Stage == cluster.Ready {
			arriving[p.Move.ID] = append(arriving[p.Move.ID], p)
		}
	}
	for _, rows := range arriving {
		if !slices.ContainsFunc(rows, func(p *store.Partition) bool { return m.silence(p) < stalledAfter }) {
			go m.resume(rows)
		}
	}
	if changing == nil {
		return nil
	}
	return m.books.Alter(changing, func(_ *store.Tx, p *store.Partition) error {
		*p = m.next(*p, others)
		return nil
	})
}

// A sighting is when this instance first saw a move's latest sign of life. Timing that by its own monotonic clock,
// and not by a deadline in the row, makes a step of any wall clock harmless.
type sighting struct {
	move string
	beat int64
	at   time.Time
}

func (m *Mover) sight(partitions []*store.Partition) {
	for _, p := range partitions {
		if seen := &m.sightings[p.Number]; p.Move != nil && (seen.move != p.Move.ID || seen.beat != p.Move.Beat) {
			*seen = sighting{p.Move.ID, p.Move.Beat, m.clock()}
		}
	}
}

// silence returns for how long a moving partition's row has shown no sign of life.
func (m *Mover) silence(p *store.Partition) time.Duration {
	if seen := m.sightings[p.Number]; seen.move == p.Move.ID && seen.beat == p.Move.Beat {
		return m.clock().Sub(seen.at)
	}
	return 0
}

// NobodyOwnsAnything reports whether neither these rows nor any cell's last word name an owner.
func (m *Mover) NobodyOwnsAnything(partitions []*store.Partition) bool {
	statuses := append(slices.Collect(maps.Values(m.cells.LastStatuses())), cluster.Status{Partitions: partitions})
	return cluster.Claims(statuses) == [router.Home + 1]router.Claim{}
}

// next returns what a partition's row should become without anyone's asking.
func (m *Mover) next(p store.Partition, others *rivalry) store.Partition {
	ours, claim := p.Owner == others.cell, others.claims[p.Number]
	switch {
	case p.Doubt == cluster.Restored: // Nothing in it can be believed yet.
	case p.Doubt == cluster.Disputed && claim.Epoch > p.Epoch && claim.Cell != others.cell:
		p.Owner, p.Epoch, p.Doubt, p.Stage, p.Move = claim.Cell, claim.Epoch, "", cluster.Superseded, nil
	case ours && p.Doubt == "" && others.disputes(&p):
		p.Doubt = cluster.Disputed
	case (p.Stage == cluster.Leaving || p.Stage == cluster.Fenced) && p.Move.Layout != store.Layout(): // Its log would be of two kinds.
		p.Stage, p.Move = cluster.Settled, nil
	case p.Stage == cluster.Fenced && m.silence(&p) > longestFence: // The log goes on, so the target can catch up and try again.
		p.Stage = cluster.Leaving
	case p.Stage == cluster.Leaving && m.silence(&p) > abandonedAfter:
		p.Stage, p.Move = cluster.Settled, nil
	case p.Stage == cluster.Left:
		theirs, listed := others.statuses[p.Move.Peer]
		if row := theirs.Row(p.Number); row.Epoch >= p.Epoch && row.Doubt == "" || !listed && claim.Epoch > p.Epoch {
			p.Stage, p.Move = cluster.Litter, nil
		}
	}
	return p
}

func (m *Mover) count(partitions []*store.Partition) {
	counts := map[string]float64{"served": 0, "moving": 0, "restored": 0, "disputed": 0, "superseded": 0}
	for _, p := range partitions {
		switch {
		case p.Doubt == cluster.Mending: // Its users are no better off yet.
			counts["restored"]++
		case p.Doubt != "":
			counts[string(p.Doubt)]++
		case p.Owner == m.books.Cell():
			counts["served"]++
		}
		if p.Stage == cluster.Superseded {
			counts["superseded"]++
		} else if p.Stage != cluster.Settled {
			counts["moving"]++
		}
	}
	for state, count := range counts {
		metrics.GetOrCreateGauge(fmt.Sprintf(`tollgate_partitions{cell=%q,state=%q}`, m.books.Cell(), state), nil).Set(count)
	}
}
