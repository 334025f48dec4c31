package move

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments/store"
)

// betweenSwitches lets answers that span cells, which need every partition still for an instant, get through.
const betweenSwitches = 20 * time.Millisecond

var pauses = metrics.NewPrometheusHistogramExt("tollgate_partition_pause_seconds", []float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2})

// A pull is the target's side of one move.
type pull struct {
	*Mover
	ticket
	source  string
	applied map[int]int64 // How many of each partition's changes are here.
}

func (m *Mover) pull(step cluster.Step) error {
	p := &pull{m, ticket{rand.Text(), step.Partitions}, step.From, map[int]int64{}}
	if err := m.books.Alter(p.Partitions, func(_ *store.Tx, row *store.Partition) error {
		if row.Owner == m.books.Cell() || row.Stage != cluster.Settled || row.Doubt != "" {
			return problem.InvalidState.New("%s cannot take partition %d: it has it, is not yet rid of it, or is in doubt", m.books.Cell(), row.Number)
		}
		row.Move = &cluster.Move{ID: p.Move, Peer: p.source}
		m.advance(row, cluster.Arriving, copyLease)
		return nil
	}); err != nil {
		return err
	}
	Reached("target began")

	ctx, stop := context.WithCancel(m.running)
	defer stop()
	go p.keepAlive(ctx)
	err := p.run(ctx)
	if stop(); err != nil {
		m.log.Warn("a move has failed, and what it has not handed over stays where it was", "from", p.source, "error", err)
		_ = m.settle(p.source, p.ticket) // If the source is away, tend will ask again.
		return problem.InvalidState.New("the move from %s to %s failed: %v", p.source, m.books.Cell(), err)
	}
	return nil
}

func (p *pull) keepAlive(ctx context.Context) {
	for range clock.Ticks(ctx, renewEvery) { // If these fail for long, the next step finds the move called off.
		_, _ = p.renew(p.ticket)
		_, _ = renewOp.Ask(p.cells, p.source, p.ticket)
	}
}

func (p *pull) run(ctx context.Context) error {
	if _, err := beginOp.Ask(p.cells, p.source, beginning{p.ticket, p.books.Cell(), store.Layout(), p.core.MasterKeys()}); err != nil {
		return err
	}
	for at := (store.Place{}); !at.Ended(); Reached("target saved a page") {
		page, err := pageOp.Ask(p.cells, p.source, pageRequest{p.ticket, at})
		if err = errors.Join(err, ctx.Err()); err == nil {
			err = p.save(page.Images)
		}
		if at = page.Next; err != nil {
			return err
		}
	}
	if err := p.check(ctx); err != nil {
		return err
	}
	Reached("target checked")
	for _, partition := range p.Partitions {
		if err := p.switchOver(ctx, partition); err != nil {
			return err
		}
		time.Sleep(betweenSwitches)
	}
	return nil
}

func (p *pull) save(images []byte) error {
	return p.books.Import(images, func(row *store.Partition) error { return p.expect(row, cluster.Arriving) })
}

// catchUp applies a partition's changes up to a count, or as far as they go. It returns the source's row.
func (p *pull) catchUp(partition int, upTo int64, fence bool) (*store.Partition, error) {
	for {
		c, err := changesOp.Ask(p.cells, p.source, changesRequest{p.Move, partition, p.applied[partition], upTo, fence})
		if err == nil {
			err = p.save(c.Images)
		}
		if err != nil {
			return nil, err
		}
		stuck := c.Reached == p.applied[partition]
		if p.applied[partition], upTo = c.Reached, min(upTo, c.Head.Move.Changes); c.Reached == upTo {
			return &c.Head, nil
		} else if stuck {
			return nil, fmt.Errorf("the changes of partition %d end early", partition)
		}
	}
}

// check brings the copy to a moment at which the source has summed its rows, and sums it from this database.
func (p *pull) check(ctx context.Context) error {
	theirs, err := checksumsOp.Ask(p.cells, p.source, p.ticket)
	for _, partition := range p.Partitions {
		if err == nil {
			_, err = p.catchUp(partition, theirs[partition].Changes, false)
		}
	}
	if err != nil {
		return err
	}
	ours, _, err := p.books.Checksums(ctx, p.Partitions)
	for _, partition := range p.Partitions {
		if want := theirs[partition].Of; err == nil && ours[partition] != want {
			err = fmt.Errorf("the copy of partition %d differs from the original: it has %d rows for %d", partition, ours[partition].Rows, want.Rows)
		}
	}
	return err
}

// switchOver is the pause. It first gets close, so that little is left to copy behind the fence.
func (p *pull) switchOver(ctx context.Context, partition int) error {
	const near = 100 * time.Millisecond
	for before, took := 2*time.Hour, time.Hour; took > near && took < before*3/4; { // Until close, or no longer gaining.
		began := time.Now()
		if _, err := p.catchUp(partition, math.MaxInt64, false); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		before, took = took, time.Since(began)
	}

	fenced := time.Now()
	head, err := p.catchUp(partition, math.MaxInt64, true)
	if err != nil {
		return err
	}
	Reached("target copied the rest")
	if err := p.books.Alter([]int{partition}, func(_ *store.Tx, row *store.Partition) error {
		err := p.expect(row, cluster.Arriving)
		if err == nil {
			row.Seq, row.Head, row.RestoredAt = head.Seq, head.Head, head.RestoredAt
			p.advance(row, cluster.Ready, switchLease)
		}
		return err
	}); err != nil {
		return err
	}
	Reached("target was ready")
	left, err := handOverOp.Ask(p.cells, p.source, handover{p.Move, partition, p.applied[partition]})
	if err != nil {
		return err
	}
	Reached("target heard the handover")
	if err := p.conclude(ticket{p.Move, []int{partition}}, map[int]store.Partition{partition: left}); err != nil {
		return err
	}
	pauses.UpdateDuration(fenced)
	p.log.Info("partition moved", "partition", partition, "from", p.source, "to", p.books.Cell(), "pause_ms", time.Since(fenced).Milliseconds())
	Reached("target took over")
	return nil
}

// settle ends a move that has failed or died, as the source's rows say it must end.
func (m *Mover) settle(source string, t ticket) error {
	theirs, err := callOffOp.Ask(m.cells, source, t)
	if err != nil {
		// A copy that was not whole cannot have been handed over, whatever the source would say.
		return errors.Join(err, m.books.Alter(t.Partitions, func(_ *store.Tx, p *store.Partition) error {
			if t.at(p, cluster.Arriving) {
				p.Stage, p.Move = cluster.Litter, nil
			}
			return nil
		}))
	}
	return m.conclude(t, theirs)
}

// conclude takes up the ticket's partitions that the source's rows say are this cell's, and discards the rest.
// It goes by owner and not by move, since a target that is back from a backup asks when the source has cleaned up.
func (m *Mover) conclude(t ticket, theirs map[int]store.Partition) error {
	return m.books.Alter(t.Partitions, func(_ *store.Tx, p *store.Partition) error {
		if left := theirs[p.Number]; left.Owner == m.books.Cell() && t.at(p, cluster.Ready) {
			p.Owner, p.Epoch, p.Stage, p.Move = left.Owner, left.Epoch, cluster.Settled, nil
		} else if t.at(p, cluster.Arriving, cluster.Ready) {
			p.Stage, p.Move = cluster.Litter, nil
		}
		return nil
	})
}
