package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"tollgate/bench"
	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/throwaway"
)

const (
	shadowKey    = "{id: test, secret: test-$, shadow: true, server: true, scopes: [payments:write, payments:read, refunds:write, accounts:read]}"
	shadowConfig = `shadow: true
gateway: {listen: "127.0.0.1:0", max_nonces: 100000, routes: [{path: /v1/}]}
admin: {listen: "127.0.0.1:0", operators: [{name: ada, role: admin, token: admin-$}]}
merchants: [{id: shop, keys: [` + shadowKey + `]}]
link: {secret: dark-$}
encryption: {master_keys: [master-$]}
audit: {signing_key: audit-$}
channels: [{name: sim, methods: [card], currencies: [USD], generic: {url: "http://127.0.0.1:0/sim", secret: sim-$}}]
simulator: {listen: "127.0.0.1:0", secret: sim-$}
drain: {delay: 0s}
cells: [{name: shadow-0, instances: ["link://%s"], database: 0.db}, {name: shadow-1, instances: ["link://%s"], database: 1.db}]
`
)

func withSecrets(text string) string { return strings.ReplaceAll(text, "$", stem) }

// upShadow starts a shadow deployment of two cells.
func upShadow(t *testing.T) (dir string, at app.Addresses) {
	dir, cells := t.TempDir(), must(throwaway.Addresses(2))
	write(t, filepath.Join(dir, "tollgate.yaml"), withSecrets(fmt.Sprintf(shadowConfig, cells[0], cells[1])))
	start(t, dir, "--user alice", "up", "--dir", ".")
	return dir, parse[app.Addresses](t, must(os.ReadFile(filepath.Join(dir, "addresses.json"))))
}

// withShadow returns the site's config with a shadow key, and where its requests go.
func (s *site) withShadow(at app.Addresses) string {
	section := fmt.Sprintf(`  shadow: {link_secret: dark-$, cells: [{name: shadow-0, instances: ["link://%s"]}, {name: shadow-1, instances: ["link://%s"]}]}`,
		at.Cells["shadow-0"], at.Cells["shadow-1"])
	return withSecrets(strings.NewReplacer("  routes:\n", section+"\n  routes:\n", "      - {id: app,", "      - "+shadowKey+"\n      - {id: app,").Replace(s.config))
}

func TestShadowLoadLeavesNoTraceInTheLiveDeployment(t *testing.T) {
	t.Parallel()
	s, live := upSite(t)
	dir, shadow := upShadow(t)
	write(t, s.path("tollgate.yaml"), strings.NewReplacer(
		"    - {path: /v1/scarce/", "    - {path: /v1/direct/, channels: [acquirer]}\n    - {path: /v1/scarce/",
		"channels:\n", "channels:\n  - {name: acquirer, methods: [card], currencies: [USD], http: {url: "+neverCalled(t)+"}}\n",
	).Replace(s.withShadow(shadow)))
	live.await("config reloaded")

	var paid int64
	send := func() {
		report := parse[bench.Report](t, s.run(0, "bench", "load", "--shadow", "--mix", "--requests", "40", "--connections", "8", "--max-error-rate", "0", "--json"))
		paid += report.Kinds["pay"].Requests
	}
	send()
	// Shadow cells move partitions like any, and the live gateway follows.
	path := filepath.Join(dir, "tollgate.yaml")
	write(t, path, strings.Replace(string(must(os.ReadFile(path))), "{name: shadow-0,", "{name: shadow-0, weight: 0,", 1))
	execute(t, 0, dir, nil, self, "cells", "rebalance", "--dir", ".")
	send()
	contains(t, execute(t, 0, dir, nil, self, "verify", "--dir", "."), fmt.Sprintf(": %d payments", paid), "The books are sound")

	direct := signed(t, s.client("test", "alice", ""), "POST /v1/direct/charges", "key", "{}")
	for name, value := range map[string]string{"X-Pressure-Mark": "true", "X-Payment-Method": "card", "X-Payment-Amount": "5", "X-Payment-Currency": "USD"} {
		direct.Header.Set(name, value)
	}
	direct.URL.Host = s.at.Load().Gateway
	contains(t, string(fetch(direct, plainHTTP).Body), "takes no shadow traffic")

	s.settle(nil)
	contains(t, s.run(0, "verify"), ": 0 payments")
	pay(t, s.as("alice"), order("card", ""), client.Succeeded)
}

func TestLoadThatMayBeRealMustBeAskedFor(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	load := func(exitCode int, env []string, more ...string) string {
		return execute(t, exitCode, s.dir, env, self, append([]string{"bench", "load", "--requests", "2", "--max-error-rate", "0"}, more...)...)
	}
	acquirer := "channels:\n  - {name: acquirer, methods: [card], currencies: [USD], generic: {url: " + neverCalled(t) + ", secret: real-$}}\n"
	write(t, s.path("real.yaml"), withSecrets(strings.Replace(s.config, "channels:\n", acquirer, 1)))
	contains(t, load(2, nil, "--config", "real.yaml"), "give --live")

	known := must(app.LoadDir(s.dir)).Credentials()
	env := []string{"TOLLGATE_URL=" + known.URL, "TOLLGATE_KEY_ID=" + known.KeyID, "TOLLGATE_SECRET=" + known.Secret}
	contains(t, load(2, env), "give --live")
	contains(t, s.run(0, "verify"), ": 0 payments")
	load(0, env, "--live")
	load(0, nil, "--dir", ".")
	contains(t, s.run(0, "verify"), ": 4 payments")
}

func neverCalled(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a real channel was called") }))
	t.Cleanup(server.Close)
	return fmt.Sprintf("%q", server.URL)
}

func TestAShadowDeploymentHasNoWayOut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := fmt.Sprintf(shadowConfig, "127.0.0.1:0", "127.0.0.1:0")
	for want, edit := range map[string][2]string{
		"only simulated channels":      {"http://127.0.0.1:0/sim", "https://acquirer.example/sim"},
		"under this file's simulator":  {`generic: {url: "http://127.0.0.1:0/sim", secret: sim-$}`, `http: {url: "http://127.0.0.1:0"}`},
		"sends no webhooks":            {"{id: shop,", `{id: shop, webhooks: [{name: main, url: "https://shop.example/", secrets: [whsec_` + webhookSecret + `]}],`},
		"callbacks at its own gateway": {"drain:", "payments: {public_url: \"https://pay.example\"}\ndrain:"},
		"calls no outside scorer":      {"drain:", "risk: {scorer: {url: \"https://fraud.example\", token: fraud-$}}\ndrain:"},
		"takes no live key":            {"shadow: true, ", ""},
		"begin with shadow-":           {"name: shadow-0", "name: cell-0"},
		"needs gateway.shadow":         {"shadow: true\n", ""},
	} {
		write(t, filepath.Join(dir, "edited.yaml"), withSecrets(strings.Replace(config, edit[0], edit[1], 1)))
		if _, err := app.Load(filepath.Join(dir, "edited.yaml")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	s, live := upSite(t)
	live.stop()
	write(t, filepath.Join(dir, "tollgate.yaml"), withSecrets(strings.Replace(config, "0.db", s.path("cell-0.db"), 1)))
	contains(t, execute(t, 1, dir, nil, self, "up", "--dir", "."), `holds the books of the cell "cell-0"`)
}

func TestCompareTellsWhenBooksDiffer(t *testing.T) {
	t.Parallel()
	dir, first := upShadow(t)
	_, same := upShadow(t)
	compare := func(exitCode int, other string, more ...string) string {
		return execute(t, exitCode, dir, nil, self, append([]string{"bench", "load", "--dir", ".", "--shadow", "--requests", "24", "--shares", "50/25/25", "--connections", "8", "--compare", other}, more...)...)
	}
	contains(t, compare(0, "http://"+same.Gateway, "--html", "report.html"), "The books agree")
	contains(t, string(must(os.ReadFile(filepath.Join(dir, "report.html")))), "The books agree", "<svg")
	contains(t, compare(1, "http://"+first.Gateway), "books of their own")

	// A version that acknowledges one refund without making it shows no failed request.
	var lost atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse("http://" + same.Gateway)))
	faulty := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/refunds") || lost.Swap(true) {
			proxy.ServeHTTP(w, r)
		}
	}))
	defer faulty.Close()
	contains(t, compare(1, faulty.URL), "The books differ in 2 of", "the merchant's balance", "refund succeeded")
}
