package limiter

import (
	"math"
	"slices"
	"time"
)

const (
	// A reading takes at least this long, and this many calls.
	readingTime  = 100 * time.Millisecond
	readingCalls = 16
	// strikesToCut readings in a row must show a queue, so that a pause in the service is not taken for one.
	strikesToCut = 2
	// A cut is judged on this many readings.
	readingsToJudge = 4
	// Finding the base by a cut idles the service for a few round trips, so what it finds is trusted for this many.
	trustedTrips = 50
	// idleRelease is how long a limit outlasts the need for it.
	idleRelease = 3 * time.Second
)

// A reading sums up the calls of one priority that have just ended.
type reading struct {
	latency float64 // Of the quickest, in seconds. A queue delays every call, and a slow channel only its own.
	crowd   float64 // How many calls were in flight when they began, on average.
	own     float64 // How many of those had this priority.
}

// A gauge finds, from the latency of one priority's calls, how many calls the service should have in flight.
// Each priority has its own, since reads can be quick while writes queue for the database.
//
// Latency alone cannot tell a queue from a service that has become slow, so a gauge asks two more things.
// Did enough more calls arrive to explain the delay? And when fewer are let in, does it fall?
type gauge struct {
	opened   time.Duration
	calls    int
	sum      reading
	quickest float64

	rate    float64 // Calls a second.
	base    reading // With no queue.
	strikes int

	floor     float64 // The base sinks no lower until floorEnds. It is a little under what a cut has found.
	floorEnds time.Duration

	goal     float64   // The limit that it asks for, or 0 for none.
	suspect  reading   // The one that began the cut now being made, if any.
	since    []float64 // The latencies since that cut took effect.
	proven   bool      // A cut has made calls quicker.
	neededAt time.Duration
}

// add counts a call, and reports whether that completed a reading.
func (g *gauge) add(p Place, now time.Duration, config *AdaptiveConfig) bool {
	took := (now - p.at).Seconds()
	if g.calls++; g.calls == 1 || took < g.quickest {
		g.quickest = took
	}
	g.sum.latency += took
	g.sum.crowd += float64(p.crowd)
	g.sum.own += float64(p.own)
	if g.calls < readingCalls || now-g.opened < readingTime {
		return false
	}
	n := float64(g.calls)
	r, rate := reading{g.quickest, g.sum.crowd / n, g.sum.own / n}, n/(now-g.opened).Seconds()
	chance := 12 * (g.sum.latency/n - g.quickest) / n // The quickest of a few erratic calls may be this much slower by chance.
	if g.rate == 0 {
		g.base, g.rate = r, rate
	}
	g.rate += (rate - g.rate) / 3
	g.opened, g.calls, g.sum = now, 0, reading{}

	maxDelay, was := config.MaxDelay.Seconds(), g.base.latency
	g.rebase(r, now)
	switch {
	case g.base.latency-was > maxDelay: // It has become slow, and needs more calls in flight, not fewer.
		g.release()
	case g.goal > 0:
		g.steer(r, now, maxDelay)
	case r.latency-chance-g.base.latency <= max(maxDelay, g.base.latency) || r.own <= float64(config.MinConcurrency):
		g.strikes = 0
	default:
		if g.strikes++; g.strikes >= strikesToCut {
			g.goal, g.suspect, g.since, g.neededAt = r.crowd-r.own/4, r, g.since[:0], now
		}
	}
	return true
}

// rebase moves into the base whatever latency is not due to a queue.
func (g *gauge) rebase(r reading, now time.Duration) {
	// By Little's law, the calls that have joined since the base was read can have added only so much. Twice that allows for noise.
	queueing := 2 * (r.own - g.base.own) / g.rate
	if r.latency <= g.base.latency || queueing <= 0 {
		g.base = r
	} else {
		g.base.latency = max(g.base.latency, r.latency-queueing)
	}

	if cutHasTold := g.suspect.own > 0 && g.suspect.crowd-r.crowd >= 0.15*g.suspect.own; !cutHasTold {
		return
	}
	if g.since = append(g.since, r.latency); len(g.since) < readingsToJudge {
		return
	}
	if slices.Sort(g.since); g.since[1] > 0.9*g.suspect.latency {
		g.base, g.floor, g.floorEnds = r, 0.85*g.since[0], now+seconds(trustedTrips*g.since[0])
	} else {
		g.proven = true
	}
	g.suspect = reading{}
}

// steer keeps a short queue in the service, so that it is never idle.
func (g *gauge) steer(r reading, now time.Duration, maxDelay float64) {
	spare := g.base.latency + max(maxDelay, g.base.latency)/2 - r.latency
	// Counting from the crowd that these calls met, and not from the limit, leaves no lag to overshoot by.
	fit := r.crowd + min(max(spare*g.rate, -r.own/4), r.own/2)
	if spare >= 0 {
		g.goal, g.suspect = max(g.goal, fit), reading{}
	} else if g.goal = min(g.goal, fit); g.suspect.own == 0 {
		g.suspect, g.since = r, g.since[:0]
	}
	if r.crowd >= 0.7*g.goal {
		g.neededAt = now
	}
	// Under overload the base is never seen. Letting it sink until a cut stops helping corrects one read too high.
	if now >= g.floorEnds || g.base.latency > g.floor {
		g.base.latency *= 0.99
	}
	g.base.own *= 0.99
}

func (g *gauge) release() { g.goal, g.suspect, g.proven, g.strikes = 0, reading{}, false, 0 }

// limit returns what the gauge asks for, or infinity.
func (g *gauge) limit(now time.Duration) float64 {
	if g.goal > 0 && now-g.neededAt > idleRelease+seconds(2*max(g.base.latency, g.suspect.latency)) {
		g.release()
	}
	if g.goal == 0 {
		return math.Inf(1)
	}
	return g.goal
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
