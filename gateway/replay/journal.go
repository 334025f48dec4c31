package replay

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"sort"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	format     = 0x3265636e6f6e6774 // "tgnonce2"
	headerSize = 64 << 10           // A whole number of pages on every system.
	// lease is how far ahead the horizon is set, and so how rarely a request waits for the disk.
	lease second = 10
	// releaseEvery is how many records are written before their pages are handed back to the page cache.
	releaseEvery = 1 << 16
)

// A journal is a ring of records in a memory-mapped file. Appending costs no system call, and whatever
// happens to the process, the kernel has the bytes.
//
// Only a crash of the machine loses them. Against that, the header's horizon is synced to disk before any
// later timestamp is accepted, and after a reboot it becomes the floor.
type journal struct {
	file *os.File
	seed uint64

	shared bool   // Another process has it too.
	seen   uint64 // The header's count at this process's last turn.

	mu      sync.Mutex
	memory  []byte
	header  *header
	records []record
	synced  second // The horizon that is known to be on disk.
}

type header struct {
	format  uint64
	seed    uint64 // Of the fingerprints.
	boot    uint64 // The boot during which the file was last open.
	next    uint64 // The position of the oldest record, which the next one replaces.
	floor   second
	horizon second // No record that may be missing from the disk is stamped later.
	reach   uint64 // How many places have ever been written.
	count   uint64 // How many records have been appended.
}

func openJournal(path string, capacity int, boot uint64) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	j := &journal{file: file}
	if err := j.load(capacity, boot); err != nil {
		if j.memory != nil {
			_ = unix.Munmap(j.memory)
		}
		return nil, errors.Join(err, file.Close())
	}
	return j, nil
}

func (j *journal) load(capacity int, boot uint64) error {
	if err := unix.Flock(int(j.file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another gateway is using it; give each its own gateway.state_dir: %w", err)
	}
	info, err := j.file.Stat()
	if err != nil {
		return err
	}
	if err := j.checkWhole(info.Size()); err != nil {
		return err
	}
	size := headerSize + capacity*recordSize
	// Writing to a hole in a mapped file on a full disk kills the process, so all of it is reserved now.
	if err := reserve(j.file, int64(size)); err != nil {
		return fmt.Errorf("reserve %d MiB: %w", size>>20, err)
	}
	if err := j.mapFile(max(size, int(info.Size()))); err != nil {
		return err
	}

	switch h := j.header; {
	case h.format == 0:
		var seed [8]byte
		rand.Read(seed[:])
		*h = header{format: format, seed: binary.NativeEndian.Uint64(seed[:])}
	case h.boot != boot:
		h.floor = max(h.floor, h.horizon)
	}
	for _, r := range j.records[capacity:] { // The capacity has been lowered.
		j.header.floor = max(j.header.floor, r.stamp)
	}
	if had := (int(info.Size()) - headerSize) / recordSize; had > 0 && had < capacity && j.records[had-1].stamp != 0 {
		j.header.next = uint64(had) // The capacity has been raised: use the new room first.
	}
	j.seed, j.records = j.header.seed, j.records[:capacity]
	j.header.boot, j.header.next, j.header.reach = boot, j.header.next%uint64(capacity), min(j.header.reach, uint64(capacity))
	if err := j.syncHeader(); err != nil {
		return err
	}
	return errors.Join(j.file.Truncate(int64(size)), j.file.Sync())
}

// checkWhole comes before the file is grown, after which the records that it had lost would look like empty places.
func (j *journal) checkWhole(size int64) error {
	const mend = "; stop the gateway for two replay windows, then delete it"
	var h header
	switch _, err := j.file.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&h)), unsafe.Sizeof(h)), 0); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case h.format == 0:
		return nil
	case h.format != format:
		return errors.New("it is not a nonce file of this version" + mend)
	case size < headerSize || uint64(size-headerSize)/uint64(recordSize) < h.reach:
		return errors.New("it is cut short, and has lost nonces" + mend)
	default:
		return nil
	}
}

// join is load for a file that another process is writing, so it changes nothing.
func (j *journal) join(capacity int) error {
	info, err := j.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() != int64(headerSize+capacity*recordSize) {
		return errors.New("changing gateway.max_nonces needs a restart")
	}
	if err := j.mapFile(int(info.Size())); err != nil {
		return err
	}
	if j.header.format != format {
		return errors.New("the running version keeps it in another format; this one needs a restart")
	}
	j.seed, j.seen = j.header.seed, j.header.count-uint64(capacity) // The whole ring is news.
	return nil
}

func (j *journal) mapFile(size int) (err error) {
	if j.memory, err = unix.Mmap(int(j.file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
		j.header, j.records = (*header)(unsafe.Pointer(&j.memory[0])), recordsIn(j.memory[headerSize:])
	}
	return err
}

func (j *journal) syncHeader() error {
	if err := unix.Msync(j.memory[:headerSize], unix.MS_SYNC); err != nil {
		return fmt.Errorf("sync the nonce file: %w", err)
	}
	j.synced = j.header.horizon
	return nil
}

// between yields the records from one place up to another, round the ring. One that another process is
// overwriting may be read torn, which is harmless: the old one had expired, and the new one is the next news.
func (j *journal) between(from, to int) iter.Seq[record] {
	return func(yield func(record) bool) {
		for i := from; i < to; i++ {
			if r := j.records[i%len(j.records)]; r.stamp != 0 && !yield(r) { // A power loss leaves gaps.
				return
			}
			if (i+1)%releaseEvery == 0 {
				j.release()
			}
		}
	}
}

// news returns the records appended since it was last called, and how many it takes as seen.
func (j *journal) news() (iter.Seq[record], int) {
	h, size := j.header, len(j.records)
	count := int(min(h.count-j.seen, uint64(size)))
	j.seen = h.count
	if count >= int(h.reach) {
		return j.between(0, int(h.reach)), count
	}
	return j.between(int(h.next)+size-count, int(h.next)+size), count
}

func (j *journal) append(r record, oldest time.Time) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.memory == nil {
		return os.ErrClosed
	}
	h := j.header
	slot := &j.records[h.next]
	switch {
	case r.stamp <= h.floor:
		return ErrForgotten
	case !expired(slot.stamp, oldest):
		return ErrFull
	case r.stamp > j.synced:
		h.horizon = max(h.horizon, r.stamp+lease)
		if err := j.syncHeader(); err != nil {
			return err
		}
	}
	h.floor = max(h.floor, slot.stamp)
	h.count++ // First, so that dying here has another process read a record too many, not one too few.
	*slot, h.reach = r, max(h.reach, h.next+1)
	h.next = (h.next + 1) % uint64(len(j.records))
	if h.next%releaseEvery == 0 {
		j.release()
	}
	return nil
}

// release stops the file's pages counting as this process's memory. Their content stays in the file.
func (j *journal) release() { _ = unix.Madvise(j.memory[headerSize:], unix.MADV_DONTNEED) }

func (j *journal) raiseFloor(to second) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.header.floor = max(j.header.floor, to)
}

func (j *journal) floor() second {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.header.floor
}

// live counts back to the first record that has not expired. The ring is in order of arrival,
// which is the order of timestamps but for clients' clocks.
func (j *journal) live(oldest time.Time) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	size := len(j.records)
	return size - sort.Search(size, func(i int) bool { return !expired(j.records[(int(j.header.next)+i)%size].stamp, oldest) })
}

func (j *journal) close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.memory == nil {
		return nil
	}
	var err error
	if !j.shared { // Otherwise the file is the other process's to save, and the horizon stands.
		if err = errors.Join(unix.Msync(j.memory[:headerSize+len(j.records)*recordSize], unix.MS_SYNC), j.file.Sync()); err == nil {
			j.header.horizon = 0 // Every record is on disk, so a reboot loses nothing.
			err = j.syncHeader()
		}
	}
	header := *j.header
	err = errors.Join(err, unix.Munmap(j.memory), j.file.Close())
	j.memory, j.header, j.records = nil, &header, nil
	return err
}

// fill reserves space where the file system has no call for it, by writing zeros up to size.
func fill(file *os.File, size int64) error {
	at, err := file.Seek(0, io.SeekEnd)
	for zeros := make([]byte, 1<<20); err == nil && at < size; at += int64(len(zeros)) {
		_, err = file.Write(zeros[:min(size-at, int64(len(zeros)))])
	}
	return err
}
