package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments/store"
)

// betweenSwitches lets answers that span cells, which need every partition still for an instant, get through.
const betweenSwitches = 20 * time.Millisecond

var pauses = metrics.NewPrometheusHistogramExt("tollgate_partition_pause_seconds", []float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2})

// proceed does the steps that the rows say are left: copy, check, and switch each partition over.
func (p *pull) proceed(ctx context.Context) error {
	rows, err := p.touch()
	maps.DeleteFunc(rows, func(_ int, row store.Partition) bool { return row.Owner == p.books.Cell() })
	if err != nil || len(rows) == 0 {
		return err
	}
	p.applied = map[int]int64{}
	for number, row := range rows {
		if err := p.holds(&row); err != nil {
			return err
		}
		p.applied[number] = row.Move.Changes
	}
	partitions := slices.Sorted(maps.Keys(rows))
	if move := rows[partitions[0]].Move; !move.Checked {
		if err := p.copy(ctx, move.Place); err != nil {
			return err
		}
		if err := p.check(ctx); err != nil {
			return err
		}
		Reached("target checked")
	}
	for _, number := range partitions {
		if err := p.switchOver(ctx, number, rows[number].Stage); err != nil {
			return err
		}
		p.setbacks = 0
		time.Sleep(betweenSwitches)
	}
	return nil
}

// save imports rows, and notes the headway in the commit of the last.
func (p *pull) save(partitions []int, images []byte, note func(*store.Partition) error) error {
	return p.books.Import(partitions, images, func(row *store.Partition, last bool) error {
		if err := p.holds(row); err != nil {
			return err
		}
		if len(images) > 0 { // The source has written since any handover that was asked for, so it will grant none of those.
			row.Stage = cluster.Arriving
		}
		beat(row)
		if !last {
			return nil
		}
		return note(row)
	})
}

func (p *pull) copy(ctx context.Context, at cluster.Place) error {
	for !at.Ended {
		page, err := pageOp.Ask(p.cells, p.source, pageRequest{p.ticket, at})
		if err = errors.Join(err, ctx.Err()); err == nil {
			err = p.save(p.Partitions, page.Images, func(row *store.Partition) error {
				row.Move.Place = page.Next
				return nil
			})
		}
		if err != nil {
			return err
		}
		at, p.setbacks = page.Next, 0
		Reached("target saved a page")
	}
	return nil
}

// catchUp applies a partition's changes up to a count, or as far as they now go.
func (p *pull) catchUp(partition int, upTo int64) error {
	for {
		c, err := p.fetchChanges(partition, upTo, false)
		if err != nil || len(c.Images) == 0 {
			return err
		}
		upTo = min(upTo, c.Head.Move.Changes)
		if err := p.saveChanges(c, false); err != nil || c.Reached == upTo {
			return err
		}
	}
}

// fence stops the source's writes, and applies the last of them. It returns the fence's name.
func (p *pull) fence(partition int) (beat int64, err error) {
	for first := true; ; first = false {
		c, err := p.fetchChanges(partition, math.MaxInt64, first)
		if err != nil {
			return 0, err
		}
		if c.Head.Stage != cluster.Fenced {
			return 0, errFenceLifted
		}
		whole := c.Reached == c.Head.Move.Changes
		if err := p.saveChanges(c, whole); err != nil || whole {
			return c.Head.Move.Beat, err
		}
	}
}

func (p *pull) fetchChanges(partition int, upTo int64, fence bool) (changes, error) {
	c, err := changesOp.Ask(p.cells, p.source, changesRequest{p.Move, partition, p.applied[partition], upTo, fence})
	if err == nil && len(c.Images) == 0 && c.Reached != min(upTo, c.Head.Move.Changes) {
		err = problem.InvalidState.New("the changes of partition %d end early", partition)
	}
	return c, err
}

func (p *pull) saveChanges(c changes, whole bool) error {
	number := c.Head.Number
	err := p.save([]int{number}, c.Images, func(row *store.Partition) error {
		row.Move.Changes = c.Reached
		row.Move.Count(c.Images)
		if !whole {
			return nil
		}
		if row.Move.Sum != c.Head.Move.Sum { // As when either database has lost commits unnoticed.
			return problem.InvalidState.New("the changes saved of partition %d differ from those logged", number)
		}
		row.Stage, row.Seq, row.Head, row.RestoredAt = cluster.Ready, c.Head.Seq, c.Head.Head, c.Head.RestoredAt
		return nil
	})
	p.applied[number] = c.Reached // After a failure it is read from the row again.
	return err
}

// check brings the copy to a moment at which the source has summed its rows, and sums it from this database.
func (p *pull) check(ctx context.Context) error {
	if p.sums == nil {
		sums, err := checksumsOp.Ask(p.cells, p.source, p.ticket)
		if err != nil {
			return err
		}
		p.sums = sums
	}
	for _, partition := range p.Partitions {
		if err := p.catchUp(partition, p.sums[partition].Changes); err != nil {
			return err
		}
	}
	ours, _, err := p.books.Checksums(ctx, p.Partitions)
	if err != nil {
		return err
	}
	for _, partition := range p.Partitions {
		if want := p.sums[partition].Of; ours[partition] != want {
			return problem.InvalidState.New("the copy of partition %d %s: it has %d rows for %d", partition, CopyDiffers, ours[partition].Rows, want.Rows)
		}
	}
	return p.save(p.Partitions, nil, func(row *store.Partition) error {
		row.Move.Checked = true
		return nil
	})
}

// switchOver is the pause. It first gets close, so that little is left to copy behind the fence.
func (p *pull) switchOver(ctx context.Context, partition int, stage cluster.Stage) error {
	if stage == cluster.Ready { // The handover may have been granted, and only its answer lost.
		if err := p.takeOver(partition, 0); !errors.Is(err, errFenceLifted) {
			return err
		}
	}
	const near = 100 * time.Millisecond
	for before := time.Duration(0); ; {
		began := time.Now()
		if err := errors.Join(p.catchUp(partition, math.MaxInt64), ctx.Err()); err != nil {
			return err
		}
		took := time.Since(began)
		if took < near || before > 0 && took > before*3/4 { // Close, or no longer gaining.
			break
		}
		before = took
	}

	defer pauses.UpdateDuration(time.Now())
	fence, err := p.fence(partition)
	if err != nil {
		return err
	}
	Reached("target was ready")
	return p.takeOver(partition, fence)
}

var errFenceLifted = fmt.Errorf("the switch took over %v, so the source has gone on serving", longestFence)

func (p *pull) takeOver(partition int, fence int64) error {
	theirs, err := handOverOp.Ask(p.cells, p.source, handover{p.Move, partition, fence, p.applied[partition], p.core.MasterKeys()})
	if err != nil {
		return err
	}
	if theirs.Stage != cluster.Left {
		return errFenceLifted
	}
	Reached("target heard the handover")
	if err := p.conclude(ticket{p.Move, []int{partition}}, map[int]store.Partition{partition: theirs}); err != nil {
		return err
	}
	p.log.Info("partition moved", "partition", partition, "from", p.source, "to", p.books.Cell())
	Reached("target took over")
	return nil
}
