package drills

import (
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Clock is a wall clock that another process can step. Its error is kept in a file that both have mapped.
type Clock struct{ ahead *atomic.Int64 }

// OpenClock maps a clock's file for the life of the process. A new one shows the right time.
func OpenClock(path string) (Clock, error) {
	const size = 8
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return Clock{}, err
	}
	defer file.Close()
	if err := file.Truncate(size); err != nil {
		return Clock{}, err
	}
	shared, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return Clock{}, err
	}
	return Clock{(*atomic.Int64)(unsafe.Pointer(&shared[0]))}, nil
}

// Step moves the clock forward, or back.
func (c Clock) Step(by time.Duration) { c.ahead.Add(int64(by)) }

// Now is time.Now, on a machine whose clock has been stepped.
func (c Clock) Now() time.Time {
	now := time.Now()
	stepped := now.Add(time.Duration(c.ahead.Load()))
	// A real step leaves the monotonic reading alone, and Add does not. That reading is a Time's second word.
	(*[2]int64)(unsafe.Pointer(&stepped))[1] = (*[2]int64)(unsafe.Pointer(&now))[1]
	return stepped
}
