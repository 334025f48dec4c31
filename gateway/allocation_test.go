//go:build !race

package gateway_test

import (
	"runtime"
	"strings"
	"testing"

	"tollgate/limiter"
)

// gatewayAllocations counts those made so far on the gateway's goroutines, which excludes the test's client and service.
func gatewayAllocations() (count int64) {
	for range 3 { // The profile is up to two collections behind.
		runtime.GC()
	}
	n, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, n+1000)
	n, _ = runtime.MemProfile(records, true)
	for _, record := range records[:n] {
		for _, pc := range record.Stack() {
			name := runtime.FuncForPC(pc).Name()
			if strings.Contains(name, "fasthttp.") || strings.Contains(name, "tollgate/gateway.") ||
				strings.Contains(name, "link.(*session)") || strings.Contains(name, "link.(*wire).write") {
				count += record.AllocObjects
				break
			}
		}
	}
	return count
}

func TestCachedTokenPathAllocatesNothing(t *testing.T) {
	onEach(t, []string{"link", "http"}, func(t *testing.T, scheme string) {
		r, _ := start(t, scheme, oneRoute+`, access_log: 0, trusted_proxies: [127.0.0.1],
			limits: {total: 99999/s, per_merchant: 99999/s, per_user: 99999/s, per_ip: 99999/s}`)
		r.expectNoGarbage(t, "200", 2000)
	})
}

func TestAFloodIsRefusedWithoutGarbage(t *testing.T) {
	t.Run("over a rate", func(t *testing.T) {
		r, _ := start(t, "link", oneRoute+", access_log: 0, limits: {per_merchant: 1/h burst 1}")
		r.expect(t, "200", call{})
		r.expectNoGarbage(t, "429 rate_limited", 1000)
	})
	t.Run("after a wait", func(t *testing.T) {
		r := newRig(t)
		r.cells = cell("cell-0", "overload: {max_concurrency: 1}", r.service("link"))
		r.run("routes: [{path: /v1/, timeout: 1ms}], access_log: 0")
		must(r.Table().Cells[0].Limit.Enter(limiter.Call{Priority: limiter.Payment}))
		r.expectNoGarbage(t, "503 overloaded", 600)
	})
}

func (r *rig) expectNoGarbage(t *testing.T, outcome string, requests int64) {
	c := r.dial()
	defer c.Close()
	payment := call{
		token: tokenOf("shop", "alice", "read write"), body: `{"amount":100}`, idempotencyKey: "k",
		headers: []string{"Content-Type: application/json", "X-Forwarded-For: 192.0.2.1"},
	}
	equal(t, "first request", c.ask(r.sign(payment)).outcome, outcome)
	raws := make([]string, requests)
	for i := range raws {
		raws[i] = r.sign(payment)
	}

	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	before := gatewayAllocations()
	runtime.MemProfileRate = 1
	for _, raw := range raws {
		equal(t, "outcome", c.ask(raw).outcome, outcome)
	}
	runtime.MemProfileRate = 0
	// The collections have emptied the pools, so refilling them shows that the count works.
	if made := gatewayAllocations() - before; made == 0 || made > requests/4 {
		t.Errorf("%d allocations in %d requests, want only the few that fill pools", made, requests)
	}
}
