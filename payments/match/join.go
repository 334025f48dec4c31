package match

import (
	"context"
	"hash/maphash"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tollgate/channels/statement"
)

// A Scan hands over one side's rows in any order, one at a time, and stops at the first error. It may reuse the row.
type Scan func(each func(*statement.Row) error) error

// A Finding is a judged pair. A row is nil if its side has none.
// With Duplicate, one is the repeated row and the other is its counterpart.
type Finding struct {
	Class        Class
	Ours, Theirs *statement.Row
}

// A Join pairs all the rows of two sides by kind and reference, and judges each pair.
//
// Each side is dealt by hash into piles, which overflow to a temporary file. Then each pile meets its opposite in memory,
// where whole references are compared. So time grows with the rows, and memory with a 256th of them.
type Join struct {
	Rules
	Dir        string // For the temporary files; the system's by default. They take about as much as the rows do in CSV.
	WithAgreed bool   // Hand over the pairs that agree too.
	// LateFailure, if set, picks out failed rows of theirs alone that may undo a success outside the join. They are
	// handed over, and not counted as agreed.
	LateFailure func(*statement.Row) bool
	// Pacer, if set, gives each worker a function to call between piles, which may hold it back.
	Pacer func() func()
}

// Run scans both sides at once, then gives found every difference and listed row, one at a time and in no set order.
// It finds nothing unless both scans end well. It returns how many pairs, and lone rows that moved no money, agreed.
func (j Join) Run(ctx context.Context, ours, theirs Scan, found func(Finding) error) (agreed int, err error) {
	seed := maphash.MakeSeed()
	sides := [2]*piles{{dir: j.Dir, seed: seed}, {dir: j.Dir, seed: seed}}
	scans, scanning := errgroup.WithContext(ctx)
	for i, scan := range []Scan{ours, theirs} {
		defer sides[i].close()
		scans.Go(func() error { return sides[i].fill(scanning, scan) })
	}
	if err := scans.Wait(); err != nil {
		return 0, err
	}

	var (
		next atomic.Int32
		turn sync.Mutex
	)
	workers, ctx := errgroup.WithContext(ctx)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() error {
			m := meeting{Join: j, index: map[string]int32{}}
			pause := func() {}
			if j.Pacer != nil {
				pause = j.Pacer()
			}
			for pile := int(next.Add(1) - 1); pile < pileCount; pile = int(next.Add(1) - 1) {
				if err := m.hold(ctx, sides, pile); err != nil {
					return err
				}
				if err := m.handOver(&turn, &agreed, found); err != nil {
					return err
				}
				pause()
			}
			return nil
		})
	}
	err = workers.Wait()
	return agreed, err
}

// A meeting judges one pile of each side. Its memory is reused for the next.
type meeting struct {
	Join
	buffers [2][]byte
	index   map[string]int32 // By kind and reference, the place in pairs.
	pairs   [][2]packed
	repeats []repeat

	findings []Finding
	agreed   int
}

// A repeat is a row that came after its side already had one for the pair.
type repeat struct {
	row  packed
	side int
	pair int32
}

func (m *meeting) hold(ctx context.Context, sides [2]*piles, pile int) (err error) {
	clear(m.index)
	m.pairs, m.repeats, m.findings, m.agreed = m.pairs[:0], m.repeats[:0], m.findings[:0], 0
	for side := range sides {
		if m.buffers[side], err = sides[side].load(pile, m.buffers[side]); err != nil {
			return err
		}
		for rest := m.buffers[side]; len(rest) > 0; {
			var row packed
			row, rest = cutRow(rest)
			m.seat(side, row)
		}
	}
	var ours, theirs statement.Row
	for _, pair := range m.pairs {
		o, t := pair[0].unpack(&ours), pair[1].unpack(&theirs)
		m.note(m.Judge(o, t), o, t)
	}
	for _, r := range m.repeats {
		pair := m.pairs[r.pair]
		pair[r.side] = r.row
		m.note(Duplicate, pair[0].unpack(&ours), pair[1].unpack(&theirs))
	}
	return ctx.Err()
}

// seat puts a row in its pair. A try that failed gives way to one that did not, and neither is then a duplicate.
func (m *meeting) seat(side int, row packed) {
	key := row.key()
	at, known := m.index[key]
	if !known {
		at, m.pairs = int32(len(m.pairs)), append(m.pairs, [2]packed{})
		if key != "" {
			m.index[key] = at
		}
	}
	switch seat := &m.pairs[at][side]; {
	case *seat == nil, seat.failed() && !row.failed():
		*seat = row
	case !row.failed():
		m.repeats = append(m.repeats, repeat{row, side, at})
	}
}

func (m *meeting) note(class Class, ours, theirs *statement.Row) {
	agreed := class == Agreed && (ours != nil || m.LateFailure == nil || !m.LateFailure(theirs))
	if agreed {
		m.agreed++
	}
	if !agreed || m.WithAgreed {
		m.findings = append(m.findings, Finding{class, ours.Clone(), theirs.Clone()})
	}
}

func (m *meeting) handOver(turn *sync.Mutex, agreed *int, found func(Finding) error) error {
	turn.Lock()
	defer turn.Unlock()
	*agreed += m.agreed
	for _, finding := range m.findings {
		if err := found(finding); err != nil {
			return err
		}
	}
	return nil
}
