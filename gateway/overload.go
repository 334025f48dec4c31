package gateway

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"

	"tollgate/internal/problem"
	"tollgate/limiter"
)

// hotSample is how many requests each one that is counted stands for.
const hotSample = 32

// overload is the gateway's part in shedding load. Each cell's limit is in the table.
type overload struct {
	coreOnly               atomic.Bool
	hotUsers, hotMerchants limiter.Hottest
	strain                 map[string]strain // By cell, as of the last round.
}

var errCoreOnly = problem.Overloaded.New("this route is turned off for now, to keep payments going; try again later")

// Why a call was shed, as a label and as the caller is told.
var sheddings = map[error]struct {
	label   string
	refusal *problem.Problem
}{
	limiter.ErrFull:      {"full", refusals[busy]},
	limiter.ErrThrottled: {"throttled", problem.Overloaded.New("the service is near its capacity, so lists, and users with many calls under way, must wait; try again shortly")},
	limiter.ErrCoreOnly:  {"non_core", errCoreOnly},
}

// SetCoreOnly is the operator's switch, which turns off the routes marked non_core.
func (g *Gateway) SetCoreOnly(on bool) {
	if g.coreOnly.Swap(on) != on {
		g.log.Warn("the switch for non-core routes has changed", "turned_off", on)
	}
}

// Hottest returns the busiest merchants and users of the last 10 to 20 seconds.
func (g *Gateway) Hottest() (merchants, users []limiter.Hot) {
	return g.hotMerchants.Top(g.now()), g.hotUsers.Top(g.now())
}

// rank works out what a request deserves when not all can be served.
func (g *Gateway) rank(x *exchange) *problem.Problem {
	x.claim = limiter.Call{Priority: x.priority(), Optional: x.route.NonCore, Patience: x.route.Timeout / 2}
	name, user := "", x.call.Request.User
	if x.merchant != nil {
		name, x.claim.Merchant = x.merchant.name, x.merchant.bucket
	}
	if user != nil {
		x.claim.User = x.claim.Merchant.With(user)
	}
	if rand.IntN(hotSample) == 0 {
		if name != "" {
			g.hotMerchants.Add(x.claim.Merchant, name, nil, hotSample, x.began)
		}
		if user != nil {
			g.hotUsers.Add(x.claim.User, name, user, hotSample, x.began)
		}
	}
	if x.route.NonCore && g.coreOnly.Load() {
		return errCoreOnly
	}
	return nil
}

// priority is the route's, or else what the call is in Tollgate's own API. Of another's, only the method is known.
func (x *exchange) priority() limiter.Priority {
	reads, path := x.reads(), x.ctx.Path()
	if x.route.Priority != 0 {
		return x.route.Priority
	}
	if x.config.overLink {
		// A hold is named by its caller, so its name could be any of these words.
		isHold := bytes.HasPrefix(path, []byte("/v1/holds/")) && bytes.Count(path, []byte("/")) == 3
		switch last := path[bytes.LastIndexByte(path, '/')+1:]; {
		case isHold:
		case reads && (string(last) == "entries" || string(last) == "events" || string(last) == "refunds"),
			reads && string(last) == "payments" && !x.ctx.QueryArgs().Has("order_no"),
			reads && string(last) == "balances" && x.call.Request.User == nil: // A merchant's are summed over every cell.
			return limiter.Bulk
		case !reads && (string(last) == "confirm" || string(last) == "cancel" || string(last) == "close" || bytes.HasPrefix(path, []byte("/v1/callbacks/"))):
			return limiter.Critical
		}
	}
	if reads {
		return limiter.Status
	}
	return limiter.Payment
}

func (x *exchange) countShed(why error) {
	x.shed = sheddings[why].refusal
	x.config.meters.shed[shedKind{x.instance.Cell.Name, x.claim.Priority, sheddings[why].label}].Inc()
}

type shedKind struct {
	cell     string
	priority limiter.Priority
	reason   string
}

// A strain is which thresholds a cell has passed.
type strain string

const (
	easy      strain = ""
	throttled strain = "a cell is over 80% of its capacity; throttling lists and hot users"
	coreOnly  strain = "a cell is over 95% of its capacity; turning off non-core routes"
)

func (g *Gateway) noteLoads(s *snapshot) {
	strains := map[string]strain{}
	for _, cell := range s.table.Cells {
		pressure, was := cell.Limit.Pressure(), g.strain[cell.Name]
		if pressure.Load >= limiter.CoreOnlyAt {
			strains[cell.Name] = coreOnly
		} else if pressure.Load >= limiter.ThrottleAt {
			strains[cell.Name] = throttled
		}
		level, message := slog.LevelWarn, strains[cell.Name]
		if message == was {
			continue
		} else if message == easy {
			level, message = slog.LevelInfo, "a cell is under 80% of its capacity again"
		}
		g.log.Log(context.Background(), level, string(message), "cell", cell.Name, "limit", pressure.Limit, "in_flight", pressure.InFlight, "queued", pressure.Queued)
	}
	g.strain = strains
}
