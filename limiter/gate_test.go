package limiter

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestGate(t *testing.T) {
	for _, row := range []struct {
		name     string
		limits   GateLimits
		patience time.Duration
		want     string // When each of five one-second calls got in, in ms.
	}{
		{"room for all", GateLimits{Concurrency: 5}, 0, "[0 0 0 0 0]"},
		{"no queue", GateLimits{Concurrency: 2}, time.Hour, "[0 0 full full full]"},
		{"queue is served in order", GateLimits{Concurrency: 1, Queue: 3}, time.Hour, "[0 1000 2000 3000 full]"},
		{"patience runs out", GateLimits{Concurrency: 1, Queue: 9}, 1500 * time.Millisecond, "[0 1000 full full full]"},
		{"rate paces", GateLimits{Rate{Count: 10, Per: time.Second, Burst: 2}, 9, 9}, 250 * time.Millisecond, "[0 0 100 200 empty]"},
		{"pacing is queueing", GateLimits{Rate{Count: 10, Per: time.Second, Burst: 1}, 9, 1}, time.Hour, "[0 100 empty empty empty]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, began, got := NewGate(time.Now), time.Now(), make([]any, 5)
			g.SetLimits(row.limits)
			var calls sync.WaitGroup
			for i := range got {
				calls.Go(func() {
					if err := g.Enter(row.patience); err != nil {
						got[i] = map[error]string{ErrFull: "full", ErrEmpty: "empty"}[err]
						return
					}
					got[i] = time.Since(began).Round(time.Millisecond).Milliseconds()
					time.Sleep(time.Second)
					g.Leave()
				})
				synctest.Wait()
			}
			if calls.Wait(); fmt.Sprint(got) != row.want || g.Load().Inside != 0 {
				t.Errorf("%s: got %v with %d left inside, want %s", row.name, got, g.Load().Inside, row.want)
			}
		})
	}
}
