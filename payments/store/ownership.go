package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/router"
)

// A Partition is one whole set of books, and the row that is locked to write them.
type Partition = cluster.Partition

// Local is one more partition, which every cell has for what is its own. It has no journal, and never moves.
const Local = router.Home + 1

// ErrInDoubt is the refusal of a partition that this cell owns, until an operator confirms its books.
var ErrInDoubt = errors.New("the cell's books are in doubt")

// refuse returns why a cell does not serve a partition: ErrInDoubt, or a *router.Referral.
func refuse(p *Partition, cell string) error {
	if p.Owner == cell && p.Doubt != "" {
		return fmt.Errorf("%w: partition %d is %s", ErrInDoubt, p.Number, p.Doubt)
	}
	return &router.Referral{
		Partition: p.Number, Claim: router.Claim{Cell: p.Owner, Epoch: p.Epoch},
		Moving: p.Stage == cluster.Fenced || p.Stage == cluster.Ready,
	}
}

// Elsewhere reports whether an error is the refusal of a partition that is, or is about to be, another cell's.
func Elsewhere(err error) bool {
	_, is := errors.AsType[*router.Referral](err)
	return is
}

// Serves reports whether a partition that the command has locked is this cell's to write.
func (tx *Tx) Serves(partition int) bool {
	return partition == Local || tx.locked[partition].is.WritableBy(tx.store.cell)
}

// remember notes whether a partition is this cell's, and since when. It is only a hint: each use checks it.
func (s *Store) remember(p *Partition) {
	if p.ReadableBy(s.cell) {
		s.epochs[p.Number].Store(p.Epoch)
	} else {
		s.epochs[p.Number].Store(0)
	}
}

// PartitionsOwned returns how many of the users' partitions were lately this cell's.
func (s *Store) PartitionsOwned() (count int) {
	for i := range router.Partitions {
		if s.epochs[i].Load() > 0 {
			count++
		}
	}
	return count
}

// Read reads from one partition. The answer stands only if the partition was this cell's throughout, and what
// was read is as safe as a commit.
func Read[T any](s *Store, partition int, read func() (T, error)) (result T, err error) {
	for {
		before := s.epochs[partition].Load()
		result, err = read()
		after, replicated, failure := s.partitionNow(partition)
		if failure != nil {
			return *new(T), failure
		}
		if s.remember(after); !after.ReadableBy(s.cell) {
			return *new(T), refuse(after, s.cell)
		}
		if after.Epoch != before {
			continue
		}
		if failure := s.vouch(replicated); failure != nil {
			return *new(T), failure
		}
		return result, err
	}
}

// ReadAll reads the whole cell as of one moment, with the rows of all partitions.
func (s *Store) ReadAll(read func(*Reader, []*Partition) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	err := s.Snapshot(ctx, func(books *Reader) error {
		partitions, err := books.Partitions()
		for _, p := range partitions {
			s.remember(p)
		}
		if err != nil {
			return err
		}
		return read(books, partitions)
	})
	if err != nil {
		return err
	}
	_, replicated, err := s.partitionNow(Local)
	return cmp.Or(err, s.vouch(replicated))
}

// partitionNow also reports whether commits wait for a standby, which a failover manager changes as it goes.
func (r *Reader) partitionNow(number int) (p *Partition, replicated bool, err error) {
	err = r.each(func(values []any) error {
		replicated = values[len(values)-1] != ""
		p, err = partitionTable.decode(values)
		return err
	}, "SELECT "+partitionTable.list()+", "+r.standbys+" FROM partitions WHERE partition = $1", number)
	return p, replicated, err
}

// vouch makes sure that the standby has all that has been read. A commit whose wait for the standby was cut short
// is visible here, yet a failover would undo it. Locking a row is a write, so this commit waits behind that one.
func (s *Store) vouch(replicated bool) error {
	if replicated && s.Do(&Command{Partitions: []int{Local}, Apply: func(*Tx) error { return nil }}) != nil {
		return fmt.Errorf("%w: its standby does not answer", ErrUnreadable)
	}
	return nil
}

// Status returns what the cell owns. If the asker has seen this database further on, it is fenced first.
func (s *Store) Status(seen cluster.Mark) (status cluster.Status, err error) {
	err = s.ReadAll(func(books *Reader, partitions []*Partition) error {
		status = cluster.Status{Cell: s.cell}
		for _, p := range partitions {
			if status.Mark.Progress += p.Seq + p.Epoch; *p != (Partition{Number: p.Number}) {
				status.Partitions = append(status.Partitions, p)
			}
		}
		return books.each(func(values []any) error { return decode(&status.Mark.Life, values[0]) }, "SELECT life FROM cell")
	})
	if err != nil || !seen.After(status.Mark) || status.Mark.Progress == 0 { // An empty one serves nobody as it is.
		return status, err
	}
	if err := s.Fence("it has been seen further on"); err != nil {
		return status, err
	}
	return s.Status(cluster.Mark{})
}

var everyPartition = func() (all []int) {
	for number := range Local {
		all = append(all, number)
	}
	return all
}()

// newLife makes all that has been seen of the database so far a lower mark, even if the clock has gone back.
const newLife = "UPDATE cell SET life = CASE WHEN life < $1 THEN $1 ELSE life || '+' END"

// nextLife sorts by time, and after the random name that a database is made with.
func nextLife() string { return fmt.Sprintf("~%015d", time.Now().UnixMilli()) }

// Fence stops a cell whose database has gone back in time, until an operator confirms it.
func (s *Store) Fence(evidence string) error { return s.Do(s.fence(evidence)) }

func (s *Store) fence(evidence string) *Command {
	s.log.Error("the database has been restored or has lost commits, so the cell is fenced; check it, then run: tollgate cells confirm "+s.cell, "evidence", evidence)
	return &Command{Beside: everyPartition, fencing: true, Apply: func(tx *Tx) error {
		for _, number := range everyPartition {
			tx.Partition(number).Doubt = cluster.Restored
		}
		tx.exec(newLife+", storage = $2", nextLife(), s.storage)
		return nil
	}}
}

// Alter changes the rows of partitions, whoever owns them. If change fails for one, none is changed.
func (s *Store) Alter(partitions []int, change func(*Tx, *Partition) error) error {
	if slices.ContainsFunc(partitions, func(number int) bool { return number < 0 || number > router.Home }) {
		return fmt.Errorf("not all of %v are partitions", partitions)
	}
	// With Local, so that pruning can tell that no move has begun.
	return s.Do(&Command{Partitions: []int{Local}, Beside: partitions, Apply: func(tx *Tx) error {
		afresh := false
		for _, number := range partitions {
			p := tx.Partition(number)
			was := *p
			if err := change(tx, p); err != nil {
				return err
			}
			// Books that arrive may be shorter than some that were given up, and an empty database may follow a wiped one.
			afresh = afresh || p.Seq < was.Seq || was.Epoch == 0 && p.Epoch > 0
		}
		if afresh {
			tx.exec(newLife, nextLife())
		}
		return nil
	}})
}

// Claim makes this cell the first owner of partitions. It changes none that has ever had one.
func (s *Store) Claim(partitions []int) error {
	return s.Alter(partitions, func(_ *Tx, p *Partition) error {
		if p.Epoch == 0 {
			p.Owner, p.Epoch = s.cell, 1
		} else if p.Owner != s.cell {
			return fmt.Errorf("partition %d has had another owner", p.Number)
		}
		return nil
	})
}

// Attest is given the rows of restored partitions as an operator found them, in the commit that confirms them.
type Attest func(tx *Tx, restored []Partition, operator string)

// Confirm declares this cell's books the true ones for each partition that no other has a later claim on.
// Its epochs pass all those known, so that any rival gives way. Those that were restored are left to be mended.
func (s *Store) Confirm(known [router.Home + 1]router.Claim, operator string, now clock.Time, attest Attest) error {
	return s.Do(&Command{Partitions: []int{Local}, Beside: everyPartition, Apply: func(tx *Tx) error {
		var restored []Partition
		noted := false
		uphold := func(p *Partition, rival router.Claim) {
			if p.Epoch, p.Stage, p.Move = max(p.Epoch, rival.Epoch)+1, cluster.Settled, nil; p.Doubt == cluster.Restored {
				p.Doubt, p.RestoredAt, restored = cluster.Mending, now, append(restored, *p)
			}
			if !noted {
				tx.Append(&Record{Partition: p.Number, At: now, Type: ActionPrefix + "confirm_books", Operator: operator, Object: `{"cell":"` + s.cell + `"}`})
			}
			noted = true
		}
		for _, number := range everyPartition {
			p, rival := tx.Partition(number), known[number]
			switch {
			case p.Stage == cluster.Superseded:
				p.Stage = cluster.Litter
			case p.Stage == cluster.Left && rival == router.Claim{Cell: s.cell, Epoch: p.Epoch}: // Its target has lost it.
				p.Owner, p.Doubt = s.cell, cluster.Restored
				uphold(p, rival)
			case p.Doubt == "":
			case p.Owner == s.cell && rival.Cell != s.cell && rival.Epoch > p.Epoch:
				p.Owner, p.Epoch, p.Stage, p.Move = rival.Cell, rival.Epoch, cluster.Litter, nil
			case p.Owner == s.cell:
				uphold(p, rival)
			case p.Stage == cluster.Ready: // It may have been served since. Its doubt is for when it is taken up.
				continue
			}
			if p.Doubt != cluster.Mending || p.Owner != s.cell {
				p.Doubt = ""
			}
		}
		if restored != nil {
			attest(tx, restored, operator)
		}
		tx.exec(newLife, nextLife())
		return nil
	}})
}
