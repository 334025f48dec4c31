package bench

import (
	"errors"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Ramp is a rate that starts from zero, and goes in a straight line to each stage's.
type Ramp []Stage

// A Stage reaches Rate, in requests per second, at the end of Duration.
type Stage struct {
	Duration time.Duration
	Rate     float64
}

const highestRate = 10_000_000

// UnmarshalText reads a ramp.
func (r *Ramp) UnmarshalText(text []byte) error {
	*r = nil
	for stage := range strings.SplitSeq(string(text), ",") {
		length, target, _ := strings.Cut(strings.TrimSpace(stage), ":")
		duration, badDuration := time.ParseDuration(length)
		rate, badRate := strconv.ParseUint(target, 10, 64)
		if badDuration != nil || badRate != nil || duration < 0 || duration > longestLoad || rate > highestRate {
			return errors.New("write each stage as a duration and the rate at its end, like 10s:2000,1m:2000,10s:0")
		}
		*r = append(*r, Stage{duration, float64(rate)})
	}
	return nil
}

func (r Ramp) duration() (total time.Duration) {
	for _, stage := range r {
		total += stage.Duration
	}
	return total
}

func (r Ramp) rateAt(at time.Duration) (rate float64) {
	for _, stage := range r {
		if at < stage.Duration {
			return rate + (stage.Rate-rate)*at.Seconds()/stage.Duration.Seconds()
		}
		at, rate = at-stage.Duration, stage.Rate
	}
	return 0
}

// times yields when each request is due: the nth, once the area under the rate has reached n.
func (r Ramp) times() iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		var began time.Duration
		var from, n float64 // The rate at the stage's start, and the next request's place within the stage.
		for _, stage := range r {
			seconds := stage.Duration.Seconds()
			area := (from + stage.Rate) / 2 * seconds
			for ; n < area; n++ {
				at := 0.0
				if n > 0 {
					at = 2 * n / (from + math.Sqrt(max(0, from*from+2*n*(stage.Rate-from)/seconds)))
				}
				if !yield(began + time.Duration(at*float64(time.Second))) {
					return
				}
			}
			began, from, n = began+stage.Duration, stage.Rate, n-area
		}
	}
}
