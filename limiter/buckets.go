// Package limiter decides how much to admit.
//
// Limits apply per process, unless they are shared through Redis. Buckets are found by key and told their rate on each use,
// so they outlive any one config.
package limiter

import (
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"tollgate/internal/redis"
)

const (
	shardCount = 64
	// evictionTries is how many buckets a full shard looks at for one that it can forget.
	evictionTries = 64
)

var (
	// ErrEmpty means that the bucket has no token.
	ErrEmpty = errors.New("the bucket is empty")
	// ErrTooManyKeys means that there is no room for another bucket, since nearly all are in use.
	ErrTooManyKeys = errors.New("too many buckets are in use")
)

// A Key names a bucket. It is a secretly seeded hash, so nobody can aim at another's bucket.
type Key uint64

var seed = maphash.MakeSeed()

// With returns the key of something within k, such as a user within a merchant.
func (k Key) With(name []byte) Key {
	const odd = 0x9e3779b97f4a7c15 // Makes the order of the parts matter.
	return k*odd + Key(maphash.Bytes(seed, name))
}

// Buckets is a bounded set of token buckets. It forgets only full ones, which are the same as new ones.
type Buckets struct {
	perShard int
	shards   [shardCount]shard
}

type shard struct {
	mu      sync.Mutex
	latest  time.Time
	buckets map[Key]*bucket
	_       [24]byte // Keeps neighbours off this cache line.
}

type bucket struct {
	rate    Rate
	limiter rate.Limiter
	lease   *lease // Of a shared bucket. The limiter is then this process's part, for when Redis is down.
}

// NewBuckets returns a set that holds about maxKeys buckets, at 150 bytes each.
func NewBuckets(maxKeys int) *Buckets {
	b := &Buckets{perShard: (maxKeys + shardCount - 1) / shardCount}
	for i := range b.shards {
		b.shards[i].buckets = map[Key]*bucket{}
	}
	return b
}

// Take takes one token. With ErrEmpty, it says how long until there is one.
func (b *Buckets) Take(key Key, r Rate, now time.Time) (time.Duration, error) {
	s := &b.shards[key%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(key, r, now, b.perShard)
}

// TakeShared is Take for a bucket that a group shares, and knows by a name. While Redis is down, each has an equal part.
func (b *Buckets) TakeShared(key Key, r Rate, now time.Time, group redis.Group, name func() string) (time.Duration, error) {
	s := &b.shards[key%shardCount]
	s.mu.Lock()
	wait, err := s.take(key, r.among(group.Size()), now, b.perShard) // Always, so that an outage brings no fresh burst.
	bk := s.buckets[key]
	if bk == nil {
		s.mu.Unlock()
		return wait, err
	} else if bk.lease == nil {
		bk.lease = newLease(group, name())
	}
	held := bk.lease
	s.mu.Unlock()
	if wait, err := held.take(r, now); !errors.Is(err, redis.ErrDown) {
		return wait, err
	}
	return wait, err
}

func (s *shard) take(key Key, r Rate, now time.Time, capacity int) (time.Duration, error) {
	// x/time/rate mints tokens if its clock runs backwards, as callers' times do when they race.
	if now.After(s.latest) {
		s.latest = now
	}
	now = s.latest

	bk := s.buckets[key]
	if bk == nil {
		if bk = s.vacancy(capacity); bk == nil {
			return 0, ErrTooManyKeys
		}
		*bk = bucket{rate: r, limiter: *rate.NewLimiter(r.perSecond(), r.Burst)}
		s.buckets[key] = bk
	} else if bk.rate != r {
		if bk.rate = r; !r.Shared {
			bk.lease = nil
		}
		bk.limiter.SetLimitAt(now, r.perSecond())
		bk.limiter.SetBurstAt(now, r.Burst)
	}
	if bk.limiter.AllowN(now, 1) {
		return 0, nil
	}
	missing := 1 - bk.limiter.TokensAt(now)
	return time.Duration(missing * float64(r.Per) / float64(r.Count)), ErrEmpty
}

func (s *shard) vacancy(capacity int) *bucket {
	if len(s.buckets) < capacity {
		return new(bucket)
	}
	tries := 0
	for key, bk := range s.buckets { // From a random start.
		if bk.limiter.TokensAt(s.latest) >= float64(bk.rate.Burst) {
			delete(s.buckets, key)
			return bk
		}
		if tries++; tries == evictionTries {
			break
		}
	}
	return nil
}

// GiveBack returns a token taken for a request that was then refused for another reason.
func (b *Buckets) GiveBack(key Key) {
	s := &b.shards[key%shardCount]
	s.mu.Lock()
	var held *lease
	if bk := s.buckets[key]; bk != nil {
		bk.limiter.AllowN(s.latest, -1) // Cancelling a reservation refunds nothing once its time has passed.
		held = bk.lease
	}
	s.mu.Unlock()
	if held != nil {
		held.giveBack()
	}
}

// Len returns how many buckets are held.
func (b *Buckets) Len() (n int) {
	for i := range b.shards {
		s := &b.shards[i]
		s.mu.Lock()
		n += len(s.buckets)
		s.mu.Unlock()
	}
	return n
}
