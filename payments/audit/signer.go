package audit

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/internal/clock"
	"tollgate/payments/store"
)

// The database keeps the latest checkpoint, the last of each minute for a day, and the last of each day for ever.
const (
	checkpointNotes = "checkpoint/"
	latestNote      = checkpointNotes + "latest"
)

// A Signer makes one instance's checkpoints.
type Signer struct {
	books  *store.Store
	log    *slog.Logger
	now    func() time.Time
	config atomic.Pointer[Config]
	woken  chan struct{}
	last   *Checkpoint // That this instance signed or, at first, found.
	key    PublicKey   // That it was signed with.

	shipped map[string]string // Where each confirmation has gone, by its note's name.
}

// NewSigner returns a signer for a checked config.
func NewSigner(books *store.Store, config *Config, log *slog.Logger, now func() time.Time) *Signer {
	s := &Signer{books: books, log: log, now: now, woken: make(chan struct{}, 1), shipped: map[string]string{}}
	s.config.Store(config)
	return s
}

// Apply puts a checked config in force, and has Run sign under it without waiting out the old interval.
func (s *Signer) Apply(config *Config) {
	s.config.Store(config)
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Run signs at once, then as often as the config says, and a last time when ctx ends.
func (s *Signer) Run(ctx context.Context) {
	failing := metrics.GetOrCreateGauge(fmt.Sprintf(`tollgate_audit_signing_fails{cell=%q}`, s.books.Cell()), nil)
	for ending := false; ; {
		wait := s.config.Load().Every
		if err := s.Sign(); err != nil {
			s.log.Error("cannot sign a checkpoint of the audit trail", "error", err)
			failing.Set(1)
		} else if failing.Set(0); s.last == nil { // It has no partitions yet.
			wait = min(wait, 250*time.Millisecond)
		}
		if ending {
			return
		}
		select {
		case <-ctx.Done():
			ending = true
		case <-s.woken:
		case <-time.After(wait):
		}
	}
}

// Sign makes a checkpoint, unless nothing has changed. It refuses if a chain no longer passes through the last
// one: signing then would make a forgery good.
func (s *Signer) Sign() error {
	config := s.config.Load()
	next := &Checkpoint{Cell: s.books.Cell()}
	if err := s.books.ReadAll(func(books *store.Reader, partitions []*store.Partition) error {
		next.At = clock.At(s.now()) // After the heads are read, so that it is after any restore that they follow.
		for _, p := range partitions {
			if p.ReadableBy(next.Cell) {
				next.Heads = append(next.Heads, Head{p.Number, p.Seq, p.Head})
			}
		}
		return s.checkContinues(books, partitions, config)
	}); err != nil || next.Heads == nil {
		return err
	}
	if s.last != nil && slices.Equal(next.Heads, s.last.Heads) && s.key == config.Trusted()[0] {
		return nil
	}

	line := config.sign(next)
	if err := s.books.Do(&store.Command{Partitions: []int{store.Local}, Apply: func(tx *store.Tx) error {
		for _, name := range []string{latestNote, next.At.Std().Format(checkpointNotes + "15:04"), next.At.Std().Format(checkpointNotes + time.DateOnly)} {
			keep(tx, name, line)
		}
		return nil
	}}); err != nil {
		return err
	}
	if config.ShipTo != "" {
		if err := ship(config.ShipTo, next, line); err != nil {
			return fmt.Errorf("ship it: %w", err)
		}
	}
	s.last, s.key = next, config.Trusted()[0]
	return nil
}

func keep(tx *store.Tx, name string, line []byte) {
	tx.Notes.Get(name)
	tx.Notes.Put(&store.Note{Name: name, Partition: store.Local, Body: string(line)})
}

func (s *Signer) checkContinues(books *store.Reader, partitions []*store.Partition, config *Config) error {
	confirmations, err := s.confirmations(books, config)
	if err != nil {
		return err
	}
	if s.last == nil {
		note, err := books.Note(latestNote)
		if note == nil {
			return err
		}
		if s.last, err = open([]byte(note.Body), config.Trusted()); err != nil {
			return fmt.Errorf("the last one cannot be believed: %w; if that key was ours, add it to audit.public_keys", err)
		}
	}
	heads := map[int]Head{}
	for _, checkpoint := range append([]*Checkpoint{s.last}, confirmations...) {
		for _, head := range checkpoint.Heads {
			if checkpoint.At >= s.last.At { // An operator has since accepted the loss of what followed this head.
				heads[head.Partition] = head
			}
		}
	}
	for _, head := range heads {
		if p := partitions[head.Partition]; !p.ReadableBy(books.Cell()) || head.Seq == 0 || p.Seq == head.Seq && p.Head == head.Hash {
			continue
		}
		if record, err := books.RecordAt(head.Partition, head.Seq); err != nil {
			return err
		} else if record == nil || record.Hash != head.Hash {
			return fmt.Errorf("record %d of partition %d is no longer as it was signed; run: tollgate audit verify", head.Seq, head.Partition)
		}
	}
	return nil
}
