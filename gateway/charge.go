package gateway

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"tollgate/channels"
	"tollgate/gateway/charges"
	"tollgate/internal/clock"
	"tollgate/internal/money"
	"tollgate/internal/outbound"
	"tollgate/internal/problem"
)

// What a caller tells a route that has channels. They pass on to the channel too.
const (
	headerMethod   = "X-Payment-Method"
	headerAmount   = "X-Payment-Amount"
	headerCurrency = "X-Payment-Currency"
	headerChannel  = "X-Channel" // Pins a call. In a response, it names the channel that was called.
	headerChosen   = "X-Channel-Reason"
)

var (
	errNoCharge = problem.InvalidRequest.New("send %s, %s in minor units from 1 to 10^15, and %s as an ISO 4217 code; or, to follow up a charge, only %s",
		headerMethod, headerAmount, headerCurrency, headerChannel)
	errNoSuchChannel = problem.InvalidRequest.New("%s is not one of this route's channels", headerChannel)
	errChargeKey     = problem.IdempotencyKeyRequired.New("send an Idempotency-Key header, and the same one with every retry, so that each goes to the same channel")
	errChannelsFull  = problem.Overloaded.New("the channels that could take this are at their limits; try again shortly")
	errKeyElsewhere  = problem.IdempotencyKeyReused.New("this Idempotency-Key was used for a charge at a channel that this call cannot go to")
	errRepeatOverCap = problem.NoChannel.New("the channel that turned this charge down has since reached its daily cap")
	errBookFailed    = problem.Unavailable.New("the gateway cannot record where charges go; try again shortly")
)

// isFollowUp reports whether a call to a route's channels says nothing of a charge, and so is kept in no book.
func (x *exchange) isFollowUp() bool {
	header := &x.ctx.Request.Header
	return len(header.Peek(headerMethod))+len(header.Peek(headerAmount))+len(header.Peek(headerCurrency)) == 0
}

// forwardToChannel sends a new charge to the best of the route's channels, or any other call to the one that it names.
func (g *Gateway) forwardToChannel(x *exchange) *problem.Problem {
	r, header := &x.call.Request, &x.ctx.Request.Header
	need := &channels.Need{
		Merchant: string(r.Merchant), User: string(r.User), Among: x.route.Channels,
		Method: string(header.Peek(headerMethod)), Currency: string(header.Peek(headerCurrency)),
	}
	if pin := string(header.Peek(headerChannel)); pin != "" {
		channel := g.Channels.Named(pin)
		if channel == nil || !slices.Contains(need.Among, pin) || len(channel.Merchants) > 0 && !slices.Contains(channel.Merchants, need.Merchant) {
			return errNoSuchChannel
		}
		if need.Among = []string{pin}; x.isFollowUp() {
			return g.followUp(x, channel)
		}
	}
	need.Amount, _ = strconv.ParseInt(string(header.Peek(headerAmount)), 10, 64)
	if need.Method == "" || need.Amount < 1 || need.Amount > money.MaxAmount || !money.IsCurrency(need.Currency) {
		return errNoCharge
	}
	if len(r.IdempotencyKey) == 0 {
		return errChargeKey
	}
	return g.charge(x, need, charges.NewKey(r.Merchant, r.User, r.IdempotencyKey))
}

// charge tries channels for as long as none can have acted.
func (g *Gateway) charge(x *exchange, need *channels.Need, key charges.Key) (refusal *problem.Problem) {
	useOf := func(c *channels.Channel) (use charges.Use) {
		if c != nil && c.DailyCap[need.Currency] > 0 {
			use = charges.Use{Name: c.Name + "/" + need.Currency + "/" + c.Zone.Day(clock.At(x.began)), Amount: need.Amount, Cap: c.DailyCap[need.Currency]}
		}
		return use
	}
	need.CapLeft = func(c *channels.Channel) (left, whole int64) {
		use := useOf(c)
		return use.Cap - x.config.book.Used(use.Name), use.Cap
	}
	for {
		choice, none := g.Channels.Choose(need)
		offered, use := "", useOf(choice.Channel)
		if none == nil {
			offered, need.Tried = choice.Name, append(need.Tried, choice.Name)
		}
		earlier, err := x.config.book.Assign(key, offered, use, x.began, x.began.Add(-x.config.ChargeMemory))
		switch {
		case errors.Is(err, charges.ErrOverCap):
			need.Tried = need.Tried[:len(need.Tried)-1] // It is now known to be full, and the refusal can say so.
			continue
		case errors.Is(err, charges.ErrUnsure):
			return errChargesUnknown
		case err != nil:
			g.log.Error("cannot record a charge", "error", err)
			return errBookFailed
		case earlier != "" && (g.Channels.Named(earlier) == nil || !slices.Contains(need.Among, earlier)):
			return errKeyElsewhere
		case earlier != "":
			return g.repeat(x, key, g.Channels.Named(earlier), useOf)
		case none != nil && x.channel == "" && refusal == nil:
			refusal, _ = errors.AsType[*problem.Problem](none)
			return refusal
		case none != nil:
			return refusal // The last channel's.
		}

		verdict := channels.TurnedAway
		refusal, x.chosen = errChannelsFull, choice.Why
		_ = choice.Charge(need, func() channels.Verdict { // If it does not call this, the refusal above is the cause.
			verdict, refusal = g.sendToChannel(x, choice.Channel, "send", choice.Timeouts.Pay)
			return verdict
		})
		if verdict == channels.PayerDeclined && use.Name != "" {
			_ = x.config.book.Free(use) // Failing leaves the cap on the safe side.
		} else if verdict == channels.Excused && use.Name != "" {
			_ = x.config.book.Suspend(key, use)
		}
		if verdict != channels.TurnedAway {
			return refusal
		}
		if withdrawn, _ := x.config.book.Withdraw(key, use); !withdrawn || !g.now().Before(x.began.Add(x.route.Timeout)) {
			return refusal
		}
	}
}

// repeat sends a charge where it went before. If it was a mistake then, it may be taken now, so it needs room in the cap.
func (g *Gateway) repeat(x *exchange, key charges.Key, channel *channels.Channel, useOf func(*channels.Channel) charges.Use) *problem.Problem {
	if err := x.config.book.Resume(key, useOf(channel)); errors.Is(err, charges.ErrOverCap) {
		return errRepeatOverCap
	} else if err != nil {
		g.log.Error("cannot record a charge", "error", err)
		return errBookFailed
	}
	x.chosen = "a repeat"
	return g.followUp(x, channel)
}

// followUp sends a query, a refund or a repeat, which neither a drain nor a breaker stops.
func (g *Gateway) followUp(x *exchange, channel *channels.Channel) *problem.Problem {
	if channel.Pace() != nil {
		return errChannelsFull
	}
	timeouts := channel.Timeouts.Refund
	if x.ctx.IsGet() || x.ctx.IsHead() {
		timeouts = channel.Timeouts.Query
	} else if x.chosen != "" {
		timeouts = channel.Timeouts.Pay
	}
	_, refusal := g.sendToChannel(x, channel, "follow_up", timeouts)
	return refusal
}

var outcomes = [...]channels.Outcome{
	channels.Took: channels.Succeeded, channels.PayerDeclined: channels.Declined, channels.TurnedAway: channels.NotSent,
	channels.Lost: channels.Unknown, channels.Excused: channels.Refused,
}

func (g *Gateway) sendToChannel(x *exchange, channel *channels.Channel, call string, timeouts outbound.Timeouts) (channels.Verdict, *problem.Problem) {
	to, known := x.config.channels[channel.Name]
	if !known { // A reload has come between the route and the pool.
		return channels.TurnedAway, refusals[unreachable]
	}
	x.ctx.Response.Reset()
	x.channel = channel.Name
	began := g.now()
	left := min(timeouts.Total, max(x.began.Add(x.route.Timeout).Sub(began), time.Millisecond))
	result, _ := x.sendOverHTTP(to.client, began.Add(left), timeouts.Read)
	verdict := to.verdict(result, &x.ctx.Response)
	channel.Count(call, outcomes[verdict], g.now().Sub(began))
	return verdict, cmp.Or(channelRefusals[result], refusals[result])
}

var channelRefusals = map[delivery]*problem.Problem{
	busy:        errChannelsFull,
	unreachable: problem.Unavailable.New("no channel that could take this can be reached; try again shortly"),
}
