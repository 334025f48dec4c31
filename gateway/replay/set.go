package replay

import (
	"fmt"
	"math/bits"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A record is a nonce's 64-bit fingerprint and its timestamp. The zero record is an empty place.
// With five million held, a new nonce is mistaken for one of them once in four million million.
type record struct {
	low, high uint32 // In halves, so that a record packs into 12 bytes.
	stamp     second
}

const recordSize = int(unsafe.Sizeof(record{}))

func newRecord(fingerprint uint64, stamp second) record {
	return record{uint32(fingerprint), uint32(fingerprint >> 32), stamp}
}

func (r record) print() uint64 { return uint64(r.high)<<32 | uint64(r.low) }

func recordsIn(memory []byte) []record {
	return unsafe.Slice((*record)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/recordSize)
}

const minSlots = 1024

// A set is a hash table with linear probing. Nothing is deleted: a crowded set is rebuilt from what has not
// expired. It lives outside the Go heap, where the collector would allow itself as much again in garbage.
type set struct {
	memory []byte
	slots  []record
	used   int
}

// find returns the slot that holds the fingerprint, or the empty one where it belongs.
func (s *set) find(fingerprint uint64) *record {
	i, _ := bits.Mul64(fingerprint, uint64(len(s.slots)))
	for s.slots[i].stamp != 0 && s.slots[i].print() != fingerprint {
		if i++; i == uint64(len(s.slots)) {
			i = 0
		}
	}
	return &s.slots[i]
}

func (s *set) put(slot *record, r record) {
	if slot.stamp == 0 {
		s.used++
	}
	if r.stamp > slot.stamp {
		*slot = r
	}
}

func (s *set) crowded() bool { return s.used >= len(s.slots)*4/5 }

// rebuild leaves the set under half full, and returns the latest stamp that it dropped.
func (s *set) rebuild(oldest time.Time) (forgotten second, err error) {
	live := 0
	for _, r := range s.slots {
		if !expired(r.stamp, oldest) {
			live++
		}
	}
	size := max(minSlots, live*9/4) * recordSize
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|populate)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrFull, err)
	}
	next := set{memory: memory, slots: recordsIn(memory)}
	for _, r := range s.slots {
		if expired(r.stamp, oldest) {
			forgotten = max(forgotten, r.stamp)
		} else {
			next.put(next.find(r.print()), r)
		}
	}
	s.free()
	*s = next
	return forgotten, nil
}

func (s *set) free() {
	if s.memory != nil {
		_ = unix.Munmap(s.memory) // It fails only for memory that was never mapped.
	}
	*s = set{}
}
