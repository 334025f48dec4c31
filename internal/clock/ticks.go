package clock

import (
	"context"
	"iter"
	"time"
)

// Ticks yields after each interval until ctx ends. A slow loop misses ticks, and never gets them in a bunch.
func Ticks(ctx context.Context, every time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for tick := time.Tick(every); ; {
			select {
			case <-ctx.Done():
				return
			case now := <-tick:
				if ctx.Err() != nil || !yield(now) {
					return
				}
			}
		}
	}
}

// NowAndTicks is Ticks, and yields once at the start too.
func NowAndTicks(ctx context.Context, every time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		if ctx.Err() == nil && yield(time.Now()) {
			Ticks(ctx, every)(yield)
		}
	}
}
