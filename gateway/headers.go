package gateway

import (
	"net/http"
	"regexp"
	"slices"

	"tollgate/internal/conf"
)

// Only listed headers cross the gateway, in either direction.
var (
	usualRequestHeaders = []string{
		"Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Type", "If-Match",
		"If-Modified-Since", "If-None-Match", "Tracestate", "User-Agent", "X-Device-Id", headerMethod, headerAmount, headerCurrency,
		// The signatures on channels' callbacks.
		"Channel-Signature", "Stripe-Signature", "Wechatpay-Nonce", "Wechatpay-Serial", "Wechatpay-Signature", "Wechatpay-Timestamp",
	}
	usualResponseHeaders = []string{
		"Allow", "Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Type", "Etag",
		"Idempotent-Replayed", "Last-Modified", "Link", "Location", "Retry-After", "Vary", "Www-Authenticate",
	}
	// reservedHeaders frame a message, or are the gateway's own word to the upstream.
	reservedHeaders = []string{
		"Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
		"Idempotency-Key", headerUser, headerMerchant, headerScopes, headerRequestID, headerForwardedFor, headerTraceparent, HeaderPressureMark,
	}
)

const (
	headerUser         = "X-User-Id"
	headerMerchant     = "X-Merchant-Id"
	headerScopes       = "X-Scopes"
	headerRequestID    = "X-Request-Id"
	headerForwardedFor = "X-Forwarded-For"
	headerTraceparent  = "Traceparent"
)

var headerPattern = regexp.MustCompile(`^[A-Za-z0-9-]+$`)

func checkForwarded(at conf.Place, names []string) {
	for i, name := range names {
		at.At(i).Require(headerPattern.MatchString(name), "write a header's name in letters, digits and dashes")
		at.At(i).Require(!slices.Contains(reservedHeaders, http.CanonicalHeaderKey(name)), "the gateway sets %s itself", name)
	}
}

func headerSet(usual, extra []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range slices.Concat(usual, extra) {
		set[http.CanonicalHeaderKey(name)] = true
	}
	return set
}
