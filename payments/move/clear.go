package move

import (
	"context"
	"errors"

	"tollgate/internal/cluster"
	"tollgate/payments/store"
)

// clear deletes the logs of moves that have ended, and the rows of partitions that are litter.
func (m *Mover) clear(ctx context.Context) error {
	for _, some := range []func() (more bool, err error){m.books.DropChanges, func() (bool, error) { return m.clearPage(ctx) }} {
		for more := true; more && ctx.Err() == nil; {
			var err error
			if more, err = some(); err != nil {
				return err
			}
		}
	}
	return nil
}

var errOvertaken = errors.New("another instance has cleared further")

func placeOf(p *store.Partition) cluster.Place {
	if p.Move == nil || p.Move.Layout != store.Layout() {
		return cluster.Place{}
	}
	return p.Move.Place
}

// clearPage notes in the litter's rows how far it has got, so that a failure or a restart loses only a page's work.
func (m *Mover) clearPage(ctx context.Context) (more bool, err error) {
	if !m.moving.Load() {
		return false, nil
	}
	partitions, err := m.books.Partitions()
	var litter []int
	var from cluster.Place
	places := map[int]cluster.Place{}
	for _, p := range partitions {
		if p.Stage == cluster.Leaving || p.Stage == cluster.Fenced { // More is coming, and one reading of the tables will do for all.
			return false, nil
		}
		if p.Stage != cluster.Litter {
			continue
		}
		places[p.Number] = placeOf(p)
		if litter == nil {
			from = placeOf(p)
		} else if from != placeOf(p) {
			from = cluster.Place{}
		}
		litter = append(litter, p.Number)
	}
	if litter == nil {
		return false, err
	}
	unchanged := func(p *store.Partition) error {
		if p.Stage != cluster.Litter || placeOf(p) != places[p.Number] {
			return errOvertaken
		}
		return nil
	}
	next, err := m.books.Clear(ctx, litter, from, unchanged)
	if err == nil {
		if next.Ended {
			Reached("cleared")
		}
		err = m.books.Alter(litter, func(_ *store.Tx, p *store.Partition) error {
			err := unchanged(p)
			p.Move = &cluster.Move{Layout: store.Layout(), Place: next}
			if next.Ended {
				p.Stage, p.Move = cluster.Settled, nil
			}
			return err
		})
	}
	if errors.Is(err, errOvertaken) {
		return false, nil
	}
	return !next.Ended, err
}
