package audit

import (
	"fmt"
	"slices"

	"tollgate/internal/clock"
	"tollgate/payments/store"
)

// A restore cuts chains short, just as a forger would. What tells them apart is a confirmation: a checkpoint of the
// heads that an operator accepted, signed by the cell as it took the operator's command. Nothing that the database
// says can bring one about.

const confirmationNotes = checkpointNotes + "restored/"

// Attest signs that an operator has confirmed restored partitions at these heads, in the commit that does so.
// The command must have locked store.Local.
func (s *Signer) Attest(tx *store.Tx, restored []store.Partition, operator string) {
	confirmation := &Checkpoint{Cell: s.books.Cell(), At: clock.At(s.now()), ConfirmedBy: operator}
	for _, p := range restored {
		confirmation.Heads = append(confirmation.Heads, Head{p.Number, p.Seq, p.Head})
	}
	keep(tx, confirmationNotes+store.Stamp(confirmation.At), s.config.Load().sign(confirmation))
}

// confirmations returns the cell's good ones, oldest first, and ships those that this instance has not.
func (s *Signer) confirmations(books *store.Reader, config *Config) (all []*Checkpoint, err error) {
	for note, err := range books.NotesOfCell(confirmationNotes) {
		if err != nil {
			return nil, err
		}
		confirmation, err := open([]byte(note.Body), config.Trusted())
		if err != nil || confirmation.ConfirmedBy == "" { // It excuses nothing, and Verify reports a bad one.
			continue
		}
		if all = append(all, confirmation); config.ShipTo != "" && s.shipped[note.Name] != config.ShipTo {
			if err := ship(config.ShipTo, confirmation, []byte(note.Body)); err != nil {
				return nil, fmt.Errorf("ship a restore's confirmation: %w", err)
			}
			s.shipped[note.Name] = config.ShipTo
		}
	}
	slices.SortFunc(all, func(a, b *Checkpoint) int { return int(a.At - b.At) })
	return all, nil
}

// A Restore is one that an operator has confirmed.
type Restore struct {
	Cell        string     `json:"cell"`
	At          clock.Time `json:"at"`
	ConfirmedBy string     `json:"confirmed_by"`
	Lost        int64      `json:"lost"` // Records that the checkpoints show it to have cost. Later ones were never signed.
}

func (r *Restore) String() string {
	return fmt.Sprintf("%s was restored from a backup, as %s confirmed at %s. That lost %d signed records.", r.Cell, r.ConfirmedBy, stamp(r.At), r.Lost)
}

// An era is the life of a chain up to one of its restores, from the one before.
type era struct {
	end     *Restore
	head    pin   // That the restore went back to.
	matched int64 // The last of the era's pins that the chain still has.
	lost    int64 // How many of its signed records it no longer has.
}

// eraAt returns the era of a time, or nil if no restore has come since.
func (ch *chain) eraAt(at clock.Time) *era {
	if i := slices.IndexFunc(ch.eras, func(e era) bool { return at < e.end.At }); i >= 0 {
		return &ch.eras[i]
	}
	return nil
}

// passes notes that the chain has a signed record.
func (ch *chain) passes(p pin) {
	for _, e := range []*era{ch.eraAt(ch.pins[p].first), ch.eraAt(ch.pins[p].last)} {
		if e != nil {
			e.matched = p.seq
		}
	}
	if slices.ContainsFunc(ch.eras, func(e era) bool { return e.head == p }) {
		ch.forks = append(ch.forks, p.seq)
	}
	ch.signedTo = p.seq
}

// excuses reports whether a restore accounts for a signed record that the chain lacks. The chain must part from the
// record's era at a confirmed head, so a backup that differs from what was signed before that head excuses nothing.
func (ch *chain) excuses(p pin) bool {
	e := ch.eraAt(ch.pins[p].last)
	i := slices.IndexFunc(ch.forks, func(seq int64) bool { return e != nil && e.matched <= seq && seq < p.seq })
	if i >= 0 {
		e.lost = p.seq - ch.forks[i]
	}
	return i >= 0
}

func stamp(at clock.Time) string { return at.Std().Format("2006-01-02 15:04:05Z") }
