package gateway

import (
	"errors"
	"fmt"
	"time"

	"tollgate/internal/problem"
	"tollgate/limiter"
)

// A takenToken is one to give back if the request is refused after all.
type takenToken struct {
	buckets *limiter.Buckets
	key     limiter.Key
}

// A reach is whose requests one bucket counts. With no part of it set, that is all.
type reach int

const (
	thisRoute reach = 1 << iota
	thisAddress
	thisMerchant
	thisUser
)

var rateRefusals = map[reach]*problem.Problem{
	0: tooManyFor("this gateway"), thisRoute: tooManyFor("this route"),
	thisAddress: tooManyFor("this address"), thisAddress | thisRoute: tooManyFor("this address on this route"),
	thisMerchant: tooManyFor("this merchant"), thisMerchant | thisRoute: tooManyFor("this merchant on this route"),
	thisUser: tooManyFor("this user"), thisUser | thisRoute: tooManyFor("this user on this route"),
}

func tooManyFor(whom string) *problem.Problem {
	return problem.RateLimited.New("too many requests for %s; wait for Retry-After", whom)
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
	x.take(g.ipBuckets, x.route.bucket.With(network), own, thisAddress|thisRoute)
	x.take(g.ipBuckets, everywhere.With(network), general, thisAddress)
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
		x.take(g.userBuckets, key+x.route.bucket, own.PerUser, thisUser|thisRoute)
		x.take(g.userBuckets, key+everywhere, general.PerUser, thisUser)
	}
	if x.merchant != nil {
		x.take(g.sharedBuckets, merchant+x.route.bucket, own.PerMerchant, thisMerchant|thisRoute)
		x.take(g.sharedBuckets, merchant+everywhere, x.merchant.rate, thisMerchant)
	}
	x.take(g.sharedBuckets, x.route.bucket, own.Total, thisRoute)
	x.take(g.sharedBuckets, everywhere, general.Total, 0)
	return x.limited
}

var errTooManyCallers = problem.Overloaded.New("the gateway is tracking too many callers; try again shortly")

// take takes a token, unless there is no such limit or an earlier one has refused.
func (x *exchange) take(buckets *limiter.Buckets, key limiter.Key, rate limiter.Rate, whose reach) {
	if !rate.Limited() || x.limited != nil {
		return
	}
	var wait time.Duration
	var err error
	if rate.Shared && x.config.Redis.Conn != nil {
		wait, err = buckets.TakeShared(key, rate, x.began, x.config.Redis, func() string { return x.bucketName(whose) })
	} else {
		wait, err = buckets.Take(key, rate, x.began)
	}
	switch {
	case err == nil:
		x.taken[x.takings] = takenToken{buckets, key}
		x.takings++
	case errors.Is(err, limiter.ErrEmpty):
		x.overRate = *rateRefusals[whose]
		x.limited, x.overRate.Wait = &x.overRate, wait
	default:
		x.limited = errTooManyCallers
	}
}

// bucketName is the same on every gateway, as a bucket's key is not.
func (x *exchange) bucketName(whose reach) string {
	name, r := "gateway", &x.call.Request
	if whose&thisRoute != 0 {
		name += fmt.Sprint(" route ", x.route.Methods, x.route.Path)
	}
	if whose&thisAddress != 0 {
		network, _ := x.address.Prefix(min(x.address.BitLen(), 64))
		name += " address " + network.String()
	}
	if whose&(thisMerchant|thisUser) != 0 {
		name += " merchant " + string(r.Merchant)
	}
	if whose&thisUser != 0 {
		name += " user " + string(r.User)
	}
	return name
}

func (x *exchange) giveBack() {
	for _, taken := range x.taken[:x.takings] {
		taken.buckets.GiveBack(taken.key)
	}
}
