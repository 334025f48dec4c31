package gateway

import (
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
			return g.followUp(x, channel, channel.Timeouts.Refund)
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

// capUse returns a charge's part of a channel's cap for the day.
func capUse(c *channels.Channel, need *channels.Need, now time.Time) charges.Use {
	if c == nil || c.DailyCap[need.Currency] == 0 {
		return charges.Use{}
	}
	return charges.Use{Name: c.Name + "/" + need.Currency + "/" + c.Zone.Day(clock.At(now)), Amount: need.Amount, Cap: c.DailyCap[need.Currency]}
}

func (s *snapshot) capLeft(c *channels.Channel, need *channels.Need, now time.Time) (left, whole int64) {
	use := capUse(c, need, now)
	return use.Cap - s.book.Used(use.Name), use.Cap
}

// charge tries channels for as long as none can have acted.
func (g *Gateway) charge(x *exchange, need *channels.Need, key charges.Key) (refusal *problem.Problem) {
	book := x.config.book
	need.CapLeft = func(c *channels.Channel) (left, whole int64) { return x.config.capLeft(c, need, x.began) }
	for {
		choice, none := g.Channels.Choose(need)
		offered, use := "", capUse(choice.Channel, need, x.began)
		if none == nil {
			offered = choice.Name
		}
		switch earlier, err := book.Assign(key, offered, use, x.began, x.began.Add(-x.config.ChargeMemory)); {
		case errors.Is(err, charges.ErrOverCap):
			continue // The channel is now known to be full, and the refusal can say so.
		case err != nil:
			return g.refuseForBook(err)
		case earlier != "":
			return g.repeat(x, need, key, earlier)
		case none != nil && len(need.Tried) == 0:
			refusal, _ = errors.AsType[*problem.Problem](none)
			return refusal
		case none != nil:
			return refusal // The last channel's.
		}

		verdict := channels.TurnedAway
		refusal, x.chosen, need.Tried = errChannelsFull, choice.Why, append(need.Tried, choice.Name)
		_ = choice.Charge(need, func() channels.Verdict { // If it does not call this, the refusal above is the cause.
			verdict, refusal = g.sendToChannel(x, choice.Channel, "send", choice.Timeouts.Pay)
			return verdict
		})
		if verdict == channels.PayerDeclined && use.Name != "" {
			_ = book.Free(use) // Failing leaves the cap on the safe side.
		} else if verdict == channels.Excused && use.Name != "" {
			_ = book.Suspend(key, use)
		}
		if verdict != channels.TurnedAway {
			return refusal
		}
		if withdrawn, _ := book.Withdraw(key, use); !withdrawn || !g.now().Before(x.deadline()) {
			return refusal
		}
	}
}

// repeat sends a charge where it went before. If it was a mistake then, it may be taken now, so it needs room in the cap.
func (g *Gateway) repeat(x *exchange, need *channels.Need, key charges.Key, earlier string) *problem.Problem {
	channel := g.Channels.Named(earlier)
	if channel == nil || !slices.Contains(need.Among, earlier) {
		return errKeyElsewhere
	}
	if err := x.config.book.Resume(key, capUse(channel, need, x.began)); err != nil {
		return g.refuseForBook(err)
	}
	x.chosen = "a repeat"
	return g.followUp(x, channel, channel.Timeouts.Pay)
}

func (g *Gateway) refuseForBook(err error) *problem.Problem {
	switch {
	case errors.Is(err, charges.ErrOverCap):
		return errRepeatOverCap
	case errors.Is(err, charges.ErrUnsure):
		return errChargesUnknown
	default:
		g.log.Error("cannot record a charge", "error", err)
		return errBookFailed
	}
}

// followUp sends a query, a refund or a repeat, which neither a drain nor a breaker stops. The timeouts are for a write.
func (g *Gateway) followUp(x *exchange, channel *channels.Channel, timeouts outbound.Timeouts) *problem.Problem {
	if channel.Pace() != nil {
		return errChannelsFull
	}
	if x.reads() {
		timeouts = channel.Timeouts.Query
	}
	_, refusal := g.sendToChannel(x, channel, "follow_up", timeouts)
	return refusal
}
