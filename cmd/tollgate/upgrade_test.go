package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/sign"
	"tollgate/internal/statefile"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

// A lineage is a process and its successors, which all write to its log.
type lineage struct {
	*process
	pidFile string
}

func startLineage(t *testing.T, dir, pidFile string, args ...string) lineage {
	l := lineage{start(t, dir, "listening", args...), filepath.Join(dir, pidFile)}
	testkit.Eventually(t, "there is a pid file", func() bool { return l.pid() != 0 })
	t.Cleanup(func() {
		l.send(syscall.SIGTERM)
		testkit.Eventually(t, "every process has ended", l.hasEnded)
		equal(t, "the pid file after a stop", l.pid(), 0)
	})
	return l
}

func (l lineage) pid() int { return must(statefile.Read[int](l.pidFile)) }

func (l lineage) send(s syscall.Signal) {
	if pid := l.pid(); pid <= 0 || l.hasEnded() || syscall.Kill(pid, s) != nil {
		l.t.Error("the pid file names no running process")
	}
}

// upgrade signals, and waits for the log to have one more of the text.
func (l lineage) upgrade(outcome string) {
	l.t.Helper()
	before, pid := strings.Count(l.log(), outcome), l.pid()
	l.send(syscall.SIGUSR2)
	testkit.Eventually(l.t, "the log says "+outcome, func() bool { return strings.Count(l.log(), outcome) > before })
	equal(l.t, "the pid has changed", l.pid() != pid, outcome == upgraded)
}

const upgraded = "upgraded;"

// ownConnection returns a client with a connection that no other uses.
func ownConnection(t *testing.T) *http.Client {
	c := &http.Client{Transport: &http.Transport{}}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

// splitSite runs the simulator, a cell and a gateway, each as a process.
func splitSite(t *testing.T, database string) (s *site, cell, gateway lineage) {
	at := must(throwaway.Addresses(4))
	s = newSite(t, app.Addresses{Gateway: at[0], Admin: at[1], Simulator: at[2]},
		fmt.Sprintf("  - {name: cell-0, instances: [\"link://%s\"], database: %q, pid_file: cell.pid}\n", at[3], database))
	s.config = strings.Replace(s.config, "  access_log: 1\n", "  max_nonces: 500000\n", 1)
	write(t, s.path("tollgate.yaml"), s.config)
	start(t, s.dir, "listening", "simulator", "--config", "tollgate.yaml")
	cell = startLineage(t, s.dir, "cell.pid", "cell", "--config", "tollgate.yaml")
	s.run(0, "cells", "init")
	return s, cell, startLineage(t, s.dir, "tollgate.state/gateway.pid", "gateway", "--config", "tollgate.yaml")
}

func TestUpgradingAGateway(t *testing.T) {
	t.Parallel()
	s, cell, gateway := splitSite(t, "cell-0.db")
	request := func() *http.Request {
		r := signed(t, s.as("alice"), "GET /v1/balances", "", "")
		r.URL.Host = s.at.Load().Gateway
		return r
	}
	via := func(c *http.Client, r *http.Request) string { return summary(fetch(r, c)) }

	for cause, edit := range map[string][2]string{
		`"surprise" is not known`:     {"gateway:\n", "gateway:\n  surprise: 1\n"},
		"changing gateway.state_dir":  {"gateway:\n", "gateway:\n  state_dir: elsewhere\n"},
		"changing gateway.max_nonces": {"max_nonces: 500000", "max_nonces: 9999"},
	} {
		write(t, s.path("tollgate.yaml"), strings.Replace(s.config, edit[0], edit[1], 1))
		gateway.upgrade("upgrade failed")
		contains(t, gateway.log(), cause)
	}
	write(t, s.path("tollgate.yaml"), s.config)
	contains(t, get(s.at.Load().Admin, "/metrics"), "tollgate_upgrade_failures_total 3")

	for range 3 {
		idle, alsoIdle, operator, before := ownConnection(t), ownConnection(t), ownConnection(t), request()
		ready := must(http.NewRequest(http.MethodGet, "http://"+s.at.Load().Admin+"/readyz", nil))
		equal(t, "before", via(idle, before)+via(alsoIdle, request())+via(operator, ready), "200200200")
		gateway.upgrade(upgraded)

		fresh, atNew, atOld := ownConnection(t), request(), request()
		equal(t, "from before, at the new process", via(fresh, before), "409 replayed_nonce")
		equal(t, "ready, on an old connection and a new one", via(operator, ready)+via(operator, ready), "200200")
		equal(t, "at the new process", via(fresh, atNew), "200")
		equal(t, "then at the old", via(idle, atNew), "409 replayed_nonce")
		equal(t, "at the old process", via(alsoIdle, atOld), "200")
		equal(t, "then at the new", via(fresh, atOld), "409 replayed_nonce")
		fresh.CloseIdleConnections()
	}

	// An idle client keeps the old process, and so holds up the next upgrade, until it leaves.
	idle := ownConnection(t)
	equal(t, "before", via(idle, request()), "200")
	gateway.upgrade(upgraded)
	gateway.upgrade("upgrade postponed")
	done := strings.Count(gateway.log(), upgraded)
	idle.CloseIdleConnections()
	testkit.Eventually(t, "the postponed upgrade is made", func() bool { return strings.Count(gateway.log(), upgraded) > done })

	// Shadow nonces are inherited too.
	_, shadow := upShadow(t)
	write(t, s.path("tollgate.yaml"), s.withShadow(shadow))
	gateway.upgrade(upgraded)
	marked := signed(t, s.client("test", "alice", ""), "GET /v1/balances", "", "")
	marked.URL.Host, marked.Close = s.at.Load().Gateway, true
	marked.Header.Set("X-Pressure-Mark", "true")
	equal(t, "a shadow request", via(idle, marked), "200")
	gateway.upgrade(upgraded)
	equal(t, "and its replay", via(idle, marked), "409 replayed_nonce")

	// The state is still one gateway's, and a SQLite cell says why it stays as it is.
	write(t, s.path("second.yaml"), strings.NewReplacer(
		s.at.Load().Gateway, "127.0.0.1:0\n  state_dir: tollgate.state", s.at.Load().Admin, "127.0.0.1:0").Replace(s.config))
	contains(t, execute(t, 1, s.dir, nil, self, "gateway", "--config", "second.yaml"), "another gateway is using it")
	cell.upgrade("restart this process instead")
	pay(t, s.as("alice"), order("card", ""), client.Succeeded)
}

func TestUpgradingAPostgresCellUnderLoad(t *testing.T) {
	t.Parallel()
	s, cell, gateway := splitSite(t, testkit.Postgres(t))
	load := s.startLoad(1)
	for range 3 {
		load.await(8)
		cell.upgrade(upgraded)
	}
	gateway.upgrade(upgraded)
	load.await(8)
	load.stop()
	equal(t, "failures", fmt.Sprint(load.failed), "[]")
	s.settle(load.acknowledged)
}

func TestANonceFromAFastClockOutlivesAnUpgradeAndRedis(t *testing.T) {
	t.Parallel()
	r, dir, at := testkit.OneRedis(t), t.TempDir(), must(throwaway.Addresses(2))
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer service.Close()
	write(t, filepath.Join(dir, "edge.yaml"), withSecrets(fmt.Sprintf(`gateway: {listen: %q, max_nonces: 100000, routes: [{path: /v1/}]}
admin: {listen: %q}
merchants: [{id: shop, keys: [{id: shop, secret: shop-$, server: true}]}]
cells: [{name: cell-0, instances: [%q]}]
redis: {addresses: [%q], timeout: 10s}
drain: {delay: 0s}
`, at[0], at[1], service.URL, r.Addresses[0])))
	gateway := startLineage(t, dir, "edge.state/gateway.pid", "gateway", "--config", "edge.yaml")
	request := signed(t, client.New("http://"+at[0], "shop", secret("shop")), "POST /v1/pay", "", "")
	stamp, nonce := fmt.Sprint(time.Now().Add(55*time.Second).UnixMilli()), request.Header.Get(sign.HeaderNonce)
	text := sign.Text{Method: []byte("POST"), Target: []byte("/v1/pay"), Timestamp: []byte(stamp), Nonce: []byte(nonce)}
	request.Header.Set(sign.HeaderTimestamp, stamp)
	request.Header.Set(sign.HeaderSignature, string(sign.NewKey(secret("shop")).AppendSignature(nil, &text)))
	request.Close = true
	equal(t, "a request", summary(fetch(request, plainHTTP)), "200")

	gateway.upgrade(upgraded)
	time.Sleep(500 * time.Millisecond) // With no client left, nothing else keeps the old process this long.
	r.Servers[0].Kill()
	if err := r.Servers[0].Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "Redis has the nonce again", func() bool {
		found, _ := r.Servers[0].Ask("exists", "tollgate:nonce:shop:"+nonce)
		return found == "1"
	})
}

func TestAChargeKeepsItsChannelAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { chargeAcrossAnUpgrade(t, "") })
	t.Run("with Redis", func(t *testing.T) {
		chargeAcrossAnUpgrade(t, fmt.Sprintf("redis: {addresses: [%q], timeout: 10s}", testkit.OneRedis(t).Config.Addresses[0]))
	})
}

func chargeAcrossAnUpgrade(t *testing.T, more string) {
	dir, at := t.TempDir(), must(throwaway.Addresses(2))
	channel := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer channel.Close()
	write(t, filepath.Join(dir, "edge.yaml"), withSecrets(fmt.Sprintf(`gateway: {listen: %q, max_nonces: 100000, routes: [{path: /v1/, channels: [a, b]}]}
admin: {listen: %q}
merchants: [{id: shop, keys: [{id: shop, secret: shop-$, server: true}]}]
channels:
  - {name: a, methods: [card], currencies: [USD], http: {url: %[3]q}}
  - {name: b, methods: [card], currencies: [USD], http: {url: %[3]q}}
`, at[0], at[1], channel.URL))+more)
	gateway := startLineage(t, dir, "edge.state/gateway.pid", "gateway", "--config", "edge.yaml")
	charge := func(via *http.Client, key string) http.Header {
		r := signed(t, client.New("http://"+at[0], "shop", secret("shop")), "POST /v1/charges", key, "{}")
		for name, value := range map[string]string{"X-Payment-Method": "card", "X-Payment-Amount": "5", "X-Payment-Currency": "USD"} {
			r.Header.Set(name, value)
		}
		response := fetch(r, via)
		equal(t, "a charge", response.Status, http.StatusOK)
		return response.Header
	}
	old, alsoOld, fresh := ownConnection(t), ownConnection(t), ownConnection(t)
	charge(old, rand.Text())
	charge(alsoOld, rand.Text())
	var busy sync.WaitGroup
	var over atomic.Bool
	defer busy.Wait()
	defer over.Store(true)
	for range 4 { // These have both processes writing the book at once.
		via := ownConnection(t)
		busy.Go(func() {
			for i := 0; i < 10_000 && !over.Load(); i++ {
				charge(via, rand.Text())
			}
		})
	}
	gateway.upgrade(upgraded)
	for key, via := range map[string][2]*http.Client{"old first": {old, fresh}, "new first": {fresh, alsoOld}} {
		first, again := charge(via[0], key), charge(via[1], key)
		equal(t, key, again.Get("X-Channel")+", "+again.Get("X-Channel-Reason"), first.Get("X-Channel")+", a repeat")
	}
}
