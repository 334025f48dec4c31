package replay

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"tollgate/internal/clock"
	"tollgate/internal/redis"
)

const (
	// clockSlack is how far apart gateways' clocks may be.
	clockSlack = 5 * time.Second
	maxBatch   = 1000
	// maxKept bounds, at about 40 MB, each kind of nonce that is kept for Redis.
	maxKept = 1 << 18
)

// A Fleet is the nonces of all gateways, in Redis.
//
// Redis can lose them, so the promise rests on a floor here too: a strict claim is refused if it is stamped before
// this Redis was first found empty, or the last outage was over. Nonces that the floor does not cover are kept,
// and told to Redis when it comes back.
type Fleet struct {
	conn   *redis.Conn
	prefix string
	now    func() time.Time

	mu      sync.Mutex
	filling *batch
	missed  []claim // Lenient ones that Redis did not hear of. The oldest make way.
	ahead   []claim // Strict ones whose stamp has yet to come. None makes way, since no receiver would catch its replay.
}

type claim struct {
	key     string
	stamp   time.Time
	expires time.Time
	taken   bool // The answer: another had it first.
}

// A batch is the claims that go to Redis in one write.
type batch struct {
	claims []claim
	err    error
	done   sync.WaitGroup
}

// InRedis returns the fleet's nonces.
func InRedis(conn *redis.Conn, now func() time.Time) *Fleet {
	return &Fleet{conn: conn, prefix: conn.Key("nonce:"), now: now}
}

// Claim uses up a merchant's nonce. If Redis cannot say that it is new, a strict claim fails, with redis.ErrDown,
// ErrForgotten or ErrFull. Any other succeeds: it is for a receiver that acts only once on a request that it gets twice.
func (f *Fleet) Claim(merchant, nonce []byte, timestamp, now time.Time, window time.Duration, strict bool) error {
	c := claim{key: f.prefix + string(merchant) + ":" + string(nonce), stamp: timestamp, expires: timestamp.Add(window + clockSlack)}
	taken, err := f.ask(c)
	switch {
	case taken:
		return ErrReplayed
	case strict && err != nil:
		return err
	case strict && min(timestamp.UnixMilli(), now.UnixMilli()) <= f.Floor().UnixMilli():
		return ErrForgotten
	case strict && timestamp.Sub(now) > redis.Settle:
		return f.keepAhead(c)
	case err != nil:
		f.keepMissed(c, now)
	}
	return nil
}

// Floor returns the time after which strict claims must be stamped, and made.
// Even a gateway that has never run cannot tell a first Redis from one that has replaced another.
func (f *Fleet) Floor() time.Time {
	if born := f.conn.Born(); born.After(f.conn.Doubted()) {
		return born
	}
	return f.conn.Doubted()
}

// ask adds a claim to a batch. The first in a batch lets the other requests that are ready join it, then sends it.
func (f *Fleet) ask(c claim) (taken bool, err error) {
	if !f.conn.Up() {
		return false, redis.ErrDown
	}
	f.mu.Lock()
	if f.filling == nil || len(f.filling.claims) == maxBatch {
		f.filling = &batch{claims: make([]claim, 0, 16)}
		f.filling.done.Add(1)
	}
	b, place := f.filling, len(f.filling.claims)
	b.claims = append(b.claims, c)
	f.mu.Unlock()

	if place == 0 {
		runtime.Gosched()
		f.mu.Lock()
		if f.filling == b {
			f.filling = nil
		}
		f.mu.Unlock()
		b.err = f.send(b.claims)
		b.done.Done()
	}
	b.done.Wait()
	return b.claims[place].taken, b.err
}

func (f *Fleet) send(claims []claim) error {
	return f.conn.Use(func(ctx context.Context, client rueidis.Client) (failure error) {
		sets, now := make(rueidis.Commands, len(claims)), f.now()
		for i, c := range claims {
			sets[i] = client.B().Set().Key(c.key).Value("1").Nx().Ex(max(c.expires.Sub(now), time.Second)).Build()
		}
		for i, result := range client.DoMulti(ctx, sets...) {
			if err := result.Error(); rueidis.IsRedisNil(err) {
				claims[i].taken = true
			} else if err != nil {
				failure = err
			}
		}
		return failure
	})
}

func (f *Fleet) keepMissed(c claim, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.missed) > 0 && (len(f.missed) == maxKept || f.missed[0].expires.Before(now)) {
		f.missed = f.missed[1:]
	}
	f.missed = append(f.missed, c)
}

func (f *Fleet) keepAhead(c claim) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.ahead) == maxKept {
		return ErrFull
	}
	f.ahead = append(f.ahead, c)
	return nil
}

// Needed reports whether a strict nonce could be replayed if this process ended and Redis then lost its data.
func (f *Fleet) Needed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.ahead) > 0
}

// Run tells Redis the kept nonces after each outage, until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	var mended uint64
	var swept time.Time
	for range clock.NowAndTicks(ctx, 50*time.Millisecond) {
		if outages := f.conn.Outages(); outages != mended && f.conn.Up() && f.refill() == nil {
			mended = outages
		}
		if time.Since(swept) > time.Second {
			swept = time.Now()
			f.sweep()
		}
	}
}

// sweep drops the nonces that have expired, and those that the floor after any later outage will cover.
func (f *Fleet) sweep() {
	now := f.now()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.missed = slices.DeleteFunc(f.missed, func(c claim) bool { return c.expires.Before(now) })
	f.ahead = slices.DeleteFunc(f.ahead, func(c claim) bool { return c.stamp.Before(now) })
}

// refill sends the strict nonces first, since the other gateways wait only for redis.Settle.
func (f *Fleet) refill() error {
	f.mu.Lock()
	kept := slices.Concat(f.ahead, f.missed)
	f.mu.Unlock()
	for claims := range slices.Chunk(kept, maxBatch) {
		if err := f.send(claims); err != nil {
			return err
		}
	}
	return nil
}
