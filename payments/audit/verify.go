package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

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

	Restores []*Restore `json:"restores"` // Oldest first. What they lost is no fault.
}

func (r *Report) String() string {
	text := fmt.Sprintf("%d records and %d checkpoints. %d records are newer than their last checkpoint.\n", r.Records, r.Checkpoints, r.Unsigned)
	for _, restore := range r.Restores {
		text += restore.String() + "\n"
	}
	if r.Sound && r.Restores != nil {
		return text + "The rest of the audit trail is whole.\n"
	} else if r.Sound {
		return text + "The audit trail is whole.\n"
	}
	return text + strings.Join(r.Faults, "\n") + "\n"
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

	if err := c.walk(ctx, cells); err != nil {
		return nil, err
	}
	if len(c.signers) == 0 {
		c.fault("there is no good checkpoint, so nothing is signed")
	}
	for _, books := range cells {
		if err := c.checkCell(books); err != nil {
			return nil, err
		}
	}
	for _, ch := range &c.chains {
		if c.Records, c.Unsigned = c.Records+ch.records, c.Unsigned+ch.records-ch.signedTo; ch.fault != "" {
			c.fault("partition %d: %s", ch.partition, ch.fault)
		}
		for _, e := range ch.eras {
			e.end.Lost += e.lost
		}
	}
	slices.SortFunc(c.Restores, func(a, b *Restore) int { return cmp.Compare(a.At, b.At) })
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
		if head.Seq == 0 || c.pins > maxPins {
			continue
		}
		if ch.pins == nil {
			ch.pins = map[pin]signings{}
		}
		signed, known := ch.pins[p]
		if !known {
			c.pins, signed.first = c.pins+1, checkpoint.At
		}
		ch.pins[p] = signings{min(signed.first, checkpoint.At), max(signed.last, checkpoint.At)}
	}
	restore := Restore{Cell: checkpoint.Cell, At: checkpoint.At, ConfirmedBy: checkpoint.ConfirmedBy}
	if restore.ConfirmedBy == "" || slices.ContainsFunc(c.Restores, func(known *Restore) bool { return *known == restore }) {
		return
	}
	c.Restores = append(c.Restores, &restore)
	for _, head := range checkpoint.Heads {
		ch := &c.chains[head.Partition]
		if ch.eras = append(ch.eras, era{end: &restore, head: pin{head.Seq, head.Hash}}); head.Seq == 0 {
			ch.forks = []int64{0} // Every chain passes that.
		}
		slices.SortFunc(ch.eras, func(a, b era) int { return cmp.Compare(a.end.At, b.end.At) })
	}
}

// findChains gives each partition to the cell that the latest claim names. That may be the word of the cell
// that has handed it over, before the other has heard.
func (c *check) findChains(cells []*store.Reader) error {
	rows := make([][]*store.Partition, len(cells))
	for n, books := range cells {
		partitions, err := books.Partitions()
		if err != nil {
			return err
		} else if len(partitions) != len(c.chains) || partitions[0].Number != 0 {
			return fmt.Errorf("rows have been put in or taken out of the table of partitions in %s", books.Cell())
		}
		rows[n] = partitions
	}
	for i := range c.chains {
		ch, latest := &c.chains[i], new(store.Partition)
		ch.partition, ch.ahead = i, slices.SortedFunc(maps.Keys(ch.pins), func(a, b pin) int { return cmp.Compare(a.seq, b.seq) })
		for n := range cells {
			if p := rows[n][i]; p.Epoch > latest.Epoch {
				latest = p
			}
		}
		for n, books := range cells {
			if p := rows[n][i]; books.Cell() == latest.Owner && ch.books == nil {
				ch.books, ch.row = books, p
			} else if p.Owner == books.Cell() {
				ch.rivals = append(ch.rivals, books)
			}
		}
	}
	return nil
}

// checkCell looks for what no chain shows: records outside them all, and a cell whose checkpoints are all gone.
func (c *check) checkCell(books *store.Reader) error {
	stray, err := books.Stray()
	if stray != "" {
		c.fault("the record %.40q in %s is in no chain", stray, books.Cell())
	}
	unsigned := func(ch chain) bool { return ch.books == books && ch.records > 0 && ch.pins == nil }
	if len(c.signers) > 0 && !c.signers[books.Cell()] && slices.ContainsFunc(c.chains[:], unsigned) {
		c.fault("%s has no good checkpoint, so its records are not signed", books.Cell())
	}
	return err
}

// walk reads each cell's journal straight through, on every core, and then finishes each chain.
func (c *check) walk(ctx context.Context, cells []*store.Reader) error {
	var work errgroup.Group
	readers := min(runtime.GOMAXPROCS(0), 4) // Each passes over the others' rows, so more gain little.
	work.SetLimit(readers)
	for _, books := range cells {
		for first := range readers {
			work.Go(func() error {
				return books.Lines(ctx, first, readers, func(line *store.Line) bool {
					if line.Partition < len(c.chains) && line.Partition >= 0 && c.chains[line.Partition].books == books {
						c.chains[line.Partition].offer(line)
					}
					return true
				})
			})
		}
	}
	if err := work.Wait(); err != nil {
		return err
	}
	for i := range c.chains {
		work.Go(func() error { return c.chains[i].finish(ctx) })
	}
	return work.Wait()
}
