package router

import (
	"fmt"
	"math"
	"time"
)

// Levels of evidence, as logarithms of a likelihood ratio. However often it is looked at, chance takes
// an equal canary to a level with a probability near e to the minus that level.
const (
	suspicious = 5
	damning    = 11
)

// latencyAfter is how long a step runs before its latency counts, so that connecting and warming up do not decide it.
const latencyAfter = 5 * time.Second

// A Verdict is what to do with a rollout.
type Verdict int

// The verdicts.
const (
	Wait Verdict = iota
	Advance
	RollBack
)

// Judge compares the calls that a canary has had in a step with those of the stable instances.
// It is meant to be asked again and again as they come. With RollBack it gives the reason.
func (p *Plan) Judge(canary, stable *Tally, elapsed time.Duration) (Verdict, string) {
	worst, hold := 0.0, time.Duration(p.HoldSeconds)*time.Second
	if canary.failureRate() > 1.2*stable.failureRate()+0.001 { // With enough calls, any difference at all could be proved.
		if worst = evidence(canary.Failed, canary.Calls(), stable.Failed, stable.Calls()); worst > damning {
			return RollBack, fmt.Sprintf("%d of the canary's %d calls failed, and %d of the stable %d", canary.Failed, canary.Calls(), stable.Failed, stable.Calls())
		}
	}
	// One pause of a process can fill the last percentile of a short stretch, so that waits for the whole step.
	for _, check := range []struct {
		share float64
		after time.Duration
	}{{0.5, min(hold, latencyAfter)}, {0.9, min(hold, latencyAfter)}, {0.99, hold}} {
		if elapsed < check.after {
			continue
		}
		if worst = max(worst, slowness(canary, stable, check.share)); worst > damning {
			return RollBack, fmt.Sprintf("the canary's p%.0f is %v, and the stable %v", 100*check.share, canary.Quantile(check.share), stable.Quantile(check.share))
		}
	}
	if elapsed >= hold && min(canary.Calls(), stable.Calls()) >= p.MinCalls && worst < suspicious {
		return Advance, ""
	}
	return Wait, ""
}

// slowness is the evidence that a quantile of one tally is well above another's: by half, and by 10 ms more.
func slowness(own, other *Tally, share float64) float64 {
	usual, served := other.Quantile(share), other.slowerThan(0)
	return evidence(own.slowerThan(usual*3/2+10*time.Millisecond), own.slowerThan(0), int64((1-share)*float64(served)), served)
}

// evidence is the log-likelihood ratio for a in n being drawn at a higher rate than b in m, against one rate for both.
func evidence(a, n, b, m int64) float64 {
	if a*m <= b*n {
		return 0
	}
	return likelihood(a, n) + likelihood(b, m) - likelihood(a+b, n+m)
}

func likelihood(hits, tries int64) (sum float64) {
	for _, count := range []int64{hits, tries - hits} {
		if count > 0 {
			sum += float64(count) * math.Log(float64(count)/float64(tries))
		}
	}
	return sum
}
