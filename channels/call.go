package channels

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"strings"
	"unicode"

	"tollgate/internal/clock"
	"tollgate/internal/outbound"
	"tollgate/limiter"
)

// These are the calls to a channel's adapter: protected, bounded, counted, and in minor units both ways.
// None takes a context, since a call that may charge is never abandoned early.

// Pay makes the first send of a charge.
func (c *Channel) Pay(need *Need, charge Charge) (seen Observation) {
	err := c.Charge(need, func() Verdict {
		seen = c.call("send", c.Timeouts.Pay, charge.Currency, func(ctx context.Context) Observation { return c.Adapter.Pay(ctx, &charge) }, &charge.Amount)
		return seen.Verdict()
	})
	if err != nil {
		return c.withheld("send", err)
	}
	return seen
}

// Verdict returns what the answer to a new charge says of its channel.
func (o *Observation) Verdict() Verdict {
	switch {
	case o.Outcome == Succeeded || o.Outcome == Pending:
		return Took
	case o.Outcome == Declined && !o.Faulty || o.Outcome == Closed:
		return PayerDeclined
	case o.Outcome == Refused && o.Unfit: // Or one caller could open the breaker on all the others.
		return Excused
	case o.Outcome == NotSent || o.Outcome == Refused:
		return TurnedAway
	default:
		return Lost
	}
}

// PayAgain sends a charge that the channel has just said it never got.
func (c *Channel) PayAgain(charge Charge) Observation {
	return c.follow("send", c.Timeouts.Pay, charge.Currency, func(ctx context.Context) Observation { return c.Adapter.Pay(ctx, &charge) }, &charge.Amount)
}

// Query asks how a charge stands. A poll of one that the channel is known to have only backs up its callback, so it takes
// a spare token or none. Such polls outnumber charges several times, and would fill the queue.
func (c *Channel) Query(charge Charge) Observation {
	patience := c.Limits.Wait
	if charge.ChannelID != "" && charge.Trace == (Trace{}) {
		patience = 0
	}
	if _, err := c.gate.Pace(patience); err != nil {
		return c.withheld("query", err)
	}
	return c.call("query", c.Timeouts.Query, charge.Currency, func(ctx context.Context) Observation { return c.Adapter.Query(ctx, &charge) }, &charge.Amount)
}

// Close makes a charge unpayable.
func (c *Channel) Close(charge Charge) Observation {
	return c.follow("close", c.Timeouts.Query, charge.Currency, func(ctx context.Context) Observation { return c.Adapter.Close(ctx, &charge) }, &charge.Amount)
}

// Refund returns money.
func (c *Channel) Refund(r Refund) Observation {
	return c.follow("refund", c.Timeouts.Refund, r.Currency, func(ctx context.Context) Observation { return c.Adapter.Refund(ctx, &r) }, &r.Amount, &r.ChargeAmount)
}

// QueryRefund asks how a refund stands.
func (c *Channel) QueryRefund(r Refund) Observation {
	return c.follow("query", c.Timeouts.Query, r.Currency, func(ctx context.Context) Observation { return c.Adapter.QueryRefund(ctx, &r) }, &r.Amount, &r.ChargeAmount)
}

// Callback verifies and reads a notice.
func (c *Channel) Callback(header http.Header, body []byte, now clock.Time) (Observation, Receipt, error) {
	seen, receipt, err := c.Adapter.Callback(header, body, now)
	return c.tidy(seen), receipt, err
}

func (c *Channel) follow(name string, timeouts outbound.Timeouts, currency string, ask func(context.Context) Observation, amounts ...*int64) Observation {
	if err := c.Pace(); err != nil {
		return c.withheld(name, err)
	}
	return c.call(name, timeouts, currency, ask, amounts...)
}

func (c *Channel) withheld(name string, cause error) Observation {
	seen := Observation{Outcome: NotSent, Reason: "breaker_open"}
	if errors.Is(cause, limiter.ErrEmpty) {
		seen.Reason = "over_rate_limit"
	} else if errors.Is(cause, limiter.ErrFull) {
		seen.Reason = "over_concurrency_limit"
	}
	c.Count(name, NotSent, 0)
	return seen
}

// call puts the amounts into the channel's units, and asks.
func (c *Channel) call(name string, timeouts outbound.Timeouts, currency string, ask func(context.Context) Observation, amounts ...*int64) (seen Observation) {
	for _, amount := range amounts {
		var exact bool
		if *amount, exact = c.Units.ToChannel(*amount, currency); !exact { // Its units have changed since the payment began.
			return Observation{Outcome: NotSent, Reason: "amount_not_representable"}
		}
	}
	ctx, cancel := timeouts.Bound(context.Background())
	defer cancel()
	seen.Outcome = Unknown
	began := c.pool.now()
	defer func() {
		if cause := recover(); cause != nil {
			c.pool.log.Error("an adapter panicked", "channel", c.Name, "panic", cause, "stack", string(debug.Stack()))
		}
		c.Count(name, seen.Outcome, c.pool.now().Sub(began))
	}()
	return c.tidy(ask(ctx))
}

// tidy bounds what a channel has said, and makes it fit to store.
func (c *Channel) tidy(seen Observation) Observation {
	const longestText, longestURL, longestMessage = 255, 8 << 10, 64 << 10
	for _, text := range []*string{&seen.Reference, &seen.ChannelID, &seen.Reason, &seen.Currency} {
		*text = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return unicode.ReplacementChar
			}
			return r
		}, (*text)[:min(len(*text), longestText)])
	}
	if a := seen.Action; a != nil && (a.URL == "" || len(a.URL) > longestURL || len(a.Type) > longestText) {
		seen.Action = nil
	}
	seen.Sent, seen.Received = seen.Sent[:min(len(seen.Sent), longestMessage)], seen.Received[:min(len(seen.Received), longestMessage)]
	var exact bool
	if seen.Amount, exact = c.Units.FromChannel(seen.Amount, seen.Currency); !exact {
		seen.Amount = -1 // Which is no payment's, so the message is kept as unmatched.
	}
	return seen
}
