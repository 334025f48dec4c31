package gateway

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"tollgate/internal/conf"
	"tollgate/internal/problem"
	"tollgate/limiter"
	"tollgate/router"
)

// Auth is what a route asks of its callers.
type Auth string

// The choices.
const (
	AuthSigned Auth = "signed" // A signature, with a token unless the key is a server's.
	AuthServer Auth = "server" // A server key's signature.
	AuthToken  Auth = "token"  // A token alone, with no protection from replays.
	AuthNone   Auth = "none"
)

const maxTimeout = 10 * time.Minute

// RouteConfig is the rules for the paths under one prefix.
type RouteConfig struct {
	Path            string        `yaml:"path" conf:"name"`    // A prefix of whole segments, like `/v1/`. Required.
	Methods         []string      `yaml:"methods" conf:"name"` // The HTTP methods that it takes. By default all.
	Auth            Auth          `yaml:"auth"`                // What it asks of callers. By default `signed`; with `channels`, `server`.
	Scopes          []string      `yaml:"scopes"`              // A call needs all of them.
	Limits          Limits        `yaml:"limits"`              // For this route alone.
	Timeout         time.Duration `yaml:"timeout"`             // For a whole call. By default `upstream.timeout`.
	Channels        []string      `yaml:"channels"`            // If given, requests go to these and not to the cells. See docs/sidecar.md.
	Idempotent      bool          `yaml:"idempotent"`          // The HTTP upstream acts once on each `Idempotency-Key`.
	RequestHeaders  []string      `yaml:"request_headers"`     // Forwarded besides the usual ones.
	ResponseHeaders []string      `yaml:"response_headers"`    // Returned besides the usual ones.

	Priority limiter.Priority `yaml:"priority"` // Under overload. By default the call's method and path decide. See docs/overload.md.
	NonCore  bool             `yaml:"non_core"` // Turned off at 95% of a cell's capacity, or by an operator.
}

var (
	methods     = []string{"POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}
	pathPattern = regexp.MustCompile(`^/([\w~:@=+-][\w~:@=+.-]*/|\.\w[\w.-]*/)*$`)
)

func checkRoutes(at conf.Place, s *Settings) {
	at.Require(len(s.Routes) > 0, "list at least one route, like [{path: /v1/}]")
	// A Tollgate cell checks each channel's own signature, and a channel has no other credential to offer.
	callbacks := RouteConfig{Path: "/v1/callbacks/", Methods: []string{http.MethodPost}, Auth: AuthNone}
	if router.UsesLink(s.Cells) && !slices.ContainsFunc(s.Routes, func(r RouteConfig) bool { return r.prefix() == callbacks.prefix() }) {
		s.Routes = append(s.Routes, callbacks)
	}
	var names []string
	for _, channel := range s.Channels {
		names = append(names, channel.Name)
	}
	for i := range s.Routes {
		r, at := &s.Routes[i], at.At(i)
		if at.At("channels").Written() {
			at.At("channels").Require(len(r.Channels) > 0 && len(names) > 0, "list channels that have an http section")
			at.At("channels").Among(r.Channels, names)
			r.Auth = cmp.Or(r.Auth, AuthServer) // Its callers state their own amounts, and can ask a channel for refunds.
		} else {
			at.Require(len(s.Cells) > 0, "this route goes to the cells, so list at least one cell, or give it channels")
		}
		at.At("path").Require(r.Path != "" && pathPattern.MatchString(r.prefix()+"/"), "write a plain prefix with no wildcard, like /v1/")
		for j, method := range r.Methods {
			r.Methods[j] = strings.ToUpper(method)
			at.At("methods", j).Require(slices.Contains(methods, r.Methods[j]), "use one of %v", methods)
		}
		at.Require(!slices.ContainsFunc(s.Routes[:i], r.overlaps), "an earlier route has the same path and methods")
		r.Timeout = cmp.Or(r.Timeout, s.Upstream.Timeout)
		conf.Between(at.At("timeout"), r.Timeout, time.Millisecond, maxTimeout)
		checkScopes(at.At("scopes"), r.Scopes)
		checkForwarded(at.At("request_headers"), r.RequestHeaders)
		checkForwarded(at.At("response_headers"), r.ResponseHeaders)

		switch r.Auth = cmp.Or(r.Auth, AuthSigned); r.Auth {
		case AuthSigned, AuthServer:
			at.Require(len(s.Merchants) > 0, "this route needs a signature, so list merchants with their keys")
			usable := slices.ContainsFunc(s.Merchants, func(m MerchantConfig) bool {
				return slices.ContainsFunc(m.Keys, func(key KeyConfig) bool { return key.Server })
			})
			usable = usable || r.Auth == AuthSigned && len(s.Tokens.Keys) > 0
			at.Require(usable || len(s.Merchants) == 0, "nobody could call this route; mark a key server: true or, for users' tokens, list tokens.keys")
		case AuthToken:
			at.Require(len(s.Tokens.Keys) > 0, "this route needs a token, so list tokens.keys")
		case AuthNone:
			anonymous := len(r.Scopes) == 0 && !r.Limits.PerUser.Limited() && !r.Limits.PerMerchant.Limited()
			at.Require(anonymous, "auth: none knows no caller, so it cannot have scopes, per_user or per_merchant")
		default:
			at.At("auth").Errorf("use one of signed, server, token and none")
		}
	}
}

func (r *RouteConfig) prefix() string { return strings.TrimSuffix(r.Path, "/") }

func (r *RouteConfig) overlaps(other RouteConfig) bool {
	shared := slices.ContainsFunc(r.Methods, func(method string) bool { return slices.Contains(other.Methods, method) })
	return strings.EqualFold(r.prefix(), other.prefix()) && (shared || len(r.Methods)+len(other.Methods) == 0)
}

type route struct {
	*RouteConfig
	prefix          []byte
	methods         []string
	bucket          limiter.Key
	requestHeaders  map[string]bool
	responseHeaders map[string]bool
	meters          routeMeters
}

func (s *snapshot) addRoute(config *RouteConfig) {
	r := &route{
		RouteConfig: config, prefix: []byte(config.prefix()), methods: config.Methods,
		requestHeaders:  headerSet(usualRequestHeaders, config.RequestHeaders),
		responseHeaders: headerSet(usualResponseHeaders, config.ResponseHeaders),
	}
	if len(r.methods) == 0 {
		r.methods = methods
	} else if slices.Contains(r.methods, http.MethodGet) { // Or HEAD would slip past to a laxer route.
		r.methods = append(slices.Clip(r.methods), http.MethodHead)
	}
	name := strings.TrimSpace(strings.Join(config.Methods, ",") + " " + config.Path)
	r.bucket = limiter.Key(0).With([]byte(name))
	r.meters = s.meters.route(name)
	s.routes = append(s.routes, r)
	slices.SortStableFunc(s.routes, func(a, b *route) int {
		return cmp.Or(len(b.prefix)-len(a.prefix), len(a.methods)-len(b.methods))
	})
}

var (
	errNoRoute = problem.NotFound.New("no route has this path")
	errMethod  = problem.MethodNotAllowed.New("no route takes this method on this path")
)

// match returns the route with the longest prefix, in whole segments, that takes the method.
func (s *snapshot) match(method, path []byte) (*route, *problem.Problem) {
	refusal := errNoRoute
	for _, r := range s.routes {
		n := len(r.prefix)
		if len(path) < n || len(path) > n && path[n] != '/' {
			continue
		}
		if !bytes.Equal(path[:n], r.prefix) {
			// An upstream that ignores case would serve this route's path under a shorter one's rules.
			if bytes.EqualFold(path[:n], r.prefix) {
				break
			}
			continue
		}
		if slices.Contains(r.methods, string(method)) {
			return r, nil
		}
		refusal = errMethod
	}
	return nil, refusal
}
