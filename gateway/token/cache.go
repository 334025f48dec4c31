package token

import (
	"crypto/sha256"
	"sync"
	"time"
)

const (
	shardCount = 64
	// evictionTries is how many entries a full shard looks at for an expired one, before it drops any.
	evictionTries = 8
)

type digest = [sha256.Size]byte

// A cache holds claims by their token's digest, so that it holds no token and a long one costs no more.
type cache struct {
	perShard int
	shards   [shardCount]struct {
		sync.RWMutex
		claims map[digest]*Claims
		_      [32]byte // Keeps neighbours off this cache line.
	}
}

func newCache(size int) *cache {
	c := &cache{perShard: size / shardCount}
	for i := range c.shards {
		c.shards[i].claims = map[digest]*Claims{}
	}
	return c
}

func (c *cache) get(d *digest) *Claims {
	s := &c.shards[d[0]%shardCount]
	s.RLock()
	claims := s.claims[*d]
	s.RUnlock()
	return claims
}

func (c *cache) put(d *digest, claims *Claims, now time.Time) {
	s := &c.shards[d[0]%shardCount]
	s.Lock()
	defer s.Unlock()
	if len(s.claims) >= c.perShard {
		tries := 0
		for other, old := range s.claims { // From a random start.
			if tries++; tries == min(evictionTries, len(s.claims)) || old.expires <= now.Unix() {
				delete(s.claims, other)
				break
			}
		}
	}
	s.claims[*d] = claims
}

func (c *cache) len() (n int) {
	for i := range c.shards {
		s := &c.shards[i]
		s.RLock()
		n += len(s.claims)
		s.RUnlock()
	}
	return n
}
