package replay

import (
	"os"
	"testing"
)

// A file that is cut short is refused, or still refuses what it held. Whatever is written over it, no new nonce passes twice.
func FuzzJournal(f *testing.F) {
	const held = 5
	dir := quickDir(f)
	f.Add(uint16(0), uint8(0), []byte(nil), uint8(7))
	f.Add(uint16(5*recordSize), uint8(0), []byte(nil), uint8(7))
	f.Add(uint16(0), uint8(24), []byte("\xff\xff\xff\xff\xff\xff\xff\xff"), uint8(2))
	f.Fuzz(func(t *testing.T, cut uint16, at uint8, damage []byte, capacity uint8) {
		m := newMachine(t, dir, 8)
		for nonce := range held {
			m.expect(nonce, m.now, nil)
		}
		m.check(m.Close())
		file, err := os.ReadFile(m.path)
		m.check(err)
		if at < 64 {
			copy(file[at:], damage)
		} else {
			copy(file[headerSize+int(at)%(8*recordSize):], damage)
		}
		m.check(os.WriteFile(m.path, file[:len(file)-int(cut)], 0o600))

		m.capacity = int(capacity%16) + 1
		for range 2 { // A refusal must not leave a file that the next start takes.
			if m.Memory, err = open(m.path, m.capacity, m.oldest(), m.boot); err == nil {
				break
			}
		}
		if err != nil {
			if cut == 0 && len(damage) == 0 {
				t.Fatal(err)
			}
			return
		}
		defer func() { _ = m.Close() }()
		for nonce := range held {
			if len(damage) == 0 && m.claim(nonce, m.now) == nil {
				t.Fatalf("nonce %d passed again", nonce)
			}
		}
		if m.claim("new", m.now) == nil {
			m.kill()
			if m.start(); m.claim("new", m.now) == nil {
				t.Error("a new nonce passed again after a restart")
			}
		}
	})
}
