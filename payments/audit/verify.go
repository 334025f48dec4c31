package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tollgate/internal/clock"
	"tollgate/payments/store"
	"tollgate/router"
)

const (
	maxFaults = 100
	// maxPins bounds the distinct heads that one check holds, at about 100 bytes each. A cell signs 370,000 a day.
	maxPins = 20_000_000
)

// A Report is what a check of the audit trail found.
type Report struct {
	Sound       bool     `json:"sound"`
	Records     int64    `json:"records"`
	Unsigned    int64    `json:"unsigned"` // Of those, the ones after their chain's last checkpoint.
	Checkpoints int      `json:"checkpoints"`
	Faults      []string `json:"faults"` // The first hundred; for a chain, its first bad record.
}

func (r *Report) String() string {
	text := fmt.Sprintf("%d records and %d checkpoints. %d records are newer than their last checkpoint.\n", r.Records, r.Checkpoints, r.Unsigned)
	if r.Sound {
		return text + "The audit trail is whole.\n"
	}
	return text + strings.Join(r.Faults, "\n") + "\n"
}

// A pin is a hash that a checkpoint says a record had.
type pin struct {
	seq  int64
	hash string
}

// A chain is one partition's journal, with all that has been signed of it.
type chain struct {
	partition int
	books     *store.Reader
	row       *store.Partition
	pins      map[pin]clock.Time // With when each was first signed.

	records, unsigned int64
	fault             string
}

type check struct {
	Report
	trusted []PublicKey
	chains  [router.Home + 1]chain
	pins    int
	signers map[string]bool // The cells that have a good checkpoint.
}

// Verify holds the chains of all of a deployment's cells against the checkpoints in them, and those shipped to
// the files or folders. The cells may be running. The error is for what cannot be read; faults are in the report.
func Verify(ctx context.Context, cells []*store.Reader, trusted []PublicKey, shipped []string) (*Report, error) {
	c := &check{trusted: trusted, signers: map[string]bool{}}
	// Checkpoints are read before the heads, and heads before the records, since each only grows.
	for _, path := range shipped {
		if count, err := readShipped(path, c.take); err != nil || count == 0 {
			return nil, cmp.Or(err, fmt.Errorf("%s holds no checkpoint", path))
		}
	}
	for _, books := range cells {
		for note, err := range books.NotesOfCell(checkpointNotes) {
			if err != nil {
				return nil, err
			}
			c.take(note.Name+" in "+books.Cell(), []byte(note.Body))
		}
	}
	if c.pins > maxPins {
		return nil, fmt.Errorf("the checkpoints name over %d records; check fewer shipped files at a time", maxPins)
	}
	if err := c.findChains(cells); err != nil {
		return nil, err
	}

	var walks errgroup.Group
	walks.SetLimit(runtime.GOMAXPROCS(0))
	for i := range c.chains {
		walks.Go(func() error { return c.chains[i].walk(ctx) })
	}
	if err := walks.Wait(); err != nil {
		return nil, err
	}
	for _, ch := range &c.chains {
		if c.Records, c.Unsigned = c.Records+ch.records, c.Unsigned+ch.unsigned; ch.fault != "" {
			c.fault("partition %d: %s", ch.partition, ch.fault)
		}
	}
	c.Sound = c.Faults == nil
	return &c.Report, nil
}

func (c *check) fault(format string, args ...any) {
	if len(c.Faults) < maxFaults {
		c.Faults = append(c.Faults, fmt.Sprintf(format, args...))
	}
}

func (c *check) take(where string, line []byte) {
	checkpoint, err := open(line, c.trusted)
	if err != nil {
		c.fault("%s: %v", where, err)
		return
	}
	c.Checkpoints++
	c.signers[checkpoint.Cell] = true
	for _, head := range checkpoint.Heads {
		ch, p := &c.chains[head.Partition], pin{head.Seq, head.Hash}
		if _, known := ch.pins[p]; head.Seq > 0 && !known && c.pins <= maxPins {
			if c.pins++; ch.pins == nil {
				ch.pins = map[pin]clock.Time{}
			}
			ch.pins[p] = checkpoint.At
		}
	}
}

// findChains gives each partition to the cell with the latest claim on it.
func (c *check) findChains(cells []*store.Reader) error {
	for _, books := range cells {
		partitions, err := books.Partitions()
		if err != nil {
			return err
		}
		for _, p := range partitions {
			if ch := &c.chains[p.Number]; p.Owner == books.Cell() && (ch.row == nil || p.Epoch > ch.row.Epoch) {
				ch.books, ch.row = books, p
			}
		}
	}
	for i := range c.chains {
		c.chains[i].partition = i
	}
	if len(c.signers) == 0 {
		c.fault("there is no good checkpoint, so nothing is signed")
	}
	return nil
}

func (ch *chain) walk(ctx context.Context) error {
	if ch.row == nil {
		ch.fault = "none of these cells has it"
		return nil
	}
	pins := slices.SortedFunc(maps.Keys(ch.pins), func(a, b pin) int { return cmp.Compare(a.seq, b.seq) })
	previous, signedTo := "", int64(0)
	err := ch.books.Chain(ctx, ch.partition, func(seq int64, line, hash []byte) bool {
		previous = store.Link(previous, line)
		switch {
		case seq != ch.records+1:
			ch.fault = fmt.Sprintf("record %d is missing; the next is %s", ch.records+1, name(seq, line))
		case previous != string(hash) || bytes.Count(line, []byte("\n")) != store.ChainedColumns:
			ch.fault = name(seq, line) + " has been changed, moved or put in"
		case seq == ch.row.Seq && previous != ch.row.Head:
			ch.fault = name(seq, line) + " is not the head that the partition's row names"
		}
		for ; ch.fault == "" && len(pins) > 0 && pins[0].seq == seq; pins = pins[1:] {
			if pins[0].hash != previous {
				ch.fault = fmt.Sprintf("the chain has been rewritten from somewhere between record %d and %s, which was signed otherwise%s", signedTo+1, name(seq, line), ch.when(pins[0]))
			}
			signedTo = seq
		}
		ch.records++
		return ch.fault == ""
	})
	if err != nil || ch.fault != "" {
		return err
	}
	after, err := ch.books.Partition(ch.partition)
	switch ch.unsigned = ch.records - signedTo; {
	case err != nil:
	case after.Owner != ch.row.Owner:
		err = fmt.Errorf("partition %d has moved while it was being read; try again", ch.partition)
	case len(pins) > 0:
		last := pins[len(pins)-1]
		ch.fault = fmt.Sprintf("record %d is missing: the chain ends before it, yet was signed up to record %d%s", ch.records+1, last.seq, ch.when(last))
	case ch.records < ch.row.Seq:
		ch.fault = fmt.Sprintf("record %d is missing: the chain ends before it, yet the partition's row counts %d", ch.records+1, ch.row.Seq)
	case ch.records > after.Seq:
		ch.fault = fmt.Sprintf("record %d has been put in after the head that the partition's row names", after.Seq+1)
	}
	return err
}

func (ch *chain) when(p pin) string {
	text := " at " + ch.pins[p].Std().Format("2006-01-02 15:04:05Z")
	if ch.row.RestoredAt > ch.pins[p] {
		text += ", before the partition was restored from a backup"
	}
	return text
}

func name(seq int64, line []byte) string {
	id, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\n")), []byte("\n"))
	return fmt.Sprintf("record %d (%.40q)", seq, id)
}
