package breaker

import (
	"sync"
	"time"
)

// steps is how many parts a window has. The oldest is dropped whole.
const steps = 10

type tally struct{ calls, failed, slow int }

// A window counts calls by when they ended. Its times are measured from origin.
type window struct {
	clock  func() time.Time
	origin time.Time
	step   time.Duration

	mu      sync.Mutex
	resetAt time.Duration
	parts   [steps]struct {
		number int64
		tally
	}
}

func (w *window) now() time.Duration { return w.clock().Sub(w.origin) }

func (w *window) add(began, ended time.Duration, failed, slow bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if began < w.resetAt { // A straggler from before the outage must not reopen the breaker.
		return
	}
	number := int64(ended / w.step)
	part := &w.parts[number%steps]
	if part.number < number {
		part.number, part.tally = number, tally{}
	}
	part.calls++
	if failed {
		part.failed++
	}
	if slow {
		part.slow++
	}
}

func (w *window) total() (sum tally) {
	w.mu.Lock()
	defer w.mu.Unlock()
	oldest := int64(w.now()/w.step) - steps + 1
	for _, part := range &w.parts {
		if part.number >= oldest {
			sum = tally{sum.calls + part.calls, sum.failed + part.failed, sum.slow + part.slow}
		}
	}
	return sum
}

func (w *window) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resetAt = w.now()
	clear(w.parts[:])
}
