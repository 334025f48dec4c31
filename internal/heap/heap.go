// Package heap sets up the Go heap for a busy server.
package heap

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// ballast is never touched, so it takes no memory. It counts as live, so a small heap that turns over
// quickly, as a cell's does, is collected once in 48 MiB and not once in every few.
var ballast []byte

// Tune is for the start of a process. Later calls do nothing.
var Tune = sync.OnceFunc(func() {
	ballast = make([]byte, 48<<20)
	// Thousands of connections touch more pages than the processor can keep addresses for. The runtime will
	// reuse this range once it is freed, and the kernel remembers the advice.
	adviseHugePages(make([]byte, 256<<20))
	debug.FreeOSMemory()
	runtime.KeepAlive(ballast)
})
