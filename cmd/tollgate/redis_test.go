package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

const sharingConfig = `
gateway:
  listen: $gateway
  refuse_without_redis: false
  routes:
    - {path: /plain/}
    - {path: /keyed/, idempotent: true}
    - {path: /open/, auth: none}
    - {path: /limited/, limits: {per_user: 1/h burst 4 shared}}
    - {path: /charges/, channels: [alpha, beta]}
    - {path: /keyed-charges/, channels: [alpha, beta], idempotent: true}
    - {path: /paced/, channels: [slow]}
admin:
  listen: $admin
  operators: [{name: ada, role: admin, token: admin-$stem}]
merchants: [{id: shop, keys: [{id: shop, secret: shop-$stem, server: true}]}]
redis: {addresses: ["$redis"], timeout: 5s}
cells: [{name: cell-0, instances: ["$service"]}]
channels:
  - {name: alpha, methods: [card], currencies: [USD], http: {url: "$service"}}
  - {name: beta, methods: [card], currencies: [USD], http: {url: "$service"}}
  - {name: slow, methods: [card], currencies: [USD], limits: {rate: 1/h burst 3 shared}, http: {url: "$service"}}
routing: {splits: [{channel: alpha, share: 100%}]}
drain: {delay: 0s}
`

// A peer is one of the gateways that share a Redis, in front of one service.
type peer struct {
	*process
	dir, address, admin string
	shop                *client.Client
}

func startPeers(t *testing.T, r *testkit.Redis) (a, b *peer) {
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(service.Close)
	startOne := func() *peer {
		at := must(throwaway.Addresses(2))
		p := &peer{dir: t.TempDir(), address: at[0], admin: at[1], shop: client.New("http://"+at[0], "shop", secret("shop"))}
		values := map[string]string{"gateway": at[0], "admin": at[1], "stem": stem, "redis": r.Addresses[0], "service": service.URL}
		write(t, p.dir+"/tollgate.yaml", os.Expand(sharingConfig, func(name string) string { return values[name] }))
		p.process = start(t, p.dir, `part="admin listener"`, "gateway", "--config", "tollgate.yaml")
		return p
	}
	return startOne(), startOne()
}

// send sends a request's very bytes to this gateway, and returns the answer's summary and channel.
func (p *peer) send(request *http.Request) string {
	request = request.Clone(request.Context())
	request.URL.Host, request.Body = p.address, must(request.GetBody())
	response := fetch(request, plainHTTP)
	return strings.TrimSpace(summary(response) + " " + response.Header.Get("X-Channel"))
}

func (p *peer) request(user, path, key string) *http.Request {
	request := signed(p.t, p.shop.As(user, ""), "POST "+path, key, "{}")
	for _, header := range charging(5, "USD") {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	return request
}

func (p *peer) post(path, key string) string { return p.send(p.request("ann", path, key)) }

func TestGatewaysShareNoncesAndLimits(t *testing.T) {
	t.Parallel()
	a, b := startPeers(t, testkit.OneRedis(t))
	request := a.request("ann", "/limited/", "")
	equal(t, "a request", a.send(request), "200")
	equal(t, "its replay", b.send(request), "409 replayed_nonce")
	equal(t, "the rest of the limit", b.post("/limited/", "")+a.post("/limited/", "")+b.post("/limited/", ""), "200200200")
	equal(t, "past the limit", a.post("/limited/", ""), "429 rate_limited")
	equal(t, "another user", a.send(a.request("bob", "/limited/", "")), "200")
	for i, p := range []*peer{a, a, b} {
		equal(t, "within the channel's rate", p.post("/paced/", fmt.Sprint(i)), "200 slow")
	}
	equal(t, "past the channel's rate", b.post("/paced/", "more"), "503 overloaded")
}

func TestGatewaysOutliveRedis(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	a, b := startPeers(t, r)
	before := a.request("ann", "/plain/", "")
	equal(t, "before the outage", a.send(before), "200")
	equal(t, "a charge", a.post("/charges/", "first"), "200 alpha")
	execute(t, 0, a.dir, nil, self, "admin", "drain", "alpha", "--reason", "failing", "--for", "1h", "--config", "tollgate.yaml")
	drained := func(p *peer) func() bool {
		return func() bool { return p.post("/charges/", rand.Text()) == "200 beta" }
	}
	testkit.Eventually(t, "the other gateway has the drain", drained(b))

	r.Servers[0].Kill()
	during := a.request("ann", "/keyed/", "key")
	equal(t, "an idempotent route", a.send(during), "200")
	equal(t, "its replay to the same gateway", a.send(during), "409 replayed_nonce")
	equal(t, "an idempotent route, with no key", a.post("/keyed/", ""), "503 unavailable")
	equal(t, "any other signed route", a.post("/plain/", "key"), "503 unavailable")
	equal(t, "a retry of a charge", b.post("/charges/", "first"), "503 unavailable")
	equal(t, "a route with no nonce", a.post("/open/", ""), "200")
	a.await("Redis is down")
	contains(t, get(a.admin, "/metrics"), "tollgate_redis_up 0", "tollgate_redis_outages_total 1")

	write(t, a.dir+"/tollgate.yaml", strings.Replace(string(must(os.ReadFile(a.dir+"/tollgate.yaml"))), "redis: false", "redis: true", 1))
	a.await("config reloaded")
	equal(t, "when refusing everything", a.post("/open/", "")+", "+a.post("/keyed/", "key"), "503 unavailable, 503 unavailable")
	contains(t, get(a.admin, "/readyz"), "refuse everything")

	if err := r.Servers[0].Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "one gateway charges again", drained(a))
	testkit.Eventually(t, "the other does", drained(b))
	testkit.Eventually(t, "Redis has the outage's nonce and the drain", func() bool {
		return must(r.Servers[0].Ask("exists", "tollgate:nonce:shop:"+during.Header.Get("X-Nonce"), "tollgate:controls")) == "2"
	})
	equal(t, "a replay from before the outage", b.send(before), "503 unavailable")
	equal(t, "a replay from during it", b.send(during), "409 replayed_nonce")
	equal(t, "the retry", b.post("/charges/", "first"), "200 alpha")
	for key := range strings.Lines(must(r.Servers[0].Ask("keys", "*"))) {
		if must(r.Servers[0].Ask("ttl", strings.TrimSpace(key))) == "-1" {
			t.Errorf("%s never expires", key)
		}
	}
}

func TestAChargeIsNotReplayedAsAFollowUpAtAnotherChannel(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	a, b := startPeers(t, r)
	charge := a.request("ann", "/keyed-charges/", "key")
	equal(t, "a charge", a.send(charge), "200 alpha")
	r.Servers[0].Kill()
	equal(t, "its retry", a.post("/keyed-charges/", "key"), "200 alpha")
	for _, name := range []string{"Method", "Amount", "Currency"} {
		charge.Header.Del("X-Payment-" + name)
	}
	charge.Header.Set("X-Channel", "beta")
	equal(t, "its replay, with the unsigned headers changed", b.send(charge), "503 unavailable")
	query := signed(t, b.shop.As("ann", ""), "GET /keyed-charges/1", "", "")
	query.Header.Set("X-Channel", "alpha")
	equal(t, "a query", summary(fetch(query, plainHTTP)), "200")
}

const sharingCellConfig = `
gateway: {listen: "$gateway", routes: [{path: /v1/}]}
admin: {listen: "127.0.0.1:0"}
merchants: [{id: shop, keys: [{id: shop, secret: shop-$stem, server: true, scopes: [payments:write]}]}]
redis: {addresses: ["$redis"], timeout: 5s}
link: {secret: link-$stem}
encryption: {master_keys: [master-$stem]}
audit: {signing_key: audit-$stem}
cells: [{name: cell-0, instances: ["link://127.0.0.1:0"], database: cell-0.db}]
channels:
  - {name: sim, methods: [card], currencies: [USD], limits: {rate: 1/h burst 4 shared}, generic: {url: "http://127.0.0.1:0/sim", secret: sim-$stem}}
simulator: {listen: "127.0.0.1:0", secret: sim-$stem}
drain: {delay: 0s}
`

func TestCellsShareAChannelsRateAndOutliveRedis(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	var shops []*client.Client
	for _, address := range must(throwaway.Addresses(2)) {
		dir := t.TempDir()
		write(t, dir+"/tollgate.yaml", strings.NewReplacer("$gateway", address, "$stem", stem, "$redis", r.Addresses[0]).Replace(sharingCellConfig))
		start(t, dir, `part="admin listener"`, "up", "--dir", dir)
		shops = append(shops, client.New("http://"+address, "shop", secret("shop")).As("ann", ""))
	}
	succeeded := func(shop *client.Client, tries int) (count int) {
		for range tries {
			if summary(fetch(signed(t, shop, "POST /v1/payments", rand.Text(), asJSON(order("card", ""))), plainHTTP)) == "201 succeeded" {
				count++
			}
		}
		return count
	}
	equal(t, "payments at the first cell", succeeded(shops[0], 4), 4)
	equal(t, "payments at the second", succeeded(shops[1], 2), 0)
	r.Servers[0].Kill()
	testkit.Eventually(t, "the second pays from its own part", func() bool { return succeeded(shops[1], 1) == 1 })
}

func TestSharingNeedsRedis(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := strings.NewReplacer("$gateway", "127.0.0.1:1", "$admin", "127.0.0.1:2", "$service", "http://127.0.0.1:3", "$stem", stem, "\nredis:", "\n#").Replace(sharingConfig)
	write(t, dir+"/tollgate.yaml", config)
	output := execute(t, 1, dir, nil, self, "check", "--config", "tollgate.yaml")
	equal(t, "the mistakes in:\n"+output, strings.Count(output, "this needs a redis section"), 2)
}
