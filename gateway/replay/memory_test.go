package replay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

// A machine runs a Memory, and suffers what machines do.
type machine struct {
	*Memory
	t        fataler
	path     string
	capacity int
	boot     uint64
	now      time.Time
	window   time.Duration
}

func newMachine(t fataler, dir string, capacity int) *machine {
	m := &machine{t: t, path: filepath.Join(dir, "nonces"), capacity: capacity, boot: 1, now: time.Unix(1_800_000_000, 0), window: time.Minute}
	_ = os.Remove(m.path)
	m.start()
	return m
}

func (m *machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("%v", err)
	}
}

func (m *machine) oldest() time.Time { return m.now.Add(-m.window) }

func (m *machine) start() {
	var err error
	m.Memory, err = open(m.path, m.capacity, m.oldest(), m.boot)
	m.check(err)
}

// kill ends the process as kill -9 does.
func (m *machine) kill() {
	m.check(errors.Join(unix.Munmap(m.journal.memory), m.journal.file.Close()))
	m.journal.memory = nil
	m.check(m.Close())
}

// losePower kills the process, and loses these records, which had not reached the disk.
func (m *machine) losePower(from, to int) {
	clear(m.journal.records[from:to])
	m.kill()
	m.boot++
}

func (m *machine) claim(nonce any, at time.Time) error {
	return m.Claim([]byte("shop"), fmt.Append(nil, nonce), at, m.oldest())
}

func (m *machine) expect(nonce any, at time.Time, want error) {
	m.t.Helper()
	if err := m.claim(nonce, at); !errors.Is(err, want) {
		m.t.Fatalf("nonce %v: got %v, want %v", nonce, err, want)
	}
}

// Each start waits for the disk, so the property runs in memory where it can.
func quickDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "tollgate-test")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestNoRequestIsAcceptedTwice(t *testing.T) {
	dir := quickDir(t)
	rapid.Check(t, func(t *rapid.T) {
		capacities := rapid.IntRange(1, 12)
		m := newMachine(t, dir, capacities.Draw(t, "capacity"))
		defer func() { _ = m.Close() }()
		var accepted []time.Time // By nonce.
		claim := func(t *rapid.T) {
			at := m.now.Add(m.window / 1000 * time.Duration(rapid.IntRange(-1000, 1000).Draw(t, "skew")))
			switch err := m.claim(len(accepted), at); {
			case err == nil:
				accepted = append(accepted, at)
			case errors.Is(err, ErrForgotten) && !at.After(m.Floor()):
			case errors.Is(err, ErrFull) && len(accepted) > 0:
			default:
				t.Fatalf("a new nonce got %v", err)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"claim": claim,
			"claim several": func(t *rapid.T) {
				for range 4 {
					claim(t)
				}
			},
			"clock moves": func(t *rapid.T) {
				m.now = m.now.Add(time.Duration(rapid.IntRange(-90_000, 150_000).Draw(t, "ms")) * time.Millisecond)
			},
			"window change": func(t *rapid.T) { m.window = time.Duration(rapid.IntRange(1, 200).Draw(t, "seconds")) * time.Second },
			"restart": func(t *rapid.T) {
				switch rapid.SampledFrom([]string{"stop", "reboot", "kill"}).Draw(t, "how") {
				case "stop":
					m.check(m.Close())
				case "reboot":
					m.check(m.Close())
					m.boot++
				default:
					m.kill()
				}
				if rapid.Bool().Draw(t, "resize") {
					m.capacity = capacities.Draw(t, "capacity")
				}
				m.start()
			},
			"power loss": func(t *rapid.T) {
				m.kill()
				m.start() // Which syncs the file: only what follows can be lost.
				before := append([]record(nil), m.journal.records...)
				claim(t)
				claim(t)
				for i := range before {
					if m.journal.records[i] != before[i] && rapid.Bool().Draw(t, "lost") {
						m.journal.records[i] = before[i]
					}
				}
				m.losePower(0, 0)
				m.start()
			},
			"": func(t *rapid.T) {
				for nonce, at := range accepted {
					if !at.Before(m.oldest()) && m.claim(nonce, at) == nil {
						t.Fatalf("nonce %d was accepted again", nonce)
					}
				}
			},
		})
	})
}

func TestFullMemoryForgetsNothing(t *testing.T) {
	const capacity = 300_000 // Enough for every shard to grow.
	m := newMachine(t, t.TempDir(), capacity)
	defer m.Close()
	for nonce := range capacity {
		m.expect(nonce, m.now, nil)
	}
	m.now = m.now.Add(m.window)
	m.expect("one more", m.now, ErrFull)
	for nonce := 0; nonce < capacity; nonce += 7 {
		m.expect(nonce, m.oldest(), ErrReplayed)
	}
	if live := m.Live(m.oldest()); live != capacity {
		t.Errorf("%d are live, want %d", live, capacity)
	}
	m.now = m.now.Add(time.Second)
	m.expect("one more", m.now, nil)
	m.expect(0, m.now, nil)
}

func TestOnlyPowerLossRefusesNewNonces(t *testing.T) {
	m := newMachine(t, t.TempDir(), 10)
	defer func() { _ = m.Close() }()
	m.expect("a", m.now, nil)
	m.kill()
	m.start()
	m.expect("b", m.now, nil)
	m.check(m.Close())
	m.expect("c", m.now, os.ErrClosed)
	m.boot++
	m.start()
	m.expect("a", m.now, ErrReplayed)
	m.expect("c", m.now, nil)

	m.losePower(2, 3)
	m.start()
	m.expect("c", m.now, ErrForgotten)
	m.expect("d", m.now.Add(11*time.Second), nil)
}

func TestRecordsBeyondAGapLeftByPowerLossAreLoaded(t *testing.T) {
	m := newMachine(t, t.TempDir(), 4)
	defer func() { _ = m.Close() }()
	m.expect("a", m.now, nil)
	m.expect("b", m.now, nil)
	m.losePower(0, 2)
	m.now = m.now.Add(time.Minute)
	m.start()
	m.expect("c", m.now, nil)
	m.expect("d", m.now, nil) // The ring comes round to the gap.
	m.kill()
	m.start()
	m.expect("c", m.now, ErrReplayed)
}

func TestOneOfManySimultaneousSendsWins(t *testing.T) {
	m := newMachine(t, t.TempDir(), 1000)
	defer m.Close()
	var senders sync.WaitGroup
	var accepted atomic.Int32
	for range 8 {
		senders.Go(func() {
			for nonce := range 500 {
				if m.claim(nonce, m.now) == nil {
					accepted.Add(1)
				}
			}
		})
	}
	if senders.Wait(); accepted.Load() != 500 {
		t.Errorf("%d were accepted, want 500", accepted.Load())
	}
}

func TestFileInUseOrOfAnotherKindIsRefused(t *testing.T) {
	m := newMachine(t, t.TempDir(), 10)
	if _, err := Open(m.path, 10, m.oldest()); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("a second gateway got %v", err)
	}
	m.check(errors.Join(m.Close(), os.WriteFile(m.path, []byte("something else"), 0o600)))
	if _, err := Open(m.path, 10, m.oldest()); err == nil {
		t.Error("a file of another kind was opened")
	}
}
