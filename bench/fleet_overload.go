package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/sign"
	"tollgate/internal/throwaway"
)

const stageConfig = `gateway: {listen: %q, routes: [{path: /v1/}]}
admin: {listen: %q, operators: [{name: bench, role: operator, token: %[3]s-operator}]}
link: {secret: %[3]s-link}
merchants:
  - {id: busy, keys: [{id: busy, secret: %[3]s-busy, server: true}]}
  - {id: quiet, keys: [{id: quiet, secret: %[3]s-quiet, server: true}]}
cells: [%s]
`

// A stage is a gateway with its default settings, in a process of its own, in front of stubs in this one.
type stage struct {
	*child
	dir, secret   string
	public, admin string
}

// newStage starts a gateway with one cell. The caller closes the stage even if that fails.
func (f *Fleet) newStage(ctx context.Context, secret, cell string) (s *stage, err error) {
	s = &stage{secret: secret}
	addresses, err := throwaway.Addresses(2)
	if err != nil {
		return s, err
	}
	if s.dir, err = os.MkdirTemp("", "tollgate-bench-"); err != nil {
		return s, err
	}
	s.public, s.admin = addresses[0], addresses[1]
	path := filepath.Join(s.dir, "tollgate.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, stageConfig, s.public, s.admin, secret, cell), 0o600); err != nil {
		return s, err
	}
	if s.child, err = startChild(pinned(ctx, "", f.Program, "gateway", "--config", path), s.dir, "gateway", s.admin); err == nil {
		err = awaitStart(s.admin)
	}
	return s, err
}

func (s *stage) close() {
	if s.child != nil {
		s.stop()
	}
	_ = os.RemoveAll(s.dir)
}

func (s *stage) load(merchant string, connections int, rate float64, duration time.Duration) *Load {
	users, _ := NumberedUsers(10_000, nil) // Only minting tokens can fail.
	return &Load{
		Target: plainHTTP(s.public), KeyID: merchant, Secret: s.secret + "-" + merchant, Users: users,
		Path: "/v1/payments", Method: "card", Amount: 1999, BodyBytes: 256,
		Connections: connections, Rate: rate, Duration: duration, Timeout: 20 * time.Second, MaxErrorRate: 1,
	}
}

const (
	stubCapacity = 1000 // Requests a second.
	// An answer that takes longer than this is no goodput.
	callersPatience = 2 * time.Second
	// onset is how long the limit is given to find the capacity. Goodput counts from the start.
	onset = 6 * time.Second
)

// aQueue returns the work of a service that takes one request at a time, and lets any number wait.
func aQueue() func() int {
	var mu sync.Mutex
	var freeAt time.Time
	return func() int {
		mu.Lock()
		if now := time.Now(); freeAt.Before(now) {
			freeAt = now
		}
		freeAt = freeAt.Add(time.Second / stubCapacity)
		done := freeAt
		mu.Unlock()
		time.Sleep(time.Until(done) + 5*time.Millisecond)
		return http.StatusOK
	}
}

func (f *Fleet) overload(ctx context.Context, results *Results) error {
	duration := 40 * time.Second
	if f.Quick {
		duration = 12 * time.Second
	}
	limited, err := f.flood(ctx, "", duration)
	if err != nil {
		return err
	}
	all := slices.Concat(limited.busy, limited.quiet)
	results.report("overload: peak goodput, per second", limited.peak)
	results.atLeast("overload: goodput at three times that, % of peak", 100*goodput(all, duration)/limited.peak, 90)
	results.under("overload: admitted p99 in ms, onset included", servedP99(all, 0), 3000)
	results.under("overload: admitted p99 in ms, after the onset", servedP99(all, onset), 1500)
	results.atLeast("overload: the quiet merchant's requests served, %", 100*float64(len(served(limited.quiet, 0)))/float64(len(limited.quiet)), 99)
	results.report("overload: the quiet merchant's p99 in ms, after the onset", servedP99(limited.quiet, onset))
	results.report("overload: the gateway's peak memory in MB", limited.memory[1])
	results.under("overload: its growth in the second half, %", 100*(limited.memory[1]/limited.memory[0]-1), 10)
	if f.Quick {
		return nil
	}
	const shorter = 10 * time.Second // Its queue grows for as long as the connections last.
	unlimited, err := f.flood(ctx, "overload: {min_concurrency: 16384}", shorter)
	if err == nil {
		all = slices.Concat(unlimited.busy, unlimited.quiet)
		results.report("overload: with no limit, goodput, % of peak", 100*goodput(all, shorter)/unlimited.peak)
		results.report("overload: with no limit, admitted p99 in ms", servedP99(all, 0))
	}
	return err
}

// A flooding is what one run at three times capacity showed.
type flooding struct {
	peak        float64
	busy, quiet []fate
	memory      [2]float64 // The most so far, half-way and at the end.
}

// A fate is what became of one request. Its times count from when it was due.
type fate struct {
	due, took time.Duration
	served    bool
}

func (f *Fleet) flood(ctx context.Context, settings string, duration time.Duration) (r flooding, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return r, err
	}
	defer listener.Close()
	secret := rand.Text() + rand.Text()
	go func() {
		_ = stubLink("cell-0", link.Secrets{Secret: conf.Secret(secret + "-link")}, slog.New(slog.DiscardHandler), aQueue()).Serve(listener)
	}()
	s, err := f.newStage(ctx, secret, fmt.Sprintf(`{name: cell-0, instances: ["link://%s"], %s}`, listener.Addr(), settings))
	defer s.close()
	if err != nil {
		return r, err
	}
	best, err := s.load("busy", 64, 0, 2*time.Second).Run(ctx)
	if err != nil {
		return r, err
	}
	r.peak = best.PerSecond
	fmt.Fprintf(f.Progress, "overload: offering %.0f requests a second for %v\n", 3*r.peak, duration)

	var running sync.WaitGroup
	var failures [4]error
	running.Go(func() { r.busy, failures[0] = s.load("busy", 6000, 2.9*r.peak, duration).offer(ctx) })
	running.Go(func() { r.quiet, failures[1] = s.load("quiet", 400, 0.1*r.peak, duration).offer(ctx) })
	time.Sleep(duration / 2)
	r.memory[0], failures[2] = s.peakMegabytes()
	running.Wait()
	r.memory[1], failures[3] = s.peakMegabytes()
	return r, errors.Join(append(failures[:], ctx.Err())...)
}

// offer sends a paced load, and keeps every request's fate. Any failure but being shed is an error.
func (l *Load) offer(ctx context.Context) (offers []fate, err error) {
	var mu sync.Mutex
	var running sync.WaitGroup
	var count atomic.Int64
	began, key := time.Now(), sign.NewKey(l.Secret)
	next := l.openLoop(ctx, began)
	for range l.Connections {
		running.Go(func() {
			s := newSender(l, key)
			defer s.disconnect()
			for due, more := next(); more; due, more = next() {
				failure := s.send(count.Add(1), due)
				mu.Lock()
				if offers = append(offers, fate{due.Sub(began), time.Since(due), failure == ""}); failure != "" && failure != "503 overloaded" {
					err = fmt.Errorf("a request failed: %s", failure)
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return offers, err
}

func served(offers []fate, from time.Duration) []fate {
	return slices.DeleteFunc(slices.Clone(offers), func(o fate) bool { return !o.served || o.due < from })
}

// goodput counts the answers that came in good time, and while the load lasted.
func goodput(offers []fate, duration time.Duration) float64 {
	timely := slices.DeleteFunc(served(offers, 0), func(o fate) bool { return o.took > callersPatience || o.due+o.took > duration })
	return float64(len(timely)) / duration.Seconds()
}

// servedP99 is in milliseconds. If none was served, it is an hour.
func servedP99(offers []fate, from time.Duration) float64 {
	var times []time.Duration
	for _, o := range served(offers, from) {
		times = append(times, o.took)
	}
	slices.Sort(times)
	return float64(append(times, time.Hour)[len(times)*99/100]) / float64(time.Millisecond)
}
