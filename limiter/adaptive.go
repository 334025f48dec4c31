package limiter

import (
	"errors"
	"sync"
	"time"
)

// The shares of its limit at which an Adaptive begins to throttle, and at which it refuses optional calls.
const (
	ThrottleAt = 0.8
	CoreOnlyAt = 0.95
)

// Why an Adaptive refuses a call, besides ErrFull.
var (
	ErrThrottled = errors.New("bulk calls and hot users are being throttled")
	ErrCoreOnly  = errors.New("only core calls are being served")
)

// hotUser is how many calls one user may have under way once throttling has begun.
const hotUser = 8

// A Call is what an Adaptive needs to know of one.
type Call struct {
	Priority       Priority
	Optional       bool
	Merchant, User Key           // Zero for none.
	Patience       time.Duration // The longest that it could wait.

	counted bool // Against its merchant and user.
}

// A Place is a call's leave to go ahead.
type Place struct {
	call       Call
	at         time.Duration
	crowd, own int
}

// An Adaptive limits the calls in flight to one service, at a number that it finds from their latency.
// Those over the limit wait in a bounded queue, from which the least deserving are shed.
type Adaptive struct {
	origin time.Time

	mu     sync.Mutex
	config AdaptiveConfig
	gauges [Critical + 1]gauge
	goal   float64 // The lowest that a gauge asks for.
	limit  float64 // Falls to the goal gradually, so that the most deserving calls keep moving.
	// A cut begins as an experiment, which delays the priority that seems to be queueing and refuses nothing.
	// It ends when the cut makes calls quicker, or the queue here overflows.
	experiment bool

	inside     int
	byPriority [Critical + 1]int
	queued     int
	queues     [2 * (Critical + 1)]line // By rank.
	spare      line

	// The calls that each has in flight or waiting. Those that share a slot count as one. Only calls that came
	// above 80% of the limit are counted, which spares the others two cache misses.
	merchants [1024]int32
	users     [8192]int32
	heaviest  *int32 // Of the merchants.
}

// NewAdaptive returns a limit that starts at its most.
func NewAdaptive(config AdaptiveConfig) *Adaptive {
	a := &Adaptive{origin: time.Now()}
	a.heaviest = &a.merchants[0]
	a.Configure(config)
	return a
}

// Configure changes the settings, and keeps what has been learnt.
func (a *Adaptive) Configure(config AdaptiveConfig) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.config = config.withDefaults()
	a.adjust()
}

func (a *Adaptive) now() time.Duration { return time.Since(a.origin) }

// Enter takes a place, waiting for one if need be. Unless it fails, Leave must follow.
func (a *Adaptive) Enter(call Call) (Place, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if float64(a.inside) < ThrottleAt*a.limit && a.queued == 0 {
		return a.admit(call), nil
	}

	a.adjust()
	load, g := a.load(), &a.gauges[call.Priority]
	heavy := 2**a.merchant(call) >= *a.heaviest
	hot := call.User != 0 && int(*a.user(call)) >= hotUser+2*a.inside/len(a.users)
	switch {
	case call.Optional && load >= CoreOnlyAt:
		return Place{}, ErrCoreOnly
	case load >= ThrottleAt && (hot && call.Priority != Critical || heavy && call.Priority == Bulk):
		return Place{}, ErrThrottled
	}
	call.counted = true
	a.hold(call, 1)
	if float64(a.inside) < a.limit || a.experiment && g.goal == 0 && a.inside < a.config.MaxConcurrency {
		return a.admit(call), nil
	}

	rank, usual := call.Priority, g.base.latency
	// Fairness comes before priority, or a flood of confirms would starve everybody else.
	if hot && float64(*a.user(call)) > a.limit/2 {
		rank = 0
	} else if !heavy {
		rank += Critical + 1
	}
	if a.experiment {
		usual = max(usual, g.suspect.latency)
	}
	return a.wait(call, &a.queues[rank], min(call.Patience, max(a.config.MaxDelay, seconds(2*usual))))
}

func (a *Adaptive) admit(call Call) Place {
	a.inside++
	a.byPriority[call.Priority]++
	return Place{call, a.now(), a.inside, a.byPriority[call.Priority]}
}

func (a *Adaptive) merchant(call Call) *int32 {
	return &a.merchants[call.Merchant%Key(len(a.merchants))]
}

// user counts a user's critical calls apart, so that its many payments do not hold up its cancelling them.
func (a *Adaptive) user(call Call) *int32 {
	if call.Priority == Critical {
		call.User++
	}
	return &a.users[call.User%Key(len(a.users))]
}

func (a *Adaptive) hold(call Call, n int32) {
	*a.user(call) += n
	held := a.merchant(call)
	if *held += n; *held > *a.heaviest {
		a.heaviest = held
	}
}

// Leave gives a place back, and returns how long it was held. Only a call on which the service worked is measured:
// a refusal is quick however long the queue is.
func (a *Adaptive) Leave(p Place, worked bool) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.now()
	if a.limit > a.goal {
		a.limit = max(a.goal, min(a.limit, float64(a.inside))-0.5) // One call is let in for every two that end.
	}
	a.inside--
	a.byPriority[p.call.Priority]--
	if p.call.counted {
		a.hold(p.call, -1)
	}
	if worked && a.gauges[p.call.Priority].add(p, now, &a.config) || a.queued > 0 {
		a.adjust()
	}
	return now - p.at
}

// adjust follows the gauges, and fills the places that are free.
func (a *Adaptive) adjust() {
	most, now, proven := float64(a.config.MaxConcurrency), a.now(), false
	a.goal = most
	for i := range a.gauges {
		a.goal = min(a.goal, max(a.gauges[i].limit(now), float64(a.config.MinConcurrency)))
		proven = proven || a.gauges[i].proven
	}
	a.limit, a.experiment = min(max(a.limit, a.goal), most), a.goal < most && !proven
	for rank := len(a.queues) - 1; a.queued > 0 && float64(a.inside) < a.limit; {
		if oldest := a.queues[rank].oldest; oldest != nil {
			a.end(oldest, nil)
		} else {
			rank--
		}
	}
}

func (a *Adaptive) load() float64 {
	if a.experiment {
		return float64(a.inside+a.queued) / float64(a.config.MaxConcurrency)
	}
	return float64(a.inside+a.queued) / a.limit
}

// A Pressure is how near a service is to its limit.
type Pressure struct {
	Limit    int     `json:"limit"`
	InFlight int     `json:"in_flight"`
	Queued   int     `json:"queued"`
	Load     float64 `json:"load"` // Those in flight and queued, as a share of the limit.
}

// Pressure returns it as it is now.
func (a *Adaptive) Pressure() Pressure {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.adjust()
	return Pressure{int(a.limit), a.inside, a.queued, a.load()}
}
