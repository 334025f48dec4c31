package gateway_test

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"tollgate/internal/link"
)

const (
	forbiddenByMark = "403 forbidden"
	shadowRoutes    = "routes: [{path: /v1/, limits: {per_user: 1/h burst 2}}, {path: /open/, auth: none}, {path: /token/, auth: token}]"
)

var marked = []string{"X-Pressure-Mark: true"}

// serveAs has a service answer as a cell of another name, under the shadow deployment's secret.
func (s *service) serveAs(name string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s.rig.t.Cleanup(func() { _ = listener.Close() })
	server := &link.Server{Cell: name, Secrets: func() link.Secrets { return link.Secrets{Secret: "dark" + secretTail} }, Requests: s.serveLink, Log: slog.New(slog.DiscardHandler)}
	go func() { _ = server.Serve(listener) }()
	return "link://" + listener.Addr().String()
}

func shadowAt(instance string) string {
	return fmt.Sprintf(", shadow: {link_secret: dark%s, cells: [{name: shadow-0, instances: [%q]}]}", secretTail, instance)
}

func withShadowKey(r *rig) {
	r.callers = strings.Replace(callers, "      - {id: next", "      - {id: test, secret: test$, scopes: [read], shadow: true}\n      - {id: next", 1)
}

func TestShadowTrafficStaysApart(t *testing.T) {
	r, live := start(t, "link", shadowRoutes)
	r.expect(t, forbiddenByMark, call{headers: marked})
	shadow := r.service("link")
	withShadowKey(r)
	r.reload(shadowRoutes + shadowAt(shadow.serveAs("shadow-0")))

	for name, c := range map[string]call{
		"a live key, marked":              {headers: marked},
		"a shadow key, unmarked":          {key: "test"},
		"a mark where nothing is asked":   {key: "test", target: "/open/x", headers: marked},
		"a mark on a callback":            {key: "-", token: "-", target: "/v1/callbacks/sim", headers: marked},
		"a mark where a token is enough":  {key: "test", target: "/token/x", headers: marked},
		"a shadow key where none is used": {key: "test", target: "/token/x"},
	} {
		t.Run(name, func(t *testing.T) { r.expect(t, forbiddenByMark, c) })
	}
	for _, headers := range [][]string{{"x-pressure-mark: 1"}, {"X-Pressure-Mark:"}, {"X-Pressure-Mark: false"}, {marked[0], marked[0]}} {
		r.expect(t, "400 invalid_request", call{headers: headers})
		r.expect(t, "400 invalid_request", call{key: "test", headers: headers})
	}
	equal(t, "refused requests delivered", len(live.take())+len(shadow.take()), 0)

	// Shadow traffic meets the same limits, and uses up none of the live ones, nor a live nonce.
	const nonce = "one-nonce-for-both"
	first := r.sign(call{key: "test", headers: marked, nonce: nonce})
	r.expectRaw(t, "200", first)
	r.expectRaw(t, "409 replayed_nonce", first)
	r.expectRaw(t, forbiddenByMark, strings.Replace(first, marked[0]+"\r\n", "", 1))
	r.expect(t, "200", call{key: "test", headers: marked})
	r.expect(t, "429 rate_limited", call{key: "test", headers: marked})
	equal(t, "at the live cell", len(live.take()), 0)
	equal(t, "at the shadow cell", len(shadow.take()), 2)
	equal(t, "counted as live", r.metric(`tollgate_requests_total{route="/v1/",status="2xx"}`), "0")
	equal(t, "counted as shadow", r.metric(`tollgate_shadow_requests_total{route="/v1/",status="2xx"}`), "2")
	r.expect(t, "200", call{nonce: nonce})
	r.expect(t, "200", call{})
	equal(t, "at the live cell", len(live.take()), 2)
	equal(t, "at the shadow cell", len(shadow.take()), 0)
}

func TestALiveCellCannotPassForAShadowOne(t *testing.T) {
	r, live := start(t, "link", oneRoute)
	withShadowKey(r)
	r.reload(oneRoute + shadowAt(live.serveAs("cell-0"))) // Even with the secret.
	r.expect(t, "503 unavailable", call{key: "test", headers: marked})
	equal(t, "at the live cell", len(live.take()), 0)

	for section, want := range map[string]string{
		"":                              "needs gateway.shadow",
		shadowAt("http://127.0.0.1:80"): "only a link proves",
		strings.Replace(shadowAt(live.url()), "shadow-0", "cell-0", 1): "begin with shadow-",
		strings.Replace(shadowAt(live.url()), "dark", "link", 1):       "also link.secret",
		strings.Replace(shadowAt(live.url()), "dark", "test", 1):       "also gateway.shadow.link_secret",
	} {
		if _, err := r.load(oneRoute + section); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
	r.cells = cell("shadow-0", "", live)
	if _, err := r.load(oneRoute + shadowAt(live.url())); err == nil || !strings.Contains(err.Error(), "begin with shadow-") {
		t.Errorf("a shadow cell among the live ones: got %v", err)
	}
}
