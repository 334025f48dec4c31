package gateway

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/limiter"
	"tollgate/router"
)

// An exchange is one request on its way through. Exchanges are reused with their buffers, so none allocates.
type exchange struct {
	progress
	// call.Request is what the upstream will be told, over the link or over HTTP.
	call     link.Call
	write    func() error // writeRequest, bound once.
	trace    trace
	ipText   [64]byte
	overRate problem.Problem // What limited points to, with this request's wait.
}

// progress is the part of an exchange that starts from zero.
type progress struct {
	ctx    *fasthttp.RequestCtx
	config *snapshot
	began  time.Time
	presented
	caller
	route           *route
	taken           [6]takenToken
	takings         int
	limited         *problem.Problem // Set by the first limit that refuses.
	claim           limiter.Call     // On its cell's capacity.
	shed            *problem.Problem
	partition       int
	way             router.Way
	sends           int // Along that way.
	referredAt      time.Time
	instance        *router.Instance // The last that was tried.
	channel, chosen string           // Likewise, on a route that has channels, and why.
	client          *fasthttp.HostClient
	conn            pooledConn
}

var exchanges = sync.Pool{New: func() any {
	x := new(exchange)
	x.write = x.writeRequest
	return x
}}

// serve decides. A request refused for its signature or a limit has not used up its nonce.
func (g *Gateway) serve(x *exchange) (refusal *problem.Problem) {
	if refusal = x.read(); refusal != nil {
		return refusal
	}
	if refusal = g.limitAddress(x); refusal != nil { // Before the work of verifying, which anyone can cause.
		return refusal
	}
	if refusal = x.identify(); refusal != nil {
		return refusal
	}
	if refusal = x.checkMark(); refusal != nil {
		return refusal
	}
	if refusal = g.limitCaller(x); refusal == nil {
		refusal = g.claimNonce(x)
	}
	if refusal != nil {
		x.giveBack() // Or replaying one overheard request would empty its sender's buckets.
		return refusal
	}
	return g.forward(x)
}

var errPanicked = problem.OutcomeUnknown.New("the gateway failed; resend with the same Idempotency-Key")

func (g *Gateway) handle(ctx *fasthttp.RequestCtx) {
	x, refusal := g.begin(ctx), errPanicked
	defer func() {
		if cause := recover(); cause != nil {
			g.log.Error("request panicked", "panic", cause, "stack", string(debug.Stack()))
		}
		g.finish(x, refusal)
	}()
	g.bodies.release(&ctx.Request.Header)
	refusal = g.serve(x)
}

func (g *Gateway) begin(ctx *fasthttp.RequestCtx) *exchange {
	x := exchanges.Get().(*exchange)
	x.ctx, x.config, x.began = ctx, g.snapshot.Load(), g.now()
	r := &x.call.Request
	*r = link.Request{Headers: r.Headers[:0], Scopes: r.Scopes[:0]}
	r.RequestID, r.Traceparent = x.trace.begin()
	return x
}

// finish is the one exit: it writes any refusal, counts and logs.
func (g *Gateway) finish(x *exchange, refusal *problem.Problem) {
	response, requestID := &x.ctx.Response, x.call.Request.RequestID
	if refusal != nil {
		x.refuse(refusal)
	}
	response.Header.SetCanonical([]byte(headerRequestID), requestID)
	if x.channel != "" {
		response.Header.Set(headerChannel, x.channel)
		response.Header.Set(headerChosen, cmp.Or(x.chosen, "pinned"))
	}
	if g.draining.Load() {
		response.SetConnectionClose()
	}
	g.observe(x, refusal)
	x.ctx.Request.ReleaseBody(2 * smallBody) // Or the connection would keep its largest for as long as it lasts.
	x.progress = progress{}
	exchanges.Put(x)
	bunch()
}

// bunch is called before a write, and lets the other requests that are ready get as far. Their writes then leave
// back to back, and find the receiver awake: waking it for each costs more than all our checks together.
// With no other request ready, it returns at once.
func bunch() { runtime.Gosched() }
