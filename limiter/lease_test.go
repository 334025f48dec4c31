package limiter_test

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"tollgate/internal/redis"
	"tollgate/internal/testkit"
	"tollgate/limiter"
)

// A sharer is one process's buckets.
type sharer struct {
	*limiter.Buckets
	group redis.Group
}

func sharers(t *testing.T, r *testkit.Redis, count int) (all []sharer) {
	for range count {
		conn, _ := r.Connect(t, time.Now)
		all = append(all, sharer{limiter.NewBuckets(1000), conn.Join(redis.Gateways)})
	}
	for _, s := range all {
		testkit.Eventually(t, "all are counted", func() bool { return s.group.Size() == count })
	}
	return all
}

// take returns how many of some tries get a token.
func (s sharer) take(name string, r limiter.Rate, tries int) (taken int) {
	for range tries {
		if _, err := s.TakeShared(limiter.Key(0).With([]byte(name)), r, time.Now(), s.group, func() string { return name }); err == nil {
			taken++
		}
	}
	return taken
}

func rateOf(t *testing.T, text string) (r limiter.Rate) {
	if err := r.UnmarshalText([]byte(text)); err != nil || !r.Shared {
		t.Fatalf("%s reads as %v, %v", text, r, err)
	}
	return r
}

func TestOneBucketForAll(t *testing.T) {
	t.Parallel()
	testkit.OnEachRedis(t, func(t *testing.T, r *testkit.Redis) {
		all, hourly := sharers(t, r, 3), rateOf(t, "1/h burst 30 shared")
		got := [4]int{all[0].take("a", hourly, 25), all[1].take("a", hourly, 25), all[2].take("a", hourly, 25), all[2].take("b", hourly, 99)}
		if got != [4]int{25, 5, 0, 30} {
			t.Errorf("took %v", got)
		}
		all[0].GiveBack(limiter.Key(0).With([]byte("a")))
		testkit.Eventually(t, "the token that was given back reaches another", func() bool { return sharer{limiter.NewBuckets(1000), all[1].group}.take("a", hourly, 1) == 1 })
	})
}

func TestTokensComeInBlocksAndUnusedOnesGoBack(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	s, server := sharers(t, r, 1)[0], r.Servers[0]
	draws := func() int {
		stats, _ := server.Ask("info", "commandstats")
		count, _ := strconv.Atoi(regexp.MustCompile(`cmdstat_hmget:calls=(\d+)`).FindStringSubmatch(stats)[1])
		return count
	}
	if taken := s.take("a", rateOf(t, "10000/s shared"), 5000); taken != 5000 || draws() > 100 {
		t.Errorf("took %d tokens in %d draws", taken, draws())
	}
	before := draws()
	s.take("b", rateOf(t, "10000/s shared"), 4) // In blocks of 1, 2 and 4.
	testkit.Eventually(t, "both leases have given back the rest", func() bool { return draws() >= before+4 })
	if life, _ := server.Ask("ttl", "test:limit:b"); life == "-1" {
		t.Error("the bucket never expires")
	}
}

func TestEachKeepsItsPartWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	all, hourly := sharers(t, r, 3), rateOf(t, "1/h burst 30 shared")
	all[0].take("a", hourly, 4)
	r.Servers[0].Kill()
	if got := [2]int{all[0].take("a", hourly, 99), all[1].take("a", hourly, 99)}; got != [2]int{6, 10} {
		t.Errorf("took %v", got)
	}
	if err := r.Servers[0].Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "Redis is back", all[0].group.Up)
	if taken := all[0].take("b", hourly, 99); taken != 30 {
		t.Errorf("took %d", taken)
	}
}

func TestGatesShareARate(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	all := sharers(t, r, 2)
	gate := func(s sharer, name, rate string) *limiter.Gate {
		g := limiter.NewGate(time.Now)
		g.SetLimits(limiter.GateLimits{Rate: rateOf(t, rate), Concurrency: 99, Queue: 9})
		g.Share(s.group, name)
		return g
	}
	pace := func(g *limiter.Gate, patience time.Duration, tries int) (passed int) {
		for range tries {
			if _, err := g.Pace(patience); err == nil {
				passed++
			}
		}
		return passed
	}
	a, b := gate(all[0], "slow", "1/h burst 10 shared"), gate(all[1], "slow", "1/h burst 10 shared")
	if got := [2]int{pace(a, 0, 8), pace(b, time.Second, 8)}; got != [2]int{8, 2} || b.Load().Headroom > 0.05 {
		t.Errorf("passed %v, leaving a headroom of %g", got, b.Load().Headroom)
	}
	quick, began := gate(all[0], "quick", "100/s burst 1 shared"), time.Now()
	if passed := pace(quick, time.Minute, 11); passed != 11 || time.Since(began) < 99*time.Millisecond {
		t.Errorf("%d waited their turn, in %v", passed, time.Since(began))
	}
	r.Servers[0].Kill()
	if passed := pace(gate(all[0], "other", "1/h burst 10 shared"), 0, 99); passed != 5 {
		t.Errorf("%d passed with Redis down", passed)
	}
}
