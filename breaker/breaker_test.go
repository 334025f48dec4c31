package breaker

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

var config = Config{
	Window: 10 * time.Second, MinCalls: 4, FailureRatio: 0.5, SlowCall: time.Second, SlowRatio: 0.75, OpenFor: 5 * time.Second, Probes: 2,
	Ramp: 10 * time.Second,
}

func lasting(d time.Duration, result Result) func() Result {
	return func() Result {
		time.Sleep(d)
		return result
	}
}

// play makes a call for each letter: healthy, failed, ignored or slow. A dot is six quiet seconds.
func play(b *Breaker, script string) {
	calls := map[rune]func() Result{'h': lasting(0, Healthy), 'f': lasting(0, Failed), 'i': lasting(0, Ignored), 's': lasting(time.Second, Healthy)}
	for _, step := range script {
		if step == '.' {
			time.Sleep(6 * time.Second)
		} else {
			b.Do(calls[step])
		}
	}
}

func run(t *testing.T, name string, want State, story func(*testing.T, *Breaker)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			told := Closed
			b := New(config, time.Now, func(to State) { told = to })
			story(t, b)
			synctest.Wait()
			if got := b.State(); got != want || (told == Closed) != (want == Closed) {
				t.Errorf("it is %v and has reported %v, want %v", got, told, want)
			}
		})
	})
}

func TestStates(t *testing.T) {
	for _, row := range []struct {
		name, script string
		want         State
	}{
		{"too few calls to judge", "fff", Closed},
		{"half fail", "hfhf", Open},
		{"under half fail", "hhhfhf", Closed},
		{"most are slow", "hsss", Open},
		{"some are slow", "hhss", Closed},
		{"slow and failed are counted apart", "hfss", Closed},
		{"our own shortage adds no volume", "iiiifff", Closed},
		{"our own shortage hides no failure", "iiiiiffff", Open},
		{"failures within the window", "fff.f", Open},
		{"failures have left the window", "fff..f", Closed},
		{"successes have left the window", "hhhhhhhh..ffff", Open},
		{"pause ends", "ffff.", HalfOpen},
		{"one good probe is not enough", "ffff.hii", HalfOpen},
		{"probes succeed", "ffff.hh", Closed},
		{"probe fails", "ffff.hf", Open},
		{"probe is slow", "ffff.s", Open},
		{"recovery starts a clean count", "ffff.hhf", Closed},
	} {
		run(t, row.name, row.want, func(_ *testing.T, b *Breaker) { play(b, row.script) })
	}
}

func TestCallsInProgress(t *testing.T) {
	begin := func(b *Breaker, count int, call func() Result) {
		for range count {
			go b.Do(call)
		}
		synctest.Wait()
	}
	run(t, "timeouts outlast the window", Open, func(_ *testing.T, b *Breaker) {
		begin(b, 4, lasting(time.Minute, Failed))
		time.Sleep(time.Minute + time.Second)
	})
	run(t, "stragglers end after recovery", Closed, func(_ *testing.T, b *Breaker) {
		begin(b, 4, lasting(10*time.Second, Failed))
		play(b, "ffff.hh.f")
	})
	run(t, "only the probes get through", Closed, func(t *testing.T, b *Breaker) {
		play(b, "ffff")
		whileOpen := b.Do(lasting(0, Healthy))
		play(b, ".")
		begin(b, 2, lasting(time.Millisecond, Healthy))
		if got := fmt.Sprint(whileOpen, b.Do(lasting(0, Healthy))); got != "false false" {
			t.Errorf("ran while open, and beside the probes: %s", got)
		}
		time.Sleep(time.Second)
	})
}

func TestTrafficReturnsGradually(t *testing.T) {
	run(t, "after an outage", Closed, func(t *testing.T, b *Breaker) {
		var shares []float64
		for _, script := range []string{"", "ffff", ".", "hh", ".", "."} {
			play(b, script)
			shares = append(shares, b.Share())
		}
		if got := fmt.Sprintf("%.1f", shares); got != "[1.0 0.0 0.1 0.1 0.7 1.0]" {
			t.Errorf("the shares were %s", got)
		}
	})
}
