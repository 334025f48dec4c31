package channels

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	spans        = 56 // Four to each doubling, from 1 ms to 16 s.
	spreadMemory = 500
	meanMemory   = 20
	meanFades    = 20 * time.Second // So that a few probes can show that a slow spell is over.
)

// latency is how long a channel's good answers take. Any goroutine may add; the rest is for one at a time.
type latency struct {
	fresh    [spans]atomic.Int32 // Since the last fold.
	freshSum atomic.Int64

	atLeast [spans]float64 // How many of about the last spreadMemory answers fell in each span or a later one.
	mean    time.Duration  // Of about the last meanMemory. It is 0 until there is one.
	weight  float64
	folded  time.Time
}

func spanOf(took time.Duration) int {
	return min(spans-1, int(4*math.Log2(1+max(0, took.Seconds()*1000))))
}

func (l *latency) add(took time.Duration) {
	l.fresh[spanOf(took)].Add(1)
	l.freshSum.Add(int64(max(took, 1)))
}

// fold takes in what has been added.
func (l *latency) fold(now time.Time) {
	if l.freshSum.Load() == 0 {
		return
	}
	sum, count := float64(l.freshSum.Swap(0)), 0.0
	kept := spreadMemory / max(spreadMemory, l.atLeast[0])
	for i := spans - 1; i >= 0; i-- {
		count += float64(l.fresh[i].Swap(0))
		l.atLeast[i] = l.atLeast[i]*kept + count
	}
	if count > 0 {
		old := min(l.weight, meanMemory) * math.Exp(-max(0, float64(now.Sub(l.folded))/float64(meanFades)))
		l.mean, l.weight, l.folded = time.Duration((float64(l.mean)*old+sum)/(old+count)), old+count, now
	}
}

// asSlow returns the share of good answers that take this long. It counts one imagined answer of about half
// a second, so it is never 0 and needs no history.
func (l *latency) asSlow(age time.Duration) float64 {
	imagined := 1 / (1 + 4*age.Seconds()*age.Seconds())
	return (l.atLeast[spanOf(age)] + imagined) / (l.atLeast[0] + 1)
}
