package replay_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/gateway/replay"
	"tollgate/internal/redis"
	"tollgate/internal/testkit"
)

const strict, lenient = true, false

type member struct {
	*replay.Fleet
	conn *redis.Conn
}

func join(t *testing.T, r *testkit.Redis) member {
	conn, _ := r.Connect(t, time.Now)
	m := member{replay.InRedis(conn, time.Now), conn}
	testkit.Background(t, m.Run)
	return m
}

// open returns a time that is past the floor.
func (m member) open(t *testing.T) time.Time {
	testkit.Eventually(t, "the floor has passed", func() bool { return time.Since(m.Floor()) > time.Millisecond })
	return time.Now()
}

func (m member) claim(nonce string, stamp time.Time, strict bool) error {
	return m.Claim([]byte("shop"), []byte(nonce), stamp, time.Now(), time.Minute, strict)
}

func (m member) expect(t *testing.T, want error, nonce string, stamp time.Time, strict bool) {
	t.Helper()
	if err := m.claim(nonce, stamp, strict); !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", nonce, err, want)
	}
}

func TestOneOfAllGatewaysGetsEachNonce(t *testing.T) {
	t.Parallel()
	testkit.OnEachRedis(t, func(t *testing.T, r *testkit.Redis) {
		members := []member{join(t, r), join(t, r), join(t, r)}
		stamp := members[0].open(t)
		var accepted [1500]atomic.Int32
		var claims sync.WaitGroup
		for n := range 4 * len(accepted) {
			claims.Go(func() {
				if err := members[n%3].claim(fmt.Sprint(n/4), stamp, strict); err == nil {
					accepted[n/4].Add(1)
				} else if !errors.Is(err, replay.ErrReplayed) {
					t.Error(err)
				}
			})
		}
		claims.Wait()
		for n := range accepted {
			if times := accepted[n].Load(); times != 1 {
				t.Fatalf("nonce %d was accepted %d times", n, times)
			}
		}
		if err := members[0].Claim([]byte("mall"), []byte("0"), time.Now(), time.Now(), time.Minute, strict); err != nil {
			t.Errorf("another merchant's nonce: %v", err)
		}
	})
}

func TestNoNonceFromBeforeOrDuringAnOutagePassesAfterIt(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	a, b := join(t, r), join(t, r)
	then, ahead := a.open(t), time.Now().Add(55*time.Second)
	a.expect(t, nil, "before", then, strict)
	a.expect(t, nil, "fast clock", ahead, strict)

	r.Servers[0].Kill()
	a.expect(t, nil, "during", then, lenient)
	a.expect(t, redis.ErrDown, "strict", then, strict)
	if err := r.Servers[0].Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "Redis has the kept nonces, and has settled", func() bool {
		found, _ := r.Servers[0].Ask("exists", "test:nonce:shop:during", "test:nonce:shop:fast clock")
		return found == "2" && b.conn.Outages() > 0 && b.conn.Settled()
	})
	for _, m := range []member{b, join(t, r)} {
		m.expect(t, replay.ErrReplayed, "during", then, lenient)
		m.expect(t, replay.ErrReplayed, "fast clock", ahead, strict)
		if m.claim("before", then, strict) == nil {
			t.Error("a nonce that Redis had lost was accepted again")
		}
	}
	testkit.Eventually(t, "a new nonce passes", func() bool { return b.claim(time.Now().String(), time.Now(), strict) == nil })
}

// Another gateway may have accepted the nonce, and stopped together with the last Redis.
func TestEveryGatewayDistrustsANewRedis(t *testing.T) {
	t.Parallel()
	then := time.Now()
	m := join(t, testkit.OneRedis(t))
	m.expect(t, replay.ErrForgotten, "old", then, strict)
	m.expect(t, nil, "old, to a cell", then, lenient)
}

func TestABusyOutageDoesNotPushOutAStrictNonce(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	a := join(t, r)
	a.expect(t, nil, "fast clock", a.open(t).Add(time.Hour), strict)
	r.Servers[0].Kill()
	for n := range 1 << 18 {
		a.expect(t, nil, fmt.Sprint(n), time.Now(), lenient)
	}
	if err := r.Servers[0].Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "Redis has the strict nonce", func() bool {
		found, _ := r.Servers[0].Ask("exists", "test:nonce:shop:fast clock")
		return found == "1"
	})
}
