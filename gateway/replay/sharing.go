package replay

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// During an upgrade two processes have the file mapped, each with hash sets of its own. They take turns at it,
// and a turn begins by learning what the other has appended. So neither accepts what the other has.

const (
	// longestWait is for a turn, which only a process that is frozen in its own can cause.
	longestWait = 2 * time.Second
	// fewRecords is the most that are learnt during a turn, when the other process may be waiting.
	fewRecords = 4096
)

// turns is a lock between processes, which the kernel frees if its holder dies.
type turns struct{ *os.File }

func openTurns(path string) (*turns, error) {
	file, err := os.OpenFile(path+".turn", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &turns{file}, nil
}

func (t *turns) take(deadline time.Time) error {
	for {
		err := unix.Flock(int(t.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			return fmt.Errorf("wait for the other process to let go of the nonce file: %w", err)
		}
		time.Sleep(20 * time.Microsecond)
	}
}

func (t *turns) give() { _ = unix.Flock(int(t.Fd()), unix.LOCK_UN) } // It fails only on a closed file.

// Share readies the memory for one other process, which passes the returned file to Inherit.
// The lock against other gateways goes with the file, and so is held throughout.
func (m *Memory) Share() (*os.File, error) {
	m.sharing.Lock()
	defer m.sharing.Unlock()
	if m.turns == nil {
		t, err := openTurns(m.path)
		if err != nil {
			return nil, err
		}
		m.setTurns(t)
		m.journal.news() // All so far are its own.
	}
	return m.journal.file, nil
}

// Inherit is Open for a file that another process has open at path, and has passed on after Share.
func Inherit(file *os.File, path string, capacity int, oldest time.Time) (m *Memory, err error) {
	m = &Memory{path: path, journal: &journal{file: file, shared: true}}
	if m.turns, err = openTurns(path); err == nil {
		err = m.journal.join(capacity)
	}
	if err == nil {
		err = m.inTurn(time.Now().Add(time.Minute), oldest, func() error { return nil })
	}
	if err != nil {
		defer file.Close() // If it was never mapped, Close leaves it.
		return nil, errors.Join(fmt.Errorf("inherit the nonce memory %s: %w", path, err), m.Close())
	}
	return m, nil
}

// Unshare ends the taking of turns, once the other process has ended or been sent SIGKILL.
func (m *Memory) Unshare(oldest time.Time) error {
	m.sharing.Lock()
	defer m.sharing.Unlock()
	t := m.turns
	if t == nil {
		return nil
	}
	if err := m.inTurn(time.Now().Add(longestWait), oldest, func() error { return nil }); err != nil {
		return err
	}
	m.setTurns(nil)
	return t.Close()
}

// setTurns waits for the claims that are under way without a turn.
func (m *Memory) setTurns(t *turns) {
	for i := range m.shards {
		m.shards[i].Lock()
		defer m.shards[i].Unlock()
	}
	m.turns, m.journal.shared = t, t != nil
}

func (m *Memory) claimInTurn(r record, oldest time.Time) error {
	deadline := time.Now().Add(longestWait)
	m.sharing.Lock()
	defer m.sharing.Unlock()
	s := &m.shards[r.print()%shardCount]
	claim := func() error {
		s.Lock()
		defer s.Unlock()
		return m.claim(&s.set, r, oldest)
	}
	if m.turns == nil { // The sharing has ended meanwhile.
		return claim()
	}
	return m.inTurn(deadline, oldest, claim)
}

// inTurn runs work while the other process waits, and knowing all that it knows.
func (m *Memory) inTurn(deadline, oldest time.Time, work func() error) error {
	for {
		if err := m.turns.take(deadline); err != nil {
			return err
		}
		news, count := m.journal.news()
		if count > fewRecords {
			m.turns.give()
		}
		forgotten, err := m.learn(news, oldest)
		if m.forgotten = max(m.forgotten, forgotten); err != nil {
			m.journal.seen -= uint64(count)
			m.turns.give()
			return err
		}
		if count <= fewRecords {
			defer m.turns.give()
			m.journal.raiseFloor(m.forgotten)
			err = work()
			m.journal.seen = m.journal.header.count
			return err
		}
	}
}
