package gateway_test

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func from(address string) call { return call{headers: []string{"X-Forwarded-For: " + address}} }

func TestEachLimit(t *testing.T) {
	own := func(limit string) string { return "routes: [{path: /v1/, limits: {" + limit + ": 2/h}}, {path: /v2/}]" }
	general := func(limit string) string { return "routes: [{path: /v1/}, {path: /v2/}], limits: {" + limit + ": 2/h}" }
	mall, bob, elsewhere := call{key: "mall", token: "-"}, call{user: "bob"}, call{target: "/v2/"}
	for _, row := range []struct {
		name, section string
		caller        call
		shares, apart []call
	}{
		{"gateway", general("total"), call{}, []call{mall, elsewhere}, nil},
		{"route", own("total"), call{}, []call{mall}, []call{elsewhere}},
		{"merchant", general("per_merchant"), call{}, []call{bob, elsewhere, {key: "next"}}, []call{mall, mall, mall}},
		{"merchant on a route", own("per_merchant"), call{}, []call{bob}, []call{mall, elsewhere}},
		{"tier", oneRoute + ", tiers: {gold: 2/h}", mall, nil, []call{bob, bob, bob}},
		{"user", general("per_user"), call{}, []call{elsewhere, {key: "server", token: "-"}}, []call{bob, mall}},
		{"user on a route", own("per_user"), call{}, nil, []call{bob, elsewhere}},
		{"address", general("per_ip"), call{}, []call{mall, elsewhere}, []call{from("192.0.2.1")}},
		{"address on a route", own("per_ip"), call{}, []call{mall}, []call{elsewhere}},
		{"IPv6 subscriber", general("per_ip"), from("2001:db8::1"), []call{from("2001:db8::2")}, []call{from("2001:db8:0:1::1")}},
	} {
		t.Run(row.name, func(t *testing.T) {
			r, s := start(t, "http", row.section+", trusted_proxies: [127.0.0.1]")
			r.expect(t, "200", row.caller)
			r.expect(t, "200", row.caller)
			for _, c := range row.shares {
				r.expect(t, rateLimited, c)
			}
			for _, c := range row.apart {
				r.expect(t, "200", c)
			}
			wait, _ := strconv.Atoi(r.expect(t, rateLimited, row.caller).header.Get("Retry-After"))
			equal(t, "Retry-After, in minutes rounded up", (wait+59)/60, 30)
			r.advance(time.Duration(wait) * time.Second)
			r.expect(t, "200", row.caller)
			r.expect(t, rateLimited, row.caller)
			equal(t, "requests forwarded", len(s.take()), 3+len(row.apart))
		})
	}
}

func TestRefusalsCostTheCallerNothing(t *testing.T) {
	r, _ := start(t, "http", oneRoute+", replay_window: 1h, limits: {per_user: 1/h burst 3, total: 2/h}")
	first, third := r.sign(call{body: "{}"}), r.sign(call{})
	r.expectRaw(t, invalidSignature, strings.Replace(first, "{}", "[]", 1))
	r.expectRaw(t, "200", first)
	for range 5 {
		r.expectRaw(t, replayed, first)
	}
	r.expect(t, "200", call{})
	for range 5 {
		r.expectRaw(t, rateLimited, third)
	}
	r.advance(31 * time.Minute) // Enough for a token of the gateway's, but not of the user's.
	r.expectRaw(t, "200", third)
}

func TestBadCredentialsSpendTheAddressLimit(t *testing.T) {
	r, _ := start(t, "http", oneRoute+", limits: {per_ip: 1/h}")
	r.expect(t, invalidToken, call{token: "a.b.c"})
	r.expect(t, rateLimited, from("192.0.2.1")) // No proxy is trusted.
}
