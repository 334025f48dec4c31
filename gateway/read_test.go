package gateway_test

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

const (
	invalidRequest   = "400 invalid_request"
	invalidToken     = "401 invalid_token"
	invalidSignature = "401 invalid_signature"
	forbidden        = "403 forbidden"
	replayed         = "409 replayed_nonce"
	rateLimited      = "429 rate_limited"
	outcomeUnknown   = "502 outcome_unknown"
	unavailable      = "503 unavailable"
)

func TestBadInputChangesNothing(t *testing.T) {
	r, s := start(t, "http", oneRoute)
	good := r.sign(call{body: "{}", idempotencyKey: "k1", headers: []string{"X-User: alice"}})
	edit := func(old, with string) string { return strings.Replace(good, old, with, 1) }
	line := func(name string) string { return regexp.MustCompile(name + ": .*\n").FindString(good) }
	framed := func(headers, trailers string) string {
		return edit("Content-Length: 2\r\n\r\n{}", headers+"\r\n\r\n2\r\n{}\r\n0\r\n"+trailers+"\r\n")
	}
	type row struct{ name, raw, want string }
	rows := []row{
		{"alg none", r.sign(call{token: mint(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "shop", "alice", "")}), invalidToken},
		{"RSA public key as an HMAC secret", r.sign(call{token: mint(jwt.SigningMethodHS256, rsaPublic, "rsa", "alice", "")}), invalidToken},
		{"RSA public key as an HMAC secret, no kid", r.sign(call{token: mint(jwt.SigningMethodHS256, rsaPublic, "", "alice", "")}), invalidToken},
		{"basic auth", edit("Bearer", "Basic"), invalidToken},
		{"empty header, then a real one", edit("Authorization", "Authorization:\r\nAuthorization"), invalidRequest},
		{"length, then chunked", framed("Content-Length: 2\r\nTransfer-Encoding: chunked", ""), invalidRequest},
		{"chunked, then length", framed("transfer-encoding: chunked\r\ncontent-length: 2", ""), invalidRequest},
		{"length and chunked, kept alive", framed("Content-Length: 2\r\nTransfer-Encoding: chunked\r\nConnection: keep-alive", ""), invalidRequest},
		{"two lengths", edit("Content-Length: 2", "Content-Length: 2\r\nContent-Length: 3"), invalidRequest},
		{"unknown transfer encoding", framed("Transfer-Encoding: gzip", ""), invalidRequest},
		{"signature in a trailer", strings.Replace(framed("Transfer-Encoding: chunked", line("X-Signature")), line("X-Signature"), "", 1), invalidSignature},
		{"HTTP/2.0", edit("HTTP/1.1", "HTTP/2.0"), invalidRequest},
		{"HTTP/1.7", edit("HTTP/1.1", "HTTP/1.7"), invalidRequest},
		{"no version", edit(" HTTP/1.1", ""), invalidRequest},
		{"token on a line with no colon", edit("Authorization:", "Authorization"), invalidRequest},
		{"space before a colon", edit("Authorization:", "Authorization :"), invalidRequest},
		{"headers over 16 KiB", r.sign(call{token: tokenOf("shop", "alice", strings.Repeat("s", 16<<10))}), "431 headers_too_large"},
		{"body over 1 MiB", r.sign(call{body: strings.Repeat("x", 1<<20+1)}), "413 body_too_large"},
		{"chunks over 1 MiB", edit("Content-Length: 2\r\n\r\n{}", "Transfer-Encoding: chunked\r\n\r\n100001\r\n"), "413 body_too_large"},
		{"short nonce", r.sign(call{nonce: strings.Repeat("n", 15)}), invalidRequest},
		{"long nonce", r.sign(call{nonce: strings.Repeat("n", 65)}), invalidRequest},
		{"nonce not in ASCII", r.sign(call{nonce: strings.Repeat("é", 16)}), invalidRequest},
		{"long idempotency key", r.sign(call{idempotencyKey: strings.Repeat("k", 256)}), invalidRequest},
		{"idempotency key not in UTF-8", r.sign(call{idempotencyKey: "\xff"}), invalidRequest},
		{"changed body", edit("{}", "[]"), invalidSignature},
		{"changed method", edit("POST", "PUT"), invalidSignature},
		{"added query", edit("/v1/pay", "/v1/pay?amount=1"), invalidSignature},
		{"changed idempotency key", edit("Key: k1", "Key: k2"), invalidSignature},
		{"another live key's id", edit("Id: app", "Id: next"), invalidSignature},
		{"unknown key", edit("Id: app", "Id: nobody"), invalidSignature},
		{"timestamp that is no number", edit("X-Timestamp: ", "X-Timestamp: -"), "401 stale_timestamp"},
		{"token in the query of an unknown path", r.sign(call{target: "/v2?t=" + tokenOf("shop", "alice", "")}), "404 not_found"},
		{"TRACE", r.sign(call{method: "TRACE"}), "405 method_not_allowed"},
	}
	for _, name := range []string{"Authorization", "X-Key-Id", "X-Timestamp", "X-Nonce", "X-Signature", "X-User", "Idempotency-Key"} {
		rows = append(rows, row{name + " twice", edit(line(name), line(name)+strings.ToLower(line(name))), invalidRequest})
	}
	for _, target := range []string{
		"/v1/../admin", "/v1/./a", "/v1/a/..", "/v1/%2e%2E/a", "/v1/.%2e", "/v1/a%2Fb", "/v1/a%2fb", "/v1//a", "//v1/a", `/v1/a\b`,
		"/v1/a%5cb", "/v1/..;/a", "/v1/a%00", "/v1/a%0d%0a", "/v1/a%", "/v1/a%zz", "/v1/a#b", "http://gateway/v1/a", "v1/a",
	} {
		rows = append(rows, row{"target " + target, r.sign(call{target: target}), invalidRequest})
	}
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			r.expectRaw(t, row.want, row.raw)
			equal(t, "requests forwarded", len(s.take()), 0)
		})
	}
	equal(t, "nonces used", r.metric("tollgate_nonces"), "0")
	equal(t, "lines in the access log", strings.Count(r.logged(), "msg=request"), len(rows))

	r.expectRaw(t, "200", framed("Transfer-Encoding: chunked", "X-Device-Id: late\r\nX-User-Id: bob\r\n"))
	got := s.takeOne(t)
	equal(t, "chunked body", got.body, "{}")
	equal(t, "headers after trailers", got.get("X-Device-Id", "X-User-Id", "Content-Length"), "|alice|2")
}

func TestUnusualInputPasses(t *testing.T) {
	r, s := start(t, "http", oneRoute)
	for name, c := range map[string]call{
		"8 KB token":           {token: tokenOf("shop", "alice", strings.Repeat("scope ", 1024))},
		"1 MiB body":           {body: strings.Repeat("x", 1<<20)},
		"escapes and dots":     {target: "/v1/a%20b/.well/.../%e4%b8%ad/?next=http://x/../%2F&a=+"},
		"255-character key":    {idempotencyKey: strings.Repeat("键", 255)},
		"multipart, as signed": {body: "--b\r\nodd\r\n--b--", headers: []string{"Content-Type: multipart/form-data; boundary=b"}},
	} {
		t.Run(name, func(t *testing.T) {
			r.expect(t, "200", c)
			got := s.takeOne(t)
			equal(t, "body and key intact", got.body == c.body && got.get("Idempotency-Key") == c.idempotencyKey, true)
			equal(t, "target intact", c.target == "" || got.target == c.target, true)
		})
	}
	r.expectRaw(t, "200", strings.Replace(r.sign(call{}), "HTTP/1.1", "HTTP/1.0", 1))
}

func TestSlowRequestsAreCutOff(t *testing.T) {
	r, s := start(t, "http", oneRoute+", read_timeout: 200ms")
	raw := r.sign(call{body: "{}"})
	r.expectRaw(t, "408 request_timeout", raw[:len(raw)/2])
	r.expectRaw(t, "408 request_timeout", raw[:len(raw)-1])
	equal(t, "requests forwarded", len(s.take()), 0)
	equal(t, "nonces used", r.metric("tollgate_nonces"), "0")
}

// A caller must never take the refusal of its second request for the answer to a first that was carried out.
func TestPipelinedAnswersKeepTheirOrder(t *testing.T) {
	for _, secure := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS ", secure), func(t *testing.T) {
			r, _ := start(t, "http", oneRoute+map[bool]string{true: withTLS}[secure])
			r.secure = secure
			c := r.dial()
			defer c.Close()
			equal(t, "first", c.ask(r.sign(call{})+r.sign(call{body: strings.Repeat("x", 2<<20)})).outcome, "200")
			equal(t, "second", c.ask("").outcome, "413 body_too_large")
			_, err := c.reader.ReadByte()
			equal(t, "then", err, io.EOF)
		})
	}
}

func TestRouteMatching(t *testing.T) {
	r, _ := start(t, "http", `routes: [{path: /v1/, auth: none}, {path: /v1/admin}, {path: /v1/reports/, methods: [get]}, {path: /hook, methods: [POST], auth: none}]`)
	for request, want := range map[string]string{
		"GET /v1":            "200",
		"GET /v1/admins":     "200",
		"GET /v1x":           "404 not_found",
		"GET /v1/admin":      invalidToken,
		"GET /v1/admin/?a=b": invalidToken,
		"GET /v1/%61dmin/a":  invalidToken,
		"GET /v1/ADMIN/a":    "404 not_found",
		"HEAD /v1/reports/a": "401",
		"POST /v1/reports/a": "200",
		"GET /hook":          "405 method_not_allowed",
	} {
		t.Run(request, func(t *testing.T) { r.expectRaw(t, want, request+" HTTP/1.1\r\nHost: gateway\r\n\r\n") })
	}
}
