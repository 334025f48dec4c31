package limiter

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"tollgate/internal/redis"
)

// ErrFull means that every place is taken, and none came free in time.
var ErrFull = errors.New("too many calls are under way")

// GateLimits is what a Gate allows.
type GateLimits struct {
	Rate        Rate `yaml:"rate"`        // Of calls.
	Concurrency int  `yaml:"concurrency"` // Charges at once.
	Queue       int  `yaml:"queue"`       // How many may wait for a token or a place.
}

// A Gate holds calls to a rate and to a number at once. Those that must wait do so in order, and in a bounded queue.
type Gate struct {
	now func() time.Time

	mu      sync.Mutex
	limits  GateLimits
	bucket  *rate.Limiter // Nil with no rate. If the rate is shared, it is this process's part, for when Redis is down.
	lease   *lease        // Nil with no Redis.
	inside  int
	pacing  int             // Waiting for a token.
	waiting []chan struct{} // For a place.
}

// NewGate returns a gate that admits nothing until it is given limits.
func NewGate(now func() time.Time) *Gate { return &Gate{now: now} }

// Share has a group draw on one bucket, which it knows by a name, whenever the gate's rate is shared.
func (g *Gate) Share(group redis.Group, name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lease == nil && group.Conn != nil {
		g.lease = newLease(group, name)
	}
}

func (g *Gate) isShared() bool { return g.lease != nil && g.limits.Rate.Shared }

// SetLimits changes the limits, and keeps count of the calls under way.
func (g *Gate) SetLimits(limits GateLimits) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.limits = limits
	g.fitBucket()
	g.admitWaiting()
}

func (g *Gate) fitBucket() {
	r := g.limits.Rate
	if g.isShared() {
		r = r.among(g.lease.group.Size())
	}
	switch {
	case !r.Limited():
		g.bucket = nil
	case g.bucket == nil:
		g.bucket = rate.NewLimiter(r.perSecond(), r.Burst)
	default:
		g.bucket.SetLimitAt(g.now(), r.perSecond())
		g.bucket.SetBurstAt(g.now(), r.Burst)
	}
}

// Pace takes a token, waiting for it up to patience. It takes no place.
func (g *Gate) Pace(patience time.Duration) (waited time.Duration, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isShared() {
		if waited, err = g.paceShared(patience); !errors.Is(err, redis.ErrDown) {
			return waited, err
		}
	}
	if g.bucket == nil {
		return waited, nil
	}
	now := g.now() // Under the lock: x/time/rate mints tokens if its clock runs backwards.
	wait := time.Duration(max(0, 1-g.bucket.TokensAt(now)) / float64(g.bucket.Limit()) * float64(time.Second))
	if wait > 0 && (waited+wait > patience || g.queueIsFull()) {
		return 0, ErrEmpty
	}
	if g.bucket.ReserveN(now, 1); wait > 0 {
		g.sleep(wait)
	}
	return waited + wait, nil
}

// paceShared can reserve no token ahead, so those that wait try again when the next are due.
func (g *Gate) paceShared(patience time.Duration) (waited time.Duration, err error) {
	g.fitBucket()
	for r := g.limits.Rate; ; {
		g.mu.Unlock()
		wait, err := g.lease.take(r, g.now())
		g.mu.Lock()
		if err == nil && g.bucket != nil {
			g.bucket.AllowN(g.now(), 1) // So that an outage brings no fresh burst.
		}
		if !errors.Is(err, ErrEmpty) || waited+wait > patience || g.queueIsFull() {
			return waited, err
		}
		wait = max(wait, time.Millisecond)
		g.sleep(wait)
		waited += wait
	}
}

func (g *Gate) sleep(wait time.Duration) {
	g.pacing++
	g.mu.Unlock()
	time.Sleep(wait)
	g.mu.Lock()
	g.pacing--
}

func (g *Gate) queueIsFull() bool { return g.pacing+len(g.waiting) >= g.limits.Queue }

// Enter takes a token and a place, waiting for both up to patience. Unless it fails, Leave must follow.
func (g *Gate) Enter(patience time.Duration) error {
	waited, err := g.Pace(patience)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inside < g.limits.Concurrency {
		g.inside++
		return nil
	}
	if patience <= waited || g.queueIsFull() {
		return ErrFull
	}

	turn := make(chan struct{})
	g.waiting = append(g.waiting, turn)
	g.mu.Unlock()
	select {
	case <-turn:
	case <-time.After(patience - waited):
	}
	g.mu.Lock()
	if i := slices.Index(g.waiting, turn); i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
		return ErrFull
	}
	return nil
}

// Leave gives a place back.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	g.admitWaiting()
}

func (g *Gate) admitWaiting() {
	for ; len(g.waiting) > 0 && g.inside < g.limits.Concurrency; g.inside++ {
		close(g.waiting[0])
		g.waiting = g.waiting[1:]
	}
}

// A Load is how busy a gate is.
type Load struct {
	Inside   int     `json:"in_flight"`
	Queued   int     `json:"queued"`
	Headroom float64 `json:"headroom"` // The free share, 0 to 1, of whichever limit is nearest.
}

// Load returns how busy the gate is now.
func (g *Gate) Load() Load {
	g.mu.Lock()
	defer g.mu.Unlock()
	headroom := 1 - float64(g.inside)/float64(cmp.Or(g.limits.Concurrency, 1))
	if g.isShared() && g.lease.group.Up() {
		headroom = math.Min(headroom, g.lease.headroom(g.limits.Rate, g.now()))
	} else if g.bucket != nil {
		headroom = math.Min(headroom, g.bucket.TokensAt(g.now())/float64(g.bucket.Burst()))
	}
	return Load{g.inside, g.pacing + len(g.waiting), max(0, headroom)}
}
