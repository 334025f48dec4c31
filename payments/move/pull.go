package move

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments/store"
)

// A move is given up after mostSetbacks failures with no headway between them.
const mostSetbacks, afterSetback = 60, time.Second

var errRelieved = problem.InvalidState.New("another instance has taken up the move")

// A pull is one instance's turn at the target's side of a move.
type pull struct {
	*Mover
	ticket
	source string
	turn   int64

	setbacks int
	applied  map[int]int64    // How many of each partition's changes are here.
	sums     map[int]checksum // The source's, which are kept since they take long.
}

func (m *Mover) pull(step cluster.Step) error {
	p := &pull{Mover: m, ticket: ticket{rand.Text(), slices.Sorted(slices.Values(step.Partitions))}, source: step.From}
	m.pulling.Store(p.Move, nil)
	defer m.pulling.Delete(p.Move)
	if err := m.books.Alter(p.Partitions, func(_ *store.Tx, row *store.Partition) error {
		if row.Owner == m.books.Cell() || row.Stage != cluster.Settled || row.Doubt != "" {
			return problem.InvalidState.New("%s cannot take partition %d: it has it, is not yet rid of it, or is in doubt", m.books.Cell(), row.Number)
		}
		row.Stage, row.Move = cluster.Arriving, &cluster.Move{ID: p.Move, Peer: p.source, Layout: store.Layout()}
		return nil
	}); err != nil {
		return err
	}
	Reached("target began")
	// This is sent only once: a copy that came late could begin the log a second time.
	_, err := beginOp.Ask(p.cells, p.source, beginning{p.ticket, p.books.Cell(), store.Layout(), p.core.MasterKeys()})
	if err != nil && !errors.Is(err, problem.OutcomeUnknown) {
		return p.giveUp(err)
	}
	return p.persist()
}

// resume takes up a move whose rows have not changed for a while, unless they have by now.
func (m *Mover) resume(stalled []*store.Partition) {
	last := stalled[0].Move
	p := &pull{Mover: m, ticket: ticket{Move: last.ID}, source: last.Peer, turn: last.Turn + 1}
	seen := map[int]cluster.Move{}
	for _, row := range stalled {
		p.Partitions, seen[row.Number] = append(p.Partitions, row.Number), *row.Move
	}
	if _, already := m.pulling.LoadOrStore(p.Move, nil); already {
		return
	}
	defer m.pulling.Delete(p.Move)
	if m.books.Alter(p.Partitions, func(_ *store.Tx, row *store.Partition) error {
		if row.Move == nil || *row.Move != seen[row.Number] {
			return errRelieved
		}
		beat(row)
		row.Move.Turn = p.turn
		return nil
	}) == nil {
		m.log.Info("taking up a move that had stalled", "from", p.source, "partitions", len(stalled))
		_ = p.persist() // It logs its failures, and nobody waits for it.
	}
}

// persist goes on from what the rows say after each failure that may pass.
func (p *pull) persist() error {
	ctx, stop := context.WithCancel(p.running)
	defer stop()
	for _, showLife := range []func(){ // Apart, so that a silent source does not make this instance look dead.
		func() { _, _ = p.touch() },
		func() { _, _ = beatOp.Ask(p.cells, p.source, p.ticket) },
	} {
		go func() {
			for range clock.Ticks(ctx, beatEvery) {
				showLife()
			}
		}()
	}
	for {
		err := p.proceed(ctx)
		refusal, refused := errors.AsType[*problem.Problem](err)
		switch p.setbacks++; {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return problem.OutcomeUnknown.New("an instance of %s has stopped, and the next will take up the move", p.books.Cell())
		case refused && !refusal.Retryable() || p.setbacks > mostSetbacks:
			return p.giveUp(err)
		case p.setbacks == 1:
			p.log.Warn("a move is held up, and will go on from where it is", "from", p.source, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(afterSetback):
		}
	}
}

// touch shows life in the move's rows, if it is still this pull's turn, and returns the ticket's rows.
// Being a commit, it comes after any whose outcome was unknown.
func (p *pull) touch() (map[int]store.Partition, error) {
	rows := map[int]store.Partition{}
	return rows, p.books.Alter(p.Partitions, func(_ *store.Tx, row *store.Partition) error {
		if p.at(row, cluster.Arriving, cluster.Ready) {
			if row.Move.Turn != p.turn {
				return errRelieved
			}
			beat(row)
		}
		rows[row.Number] = *row
		return nil
	})
}

// holds returns why this pull may not write a partition, or nil.
func (p *pull) holds(row *store.Partition) error {
	switch err := p.expect(row, cluster.Arriving, cluster.Ready); {
	case err != nil:
		return err
	case row.Move.Turn != p.turn:
		return errRelieved
	case row.Move.Layout != store.Layout():
		return problem.InvalidState.New("an upgrade has changed the tables since the move began")
	}
	return nil
}

// Words in a cell's log that the fault drills look for.
const (
	CalledOff   = "a move has failed, and what it has not handed over stays where it was"
	CopyDiffers = "differs from the original"
)

// giveUp calls the move off, unless another instance may be doing better with it.
func (p *pull) giveUp(cause error) error {
	if _, err := p.touch(); err != nil {
		return problem.OutcomeUnknown.New("the move from %s to %s is left to another instance: %v", p.source, p.books.Cell(), cause)
	}
	p.log.Warn(CalledOff, "from", p.source, "error", cause)
	_ = p.settle() // What has to wait for the source's word stalls, and so is taken up again.
	return problem.InvalidState.New("the move from %s to %s failed: %v", p.source, p.books.Cell(), cause)
}

// settle ends the move as the source's rows say it must end.
func (p *pull) settle() error {
	theirs, err := callOffOp.Ask(p.cells, p.source, p.ticket)
	if err != nil {
		// A copy that was not whole cannot have been handed over, whatever the source would say.
		return errors.Join(err, p.books.Alter(p.Partitions, func(_ *store.Tx, row *store.Partition) error {
			if p.at(row, cluster.Arriving) && row.Move.Turn == p.turn {
				row.Stage, row.Move = cluster.Litter, nil
			}
			return nil
		}))
	}
	return p.conclude(p.ticket, theirs)
}

// conclude takes up the ticket's partitions that the source's rows say are this cell's, and discards the rest.
// It goes by owner and not by move, since a target that is back from a backup asks when the source has cleaned up.
func (m *Mover) conclude(t ticket, theirs map[int]store.Partition) error {
	return m.books.Alter(t.Partitions, func(_ *store.Tx, p *store.Partition) error {
		if t.at(p, cluster.Arriving, cluster.Ready) {
			*p = concluded(*p, theirs[p.Number], m.books.Cell())
		}
		return nil
	})
}

func concluded(ours, theirs store.Partition, cell string) store.Partition {
	// A backup may have a copy from behind an earlier fence. The source can then take back its own rows.
	stale := theirs.Stage == cluster.Left && (theirs.Seq > ours.Seq || theirs.Move.Changes > ours.Move.Changes)
	if theirs.Owner != cell || ours.Stage != cluster.Ready || stale {
		ours.Stage, ours.Move = cluster.Litter, nil
		return ours
	}
	if theirs.Stage != cluster.Left || theirs.Move.ID != ours.Move.ID { // The source cannot say that it took no writes after this copy.
		ours.Doubt = cluster.Restored
	}
	ours.Owner, ours.Epoch, ours.Stage, ours.Move = cell, theirs.Epoch, cluster.Settled, nil
	return ours
}
