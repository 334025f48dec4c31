package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"

	"tollgate/breaker"
	"tollgate/internal/id"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/router"
)

// A delivery is how one send to an instance ended.
type delivery int

const (
	answered delivery = iota
	// The instance cannot have seen the request, so another may be tried.
	blocked     // Its breaker is open.
	busy        // No connection is free.
	unreachable // No connection could be made.
	shed        // Its cell is overloaded. No other instance is tried, since that would only spread the overload.
	// The instance may have acted on the request.
	cutOff
	timedOut
)

var deliveryNames = [...]string{"answered", "blocked", "busy", "unreachable", "shed", "cut_off", "timed_out"}

var refusals = [...]*problem.Problem{
	answered:    nil,
	blocked:     problem.Unavailable.New("the service for this user is failing; try again shortly"),
	busy:        problem.Overloaded.New("the service for this user has too many requests in progress; try again shortly"),
	unreachable: problem.Unavailable.New("the service for this user cannot be reached; try again shortly"),
	shed:        nil, // The exchange has it.
	cutOff:      problem.OutcomeUnknown.New("the service gave no usable answer, and may have acted; resend with the same Idempotency-Key"),
	timedOut:    problem.TimedOut.New("the service gave no answer in time, and may have acted; resend with the same Idempotency-Key"),
}

// forward delivers a request. A Tollgate cell that refers it to another has done nothing, so it is sent on.
func (g *Gateway) forward(x *exchange) *problem.Problem {
	if refusal := g.rank(x); refusal != nil {
		return refusal
	}
	if x.route.Channels != nil {
		return g.forwardToChannel(x)
	}
	x.partition = x.findPartition()
	for doubtful := answered; ; x.ctx.Response.Reset() {
		x.findWay()
		result := g.tryInstances(x, nil)
		if result == cutOff && doubtful == answered && x.deduplicated() { // Only such a receiver may get it a second time.
			doubtful, result = result, g.tryInstances(x, x.instance.Cell)
		}
		if result == answered && x.config.overLink {
			if referral := router.ReadReferral(&x.call.Reply); referral != nil {
				if x.partition = referral.Partition; g.follow(x, referral) {
					continue
				}
				return cmp.Or(refusals[doubtful], router.ErrNoOwner)
			}
		}
		// These two tell the caller that nothing was done, which is not known of a send that was cut off.
		if status := x.ctx.Response.StatusCode(); result != answered || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
			return cmp.Or(refusals[doubtful], refusals[result], x.shed)
		}
		return nil
	}
}

func (g *Gateway) follow(x *exchange, referral *router.Referral) bool {
	if x.referredAt.IsZero() {
		x.referredAt = time.Now()
	}
	owners := x.config.Owners
	return owners.Follow(referral, x.instance.Cell.Name, x.referredAt) && g.now().Before(x.deadline()) &&
		(referral.Moving || x.config.table.Has(owners.Of(x.partition)))
}

func (x *exchange) deadline() time.Time { return x.began.Add(x.route.Timeout) }

// deduplicated reports whether the receiver acts once, however often it gets the request.
func (x *exchange) deduplicated() bool {
	keyed := len(x.call.Request.IdempotencyKey) > 0 || x.reads()
	return x.config.overLink || x.route.Idempotent && keyed
}

func (x *exchange) findWay() {
	owner := ""
	if x.config.overLink && x.partition != router.Anywhere {
		owner = x.config.Owners.Of(x.partition)
	}
	x.way, x.sends = x.config.table.Route(x.partition, owner, router.Call{User: x.call.Request.User, Path: x.ctx.Path(), At: x.began}), 0
}

// tryInstances goes through the partition's instances, or only one cell's, until one may have the request.
func (g *Gateway) tryInstances(x *exchange, only *router.Cell) delivery {
	result, deadline := blocked, x.deadline()
	for instance := range x.way.Candidates() {
		if only != nil && instance.Cell != only {
			continue
		}
		if x.instance != nil && !g.now().Before(deadline) {
			break
		}
		last := x.instance
		x.instance = instance
		switch sent := g.send(x, deadline); {
		case sent == answered && x.config.overLink && x.ctx.Response.StatusCode() == http.StatusServiceUnavailable:
			result = answered // It has done nothing, and may be the only instance to have lost its database.
		case sent == answered || sent >= shed:
			return sent
		case result == answered:
			x.instance = last
		default:
			result = sent
		}
	}
	return result
}

// send makes one call within the cell's limit, and tells all that learn from it how it went.
func (g *Gateway) send(x *exchange, deadline time.Time) delivery {
	instance, u := x.instance, x.config.upstreams[x.instance.Index]
	place, refused := instance.Cell.Limit.Enter(x.claim)
	if refused != nil {
		u.sends[shed].Inc()
		x.countShed(refused)
		return shed
	}
	result, cause := blocked, error(nil)
	defer func() { // A panic must not keep the place.
		status := x.ctx.Response.StatusCode()
		took := instance.Cell.Limit.Leave(place, result == timedOut || result == answered && status < http.StatusBadRequest)
		failed := result != answered || status >= http.StatusInternalServerError
		if x.sends++; x.sends == 1 {
			x.way.Note(instance, took, failed)
		}
		switch result {
		case answered:
			instance.Answered(x.began.Add(took), took, failed)
		case unreachable:
			instance.Unreachable(cause)
		case cutOff, timedOut:
			instance.Lost()
		default:
		}
	}()

	call := func() breaker.Result {
		if u.link != nil {
			result, cause = x.sendOverLink(u.link, deadline)
		} else {
			result, cause = x.sendOverHTTP(u.http, deadline, 0)
		}
		return x.forBreaker(result, cause)
	}
	if !instance.Breaker.Do(call) && instance.Indispensable(x.began) {
		call()
	}
	u.sends[result].Inc()
	if cause != nil {
		u.warn(g.log, instance, result, cause)
	}
	return result
}

func (x *exchange) forBreaker(result delivery, cause error) breaker.Result {
	switch status := x.ctx.Response.StatusCode(); {
	case result == answered && status < http.StatusInternalServerError:
		return breaker.Healthy
	// A cell that fails some calls, as with a full disk, can still answer others. With no other instance, let it.
	// Its 503 costs nothing, since the next instance is tried.
	case result == answered && x.config.overLink && (len(x.instance.Cell.Instances) == 1 && !x.instance.Canary || status == http.StatusServiceUnavailable):
		return breaker.Healthy
	// An instance that is down refuses at once, so trying it costs nothing. Counting that,
	// or the calls that its crash cut off, would only keep it out after it is back.
	case result == busy || errors.Is(cause, syscall.ECONNREFUSED) || errors.Is(cause, link.ErrStalled) || result == cutOff && isDown(x.instance):
		return breaker.Ignored
	default:
		return breaker.Failed
	}
}

func isDown(instance *router.Instance) bool {
	conn, err := net.DialTimeout("tcp", instance.Endpoint.Address(), 50*time.Millisecond)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// findPartition returns the user's. A call that names no user goes to the partition of the object in its path.
func (x *exchange) findPartition() int {
	r := &x.call.Request
	if r.User != nil {
		return router.Partition(r.User)
	}
	if x.config.overLink {
		for segment := range bytes.SplitSeq(x.ctx.Path(), []byte("/")) {
			if partition, isID := id.Partition(segment); isID {
				return partition
			}
		}
		return router.Anywhere
	}
	if r.Merchant != nil {
		return router.Partition(r.Merchant)
	}
	return router.Partition(r.ClientIP)
}
