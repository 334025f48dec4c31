package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/throwaway"
)

const sidecarConfig = `
gateway:
  listen: $gateway
  routes: [{path: /v1/, channels: [alpha, beta]}]
admin:
  listen: $admin
  operators: [{name: ada, role: admin, token: admin-$stem}]
tokens: {keys: [{alg: HS256, secret: jwt-$stem}]}
merchants: [{id: shop, keys: [{id: shop, secret: shop-$stem, server: true}, {id: app, secret: app-$stem}]}]
channels:
  - name: alpha
    methods: [card]
    currencies: [USD, EUR]
    daily_cap: {EUR: 100}
    breaker: {min_calls: 12, open_for: 1h}
    http: {url: "$alpha", declines: {statuses: [200], body_contains: [no_funds]}, refusals: {statuses: [429]}}
  - {name: beta, methods: [card], currencies: [USD, EUR], http: {url: "$beta"}}
routing: {splits: [{channel: alpha, share: 100%}]}
drain: {delay: 0s}
`

// A sidecar is a gateway with no cells, in front of two services. Alpha does what the body says.
type sidecar struct {
	t       *testing.T
	dir     string
	shop    *client.Client
	gateway *process

	mu   sync.Mutex
	seen map[string]string // By key, each service that got it.
}

func newSidecar(t *testing.T) *sidecar {
	at := must(throwaway.Addresses(2))
	s := &sidecar{t: t, dir: t.TempDir(), shop: client.New("http://"+at[0], "shop", secret("shop")).As("ann", ""), seen: map[string]string{}}
	values := map[string]string{"gateway": at[0], "admin": at[1], "stem": stem}
	for _, name := range []string{"alpha", "beta"} {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			s.seen[r.Header.Get("Idempotency-Key")] += name + " "
			s.mu.Unlock()
			switch body := string(must(io.ReadAll(r.Body))); {
			case name == "beta":
			case body == "crash":
				panic(http.ErrAbortHandler)
			case body == "no_funds":
				fmt.Fprint(w, body)
			case body != "":
				w.WriteHeader(parse[int](t, body))
			}
		}))
		t.Cleanup(service.Close)
		values[name] = service.URL
	}
	write(t, s.dir+"/tollgate.yaml", os.Expand(sidecarConfig, func(name string) string { return values[name] }))
	s.restart()
	return s
}

func (s *sidecar) restart() {
	if s.gateway != nil {
		s.gateway.kill()
	}
	s.gateway = start(s.t, s.dir, `part="admin listener"`, "gateway", "--config", "tollgate.yaml")
}

// send checks the answer's summary and channel, then which services have had the key.
func (s *sidecar) send(key, body, want, wantSeen string, headers ...string) {
	s.t.Helper()
	request := signed(s.t, s.shop, "POST /v1/charges", key, body)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response := fetch(request, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}})
	equal(s.t, "the answer to "+key, strings.TrimSpace(summary(response)+" "+response.Header.Get("X-Channel")), want)
	s.mu.Lock()
	defer s.mu.Unlock()
	equal(s.t, "who got "+key, strings.TrimSpace(s.seen[key]), wantSeen)
}

func charging(amount int, currency string, more ...string) []string {
	return append(more, "X-Payment-Method: card", fmt.Sprint("X-Payment-Amount: ", amount), "X-Payment-Currency: "+currency)
}

func TestAnAppCannotCallAChannelUnlessTheRouteSaysSo(t *testing.T) {
	t.Parallel()
	s := newSidecar(t)
	config := must(app.Load(s.dir + "/tollgate.yaml"))
	s.shop = client.New(config.Credentials().URL, "app", secret("app")).As("ann", must(config.MintToken("ann")))
	s.send("refund", "", "403 forbidden", "", "X-Channel: alpha")

	write(t, s.dir+"/tollgate.yaml", strings.Replace(readText(s.dir+"/tollgate.yaml"), "path: /v1/,", "path: /v1/, auth: signed,", 1))
	s.restart()
	s.send("refund", "", "200 alpha", "alpha", "X-Channel: alpha")
}

func TestSidecarNeverChargesAtTwoChannels(t *testing.T) {
	t.Parallel()
	s, usd := newSidecar(t), charging(5, "USD")
	s.send("paid", "", "200 alpha", "alpha", usd...)
	s.send("refused", "429", "200 beta", "alpha beta", usd...)
	s.send("refused", "", "200 beta", "alpha beta beta", usd...)
	s.send("failed", "500", "500 alpha", "alpha", usd...)
	s.send("lost", "crash", "502 outcome_unknown alpha", "alpha", usd...)

	execute(t, 0, s.dir, nil, self, "admin", "drain", "alpha", "--reason", "failing", "--for", "1h", "--config", "tollgate.yaml")
	s.restart()
	s.send("new", "", "200 beta", "beta", usd...)
	s.send("lost", "", "200 alpha", "alpha alpha", usd...)
	s.send("lost", "429", "429 alpha", "alpha alpha alpha", usd...)
	s.send("lost", "", "422 idempotency_key_reused", "alpha alpha alpha", charging(5, "USD", "X-Channel: beta")...)
	s.send("refund", "", "200 alpha", "alpha", "X-Channel: alpha")
	s.send("pinned", "", "422 no_channel", "", charging(5, "USD", "X-Channel: alpha")...)

	s.send("", "", "400 idempotency_key_required", "", usd...)
	s.send("bare", "", "400 invalid_request", "")
	s.send("no amount", "", "400 invalid_request", "", "X-Channel: beta", "X-Payment-Method: card", "X-Payment-Currency: USD")
	s.send("nowhere", "", "400 invalid_request", "", "X-Channel: gamma")
	s.send("yen", "", "422 no_channel", "", charging(5, "JPY")...)
}

func TestSidecarCountsAMistakeOnlyIfItIsSentAgain(t *testing.T) {
	t.Parallel()
	s := newSidecar(t)
	s.send("first", "400", "400 alpha", "alpha", charging(90, "EUR")...)
	s.send("second", "401", "401 alpha", "alpha", charging(90, "EUR")...)
	s.send("first", "", "200 alpha", "alpha alpha", charging(90, "EUR")...)
	s.send("first", "", "200 alpha", "alpha alpha alpha", charging(90, "EUR")...)
	s.send("second", "", "422 no_channel", "alpha", charging(90, "EUR")...)
	s.send("over the cap", "", "200 beta", "beta", charging(11, "EUR")...)
	s.send("within it", "", "200 alpha", "alpha", charging(10, "EUR")...)
}

func TestSidecarCapsAndBreaks(t *testing.T) {
	t.Parallel()
	s := newSidecar(t)
	s.send("declined", "no_funds", "200 alpha", "alpha", charging(90, "EUR")...)
	s.send("unknown", "crash", "502 outcome_unknown alpha", "alpha", charging(90, "EUR")...)
	s.restart()
	s.send("over the cap", "", "200 beta", "beta", charging(11, "EUR")...)
	s.send("within it", "", "200 alpha", "alpha", charging(10, "EUR")...)

	s.restart() // With a new breaker.
	for i := range 30 {
		s.send(fmt.Sprint("the caller's mistake ", i), "400", "400 alpha", "alpha", charging(5, "USD")...)
	}
	s.send("a decline", "no_funds", "200 alpha", "alpha", charging(5, "USD")...)
	for i := range 11 {
		s.send(fmt.Sprint("failure ", i), "500", "500 alpha", "alpha", charging(5, "USD")...)
	}
	s.send("after it opens", "", "200 beta", "beta", charging(5, "USD")...)
	s.send("a query", "", "200 alpha", "alpha", "X-Channel: alpha")
}
