package payments

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"time"
	"unicode"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/payments/lifecycle"
)

var callBounds = []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}

// timeouts returns a channel's. One that has left the config is never called, so it has none.
func (s *Settings) timeouts(channel string) channels.Timeouts {
	if found := s.Channels.Named(channel); found != nil {
		return found.Timeouts
	}
	return channels.Timeouts{}
}

// askOfPayment makes one call about a payment's latest attempt.
func (c *Core) askOfPayment(caller *Caller, p *lifecycle.Payment, source lifecycle.Source) lifecycle.Word {
	n := len(p.Attempts)
	charge := &channels.Charge{
		Reference: id.Reference(p.ID, n), ChannelID: p.Attempts[n-1].ChannelID, OrderNo: p.OrderNo, Amount: p.Amount, Currency: p.Currency,
		Method: p.Method, Description: p.Description, Metadata: p.Metadata, PaymentToken: p.PaymentToken, ReturnURL: p.ReturnURL,
		CallbackURL: c.settings.Load().callbackURL(p.Channel()), ExpiresAt: p.ExpiresAt, Trace: caller.Trace,
	}
	return c.ask(p.Channel(), charge.Reference, source, func(ctx context.Context, adapter channels.Adapter) channels.Observation {
		switch source {
		case lifecycle.FromSend:
			return adapter.Pay(ctx, charge)
		case lifecycle.FromClose:
			return adapter.Close(ctx, charge)
		default:
			return adapter.Query(ctx, charge)
		}
	})
}

// askOfRefund makes one call about a refund, to the channel that took its money.
func (c *Core) askOfRefund(caller *Caller, p *lifecycle.Payment, r *lifecycle.Refund, source lifecycle.Source) lifecycle.Word {
	attempt := p.Attempts[r.Attempt-1]
	refund := &channels.Refund{
		Reference: id.Reference(r.ID, 0), ChannelID: r.ChannelID, Amount: r.Amount, Currency: r.Currency,
		ChargeReference: id.Reference(p.ID, r.Attempt), ChargeID: attempt.ChannelID, ChargeAmount: p.Amount,
		CallbackURL: c.settings.Load().callbackURL(attempt.Channel), Trace: caller.Trace,
	}
	return c.ask(attempt.Channel, refund.Reference, source, func(ctx context.Context, adapter channels.Adapter) channels.Observation {
		if source == lifecycle.FromSend {
			return adapter.Refund(ctx, refund)
		}
		return adapter.QueryRefund(ctx, refund)
	})
}

// ask bounds and counts a call. Its context is not the caller's: a call that may charge is never abandoned early.
func (c *Core) ask(name, reference string, source lifecycle.Source, call func(context.Context, channels.Adapter) channels.Observation) (word lifecycle.Word) {
	word = lifecycle.Word{Channel: name, Source: source}
	word.Outcome, word.Reference = channels.Unknown, reference
	channel := c.settings.Load().Channels.Named(name)
	if channel == nil {
		word.Outcome, word.Reason = channels.NotSent, "channel_not_configured"
		return word
	}
	timeout := channel.Timeouts.Query
	if source == lifecycle.FromSend {
		timeout = channel.Timeouts.Pay
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	defer func(began time.Time) {
		if cause := recover(); cause != nil {
			c.log.Error("an adapter panicked", "channel", name, "panic", cause, "stack", string(debug.Stack()))
		}
		c.count(`tollgate_channel_calls_total{channel=%q,call=%q,outcome=%q}`, name, source, word.Outcome)
		series := fmt.Sprintf(`tollgate_channel_call_duration_seconds{channel=%q}`, name)
		c.metrics.GetOrCreatePrometheusHistogramExt(series, callBounds).UpdateDuration(began)
	}(time.Now())
	word.Observation = tidy(call(ctx, channel.Adapter))
	return word
}

// tidy bounds what a channel has said, and makes its text fit to store.
func tidy(seen channels.Observation) channels.Observation {
	const longestText, longestURL, longestMessage = 255, 8 << 10, 64 << 10
	for _, text := range []*string{&seen.Reference, &seen.ChannelID, &seen.Reason} {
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
	return seen
}
