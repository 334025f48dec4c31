package testkit

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"tollgate/internal/redis"
	"tollgate/internal/throwaway"
)

// A Redis is a test's own servers, and the config that reaches them.
type Redis struct {
	*throwaway.Redis
	Config redis.Config
}

func startRedis(t testing.TB, start func() (*throwaway.Redis, error)) *Redis {
	t.Helper()
	if throwaway.FindRedis() != nil {
		Missing(t, "Redis", throwaway.InstallRedis)
	}
	servers, err := start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(servers.Stop)
	// The timeout is long, so that a loaded machine is not taken for an outage.
	return &Redis{servers, redis.Config{Addresses: servers.Addresses, Prefix: "test", Timeout: 3 * time.Second, Peers: 1}}
}

// OneRedis starts one server, with lines of config.
func OneRedis(t testing.TB, settings ...string) *Redis {
	t.Helper()
	return startRedis(t, func() (*throwaway.Redis, error) { return throwaway.StartRedis(settings...) })
}

// RedisCluster starts three masters.
func RedisCluster(t testing.TB) *Redis {
	t.Helper()
	return startRedis(t, throwaway.StartRedisCluster)
}

// RedisSentinel starts a master, a replica and a sentinel.
func RedisSentinel(t testing.TB) *Redis {
	t.Helper()
	r := startRedis(t, throwaway.StartRedisSentinel)
	r.Config.Sentinel.Master = throwaway.RedisMaster
	return r
}

// OnEachRedis runs a test on one server, behind a sentinel, and on a cluster.
func OnEachRedis(t *testing.T, test func(*testing.T, *Redis)) {
	t.Helper()
	for name, start := range map[string]func(testing.TB) *Redis{
		"single": func(t testing.TB) *Redis { return OneRedis(t) }, "sentinel": RedisSentinel, "cluster": RedisCluster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// Connect returns one process's connection, which lasts until the test ends or stop is called.
func (r *Redis) Connect(t testing.TB, now func() time.Time) (conn *redis.Conn, stop func()) {
	conn = redis.Open(new(r.Config), slog.New(slog.NewTextHandler(t.Output(), nil)), now)
	return conn, Background(t, conn.Run)
}

// Background runs work until the test ends or stop is called, and waits for it then.
func Background(t testing.TB, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}
