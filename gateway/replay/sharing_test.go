package replay

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// heir starts a second process's memory, with the file as exec would pass it.
func (m *machine) heir(capacity int) (*Memory, error) {
	file, err := m.Share()
	m.check(err)
	fd, err := unix.Dup(int(file.Fd()))
	m.check(err)
	return Inherit(os.NewFile(uintptr(fd), m.path), m.path, capacity, m.oldest())
}

func (m *machine) claimAt(in *Memory, nonce int) error {
	return in.Claim([]byte("shop"), fmt.Append(nil, nonce), m.now, m.oldest())
}

// Whichever process is asked, a fresh nonce passes and a used one does not, while the ring wraps and upgrades fail or finish.
func TestUpgradesNeitherForgetNorInvent(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t, dir, 40)
		running, usedAt := []*Memory{m.Memory}, []time.Time{}
		defer func() {
			for _, memory := range running {
				m.check(memory.Close())
			}
		}()
		t.Repeat(map[string]func(*rapid.T){
			"claim": func(t *rapid.T) {
				in := running[rapid.IntRange(0, len(running)-1).Draw(t, "process")]
				for range rapid.IntRange(1, 50).Draw(t, "nonces") {
					m.now = m.now.Add(2 * time.Second)
					m.check(m.claimAt(in, len(usedAt)))
					usedAt = append(usedAt, m.now)
				}
			},
			"replay": func(t *rapid.T) {
				in := running[rapid.IntRange(0, len(running)-1).Draw(t, "process")]
				for nonce, at := range usedAt {
					if !at.Before(m.oldest()) && !errors.Is(in.Claim([]byte("shop"), fmt.Append(nil, nonce), at, m.oldest()), ErrReplayed) {
						t.Fatalf("nonce %d was not known as a replay", nonce)
					}
				}
			},
			"begin or end an upgrade": func(t *rapid.T) {
				if len(running) == 1 {
					heir, err := m.heir(m.capacity)
					m.check(err)
					running = append(running, heir)
					return
				}
				stays := rapid.IntRange(0, 1).Draw(t, "stays")
				m.check(running[1-stays].Close())
				m.Memory, running = running[stays], []*Memory{running[stays]}
				m.check(m.Unshare(m.oldest()))
			},
		})
	})
}

func TestTwoProcessesRaceForEachNonce(t *testing.T) {
	const before, raced = 3 * fewRecords, 5000
	m := newMachine(t, t.TempDir(), before+raced)
	defer m.Close()
	for nonce := range before {
		m.check(m.claimAt(m.Memory, nonce))
	}
	var accepted [before + raced]atomic.Int32
	var racing sync.WaitGroup
	race := func(in *Memory) {
		for nonce := range accepted {
			if err := m.claimAt(in, nonce); err == nil {
				accepted[nonce].Add(1)
			} else if !errors.Is(err, ErrReplayed) {
				t.Error(err)
			}
		}
	}
	racing.Go(func() { race(m.Memory) })
	heir, err := m.heir(m.capacity)
	m.check(err)
	defer heir.Close()
	for _, in := range []*Memory{m.Memory, heir, heir} {
		racing.Go(func() { race(in) })
	}
	racing.Wait()
	for nonce := range accepted {
		if n := accepted[nonce].Load(); (n == 1) != (nonce >= before) || n > 1 {
			t.Fatalf("nonce %d was accepted %d more times", nonce, n)
		}
	}
}

func TestTheHeirKeepsTheLockAndTheHorizon(t *testing.T) {
	m := newMachine(t, t.TempDir(), 10)
	if _, err := m.heir(11); err == nil || !strings.Contains(err.Error(), "max_nonces") {
		t.Errorf("with another capacity: got %v", err)
	}
	heir, err := m.heir(10)
	m.check(err)
	defer heir.Close()
	m.check(errors.Join(m.claimAt(heir, 1), m.Close()))
	if _, err := open(m.path, 10, m.oldest(), m.boot); err == nil || !strings.Contains(err.Error(), "another gateway") {
		t.Errorf("a third process: got %v", err)
	}
	if int64(heir.journal.header.horizon) < m.now.Unix() {
		t.Error("the old process has declared the heir's records safe from a power loss")
	}
}
