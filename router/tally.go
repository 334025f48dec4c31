package router

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// latencyBuckets has two for each doubling of the microseconds, up to a minute.
const latencyBuckets = 52

// A Tally counts calls: the failed, and the others by how long they took.
type Tally struct {
	Failed int64                 `json:"failed"`
	Served [latencyBuckets]int64 `json:"served"`
}

func bucketOf(took time.Duration) int {
	micros := uint64(max(took.Microseconds(), 2))
	octave := bits.Len64(micros) - 1
	return min(2*octave+int(micros>>(octave-1)&1), latencyBuckets-1)
}

// ceiling returns where a bucket ends.
func ceiling(bucket int) time.Duration {
	return time.Duration(math.Ldexp(1.5+float64(bucket%2)/2, bucket/2)) * time.Microsecond
}

// Add counts one call.
func (t *Tally) Add(took time.Duration, failed bool) {
	if failed {
		t.Failed++
	} else {
		t.Served[bucketOf(took)]++
	}
}

// Calls returns how many were counted.
func (t *Tally) Calls() int64 { return t.Failed + t.slowerThan(0) }

func (t *Tally) failureRate() float64 { return float64(t.Failed) / float64(max(t.Calls(), 1)) }

// slowerThan counts the served calls that are sure to have taken this long.
func (t *Tally) slowerThan(limit time.Duration) (n int64) {
	for bucket, count := range &t.Served {
		if limit == 0 || bucket > 0 && ceiling(bucket-1) >= limit {
			n += count
		}
	}
	return n
}

// Quantile returns a time within which that share of the served calls ended.
func (t *Tally) Quantile(share float64) time.Duration {
	left := share * float64(t.slowerThan(0))
	for bucket, count := range &t.Served {
		if left -= float64(count); count > 0 && left <= 0 {
			return ceiling(bucket)
		}
	}
	return 0
}

// A liveTally is a Tally that requests add to.
type liveTally struct {
	failed atomic.Int64
	served [latencyBuckets]atomic.Int64
}

func (l *liveTally) add(took time.Duration, failed bool) {
	if failed {
		l.failed.Add(1)
	} else {
		l.served[bucketOf(took)].Add(1)
	}
}

// read takes each count with Load, or with something that also clears it.
func (l *liveTally) read(take func(*atomic.Int64) int64) (t Tally) {
	t.Failed = take(&l.failed)
	for bucket := range t.Served {
		t.Served[bucket] = take(&l.served[bucket])
	}
	return t
}
