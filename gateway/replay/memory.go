// Package replay remembers nonces, so that a signed request is accepted once.
//
// The promise: no nonce is accepted twice while its timestamp could pass, across reloads, restarts, upgrades,
// crashes and steps of the clock. Every accepted nonce stamped after a floor is remembered, and anything stamped at
// or before the floor is refused. Forgetting, for whatever reason, raises the floor.
package replay

import (
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

var (
	// ErrReplayed means that the nonce has been used.
	ErrReplayed = errors.New("the nonce has been used")
	// ErrFull means that every remembered nonce could still be replayed, so none can make room.
	ErrFull = errors.New("the nonce memory is full")
	// ErrForgotten means that nonces as old as this one are no longer known.
	ErrForgotten = errors.New("nonces of that time are no longer known")
)

const shardCount = 256

// A second is a Unix time, rounded up.
type second = uint32

// A Memory holds nonces: in hash sets to find them, and in a file to outlive the process.
type Memory struct {
	path    string
	journal *journal
	shards  [shardCount]struct {
		sync.Mutex
		set
	}

	sharing   sync.Mutex // While there are turns, it guards every set.
	turns     *turns     // Nil unless another process has the file. Changed under sharing and every shard's lock.
	forgotten second     // What the floor must be raised to in the next turn.
}

// Open opens or creates the memory kept in the file at path, with room for capacity nonces.
// Those stamped before oldest are not loaded.
func Open(path string, capacity int, oldest time.Time) (*Memory, error) {
	boot, err := bootID()
	if err != nil {
		return nil, fmt.Errorf("identify this boot: %w", err)
	}
	return open(path, capacity, oldest, xxhash.Sum64String(boot))
}

func open(path string, capacity int, oldest time.Time, boot uint64) (*Memory, error) {
	j, err := openJournal(path, capacity, boot)
	if err != nil {
		return nil, fmt.Errorf("open the nonce memory %s: %w", path, err)
	}
	m := &Memory{path: path, journal: j}
	forgotten, err := m.learn(j.between(0, int(j.header.reach)), oldest)
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	j.raiseFloor(forgotten)
	return m, nil
}

// learn puts records from the file in the sets, and returns the latest stamp that it left out or dropped.
func (m *Memory) learn(records iter.Seq[record], oldest time.Time) (forgotten second, err error) {
	for r := range records {
		if expired(r.stamp, oldest) {
			forgotten = max(forgotten, r.stamp)
			continue
		}
		s := &m.shards[r.print()%shardCount]
		dropped, err := s.makeRoom(oldest)
		if forgotten = max(forgotten, dropped); err != nil {
			return forgotten, err
		}
		s.put(s.find(r.print()), r)
	}
	return forgotten, nil
}

func expired(stamp second, oldest time.Time) bool { return int64(stamp) < oldest.Unix() }

// Claim uses up a merchant's nonce. The caller has checked that its timestamp is no earlier than oldest,
// the earliest that passes now.
func (m *Memory) Claim(merchant, nonce []byte, timestamp, oldest time.Time) error {
	var hash xxhash.Digest
	hash.ResetWithSeed(m.journal.seed)
	_, _ = hash.Write(merchant)
	_, _ = hash.WriteString("\n")
	_, _ = hash.Write(nonce)
	r := newRecord(hash.Sum64(), second((timestamp.UnixMilli()+999)/1000))

	s := &m.shards[r.print()%shardCount]
	if s.Lock(); m.turns != nil {
		s.Unlock()
		return m.claimInTurn(r, oldest)
	}
	defer s.Unlock()
	return m.claim(&s.set, r, oldest)
}

func (m *Memory) claim(s *set, r record, oldest time.Time) error {
	if forgotten, err := s.makeRoom(oldest); err != nil {
		return err
	} else if forgotten != 0 {
		m.journal.raiseFloor(forgotten)
	}
	slot := s.find(r.print())
	// A nonce that has expired may be used again, but only under a later timestamp.
	if slot.stamp != 0 && (!expired(slot.stamp, oldest) || r.stamp <= slot.stamp) {
		return ErrReplayed
	}
	if err := m.journal.append(r, oldest); err != nil {
		return err
	}
	s.put(slot, r)
	return nil
}

func (s *set) makeRoom(oldest time.Time) (forgotten second, err error) {
	if !s.crowded() {
		return 0, nil
	}
	return s.rebuild(oldest)
}

// ForgetBefore refuses whatever is stamped in an earlier second, since a file that is lost may have had it.
func (m *Memory) ForgetBefore(t time.Time) {
	m.journal.raiseFloor(second(t.Add(-time.Millisecond).Unix()))
}

// Floor returns the time after which requests must be stamped.
func (m *Memory) Floor() time.Time { return time.Unix(int64(m.journal.floor()), 0) }

// Live returns about how many nonces take up room, given the earliest timestamp that passes now.
func (m *Memory) Live(oldest time.Time) int { return m.journal.live(oldest) }

// Close saves the memory to disk and frees it. Later claims fail.
func (m *Memory) Close() error {
	m.sharing.Lock()
	defer m.sharing.Unlock()
	err := m.journal.close()
	if t := m.turns; t != nil {
		m.setTurns(nil)
		err = errors.Join(err, t.Close())
	}
	for i := range m.shards {
		s := &m.shards[i]
		s.Lock()
		s.free()
		s.Unlock()
	}
	return err
}
