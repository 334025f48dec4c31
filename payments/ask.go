package payments

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/payments/lifecycle"
	"tollgate/payments/vault"
)

var notConfigured = channels.Observation{Outcome: channels.NotSent, Reason: "channel_not_configured"}

// longestPoll returns how long a poll's calls can take. A channel that has left the config is never called.
func (s *Settings) longestPoll(name string) time.Duration {
	if channel := s.Channels.Named(name); channel != nil {
		return channel.LongestQuery() + channel.LongestSend()
	}
	return 0
}

// askOfPayment makes one call about a payment's latest attempt.
func (c *Core) askOfPayment(caller *Caller, p *lifecycle.Payment, source lifecycle.Source) lifecycle.Word {
	return c.askOfAttempt(caller, p, len(p.Attempts), source)
}

func (c *Core) askOfAttempt(caller *Caller, p *lifecycle.Payment, n int, source lifecycle.Source) lifecycle.Word {
	s, name := c.settings.Load(), p.Attempts[n-1].Channel
	token, unreadable := c.unseal(p.Partition, vault.PaymentToken, p.PaymentToken) // An adapter may need it to finish a charge that it has queried.
	var payer lifecycle.Payer
	if source == lifecycle.FromSend && p.Payer != nil && p.Payer.IP != "" && unreadable == nil {
		var text string
		text, unreadable = c.unseal(p.Partition, vault.Payer, p.SealedPayer)
		unreadable = cmp.Or(unreadable, json.Unmarshal([]byte(text), &payer))
	}
	charge := channels.Charge{
		Reference: id.Reference(p.ID, n), ChannelID: p.Attempts[n-1].ChannelID, OrderNo: p.OrderNo, Amount: p.Amount, Currency: p.Currency,
		Method: p.Method, Description: p.Description, Metadata: p.Metadata, PaymentToken: token, PayerIP: payer.IP, ReturnURL: p.ReturnURL,
		CallbackURL: s.CallbackURL(name), CreatedAt: p.CreatedAt, ExpiresAt: p.ExpiresAt, Trace: caller.Trace,
	}
	word := lifecycle.Word{Channel: name, Source: source}
	switch channel := s.Channels.Named(name); {
	case channel == nil:
		word.Observation = notConfigured
	case unreadable != nil:
		word.Observation = channels.Observation{Outcome: channels.NotSent, Reason: "sealed_data_unreadable"}
	case source == lifecycle.FromSend && p.Polls == 0:
		word.Observation = channel.Pay(needOf(p), charge)
	case source == lifecycle.FromSend:
		word.Observation = channel.PayAgain(charge)
	case source == lifecycle.FromClose:
		word.Observation = channel.Close(charge)
	default:
		word.Observation = channel.Query(charge)
	}
	word.Reference = charge.Reference
	return word
}

// askOfRefund makes one call about a refund, to the channel that took its money.
func (c *Core) askOfRefund(caller *Caller, p *lifecycle.Payment, r *lifecycle.Refund, source lifecycle.Source) lifecycle.Word {
	s, attempt := c.settings.Load(), p.Attempts[r.Attempt-1]
	refund := channels.Refund{
		Reference: id.Reference(r.ID, 0), ChannelID: r.ChannelID, Amount: r.Amount, Currency: r.Currency,
		ChargeReference: id.Reference(p.ID, r.Attempt), ChargeID: attempt.ChannelID, ChargeAmount: p.Amount,
		CallbackURL: s.CallbackURL(attempt.Channel), CreatedAt: r.CreatedAt, Trace: caller.Trace,
	}
	word := lifecycle.Word{Channel: attempt.Channel, Source: source}
	switch channel := s.Channels.Named(attempt.Channel); {
	case channel == nil:
		word.Observation = notConfigured
	case source == lifecycle.FromSend:
		word.Observation = channel.Refund(refund)
	default:
		word.Observation = channel.QueryRefund(refund)
	}
	word.Reference = refund.Reference
	return word
}
