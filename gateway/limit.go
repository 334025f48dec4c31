package gateway

import (
	"errors"

	"tollgate/internal/problem"
	"tollgate/limiter"
)

// A takenToken is one to give back if the request is refused after all.
type takenToken struct {
	buckets *limiter.Buckets
	key     limiter.Key
}

// The key of a gateway-wide bucket starts from here, and that of a route's from route.bucket.
const everywhere limiter.Key = 1

func (g *Gateway) limitAddress(x *exchange) *problem.Problem {
	general, own := x.config.Limits.PerIP, x.route.Limits.PerIP
	if !general.Limited() && !own.Limited() {
		return nil
	}
	address := x.address.As16()
	network := address[:]
	if x.address.Is6() { // One subscriber has a whole /64.
		network = address[:8]
	}
	x.take(g.ipBuckets, x.route.bucket.With(network), own, "this address on this route")
	x.take(g.ipBuckets, everywhere.With(network), general, "this address")
	x.takings = 0 // These pay for verifying, so they are never given back.
	return x.limited
}

// limitCaller goes from the narrowest bucket to the widest, so that one caller's excess is refused at its own.
func (g *Gateway) limitCaller(x *exchange) *problem.Problem {
	general, own := &x.config.Limits, &x.route.Limits
	var merchant limiter.Key
	if x.merchant != nil {
		merchant = x.merchant.bucket
	}
	if user := x.call.Request.User; user != nil {
		key := merchant.With(user)
		x.take(g.userBuckets, key+x.route.bucket, own.PerUser, "this user on this route")
		x.take(g.userBuckets, key+everywhere, general.PerUser, "this user")
	}
	if x.merchant != nil {
		x.take(g.sharedBuckets, merchant+x.route.bucket, own.PerMerchant, "this merchant on this route")
		x.take(g.sharedBuckets, merchant+everywhere, x.merchant.rate, "this merchant")
	}
	x.take(g.sharedBuckets, x.route.bucket, own.Total, "this route")
	x.take(g.sharedBuckets, everywhere, general.Total, "this gateway")
	return x.limited
}

var errTooManyCallers = problem.Overloaded.New("the gateway is tracking too many callers; try again shortly")

// take takes a token, unless there is no such limit or an earlier one has refused.
func (x *exchange) take(buckets *limiter.Buckets, key limiter.Key, rate limiter.Rate, whose string) {
	if !rate.Limited() || x.limited != nil {
		return
	}
	switch wait, err := buckets.Take(key, rate, x.began); {
	case err == nil:
		x.taken[x.takings] = takenToken{buckets, key}
		x.takings++
	case errors.Is(err, limiter.ErrEmpty):
		x.limited = problem.RateLimited.New("too many requests for %s; wait for Retry-After", whose)
		x.limited.Wait = wait
	default:
		x.limited = errTooManyCallers
	}
}

func (x *exchange) giveBack() {
	for _, taken := range x.taken[:x.takings] {
		taken.buckets.GiveBack(taken.key)
	}
}
