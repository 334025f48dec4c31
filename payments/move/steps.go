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
	rows, err := p.remaining()
	for _, row := range rows {
		if err == nil {
			err = p.holds(&row)
		}
	}
	if err != nil || len(rows) == 0 {
		return err
	}
	partitions := slices.Sorted(maps.Keys(rows))
	p.applied = map[int]int64{}
	for number, row := range rows {
		p.applied[number] = row.Move.Changes
	}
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
func (p *pull) save(partitions []int, images []byte, note func(*store.Partition)) error {
	return p.books.Import(partitions, images, func(row *store.Partition, last bool) error {
		if err := p.holds(row); err != nil {
			return err
		}
		if len(images) > 0 { // The source has written since any handover that was asked for, so it will grant none of those.
			row.Stage = cluster.Arriving
		}
		if beat(row); last {
			note(row)
		}
		return nil
	})
}

func (p *pull) copy(ctx context.Context, at cluster.Place) error {
	for !at.Ended {
		page, err := pageOp.Ask(p.cells, p.source, pageRequest{p.ticket, at})
		if err = errors.Join(err, ctx.Err()); err == nil {
			err = p.save(p.Partitions, page.Images, func(row *store.Partition) { row.Move.Place = page.Next })
		}
		if err != nil {
			return err
		}
		at, p.setbacks = page.Next, 0
		Reached("target saved a page")
	}
	return nil
}

// catchUp applies a partition's changes up to a count, or as far as they now go. Behind a fence, that makes it ready.
func (p *pull) catchUp(partition int, upTo int64, fence bool) error {
	for {
		c, err := changesOp.Ask(p.cells, p.source, changesRequest{p.Move, partition, p.applied[partition], upTo, fence})
		if err != nil {
			return err
		}
		end := min(upTo, c.Head.Move.Changes)
		if c.Reached == p.applied[partition] && c.Reached != end {
			return problem.InvalidState.New("the changes of partition %d end early", partition)
		}
		if len(c.Images) > 0 || fence {
			if err := p.save([]int{partition}, c.Images, func(row *store.Partition) {
				if row.Move.Changes = c.Reached; fence && c.Reached == end {
					row.Stage, row.Seq, row.Head, row.RestoredAt = cluster.Ready, c.Head.Seq, c.Head.Head, c.Head.RestoredAt
				}
			}); err != nil {
				return err
			}
		}
		if p.applied[partition] = c.Reached; c.Reached == end {
			return nil
		}
		if !fence { // A fence may have been lifted and set again, and only the very last change will do.
			upTo = end
		}
	}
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
		if err := p.catchUp(partition, p.sums[partition].Changes, false); err != nil {
			return err
		}
	}
	ours, _, err := p.books.Checksums(ctx, p.Partitions)
	if err != nil {
		return err
	}
	for _, partition := range p.Partitions {
		if want := p.sums[partition].Of; ours[partition] != want {
			return problem.InvalidState.New("the copy of partition %d differs from the original: it has %d rows for %d", partition, ours[partition].Rows, want.Rows)
		}
	}
	return p.save(p.Partitions, nil, func(row *store.Partition) { row.Move.Checked = true })
}

// switchOver is the pause. It first gets close, so that little is left to copy behind the fence.
func (p *pull) switchOver(ctx context.Context, partition int, stage cluster.Stage) error {
	if stage == cluster.Ready { // The handover may have been granted, and only its answer lost.
		if err := p.takeOver(partition); !errors.Is(err, errFenceLifted) {
			return err
		}
	}
	const near = 100 * time.Millisecond
	for before, took := 2*time.Hour, time.Hour; took > near && took < before*3/4; { // Until close, or no longer gaining.
		began := time.Now()
		if err := errors.Join(p.catchUp(partition, math.MaxInt64, false), ctx.Err()); err != nil {
			return err
		}
		before, took = took, time.Since(began)
	}

	fenced := time.Now()
	if err := p.catchUp(partition, math.MaxInt64, true); err != nil {
		return err
	}
	Reached("target was ready")
	defer pauses.UpdateDuration(fenced)
	return p.takeOver(partition)
}

var errFenceLifted = fmt.Errorf("the switch took over %v, so the source has gone on serving", longestFence)

func (p *pull) takeOver(partition int) error {
	theirs, err := handOverOp.Ask(p.cells, p.source, handover{p.Move, partition, p.applied[partition]})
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
