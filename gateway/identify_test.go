package gateway_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestWhoIsCalling(t *testing.T) {
	onEach(t, []string{"http", "link"}, func(t *testing.T, scheme string) {
		r, s := start(t, scheme, `routes: [{path: /v1/}, {path: /write, scopes: [write]}, {path: /server, auth: server},
			{path: /token, auth: token, scopes: [read]}, {path: /open, auth: none}]`)
		for _, row := range []struct {
			name string
			call call
			want string // A refusal, or the merchant, user and scopes that the service is told.
		}{
			{"app with its user's token", call{}, "shop|alice|read write"},
			{"RS256 token", call{token: mint(jwt.SigningMethodRS256, rsaKey, "rsa", "alice", "read")}, "shop|alice|read"},
			{"second live key", call{key: "next"}, "shop|alice|read"},
			{"token grants more than the key", call{token: tokenOf("shop", "alice", "refund read")}, "shop|alice|read"},
			{"server key with a token", call{key: "server"}, "shop|alice|read write"},
			{"server key names a user", call{key: "server", token: "-", user: "bob"}, "shop|bob|read write refund"},
			{"server key names nobody", call{key: "server", token: "-", user: "-"}, "shop||read write refund"},
			{"server key loses its user", call{key: "server", token: "-", user: "-", headers: []string{"X-User:"}}, invalidRequest},
			{"user added after signing", call{key: "server", token: "-", user: "-", headers: []string{"X-User: bob"}}, invalidSignature},
			{"app key names a user", call{token: "-"}, invalidToken},
			{"app key names nobody", call{token: "-", user: "-"}, invalidToken},
			{"X-User agrees with the token", call{headers: []string{"X-User: alice"}}, "shop|alice|read write"},
			{"X-User disagrees with the token", call{key: "server", headers: []string{"X-User: bob"}}, forbidden},
			{"token swapped after signing", call{token: tokenOf("shop", "bob", "read")}, invalidSignature},
			{"server key with a bad token", call{key: "server", token: "a.b.c"}, invalidToken},
			{"token of another merchant", call{token: tokenOf("mall", "alice", "read")}, forbidden},
			{"other merchant with its own token", call{key: "mall", token: tokenOf("mall", "alice", "read")}, "mall|alice|read"},
			{"token without a signature", call{key: "-"}, invalidSignature},
			{"clock 50 s behind", call{age: 50 * time.Second}, "shop|alice|read write"},
			{"clock 61 s behind", call{age: 61 * time.Second}, "401 stale_timestamp"},
			{"clock 70 s ahead", call{age: -70 * time.Second}, "401 stale_timestamp"},
			{"both grant the route's scope", call{target: "/write"}, "shop|alice|read write"},
			{"key lacks the route's scope", call{target: "/write", key: "next"}, forbidden},
			{"token lacks the route's scope", call{target: "/write", token: tokenOf("shop", "alice", "read")}, forbidden},
			{"server route, server key", call{target: "/server", key: "mall", token: "-", user: "-"}, "mall||read"},
			{"server route, app key", call{target: "/server"}, forbidden},
			{"token route, token alone", call{target: "/token", key: "-"}, "shop|alice|read write"},
			{"token route, no scope", call{target: "/token", key: "-", token: tokenOf("shop", "alice", "")}, forbidden},
			{"token route, server key alone", call{target: "/token", key: "server", token: "-"}, invalidToken},
			{"open route believes no claim", call{target: "/open", key: "-", token: "-", user: "bob"}, "||"},
		} {
			t.Run(row.name, func(t *testing.T) {
				if !strings.Contains(row.want, "|") {
					r.expect(t, row.want, row.call)
					equal(t, "requests forwarded", len(s.take()), 0)
					return
				}
				r.expect(t, "200", row.call)
				equal(t, "caller", s.takeOne(t).get("X-Merchant-Id", "X-User-Id", "X-Scopes"), row.want)
			})
		}
		r.expect(t, map[string]string{"http": invalidToken, "link": "200"}[scheme], call{target: "/v1/callbacks/card", key: "-", token: "-"})
	})
}

func TestNonceIsAcceptedOnce(t *testing.T) {
	const nonce, section = "0123456789abcdef", oneRoute + ", max_nonces: 2"
	r, s := start(t, "http", section)
	raw := r.sign(call{nonce: nonce})
	r.expectRaw(t, "200", raw)
	r.expectRaw(t, replayed, raw)
	r.expect(t, replayed, call{nonce: nonce, key: "next"})
	r.expect(t, "200", call{nonce: nonce, key: "mall", token: "-"})
	equal(t, "Retry-After when full", r.expect(t, "503 overloaded", call{}).header.Get("Retry-After"), "1")

	r.stop()
	r.run(section)
	r.expectRaw(t, replayed, raw)
	r.advance(63 * time.Second)
	r.expectRaw(t, "401 stale_timestamp", raw)
	r.expect(t, "200", call{})
	equal(t, "requests forwarded", len(s.take()), 3)
}

func TestALostStateFolderReopensRequestsOnlyToTollgateCells(t *testing.T) {
	for scheme, want := range map[string]string{"http": "503 unavailable", "link": "200"} {
		t.Run(scheme, func(t *testing.T) {
			r, _ := start(t, scheme, oneRoute)
			raw := r.sign(call{})
			r.expectRaw(t, "200", raw)
			r.stop()
			check(t, os.RemoveAll(filepath.Join(r.dir, "tollgate.state")))
			r.advance(2 * time.Second)
			r.run(oneRoute)
			r.expectRaw(t, want, raw)
			r.expect(t, "200", call{})
		})
	}
}

func TestOnlyListedHeadersCross(t *testing.T) {
	r, s := start(t, "http", "routes: [{path: /v1/, request_headers: [x-shop], response_headers: [x-cost]}, {path: /open, auth: none}]")
	s.handle(func(w http.ResponseWriter, _ *http.Request) {
		for _, name := range []string{"X-Cost", "Etag", "Set-Cookie", "Server", "X-Debug", "X-Request-Id"} {
			w.Header().Set(name, "inner")
		}
	})
	forged := []string{
		"X-User-Id: root", "x-merchant-id: mall", "X_User_Id: root", "X-Scopes: all", "X-Request-Id: mine", "X-Forwarded-For: 192.0.2.1",
		"Forwarded: for=192.0.2.1", "Cookie: a=b", "Connection: X-User-Id", "Upgrade: h2c", "X-Shop: 7", "Accept: text/csv",
	}
	a := r.expect(t, "200", call{headers: forged})
	got := s.takeOne(t)
	equal(t, "request headers", namesIn(got.header), "Accept Content-Length Traceparent X-Forwarded-For X-Merchant-Id X-Request-Id X-Scopes X-Shop X-User-Id")
	equal(t, "caller", got.get("X-Merchant-Id", "X-User-Id", "X-Scopes", "X-Forwarded-For"), "shop|alice|read write|127.0.0.1")
	equal(t, "response headers", namesIn(a.header), "Content-Length Date Etag X-Cost X-Request-Id")
	equal(t, "request id", got.get("X-Request-Id"), a.header.Get("X-Request-Id"))
	equal(t, "length of the request id", len(got.get("X-Request-Id")), 32)

	r.expect(t, "200", call{target: "/open", headers: forged})
	equal(t, "headers on an open route", namesIn(s.takeOne(t).header), "Accept Content-Length Traceparent X-Forwarded-For X-Request-Id")
}

func TestTraceparent(t *testing.T) {
	const trace, span = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	r, s := start(t, "http", oneRoute)
	for name, inbound := range map[string]string{
		"joined":     "00-" + trace + "-" + span + "-01",
		"absent":     "",
		"upper case": "00-" + strings.ToUpper(trace) + "-" + span + "-01",
		"zero trace": "00-" + strings.Repeat("0", 32) + "-" + span + "-01",
		"not hex":    "00-" + trace + "-" + span + "-zz",
	} {
		want := "^00-" + r.expect(t, "200", call{headers: []string{"traceparent: " + inbound}}).header.Get("X-Request-Id") + "-[0-9a-f]{16}-00$"
		if name == "joined" {
			want = "^00-" + trace + "-[0-9a-f]{16}-01$"
		}
		if got := s.takeOne(t).get("Traceparent"); !regexp.MustCompile(want).MatchString(got) || strings.Contains(got, span) {
			t.Errorf("%s: got %s, want %s with a span of its own", name, got, want)
		}
	}
}

func TestClientBehindTrustedProxies(t *testing.T) {
	r, s := start(t, "http", oneRoute+", trusted_proxies: [127.0.0.1, 10.0.0.0/8]")
	for forwarded, want := range map[string]string{
		"192.0.2.1":                                  "192.0.2.1",
		"198.51.100.9, 192.0.2.1, 10.1.1.1":          "192.0.2.1",
		"198.51.100.9\r\nX-Forwarded-For: 192.0.2.1": "192.0.2.1",
		"junk, 192.0.2.1:4711":                       "192.0.2.1",
		"::ffff:192.0.2.1":                           "192.0.2.1",
		"[2001:db8::1]:80":                           "2001:db8::1",
		"10.2.2.2, 10.1.1.1":                         "10.2.2.2",
		"198.51.100.9, unknown":                      "127.0.0.1",
	} {
		r.expect(t, "200", call{headers: []string{"X-Forwarded-For: " + forwarded}})
		equal(t, forwarded, s.takeOne(t).get("X-Forwarded-For"), want)
	}
}
