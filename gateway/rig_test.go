package gateway_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/gateway"
	"tollgate/gateway/token"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/internal/sock"
	"tollgate/internal/throwaway"
	"tollgate/router"
)

const (
	secretTail = "-secret-0123456789abcdefghijklmnopqrstuvwxyz"
	patience   = 30 * time.Second

	// Every secret is its key's name and secretTail.
	callers = `
tokens:
  keys:
    - {kid: shop, alg: HS256, secret: jwt-shop$, merchants: [shop]}
    - {kid: mall, alg: HS256, secret: jwt-mall$, merchants: [mall]}
    - {kid: rsa, alg: RS256, public_key_file: jwt.pub, merchants: [shop]}
merchants:
  - id: shop
    keys:
      - {id: app, secret: app$, scopes: [read, write]}
      - {id: next, secret: next$, scopes: [read]}
      - {id: server, secret: server$, scopes: [read, write, refund], server: true}
  - id: mall
    tier: gold
    keys: [{id: mall, secret: mall$, scopes: [read], server: true}]
`
	oneRoute = "routes: [{path: /v1/}]"
)

var schemes = []string{"link", "links", "http", "https"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func onEach(t *testing.T, schemes []string, test func(t *testing.T, scheme string)) {
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

var (
	rsaKey    = must(rsa.GenerateKey(rand.Reader, 2048))
	rsaPublic = pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(rsaKey.Public()))})
)

func mint(method jwt.SigningMethod, key any, kid, user, scope string) string {
	unsigned := jwt.NewWithClaims(method, jwt.MapClaims{"sub": user, "scope": scope, "exp": time.Now().Add(24 * time.Hour).Unix()})
	unsigned.Header["kid"] = kid
	return must(unsigned.SignedString(key))
}

func tokenOf(merchant, user, scope string) string {
	return mint(jwt.SigningMethodHS256, []byte("jwt-"+merchant+secretTail), merchant, user, scope)
}

// A rig is a gateway on a real socket, with its files and the services behind it.
type rig struct {
	*gateway.Gateway
	t       *testing.T
	dir     string
	address string
	roots   *x509.CertPool
	secure  bool
	cells   string
	callers string
	ahead   atomic.Int64 // Of real time, which sockets' deadlines need the gateway's clock to follow.
	stop    func()

	mu  sync.Mutex
	log bytes.Buffer
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir(), callers: callers}
	r.roots = must(throwaway.Certificate(filepath.Join(r.dir, "cert.pem")))
	check(t, os.WriteFile(filepath.Join(r.dir, "jwt.pub"), rsaPublic, 0o600))
	check(t, os.Mkdir(filepath.Join(r.dir, "tollgate.state"), 0o700)) // As if it had run before, so that slow clocks pass.
	check(t, os.WriteFile(filepath.Join(r.dir, "tollgate.state", "nonces"), nil, 0o600))
	t.Cleanup(func() {
		if log := r.logged(); strings.Contains(log, secretTail) || strings.Contains(log, "eyJ") || strings.Contains(log, "panicked") {
			t.Errorf("the log holds a secret, a token or a panic:\n%s", log)
		}
	})
	return r
}

// start runs a gateway in front of one service. section is the inside of the gateway section, in flow style.
func start(t *testing.T, scheme, section string) (*rig, *service) {
	r := newRig(t)
	s := r.service(scheme)
	r.cells = cell("cell-0", "", s)
	r.run(section)
	return r, s
}

func cell(name, more string, instances ...*service) string {
	var urls []string
	for _, s := range instances {
		urls = append(urls, fmt.Sprintf("%q", s.url()))
	}
	return fmt.Sprintf("{name: %s, ca_file: cert.pem, instances: [%s], %s},", name, strings.Join(urls, ","), more)
}

func (r *rig) load(section string) (gateway.Settings, error) {
	for setting, value := range map[string]string{"tiers": "{gold: 1000/s}", "max_nonces": "10000", "access_log": "1"} {
		if !strings.Contains(section, setting) {
			section += ", " + setting + ": " + value
		}
	}
	path := filepath.Join(r.dir, "tollgate.yaml")
	text := fmt.Sprintf("gateway: {%s}\ncells: [%s]%s", strings.ReplaceAll(section, "\n", " "), r.cells, strings.ReplaceAll(r.callers, "$", secretTail))
	check(r.t, os.WriteFile(path, []byte(text), 0o600))
	file := struct {
		Gateway   gateway.Config           `yaml:"gateway"`
		Tokens    token.Config             `yaml:"tokens"`
		Merchants []gateway.MerchantConfig `yaml:"merchants"`
		Cells     []router.CellConfig      `yaml:"cells"`
	}{Gateway: gateway.Defaults(), Tokens: token.Defaults()}
	var s gateway.Settings
	_, err := conf.Load(path, &file, func(root conf.Place) {
		router.CheckCells(root.At("cells"), file.Cells)
		s = gateway.Settings{Config: &file.Gateway, Tokens: &file.Tokens, Merchants: file.Merchants, Cells: file.Cells, Link: link.Secrets{Secret: "link" + secretTail}}
		s.Check(root)
	})
	return s, err
}

func (r *rig) run(section string) {
	g := must(gateway.New(must(r.load(section)), slog.New(slog.NewTextHandler(r, nil)), r.now))
	listener, served := must(sock.Listen("127.0.0.1:0")), make(chan error)
	go func() { served <- g.Serve(listener) }()
	r.Gateway, r.address = g, listener.Addr().String()
	r.stop = sync.OnceFunc(func() {
		_ = listener.Close()
		check(r.t, cmp.Or(<-served, g.Close()))
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) reload(section string) { check(r.t, r.Apply(must(r.load(section)))) }

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }

func (r *rig) advance(d time.Duration) { r.ahead.Add(int64(d)) }

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) metrics() string {
	var text strings.Builder
	r.WriteMetrics(&text)
	return text.String()
}

// metric returns the value of a series, or "" if there is none.
func (r *rig) metric(series string) string {
	_, rest, _ := strings.Cut("\n"+r.metrics(), "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// A call is a request to sign. The zero call is a POST by alice, with her token and the shop's app key.
type call struct {
	method, target, body string
	key, user, token     string // "-" leaves one out.
	idempotencyKey       string
	nonce                string
	age                  time.Duration
	headers              []string
}

// sign returns a call's bytes. It follows the contract, not package sign.
func (r *rig) sign(c call) string {
	method, target, key, user := cmp.Or(c.method, "POST"), cmp.Or(c.target, "/v1/pay"), cmp.Or(c.key, "app"), strings.Trim(cmp.Or(c.user, "alice"), "-")
	lines := append([]string{method + " " + target + " HTTP/1.1", "Host: gateway"}, c.headers...)
	if c.token != "-" {
		lines = append(lines, "Authorization: Bearer "+cmp.Or(c.token, tokenOf("shop", user, "read write")))
	} else if user != "" {
		lines = append(lines, "X-User: "+user)
	}
	if c.idempotencyKey != "" {
		lines = append(lines, "Idempotency-Key: "+c.idempotencyKey)
	}
	if key != "-" {
		stamp, nonce := fmt.Sprint(r.now().Add(-c.age).UnixMilli()), cmp.Or(c.nonce, rand.Text())
		mac := hmac.New(sha256.New, []byte(key+secretTail))
		mac.Write([]byte(strings.Join([]string{method, target, stamp, nonce, user, c.idempotencyKey, c.body}, "\n")))
		lines = append(lines, "X-Key-Id: "+key, "X-Timestamp: "+stamp, "X-Nonce: "+nonce, fmt.Sprintf("X-Signature: %x", mac.Sum(nil)))
	}
	return strings.Join(append(lines, fmt.Sprint("Content-Length: ", len(c.body)), "", c.body), "\r\n")
}

type client struct {
	net.Conn
	reader *bufio.Reader
}

func (r *rig) dial() client {
	conn := must(net.Dial("tcp", r.address))
	if r.secure {
		conn = tls.Client(conn, &tls.Config{RootCAs: r.roots, ServerName: "localhost"})
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	return client{conn, bufio.NewReader(conn)}
}

type answer struct {
	outcome string // The status, then a problem's code if it is one.
	header  http.Header
	body    string
	closes  bool
}

// ask sends bytes, if there are any, and reads one response.
func (c client) ask(raw string) answer {
	if _, err := io.WriteString(c, raw); err != nil {
		return answer{outcome: err.Error()}
	}
	method, _, _ := strings.Cut(raw, " ")
	response, err := http.ReadResponse(c.reader, &http.Request{Method: method})
	if err != nil {
		return answer{outcome: err.Error()}
	}
	defer response.Body.Close()
	a := answer{fmt.Sprint(response.StatusCode), response.Header, string(must(io.ReadAll(response.Body))), response.Close}
	var p problem.Body
	if a.header.Get("Content-Type") == problem.ContentType && json.Unmarshal([]byte(a.body), &p) == nil &&
		p.Status == response.StatusCode && p.Detail != "" && p.RequestID == a.header.Get("X-Request-Id") {
		a.outcome += " " + p.Code
	}
	return a
}

func (r *rig) send(raw string) answer {
	c := r.dial()
	defer c.Close()
	return c.ask(raw)
}

func (r *rig) expect(t *testing.T, outcome string, c call) answer {
	t.Helper()
	return r.expectRaw(t, outcome, r.sign(c))
}

func (r *rig) expectRaw(t *testing.T, outcome, raw string) answer {
	t.Helper()
	a := r.send(raw)
	if a.outcome != outcome {
		t.Errorf("got %s, want %s: %.200s", a.outcome, outcome, a.body)
	}
	return a
}

// A service is an instance behind the gateway. Whatever its scheme, it shows requests in the terms of HTTP.
type service struct {
	rig             *rig
	scheme, address string
	stop            func()

	mu      sync.Mutex
	handler http.HandlerFunc
	seen    []received
	conns   []net.Conn
}

type received struct {
	method, target, body string
	header               http.Header
}

func (r *rig) service(scheme string) *service {
	s := &service{rig: r, scheme: scheme, address: "127.0.0.1:0", handler: func(http.ResponseWriter, *http.Request) {}}
	s.start()
	return s
}

func (s *service) url() string { return s.scheme + "://" + s.address }

type watchedListener struct {
	net.Listener
	*service
}

func (l watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

func (s *service) start() {
	var listener net.Listener = watchedListener{must(net.Listen("tcp", s.address)), s}
	s.address = listener.Addr().String()
	if pair := filepath.Join(s.rig.dir, "cert.pem"); strings.HasSuffix(s.scheme, "s") {
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(pair, pair))}})
	}
	serve := (&http.Server{Handler: s, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0)}).Serve
	if strings.HasPrefix(s.scheme, "link") {
		serve = (&link.Server{Cell: "cell-0", Secrets: func() link.Secrets { return link.Secrets{Secret: "link" + secretTail} }, Requests: s.serveLink, Log: slog.New(slog.DiscardHandler)}).Serve
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = serve(listener) })
	s.stop = func() {
		_ = listener.Close()
		serving.Wait()
		s.cut()
	}
	s.rig.t.Cleanup(s.stop)
}

// cut closes the service's connections, as a crash or an idle timeout does.
func (s *service) cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.conns = nil
}

func (s *service) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	maps.Copy(request.Header, request.Trailer)
	s.mu.Lock()
	s.seen = append(s.seen, received{request.Method, request.RequestURI, string(body), request.Header})
	handler := s.handler
	s.mu.Unlock()
	handler(w, request)
}

func (s *service) serveLink(r *link.Request, reply *link.Reply) {
	request := httptest.NewRequestWithContext(context.Background(), string(r.Method), string(r.Target), bytes.NewReader(r.Body))
	for name, value := range r.Headers.All() {
		request.Header.Add(string(name), string(value))
	}
	for name, value := range map[string][]byte{
		"X-User-Id": r.User, "X-Merchant-Id": r.Merchant, "X-Scopes": r.Scopes, "Idempotency-Key": r.IdempotencyKey,
		"X-Request-Id": r.RequestID, "X-Forwarded-For": r.ClientIP, "Traceparent": r.Traceparent,
	} {
		if len(value) > 0 {
			request.Header.Add(name, string(value))
		}
	}
	response := httptest.NewRecorder()
	s.ServeHTTP(response, request)
	reply.Status, reply.Body = response.Code, response.Body.Bytes()
	for name := range response.Header() {
		reply.Headers.AddString(name, response.Header().Get(name))
	}
}

func (s *service) handle(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

func (s *service) answerWith(status int) {
	s.handle(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

// take returns the requests received since it was last called.
func (s *service) take() []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.seen
	s.seen = nil
	return seen
}

func (s *service) takeOne(t *testing.T) received {
	t.Helper()
	seen := s.take()
	if len(seen) != 1 {
		t.Fatalf("the service received %d requests, want 1", len(seen))
	}
	return seen[0]
}

func (r received) get(names ...string) string {
	var values []string
	for _, name := range names {
		values = append(values, strings.Join(r.header.Values(name), ","))
	}
	return strings.Join(values, "|")
}

func namesIn(header http.Header) string { return strings.Join(slices.Sorted(maps.Keys(header)), " ") }
