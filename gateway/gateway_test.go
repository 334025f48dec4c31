package gateway_test

import (
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

const withTLS = ", tls: {cert_file: cert.pem, key_file: cert.pem}"

func TestReloadKeepsLiveState(t *testing.T) {
	const rest = ", limits: {per_user: 2/h}" + touchyBreaker
	r, s := start(t, "http", "routes: [{path: /v1/}, {path: /old}]"+rest)
	s.answerWith(500)
	raw := r.sign(call{user: "bob"})
	r.expectRaw(t, "500", raw)
	r.expect(t, "500", call{})
	r.expect(t, unavailable, call{})
	cached := r.metric("tollgate_cached_tokens")

	r.reload("routes: [{path: /new}, {path: /v1/}]" + rest)
	equal(t, "cached tokens", r.metric("tollgate_cached_tokens"), cached)
	equal(t, "count of a kept route", r.metric(`tollgate_requests_total{route="/v1/",status="5xx"}`), "3")
	equal(t, "series of a removed route", strings.Contains(r.metrics(), "/old"), false)
	r.expectRaw(t, replayed, raw)
	r.expect(t, rateLimited, call{})
	r.expect(t, unavailable, call{user: "carol", target: "/new"})
	r.expect(t, "404 not_found", call{target: "/old"})

	r.cells = cell("cell-0", "", r.service("http"))
	r.reload(oneRoute)
	r.expect(t, "200", call{})
	equal(t, "series of a removed instance", strings.Contains(r.metrics(), s.url()+`"`), false)
}

func TestReloadWithdrawsKeysWhollyOrNotAtAll(t *testing.T) {
	r, _ := start(t, "http", oneRoute)
	alice := call{token: tokenOf("shop", "alice", "read")}
	r.expect(t, "200", alice)
	r.callers = strings.NewReplacer("jwt-shop", "jwt-new", "secret: server", "secret: new").Replace(callers)
	if err := r.Apply(must(r.load(oneRoute + withTLS))); err == nil {
		t.Error("TLS was turned on without a restart")
	}
	r.expect(t, "200", alice)
	r.reload(oneRoute)
	r.expect(t, invalidToken, alice)
	r.expect(t, invalidSignature, call{key: "server", token: "-"})
}

func TestReloadsUnderLoadFailNoRequest(t *testing.T) {
	onEach(t, []string{"http", "link"}, func(t *testing.T, scheme string) {
		r, _ := start(t, scheme, oneRoute)
		var callers sync.WaitGroup
		reloaded := make(chan struct{}, 100)
		for range 4 {
			callers.Go(func() {
				for range reloaded {
					r.expect(t, "200", call{})
				}
			})
		}
		for i := range 20 {
			r.reload(oneRoute + []string{"", ", upstream: {idle_timeout: 3s}"}[i%2])
			for range 5 {
				reloaded <- struct{}{}
			}
		}
		close(reloaded)
		callers.Wait()
	})
}

func TestListenerTakesARenewedCertificate(t *testing.T) {
	r, _ := start(t, "http", oneRoute+withTLS)
	equal(t, "plain HTTP is served", r.send(r.sign(call{})).outcome == "200", false)
	r.secure = true
	r.expect(t, "200", call{})
	r.roots = must(throwaway.Certificate(filepath.Join(r.dir, "cert.pem")))
	r.reload(oneRoute + withTLS)
	r.expect(t, "200", call{})
}

func TestDrainFinishesWhatHasBegun(t *testing.T) {
	r, s := start(t, "link", oneRoute)
	equal(t, "closes before the drain", r.expect(t, "200", call{}).closes, false)
	r.Drain()
	equal(t, "closes during the drain", r.expect(t, "200", call{}).closes, true)

	arrived, release := make(chan struct{}), make(chan struct{})
	s.handle(func(http.ResponseWriter, *http.Request) { close(arrived); <-release })
	var work sync.WaitGroup
	work.Go(func() { r.expect(t, "200", call{}) })
	<-arrived
	work.Go(func() {
		equal(t, "shutdown", r.Shutdown(t.Context()), nil)
		equal(t, "requests answered by then", r.metric(`tollgate_requests_total{route="/v1/",status="2xx"}`), "3")
	})
	testkit.Eventually(t, "the listener closes", func() bool {
		conn, err := net.Dial("tcp", r.address)
		return err != nil || conn.Close() != nil
	})
	close(release)
	work.Wait()
}

func TestConfigMistakes(t *testing.T) {
	r := newRig(t)
	r.cells = `{name: a, instances: ["http://127.0.0.1:1"]}`
	for section, want := range map[string]string{
		"routes: []":                                          "list at least one route",
		"routes: [{path: /v1/*}]":                             "no wildcard",
		"routes: [{path: /v1/../a}]":                          "plain prefix",
		"routes: [{path: /v1/}, {path: /V1}]":                 "same path",
		"routes: [{path: /, methods: [FETCH]}]":               "use one of",
		"routes: [{path: /, auth: off}]":                      "signed, server, token and none",
		"routes: [{path: /, auth: none, scopes: [a]}]":        "knows no caller",
		"routes: [{path: /, scopes: [a b]}]":                  "an item of its own",
		"routes: [{path: /, request_headers: [x-user-id]}]":   "the gateway sets",
		"routes: [{path: /}], tiers: {silver: 1/s}":           `no tier "gold"`,
		"routes: [{path: /}], trusted_proxies: [example.com]": "an address or a range",
	} {
		if _, err := r.load(section); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
	r.callers = strings.Replace(callers, "secret: next", "secret: app", 1)
	if _, err := r.load(oneRoute); err == nil || !strings.Contains(err.Error(), "another key has this secret") {
		t.Errorf("two keys with one secret: got %v", err)
	}
}
