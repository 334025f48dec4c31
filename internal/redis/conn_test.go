package redis_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"tollgate/internal/redis"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write sets enough keys to reach every master.
func write(c *redis.Conn) error {
	return c.Use(func(ctx context.Context, client rueidis.Client) (err error) {
		for i := 0; i < 30 && err == nil; i++ {
			err = client.Do(ctx, client.B().Set().Key(fmt.Sprint(i)).Value("1").Build()).Error()
		}
		return err
	})
}

func TestPeersAreCountedAndAHealthyRedisHasNoOutage(t *testing.T) {
	t.Parallel()
	testkit.OnEachRedis(t, func(t *testing.T, r *testkit.Redis) {
		a, _ := r.Connect(t, time.Now)
		b, stop := r.Connect(t, time.Now)
		gateways, cells := a.Join(redis.Gateways), a.Join(redis.Cells)
		b.Join(redis.Gateways)
		check(t, write(a))
		testkit.Eventually(t, "both are counted", func() bool { return gateways.Size() == 2 })
		stop()
		testkit.Eventually(t, "the one that left is not", func() bool { return gateways.Size() == 1 })
		if cells.Size() != 1 || a.Outages() != 0 || !a.Settled() {
			t.Errorf("%d cells, %d outages, settled %v", cells.Size(), a.Outages(), a.Settled())
		}
	})
}

func TestEveryWayOfLosingDataIsAnOutage(t *testing.T) {
	t.Parallel()
	last := func(r *testkit.Redis) *throwaway.RedisServer { return r.Servers[len(r.Servers)-1] }
	flush := func(r *testkit.Redis) error { _, err := last(r).Ask("flushall"); return err }
	restart := func(r *testkit.Redis) error { last(r).Kill(); return last(r).Start() }
	one := func(t testing.TB) *testkit.Redis { return testkit.OneRedis(t) }
	for name, row := range map[string]struct {
		start func(testing.TB) *testkit.Redis
		lose  func(*testkit.Redis) error
	}{
		"flushed": {one, flush}, "restarted": {one, restart},
		"node flushed": {testkit.RedisCluster, flush}, "node restarted": {testkit.RedisCluster, restart},
		"failed over": {testkit.RedisSentinel, func(r *testkit.Redis) error { r.Servers[0].Kill(); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := row.start(t)
			c, _ := r.Connect(t, time.Now)
			before := time.Now()
			check(t, row.lose(r))
			testkit.Eventually(t, "it is noticed, and Redis is back", func() bool { return c.Outages() > 0 && write(c) == nil })
			if late, _ := r.Connect(t, time.Now); !c.Doubted().After(before) || !late.Doubted().After(before) {
				t.Errorf("doubted up to %v and, by a newcomer, %v; the loss was after %v", c.Doubted(), late.Doubted(), before)
			}
		})
	}
}

func TestOneHungNodeIsAnOutageUntilItAnswers(t *testing.T) {
	t.Parallel()
	r := testkit.RedisCluster(t)
	r.Config.Timeout = 500 * time.Millisecond
	c, _ := r.Connect(t, time.Now)
	check(t, r.Servers[1].Pause())
	if err := write(c); !errors.Is(err, redis.ErrDown) || c.Up() {
		t.Fatalf("got %v, and up is %v", err, c.Up())
	}
	if other, _ := r.Connect(t, time.Now); other.Up() {
		t.Error("a new session began without the node")
	}
	check(t, r.Servers[1].Resume())
	testkit.Eventually(t, "Redis is back", func() bool { return write(c) == nil })
}

func TestStartsWithoutRedis(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	r.Servers[0].Kill()
	r.Config.Peers = 3
	c, _ := r.Connect(t, time.Now)
	group := c.Join(redis.Gateways)
	if c.Up() || group.Size() != 3 {
		t.Errorf("up is %v, with %d peers", c.Up(), group.Size())
	}
	check(t, r.Servers[0].Start())
	testkit.Eventually(t, "Redis is found", func() bool { return c.Up() && group.Size() == 1 })
}

func TestTLSPasswordAndEviction(t *testing.T) {
	t.Parallel()
	pair := filepath.Join(t.TempDir(), "pair.pem")
	roots, err := throwaway.Certificate(pair)
	check(t, err)
	r := testkit.OneRedis(t, "port 0", "tls-port $PORT", "tls-cert-file "+pair, "tls-key-file "+pair, "tls-auth-clients no", "requirepass sesame")
	good := r.Config
	good.TLS, good.Roots, good.Password = true, roots, "sesame"
	for name, change := range map[string]func(*redis.Config){
		"":               func(*redis.Config) {},
		"wrong password": func(c *redis.Config) { c.Password = "barley" },
		"unknown issuer": func(c *redis.Config) { c.Roots = nil },
	} {
		r.Config = good
		change(&r.Config)
		if c, _ := r.Connect(t, time.Now); c.Up() != (name == "") {
			t.Errorf("%q: up is %v", name, c.Up())
		}
	}
	for policy, usable := range map[string]bool{"volatile-lru": false, "noeviction": true} {
		if c, _ := testkit.OneRedis(t, "maxmemory 100mb", "maxmemory-policy "+policy).Connect(t, time.Now); c.Up() != usable {
			t.Errorf("%s: up is %v", policy, c.Up())
		}
	}
}
