package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/gorillamux"
	"github.com/go-json-experiment/json"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"tollgate/channels/sim"
	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/testkit"
)

// The method quick gives up on its channel soon, so that what is left unknown is settled soon.
const siteConfig = `
gateway:
  listen: $gateway
  access_log: 1
  routes:
    - {path: /v1/, limits: {per_user: 100000/s}}
    - {path: /v1/scarce/, limits: {per_user: 1/h burst 2}}
admin:
  listen: $admin
  operators:
    - {name: vera, role: viewer, token: viewer-$stem}
    - {name: otto, role: operator, token: operator-$stem}
    - {name: fiona, role: finance, token: finance-$stem}
    - {name: rita, role: viewer, may_reveal: true, token: revealer-$stem}
    - {name: ada, role: admin, token: admin-$stem}
tokens:
  keys:
    - {kid: theirs, alg: HS256, secret: theirs-$stem, merchants: [other]}
    - {kid: ours, alg: HS256, secret: ours-$stem, merchants: [shop]}
merchants:
  - id: shop
    keys:
      - {id: shop, secret: shop-$stem, server: true, scopes: $scopes}
      - {id: app, secret: app-$stem, scopes: [payments:write, payments:read]}
    webhooks:
      - {name: main, url: "$receiver/hook-$stem", secrets: ["whsec_$webhook"], timeout: 3s}
  - id: other
    keys:
      - {id: other, secret: other-$stem, server: true, scopes: $scopes}
link: {secret: link-$stem}
encryption: {master_keys: [master-$stem]}
audit: {signing_key: audit-$stem}
channels:
  - {name: sim-a, methods: [card], currencies: [USD, EUR], fee: {rate: 2%}, generic: {url: "http://$simulator/sim-a", secret: sim-$stem}}
  - {name: sim-b, methods: [card], currencies: [USD], fee: {rate: 3%}, generic: {url: "http://$simulator/sim-b", secret: sim-$stem}}
  - {name: sim-q, methods: [quick], currencies: [USD], timeouts: {pay: {total: 1s}, query: {total: 2s}}, generic: {url: "http://$simulator/sim-q", secret: sim-$stem}}
routing: {splits: [{channel: sim-a, share: 100%}]} # Or a probe would now and then change a fee.
simulator: {listen: "$simulator", secret: sim-$stem}
drain: {delay: 0s}
cells:
`

var (
	reference = sync.OnceValue(func() *openapi3.T { return must(openapi3.NewLoader().LoadFromFile("../../docs/openapi.yaml")) })
	plainHTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
)

// A site is a folder with a config, and the merchant shop's webhook receiver.
type site struct {
	t        *testing.T
	dir      string
	config   string
	at       atomic.Pointer[app.Addresses]
	http     *http.Client // Sends to wherever the gateway now is, and checks every answer against the reference.
	received sync.Map     // The ids of the events that have arrived, well signed.
}

func newSite(t *testing.T, at app.Addresses, cells string) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.at.Store(&at)
	routes := must(gorillamux.NewRouter(reference()))
	s.http = &http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		request = request.Clone(request.Context())
		request.URL.Host = s.at.Load().Gateway
		response, err := plainHTTP.Transport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil {
			return nil, err
		}
		response.Body = io.NopCloser(bytes.NewReader(body))
		route, _, err := routes.FindRoute(request)
		if err != nil && response.StatusCode >= http.StatusBadRequest { // Any route describes a refusal.
			route, _, err = routes.FindRoute(httptest.NewRequest(http.MethodGet, "/v1/balances", nil))
		}
		if err == nil {
			err = openapi3filter.ValidateResponse(request.Context(), &openapi3filter.ResponseValidationInput{
				RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
				Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(body)),
				Options: &openapi3filter.Options{IncludeResponseStatus: true},
			})
		}
		if err != nil {
			t.Errorf("%s %s: the answer breaks the reference: %v\n%s", request.Method, request.URL.Path, err, body)
		}
		return response, nil
	})}
	receiver := httptest.NewServer(http.HandlerFunc(s.receive))
	t.Cleanup(receiver.Close)
	values := map[string]string{
		"gateway": at.Gateway, "admin": at.Admin, "simulator": at.Simulator, "receiver": receiver.URL, "stem": stem, "webhook": webhookSecret,
		"scopes": "[payments:write, payments:read, refunds:write, accounts:write, accounts:read, holds:write, events:read]",
	}
	s.config = os.Expand(siteConfig, func(name string) string { return values[name] }) + cells
	write(t, s.path("tollgate.yaml"), s.config)
	return s
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (s *site) receive(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil { // Its sender was killed.
		return
	}
	var event map[string]any
	err = errors.Join(must(webhooks.NewWebhook("whsec_"+webhookSecret)).Verify(body, r.Header), json.Unmarshal(body, &event))
	if err = cmp.Or(err, reference().Components.Schemas["Event"].Value.VisitJSON(event)); err != nil || event["id"] != r.Header.Get("Webhook-Id") {
		s.t.Errorf("a bad webhook: %v\n%s", err, body)
	}
	s.received.Store(event["id"], true)
}

// upSite returns a site that up serves.
func upSite(t *testing.T) (*site, *process) {
	const free = "127.0.0.1:0"
	s := newSite(t, app.Addresses{Gateway: free, Admin: free, Simulator: free}, `  - {name: cell-0, instances: ["link://127.0.0.1:0"], database: cell-0.db}`+"\n")
	return s, s.up()
}

func (s *site) up() *process {
	s.t.Helper()
	p := start(s.t, s.dir, "--user alice", "up", "--dir", ".")
	s.at.Store(new(parse[app.Addresses](s.t, must(os.ReadFile(s.path("addresses.json"))))))
	return p
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// run runs a command on the site's folder.
func (s *site) run(exitCode int, args ...string) string {
	s.t.Helper()
	return execute(s.t, exitCode, s.dir, nil, self, append(args, "--dir", ".")...)
}

// client signs with one of the config's keys.
func (s *site) client(keyID, user, token string) *client.Client {
	c := client.New("http://gateway", keyID, secret(keyID))
	if user != "" {
		c = c.As(user, token)
	}
	c.HTTP = s.http
	return c
}

func (s *site) as(user string) *client.Client { return s.client("shop", user, "") }

func fetch(request *http.Request, via *http.Client) *client.Response {
	response, err := via.Do(request)
	if err != nil {
		return &client.Response{Body: []byte(err.Error())} // Whose status no test wants.
	}
	defer response.Body.Close()
	return &client.Response{Status: response.StatusCode, Header: response.Header, Body: must(io.ReadAll(response.Body))}
}

func get(address, path string) string {
	return string(fetch(must(http.NewRequest(http.MethodGet, "http://"+address+path, nil)), plainHTTP).Body)
}

// summary is an answer's status, then its error's code or its object's status, then whether it is a replay.
func summary(response *client.Response) string {
	var body map[string]any
	_ = json.Unmarshal(response.Body, &body) // What is not JSON has neither.
	text := fmt.Sprint(response.Status)
	if word, isText := cmp.Or(body["code"], body["status"]).(string); isText {
		text += " " + word
	}
	if response.Header.Get("Idempotent-Replayed") == "true" {
		text += " replayed"
	}
	return text
}

// signed returns a request for a line like "GET /v1/balances".
func signed(t *testing.T, c *client.Client, line, key, body string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	return must(c.NewRequest(t.Context(), method, path, key, []byte(body)))
}

// expect sends a call once, and checks the answer's summary.
func expect(t *testing.T, want string, c *client.Client, line, key, body string) *client.Response {
	t.Helper()
	response := fetch(signed(t, c, line, key, body), c.HTTP)
	if got := summary(response); got != want {
		t.Errorf("%s %.200s: got %s, want %s\n%s", line, body, got, want, response.Body)
	}
	return response
}

// resend sends the very same bytes, nonce and all.
func (s *site) resend(request *http.Request) string {
	request = request.Clone(request.Context())
	request.Body = must(request.GetBody())
	return summary(fetch(request, s.http))
}

func order(method, scenario string) client.PaymentRequest {
	return client.PaymentRequest{OrderNo: rand.Text(), Amount: 1000, Currency: "USD", Method: method, Metadata: map[string]string{"simulate": scenario}}
}

func asJSON(value any) string { return string(must(json.Marshal(value))) }

func pay(t *testing.T, c *client.Client, r client.PaymentRequest, want client.Status) *client.Payment {
	t.Helper()
	p, err := c.Pay(t.Context(), r.OrderNo, r)
	if err != nil || p.Status != want {
		t.Fatalf("got %+v, %v; want a payment that is %s", p, err, want)
	}
	return p
}

func awaitPayment(t *testing.T, c *client.Client, id string, want client.Status) {
	t.Helper()
	testkit.Eventually(t, "the payment is "+string(want), func() bool { return must(c.GetPayment(t.Context(), id)).Status == want })
}

// charges returns what the simulator's own books say was paid, by order.
func (s *site) charges(t *testing.T) map[string][]sim.Item {
	charges := map[string][]sim.Item{}
	for _, item := range parse[[]sim.Item](t, get(s.at.Load().Simulator, "/books")) {
		if item.Status == "succeeded" && item.Refunds == "" {
			charges[item.OrderNo] = append(charges[item.OrderNo], item)
		}
	}
	return charges
}

func allEvents(t *testing.T, c *client.Client) (events []client.Event) {
	for page := (&client.EventPage{HasMore: true}); page.HasMore; {
		page = must(c.ListEvents(t.Context(), client.Paging{Cursor: page.NextCursor, Limit: 25}))
		events = append(events, page.Data...)
	}
	return events
}

func (s *site) awaitWebhooks(events []client.Event) {
	s.t.Helper()
	for _, event := range events {
		testkit.Eventually(s.t, "every event has arrived", func() bool {
			_, arrived := s.received.Load(event.ID)
			return arrived
		})
	}
}

// A load is payments from several users at once, a bounded number of them.
type load struct {
	t        *testing.T
	workers  sync.WaitGroup
	stopping atomic.Bool

	mu           sync.Mutex
	acknowledged []*client.Payment
	failed       []error
}

// startLoad sends each payment up to attempts times. A user who meets a failure stops.
func (s *site) startLoad(attempts int) *load {
	l := &load{t: s.t}
	s.t.Cleanup(l.stop)
	for user := range 8 {
		c := s.as(fmt.Sprint("load-", user))
		c.Attempts = attempts
		l.workers.Go(func() {
			for i, err := 0, error(nil); i < 50_000 && err == nil && !l.stopping.Load(); i++ {
				var p *client.Payment
				p, err = c.Pay(s.t.Context(), rand.Text(), order("quick", ""))
				l.mu.Lock()
				if err != nil {
					l.failed = append(l.failed, err)
				} else {
					l.acknowledged = append(l.acknowledged, p)
				}
				l.mu.Unlock()
			}
		})
	}
	return l
}

// await waits for n more payments.
func (l *load) await(n int) {
	l.t.Helper()
	count := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.acknowledged)
	}
	n += count()
	testkit.Eventually(l.t, "more payments are made", func() bool { return count() >= n })
}

func (l *load) stop() {
	l.stopping.Store(true)
	l.workers.Wait()
}

// settle checks that a cell has kept what it acknowledged, and comes to agree with the simulator and the receiver.
func (s *site) settle(acknowledged []*client.Payment) {
	t, merchant := s.t, s.as("")
	t.Helper()
	var payments map[string]client.Payment
	testkit.Eventually(t, "no payment is processing", func() bool {
		payments = map[string]client.Payment{}
		for cursor := ""; ; {
			page := must(merchant.ListPayments(t.Context(), "", client.Paging{Cursor: cursor, Limit: 200}))
			for _, p := range page.Data {
				if payments[p.ID] = p; p.Status == client.Processing {
					return false
				}
			}
			if cursor = page.NextCursor; cursor == "" {
				return true
			}
		}
	})
	for _, p := range acknowledged {
		if now, kept := payments[p.ID]; !kept || p.Status != client.Processing && now.Status != p.Status {
			t.Errorf("%s was acknowledged as %s, and is now %q", p.ID, p.Status, now.Status)
		}
	}
	charges, succeeded := s.charges(t), 0
	for _, p := range payments {
		if p.Status == client.Succeeded {
			succeeded++
			equal(t, "charges for "+p.ID, len(charges[p.OrderNo]), 1)
		}
	}
	equal(t, "orders charged", len(charges), succeeded)
	events := allEvents(t, merchant)
	equal(t, "events", len(events), len(payments))
	s.awaitWebhooks(events)
	contains(t, s.run(0, "verify"), fmt.Sprintf(": %d payments", len(payments)), "The books are sound")
}
