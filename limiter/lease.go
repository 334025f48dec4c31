package limiter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"tollgate/internal/redis"
)

const (
	// largestBlock is the most that a process takes at once, as the time in which the bucket gains that much.
	largestBlock = 50 * time.Millisecond
	// leaseLife is how long a process may hold tokens that it does not use.
	leaseLife = 250 * time.Millisecond
)

// draw takes whole tokens from a bucket, or returns them if the number is negative. It answers how many it gave, and the
// thousandths that are left. The clock is Redis's. A bucket expires when it is full, which is the same as new.
var draw = rueidis.NewLuaScript(`
local perSecond, burst, wanted = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local time, state = redis.call('TIME'), redis.call('HMGET', KEYS[1], 'tokens', 'at')
local now = time[1] + time[2] / 1e6
local tokens = math.min(burst, (state[1] or burst) + math.max(0, now - (state[2] or now)) * perSecond)
local given = math.min(wanted, math.floor(tokens))
tokens = math.min(burst, tokens - given)
redis.call('HSET', KEYS[1], 'tokens', tokens, 'at', now)
redis.call('EXPIRE', KEYS[1], math.ceil((burst - tokens) / perSecond) + 1)
return {given, math.floor(tokens * 1000)}`)

// A lease is the tokens that this process has drawn from a bucket in Redis. It draws one at first, and twice as many
// each time that it soon needs more, so a busy process seldom asks and a quiet one holds next to nothing.
type lease struct {
	group  redis.Group
	key    []string
	fullAt atomic.Int64 // When the bucket will be full if nobody draws, in Unix nanoseconds.

	mu       sync.Mutex // Held while Redis is asked, so that all who need a token wait for one answer.
	rate     Rate
	tokens   int
	block    int
	drawnAt  time.Time
	dryUntil time.Time // Redis is not asked before this.
	lapsed   bool      // The last take found Redis down.
	expiry   *time.Timer
}

func newLease(group redis.Group, name string) *lease {
	return &lease{group: group, key: []string{group.Key("limit:" + name)}}
}

// take takes one token. It fails with ErrEmpty and how long to wait, or with redis.ErrDown.
func (l *lease) take(r Rate, now time.Time) (time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rate != r {
		l.rate, l.dryUntil = r, time.Time{}
	}
	if l.lapsed = !l.group.Up(); !l.lapsed && l.tokens == 0 && !now.Before(l.dryUntil) {
		l.lapsed = l.renew(now) != nil
	}
	switch {
	case l.lapsed:
		return 0, redis.ErrDown
	case l.tokens == 0:
		return l.dryUntil.Sub(now), ErrEmpty
	}
	l.tokens--
	return 0, nil
}

func (l *lease) renew(now time.Time) error {
	if l.block *= 2; now.Sub(l.drawnAt) > leaseLife {
		l.block = 1
	}
	perSecond := float64(l.rate.perSecond())
	l.block = max(1, min(l.block, int(perSecond*largestBlock.Seconds()), l.rate.Burst/(2*l.group.Size())))
	answer, err := l.draw(l.block)
	if err != nil {
		return err
	}
	l.tokens, l.drawnAt = int(answer[0]), now
	until := func(tokens int) time.Time {
		return now.Add(time.Duration(min((float64(tokens)-float64(answer[1])/1000)/perSecond, 1e9) * float64(time.Second)))
	}
	if l.fullAt.Store(until(l.rate.Burst).UnixNano()); l.tokens < l.block {
		l.dryUntil = until(l.block)
	}
	if l.tokens > 1 {
		l.hold()
	}
	return nil
}

func (l *lease) draw(tokens int) ([]int64, error) {
	return redis.Eval(l.group.Conn, draw, rueidis.RedisResult.AsIntSlice, l.key, float64(l.rate.perSecond()), l.rate.Burst, tokens)
}

// hold arranges for the tokens that are not used soon to go back.
func (l *lease) hold() {
	if l.expiry != nil {
		l.expiry.Reset(leaseLife)
		return
	}
	l.expiry = time.AfterFunc(leaseLife, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.tokens > 0 {
			_, _ = l.draw(-l.tokens) // Failing leaves the limit on the safe side.
			l.tokens, l.dryUntil = 0, time.Time{}
		}
	})
}

func (l *lease) giveBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.lapsed {
		if l.tokens++; l.tokens == 1 {
			l.hold()
		}
	}
}

// headroom returns the share of the bucket that is left, as far as this process knows.
func (l *lease) headroom(r Rate, now time.Time) float64 {
	return 1 - max(0, time.Unix(0, l.fullAt.Load()).Sub(now).Seconds())*float64(r.perSecond())/float64(r.Burst)
}
