package routing

import (
	"container/heap"
	"iter"
	"time"
)

// A timeline runs blocking code in virtual time, one coroutine at once, so every run is the same.
type timeline struct {
	elapsed  time.Duration
	sleepers sleepers
	idle     []*coroutine // Kept, since making one costs more than a payment does.
	running  *coroutine
}

type coroutine struct {
	task   func()
	wakeAt time.Duration
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
}

var epoch = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func (t *timeline) now() time.Time { return epoch.Add(t.elapsed) }

// start runs a task once the caller sleeps.
func (t *timeline) start(task func()) {
	if len(t.idle) == 0 {
		c := new(coroutine)
		c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
			c.yield = yield
			for more := true; more; more = yield(struct{}{}) {
				c.task()
				t.idle = append(t.idle, c)
			}
		})
		t.idle = append(t.idle, c)
	}
	c := t.idle[len(t.idle)-1]
	c.task, c.wakeAt, t.idle = task, t.elapsed, t.idle[:len(t.idle)-1]
	heap.Push(&t.sleepers, c)
}

func (t *timeline) sleep(d time.Duration) {
	c := t.running
	c.wakeAt = t.elapsed + d
	heap.Push(&t.sleepers, c)
	c.yield(struct{}{})
}

// run returns when every task has.
func (t *timeline) run() {
	for len(t.sleepers) > 0 {
		t.running = heap.Pop(&t.sleepers).(*coroutine)
		t.elapsed = t.running.wakeAt
		t.running.resume()
	}
	for _, c := range t.idle {
		c.stop()
	}
}

type sleepers []*coroutine

func (s sleepers) Len() int           { return len(s) }
func (s sleepers) Less(i, j int) bool { return s[i].wakeAt < s[j].wakeAt }
func (s sleepers) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *sleepers) Push(c any)        { *s = append(*s, c.(*coroutine)) }

func (s *sleepers) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
