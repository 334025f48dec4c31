package redis

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// Settle is how long the processes are given, after an outage, to come back and tell Redis what it may have lost.
const Settle = time.Second

// A Role is what a process does. Those in one role divide its limits among them while Redis is down.
type Role string

// The roles.
const (
	Gateways Role = "gateway"
	Cells    Role = "cell"
)

// A fleet is what Redis last said of all the processes.
type fleet struct {
	born, doubted time.Time
	sizes         map[Role]int
}

// The processes that have not been heard from for three seconds are dropped. The times outlast the longest replay window.
var rollCall = rueidis.NewLuaScript(`
local members, times, now = KEYS[1], KEYS[2], tonumber(redis.call('TIME')[1])
for i = 3, #ARGV do redis.call('ZADD', members, now, ARGV[i]) end
redis.call('ZREMRANGEBYSCORE', members, '-inf', now - 4)
redis.call('ZADD', times, 'NX', ARGV[1], 'born')
redis.call('ZADD', times, 'GT', ARGV[2], 'doubted')
redis.call('EXPIRE', members, 60)
redis.call('EXPIRE', times, 3 * 3600)
local answer = redis.call('ZRANGE', members, 0, -1)
table.insert(answer, 1, redis.call('ZSCORE', times, 'born'))
table.insert(answer, 2, redis.call('ZSCORE', times, 'doubted'))
return answer`)

func (c *Conn) beat(ctx context.Context, s *session, afterOutage bool) error {
	if err := s.witness(ctx, c.Key("witness:")); err != nil {
		return err
	}
	now, doubted := c.now(), c.Doubted()
	if afterOutage {
		doubted = now.Add(Settle)
	}
	args := texts(now.UnixMilli(), max(doubted.UnixMilli(), 0))
	for role := range c.roles.Range {
		args = append(args, string(role.(Role))+" "+c.id)
	}
	answer, err := rollCall.Exec(ctx, s.client, []string{c.Key("{fleet}:members"), c.Key("{fleet}:times")}, args).AsStrSlice()
	if err != nil {
		return err
	}
	timeOf := func(score string) time.Time {
		milliseconds, _ := strconv.ParseFloat(score, 64) // A score is always a number.
		return time.UnixMilli(int64(milliseconds))
	}
	f := &fleet{born: timeOf(answer[0]), doubted: timeOf(answer[1]), sizes: map[Role]int{}}
	for _, member := range answer[2:] {
		role, _, _ := strings.Cut(member, " ")
		f.sizes[Role(role)]++
	}
	c.fleet.Store(f)
	return nil
}

// Born returns when the first process found this Redis empty.
func (c *Conn) Born() time.Time { return c.fleet.Load().born }

// Doubted returns the time up to which Redis may have lost what it was told: Settle after any process's last outage.
func (c *Conn) Doubted() time.Time { return c.fleet.Load().doubted }

// Settled reports whether Redis is up, and has been for long enough.
func (c *Conn) Settled() bool { return c.Up() && c.now().After(c.Doubted()) }

// A Group is the processes in one role. The zero Group is for a process with no Redis.
type Group struct {
	*Conn
	role Role
}

// Join counts this process in a role. A nil Conn gives the zero Group.
func (c *Conn) Join(role Role) Group {
	if c != nil {
		c.roles.Store(role, true)
	}
	return Group{c, role}
}

// Size returns how many there were when Redis last answered.
func (g Group) Size() int { return cmp.Or(g.fleet.Load().sizes[g.role], g.config.Peers) }
