package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/payments/store"
)

// maxEarly bounds the records of one chain that are kept because they came before their turn.
const maxEarly = 256

const nowhere = "none of these cells has it"

var errMoving = errors.New("partitions are moving between cells; try again once that has ended")

// A pin is a hash that a checkpoint says a record had.
type pin struct {
	seq  int64
	hash string
}

// signings is when a pin was first signed, and last.
type signings struct{ first, last clock.Time }

// A chain is the check of one partition's journal against all that has been signed of it.
type chain struct {
	partition int
	books     *store.Reader
	row       *store.Partition
	rivals    []*store.Reader // Other cells that claimed it. An export would show their records too.
	pins      map[pin]signings
	eras      []era // One for each confirmed restore, in order.

	ahead    []pin   // Those not reached yet, in order.
	forks    []int64 // The confirmed heads that it has passed.
	early    map[int64]*store.Line
	shuffled bool // The rest must be read in order.
	previous string
	records  int64
	signedTo int64
	fault    string
}

// offer takes a record in whatever order the disk has them.
func (ch *chain) offer(line *store.Line) {
	switch {
	case ch.shuffled || ch.fault != "":
	case line.Seq <= ch.records+1:
		for line != nil && ch.step(line) {
			line = ch.early[ch.records+1]
			delete(ch.early, ch.records+1)
		}
	case len(ch.early) == maxEarly || ch.early[line.Seq] != nil:
		ch.shuffled, ch.early = true, nil
	default:
		if ch.early == nil {
			ch.early = map[int64]*store.Line{}
		}
		ch.early[line.Seq] = &store.Line{Seq: line.Seq, Text: bytes.Clone(line.Text), Hash: bytes.Clone(line.Hash)}
	}
}

// step checks what should be the next record, and reports whether it is.
func (ch *chain) step(line *store.Line) bool {
	hash := store.Link(ch.previous, line.Text)
	switch {
	case line.Seq > ch.records+1:
		ch.fault = fmt.Sprintf("record %d is missing; the next is %s", ch.records+1, name(line))
	case line.Seq <= ch.records || hash != string(line.Hash) || bytes.Count(line.Text, []byte("\n")) != store.ChainedColumns:
		ch.fault = name(line) + " has been changed, moved or put in"
	case line.Seq == ch.row.Seq && hash != ch.row.Head:
		ch.fault = name(line) + " is not the head that the partition's row names"
	}
	for ; ch.fault == "" && len(ch.ahead) > 0 && ch.ahead[0].seq == line.Seq; ch.ahead = ch.ahead[1:] {
		if p := ch.ahead[0]; p.hash == hash {
			ch.passes(p)
		} else if !ch.excuses(p) {
			ch.fault = fmt.Sprintf("the chain has been rewritten from somewhere between record %d and %s, which was signed otherwise%s", min(ch.signedTo+1, p.seq), name(line), ch.when(p))
		}
	}
	ch.previous = hash
	ch.records++
	return ch.fault == ""
}

// finish reads what offer could not place, and checks that the chain ends where it should.
func (ch *chain) finish(ctx context.Context) error {
	if ch.row == nil {
		ch.fault = nowhere
		return nil
	}
	if ch.fault == "" {
		if err := ch.books.Chain(ctx, ch.partition, ch.records, ch.step); err != nil {
			return err
		}
	}
	for _, rival := range ch.rivals { // Read again, since it may have been about to hand over.
		if theirs, err := rival.Partition(ch.partition); err != nil {
			return err
		} else if theirs.Owner == rival.Cell() && ch.fault == "" {
			ch.fault = fmt.Sprintf("%s has it, and %s claims it too; run: tollgate cells status", ch.books.Cell(), rival.Cell())
		}
	}
	ch.ahead = slices.DeleteFunc(ch.ahead, ch.excuses)
	after, err := ch.books.Partition(ch.partition)
	switch {
	case err != nil:
	case after.Owner != ch.row.Owner || after.Epoch != ch.row.Epoch:
		err = errMoving
	case after.Owner != ch.books.Cell() && after.Stage != cluster.Ready:
		ch.fault = nowhere
	case ch.fault != "":
	case len(ch.ahead) > 0:
		last := ch.ahead[len(ch.ahead)-1]
		ch.fault = fmt.Sprintf("record %d is missing: the chain ends before it, yet was signed up to record %d%s", ch.records+1, last.seq, ch.when(last))
	case ch.records < ch.row.Seq:
		ch.fault = fmt.Sprintf("record %d is missing: the chain ends before it, yet the partition's row counts %d", ch.records+1, ch.row.Seq)
	case ch.records > after.Seq:
		ch.fault = fmt.Sprintf("record %d has been put in after the head that the partition's row names", after.Seq+1)
	}
	return err
}

func (ch *chain) when(p pin) string {
	text := " at " + stamp(ch.pins[p].first)
	if ch.row.RestoredAt > ch.pins[p].last {
		text += "; the database says that it has been restored since, but no signed confirmation accounts for this"
	}
	return text
}

func name(line *store.Line) string {
	id, _, _ := bytes.Cut(bytes.TrimPrefix(line.Text, []byte("\n")), []byte("\n"))
	return fmt.Sprintf("record %d (%.40q)", line.Seq, id)
}
