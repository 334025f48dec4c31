package gateway

import (
	"bufio"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"
)

// A path is plain just if decoding and tidying keep its segments, and then routes are matched by the path that an upstream sees.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/v1/pay/?a=//b/../c", "/v1/%2e%2E/admin", "/a%2fb", "/.../%41+", "//host/a", "/a;b", "/a://b", "/%"} {
		f.Add(seed)
	}
	untidy := regexp.MustCompile(`//|/\.\.?(/|$)|[\\\x00-\x1f\x7f]`)
	f.Fuzz(func(t *testing.T, target string) {
		written, _, _ := strings.Cut(target, "?")
		decoded, err := url.PathUnescape(written)
		want := err == nil && strings.HasPrefix(written, "/") && !strings.Contains(target, "#") && !strings.Contains(written, ";") &&
			strings.Count(decoded, "/") == strings.Count(written, "/") && !untidy.MatchString(decoded)
		if plainPath([]byte(target)) != want {
			t.Fatalf("want %v", want)
		}
		var request fasthttp.Request
		if want && request.Read(bufio.NewReader(strings.NewReader("GET "+target+" HTTP/1.1\r\nHost: h\r\n\r\n"))) == nil &&
			string(request.Header.RequestURI()) == target && string(request.URI().Path()) != decoded {
			t.Errorf("it is routed as %q, and means %q", request.URI().Path(), decoded)
		}
	})
}

// What a caller writes in X-Forwarded-For never counts, whether its proxy adds to the header or adds another.
func FuzzForwardedFor(f *testing.F) {
	f.Add("198.51.100.1, [::ffff:10.0.0.9]:80, fe80::1%eth0, unknown,")
	caller, proxy := netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("10.0.0.1")
	client := func(peer netip.Addr, headers ...string) netip.Addr {
		through := forwarders{trusted: []Network{{netip.MustParsePrefix("10.0.0.0/8")}}, peer: peer}
		for _, header := range headers {
			through.read([]byte(header))
		}
		return through.client()
	}
	f.Fuzz(func(t *testing.T, claimed string) {
		got := []netip.Addr{client(caller, claimed), client(proxy, claimed+", 203.0.113.7"), client(proxy, claimed, "203.0.113.7:4711, 10.0.0.2")}
		if slices.ContainsFunc(got, func(a netip.Addr) bool { return a != caller }) {
			t.Errorf("got %v", got)
		}
		if found := client(proxy, claimed); !found.IsValid() || found.Is4In6() || found.Zone() != "" {
			t.Errorf("got %v, which is not an address in its one spelling", found)
		}
	})
}

// The traceparent that is sent on is always well formed, has the gateway's span, and is in the caller's trace if that is one.
func FuzzTraceparent(f *testing.F) {
	f.Add("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	form := regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)
	f.Fuzz(func(t *testing.T, inbound string) {
		var ours trace
		_, sent := ours.begin()
		want := string(sent)
		if form.MatchString(inbound) && strings.Trim(inbound[:spanAt], "0-") != "" {
			want = inbound[:spanAt] + want[spanAt:flagsAt] + inbound[flagsAt:]
		}
		if ours.join([]byte(inbound)); string(sent) != want || !form.Match(sent) {
			t.Errorf("got %s, want %s", sent, want)
		}
	})
}
