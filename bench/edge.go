package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Edge measures the gateway beside nginx with LuaJIT and HAProxy, each doing the same checks.
// With Quick, it runs only the main scenario.
type Edge struct{ Options }

// A scenario is the main one with one thing changed.
type scenario struct {
	name        string
	alg         string
	users       int
	bodyBytes   int
	connections int
	delay       time.Duration // The upstream's.
	bothCores   bool
	tls         bool
	window      time.Duration // The gateway's replay window.
	redis       bool          // Each side has its nonces in a Redis of its own, which shares its core and counts as part of it.
}

func (s scenario) sides() []string {
	if s.redis {
		return []string{overLink, nginx, overHTTP}
	}
	return sides
}

const mainScenario, memoryScenario = "main", "memory"

func scenarios() []scenario {
	vary := func(name string, change func(*scenario)) scenario {
		s := scenario{name: name, alg: "HS256", users: 2000, bodyBytes: 256, connections: 128, window: time.Minute}
		change(&s)
		return s
	}
	return []scenario{
		vary(mainScenario, func(*scenario) {}),
		vary("rs256", func(s *scenario) { s.alg = "RS256" }),
		vary("100k-users", func(s *scenario) { s.users = 100_000 }),
		vary("16k-bodies", func(s *scenario) { s.bodyBytes = 16 << 10 }),
		vary("1-connection", func(s *scenario) { s.connections = 1 }),
		vary("2000-connections", func(s *scenario) { s.connections = 2000 }),
		vary("200ms-upstream", func(s *scenario) { s.delay = 200 * time.Millisecond }),
		vary("both-cores", func(s *scenario) { s.bothCores = true }),
		vary("tls", func(s *scenario) { s.tls = true }),
		vary(memoryScenario, func(s *scenario) { s.window = 10 * time.Minute }),
	}
}

// The sides.
const (
	overLink = "link"
	overHTTP = "http"
	nginx    = "nginx"
	haproxy  = "haproxy"
)

var sides = []string{overLink, nginx, overHTTP, haproxy}

// Run runs the benchmark. It needs Linux, two cores, and nothing else running.
func (e *Edge) Run(ctx context.Context) (results Results, err error) {
	only, names := e.Only, []string{}
	if e.Quick && len(only) == 0 {
		only = []string{mainScenario}
	}
	for _, s := range scenarios() {
		names = append(names, s.name)
	}
	if err := checkOnly(only, names); err != nil {
		return nil, err
	}
	for _, s := range scenarios() {
		if len(only) == 0 || slices.Contains(only, s.name) {
			if err := e.runScenario(ctx, s, &results); err != nil {
				return results, fmt.Errorf("scenario %s: %w", s.name, err)
			}
		}
	}
	return results, nil
}

func (e *Edge) runScenario(ctx context.Context, s scenario, results *Results) error {
	r, err := newRig(ctx, e.Program, s)
	defer r.close()
	if err != nil {
		return err
	}
	if err := r.prepare(); err != nil {
		return err
	}
	if s.name == memoryScenario {
		return e.measureMemory(r, results)
	}

	runs, err := e.interleave(r, s.name)
	if err != nil {
		return err
	}
	for _, side := range sides {
		results.report(s.name+": "+side+", requests per CPU-second", median(runs[side].perCPUSecond))
	}
	for _, target := range []struct {
		ours, peer string
		ratio      float64
	}{{overLink, nginx, 2}, {overHTTP, nginx, 1.2}, {overHTTP, haproxy, 1.7}} {
		if s.name != mainScenario {
			target.ratio = 1
		}
		ratio := medianRatio(runs[target.ours].perCPUSecond, runs[target.peer].perCPUSecond)
		results.atLeast(s.name+": "+target.ours+" / "+target.peer, ratio, target.ratio)
	}
	if s.name != mainScenario {
		return nil
	}
	for _, side := range []string{overLink, overHTTP} { // The rest is connections opening and metrics being read.
		results.under(s.name+": "+side+", allocations per request", median(runs[side].allocations), 0.1)
	}
	return e.measureLatency(r, median(runs[nginx].perSecond)/2, results)
}

// prepare proves each side's checks. Then it fills token caches and connection pools, and lets LuaJIT compile.
func (r *rig) prepare() error {
	for _, side := range r.sides() {
		if err := r.proveChecks(side); err != nil {
			return fmt.Errorf("%s: %w", side, err)
		}
		if _, err := r.measure(side, time.Minute, "--requests", fmt.Sprint(max(2*r.users, 10*r.connections))); err != nil {
			return err
		}
	}
	return nil
}

type series struct{ perCPUSecond, perSecond, p99, allocations []float64 }

// interleave makes several rounds. In each the sides take short turns, forwards and then backwards,
// so that a drift in the machine's speed falls on all alike.
func (e *Edge) interleave(r *rig, label string, flags ...string) (map[string]series, error) {
	rounds, turns, each := 5, 2, 1500*time.Millisecond
	if label == mainScenario {
		turns = 4
	}
	if e.Quick {
		rounds, turns, each = 3, 2, 700*time.Millisecond
	}
	if e.Quick && r.redis { // The fleet's other scenarios share the minute.
		each = 400 * time.Millisecond
	}
	runs, order := map[string]series{}, slices.Clone(r.sides())
	for round := 1; round <= rounds; round++ {
		sums := map[string]measurement{}
		for range turns {
			for _, side := range order {
				m, err := r.measure(side, each, flags...)
				if err != nil {
					return nil, err
				}
				sum := sums[side]
				m.Requests, m.Seconds, m.P99 = m.Requests+sum.Requests, m.Seconds+sum.Seconds, max(m.P99, sum.P99)
				m.cpu, m.allocations = m.cpu+sum.cpu, m.allocations+sum.allocations
				sums[side] = m
			}
			slices.Reverse(order)
		}
		for _, side := range r.sides() {
			m, s := sums[side], runs[side]
			requests := float64(m.Requests)
			runs[side] = series{
				append(s.perCPUSecond, requests/m.cpu.Seconds()), append(s.perSecond, requests/m.Seconds),
				append(s.p99, m.P99), append(s.allocations, m.allocations/requests),
			}
			fmt.Fprintf(e.Progress, "%-16s %d/%d  %-7s %7.0f per CPU-second %7.0f per second   p99 %6.2f ms\n",
				label, round, rounds, side, requests/m.cpu.Seconds(), requests/m.Seconds, m.P99)
		}
	}
	return runs, nil
}

func (e *Edge) measureLatency(r *rig, rate float64, results *Results) error {
	runs, err := e.interleave(r, "latency", "--rate", fmt.Sprintf("%.0f", rate))
	if err != nil {
		return err
	}
	results.report("latency: offered rate, half of nginx's best, per second", rate)
	for _, side := range sides {
		results.report("latency: "+side+", p99 in ms", median(runs[side].p99))
	}
	results.under("latency: p99 of link / nginx", medianRatio(runs[overLink].p99, runs[nginx].p99), 1)
	return nil
}

func (e *Edge) measureMemory(r *rig, results *Results) error {
	const nonces = 5_000_000
	fmt.Fprintf(e.Progress, "%-16s sending %d requests\n", memoryScenario, nonces)
	if _, err := r.measure(overLink, r.window, "--requests", fmt.Sprint(nonces)); err != nil {
		return err
	}
	live, liveErr := r.metric(overLink, "tollgate_nonces")
	megabytes, err := r.proxies[overLink].peakMegabytes()
	results.atLeast("memory: live nonces", live, nonces)
	results.under("memory: peak resident MB", megabytes, 300)
	return errors.Join(liveErr, err)
}
