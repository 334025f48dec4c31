// Package api is a cell's one handler: it turns calls that arrive over the link into commands and reads.
//
// The gateway has proved who is calling. What they may do is decided here, by the scope of each route.
package api

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/VictoriaMetrics/metrics"
	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/internal/sign"
	"tollgate/payments"
	"tollgate/payments/reconcile"
	"tollgate/payments/store"
	"tollgate/router"
)

// A Handler serves one cell.
type Handler struct {
	Core       *payments.Core
	Store      *store.Store
	Reconciler *reconcile.Reconciler
	Log        *slog.Logger

	ops map[string]cluster.Endpoint
}

// Serve adds to what the cell's own kind may ask of it. Call it before the cell listens.
func (h *Handler) Serve(endpoints ...cluster.Endpoint) {
	if h.ops == nil {
		h.ops = map[string]cluster.Endpoint{}
	}
	for _, endpoint := range endpoints {
		h.ops[endpoint.Name] = endpoint
	}
}

var publicCalls = metrics.NewCounter("tollgate_cell_requests_total")

// A route is one call. A {name} in its path matches any one segment.
type route struct {
	method, path string
	scope        string // Empty where the caller is a channel or an operator.
	needsUser    bool
	parameters   string // Those that its query may have.
	serve        func(*call) (any, error)
}

// A call is one request being served.
type call struct {
	*Handler
	payments.Caller
	request  *link.Request
	segments []string // What the route's {names} matched.
	query    url.Values

	status   int
	replayed bool
}

// Public serves a request from the gateway.
func (h *Handler) Public(request *link.Request, reply *link.Reply) {
	publicCalls.Inc()
	h.serve(publicRoutes, payments.Caller{Merchant: string(request.Merchant), User: string(request.User)}, request, reply)
}

// Command serves an op, or an operator's command whose role the admin listener has checked.
func (h *Handler) Command(request *link.Request, reply *link.Reply) {
	routes := operatorRoutes
	if op, known := h.ops[string(request.Target)]; known {
		routes = []route{{method: cluster.OpMethod, path: op.Name, serve: func(*call) (any, error) { return op.Serve(request.Body) }}}
	}
	h.serve(routes, payments.Caller{Operator: string(request.User)}, request, reply)
}

func (h *Handler) serve(routes []route, caller payments.Caller, request *link.Request, reply *link.Reply) {
	caller.IdempotencyKey = string(request.IdempotencyKey)
	caller.Trace = channels.Trace{RequestID: string(request.RequestID), Traceparent: string(request.Traceparent)}
	caller.KeyID, caller.IP, caller.Device, caller.Session = string(request.KeyID), string(request.ClientIP), deviceOf(request), sessionOf(request)
	c := &call{Handler: h, Caller: caller, request: request, status: http.StatusOK}

	result, err := c.dispatch(routes)
	if referral, elsewhere := errors.AsType[*router.Referral](err); elsewhere {
		referral.Write(reply, request)
		return
	}
	answer, isRaw := result.(channels.Receipt)
	if err == nil && !isRaw {
		answer.ContentType = "application/json"
		answer.Body, err = json.Marshal(result, json.Deterministic(true))
	}
	if err != nil {
		reply.Refuse(c.explain(err), request)
	} else {
		reply.Status, reply.Body = c.status, answer.Body
		reply.Headers.AddString("Content-Type", answer.ContentType)
	}
	if c.replayed && (err == nil || reply.Status == http.StatusUnprocessableEntity || reply.Status == http.StatusForbidden) {
		reply.Headers.AddString("Idempotent-Replayed", "true")
	}
}

func deviceOf(request *link.Request) string {
	const longest = 255
	for name, value := range request.Headers.All() {
		if string(name) == sign.HeaderDevice {
			return strings.ToValidUTF8(string(value[:min(len(value), longest)]), "?")
		}
	}
	return ""
}

func sessionOf(request *link.Request) payments.Session {
	token, rest, _ := strings.Cut(string(request.Session), " ")
	at, acr, _ := strings.Cut(rest, " ")
	seconds, _ := strconv.ParseInt(at, 10, 40) // One out of range is far from now, as it should be.
	return payments.Session{Token: token, ACR: acr, AuthenticatedAt: clock.Time(seconds * 1000)}
}

func (c *call) dispatch(routes []route) (any, error) {
	path, query, _ := strings.Cut(string(c.request.Target), "?")
	refusal := problem.NotFound.New("there is no such call; docs/openapi.yaml lists them")
	for i := range routes {
		r := &routes[i]
		if !c.match(r.path, path) {
			continue
		}
		if r.method != string(c.request.Method) {
			refusal = problem.MethodNotAllowed.New("this path does not take this method")
			continue
		}
		if err := cmp.Or(c.authorize(r), c.parseQuery(query, r.parameters)); err != nil {
			return nil, err
		}
		return r.serve(c)
	}
	return nil, refusal
}

func (c *call) match(pattern, path string) bool {
	for c.segments = c.segments[:0]; pattern != "" && path != ""; {
		var want, got string
		var wantsMore, hasMore bool
		want, pattern, wantsMore = strings.Cut(pattern, "/")
		got, path, hasMore = strings.Cut(path, "/")
		if strings.HasPrefix(want, "{") {
			got, _ = url.PathUnescape(got) // What does not decode is empty, which nothing is named.
			c.segments = append(c.segments, got)
		} else if want != got {
			return false
		}
		if wantsMore != hasMore {
			return false
		}
	}
	return pattern == path
}

func (c *call) authorize(r *route) error {
	switch {
	case r.scope == "":
		return nil
	case c.Merchant == "":
		return problem.InvalidSignature.New("this call needs a merchant's signature, and the gateway's route does not ask for one")
	case !c.request.HasScope(r.scope):
		return problem.MissingScope(r.scope)
	case r.needsUser && c.User == "":
		return problem.InvalidRequest.New("this call needs a user: send a token, or X-User")
	default:
		return nil
	}
}

// explain turns an error into what the caller should do next.
func (c *call) explain(err error) *problem.Problem {
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		return refusal
	}
	switch {
	case errors.Is(err, store.ErrBusy):
		return problem.Overloaded.New("the cell has more work than it can commit; try again shortly")
	case errors.Is(err, store.ErrInDoubt):
		return problem.Unavailable.New("the books of the cell %s are in doubt; its operator must check them, and run: tollgate cells confirm %[1]s", c.Store.Cell())
	case errors.Is(err, store.ErrFull):
		return problem.Unavailable.New("the database's disk is full; nothing was changed")
	case errors.Is(err, store.ErrUnavailable):
		return problem.Unavailable.New("the database cannot be written just now; nothing was changed")
	case errors.Is(err, store.ErrUnknown):
		return problem.OutcomeUnknown.New("the database was lost while committing; resend with the same Idempotency-Key")
	}
	c.Log.Error("a call failed", "request_id", c.RequestID, "error", err)
	if errors.Is(err, store.ErrUnreadable) {
		return problem.Unavailable.New("the database cannot be read just now; nothing was changed")
	}
	return problem.OutcomeUnknown.New("the cell failed; resend with the same Idempotency-Key")
}
