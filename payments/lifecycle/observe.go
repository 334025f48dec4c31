package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/payments/ledger"
)

// A Source is how an observation came about.
type Source string

// The sources.
const (
	FromSend     Source = "send" // The answer to a pay or refund call.
	FromQuery    Source = "query"
	FromClose    Source = "close"
	FromCallback Source = "callback"
	FromCheck    Source = "check" // The answer to a query of reconciliation's.
	FromOperator Source = "operator"
)

// Claimed reports whether the word ends a turn that was claimed. Any other leaves the next poll as it is.
func (s Source) Claimed() bool { return s == FromSend || s == FromQuery || s == FromClose }

// A Word is an observation, with who said it and how.
type Word struct {
	channels.Observation
	Channel string
	Source  Source
}

// A Change is what follows from an observation. The zero Change is nothing to announce.
type Change struct {
	Event    string
	Was      Status // Empty for something new.
	Entry    ledger.Entry
	Mismatch string // Why the word does not fit our records. It has been ignored.
	Paid     bool   // The channel has moved the money.
	Failover bool   // Nothing can have been charged: the caller must Try another channel, or GiveUp.
	Unfit    string // With Failover: what was wrong with the payment itself, if that was the cause.
	Surplus  bool   // Money is now owed: the caller must start its refund.
}

type edge struct {
	from Status
	on   channels.Outcome
}

// paymentTransitions moves a payment by the word of its latest attempt. Any other pair changes nothing,
// so repeats and stale news are harmless. Money that comes by no edge here is surplus.
var paymentTransitions = map[edge]Status{
	{Processing, channels.Pending}:       RequiresAction,
	{Processing, channels.Succeeded}:     Succeeded,
	{Processing, channels.Declined}:      Failed,
	{Processing, channels.Closed}:        Closed,
	{RequiresAction, channels.Succeeded}: Succeeded,
	{RequiresAction, channels.Declined}:  Failed,
	{RequiresAction, channels.Closed}:    Closed,
}

const (
	// expiryGrace allows for a channel's clock, before its "not found" is believed.
	expiryGrace = 5 * time.Minute
	// A closed payment is asked about once more, in case it was paid all the same and the callback was lost.
	lastLookAfter = 5 * time.Minute
	lastLookTries = 10
)

// Observe applies a word about the nth attempt. It is the only way that a channel's payment changes status.
func (p *Payment) Observe(n int, word Word, now clock.Time) Change {
	var change Change
	if n < 1 || n > len(p.Attempts) {
		return Change{Mismatch: "the payment has no such attempt"}
	}
	attempt := p.Attempts[n-1]
	switch change.Mismatch = word.mismatch(attempt.Channel, p.Amount, p.Currency); {
	case change.Mismatch != "":
	case attempt.Outcome != channels.Succeeded:
		change = p.apply(n, word, now)
	case word.Outcome == channels.Succeeded && word.ChannelID != attempt.ChannelID && word.ChannelID != "" && attempt.ChannelID != "":
		change.Mismatch = "the attempt was paid under another id of the channel's"
	case word.Outcome == channels.Declined:
		change.Mismatch = "the channel had said that this attempt was paid"
	}
	p.reschedule(word, now)
	return change
}

func (w *Word) mismatch(channel string, amount int64, currency string) string {
	switch {
	case w.Channel != channel:
		return "it belongs to the channel " + channel
	case (w.Outcome == channels.Succeeded || w.Amount != 0) && (w.Amount != amount || w.Currency != currency):
		return fmt.Sprintf("its amount or currency is not our %d %s", amount, currency)
	default:
		return ""
	}
}

// sentNothing reports whether this is the answer to a send that did nothing. It says nothing of other sends.
func (w *Word) sentNothing() bool {
	return w.Source == FromSend && (w.Outcome == channels.NotSent || w.Outcome == channels.Refused)
}

func (p *Payment) apply(n int, word Word, now clock.Time) Change {
	latest := n == len(p.Attempts)
	onlySend := p.Polls == 0 // A poll may send again.
	if latest && p.Status == Processing && p.Attempts[n-1].Outcome == channels.Unknown && onlySend && word.sentNothing() {
		p.note(n, word)
		if word.Unfit {
			return Change{Failover: true, Unfit: word.Reason}
		}
		return Change{Failover: true}
	}
	if word.Outcome == channels.NotFound && word.Source != FromCallback && now >= p.ExpiresAt.Add(expiryGrace) {
		word.Outcome = channels.Closed
	}

	to, moves := paymentTransitions[edge{p.Status, word.Outcome}]
	switch {
	case latest && moves && to == RequiresAction && word.Action == nil: // The channel is working on it.
		p.note(n, word)
		return Change{}
	case latest && moves:
		return p.move(n, to, word, now)
	case word.Outcome == channels.Succeeded:
		attempt := p.note(n, word)
		attempt.Surplus, attempt.PaidAt = true, now
		p.touch(now)
		return Change{Event: "payment.surplus", Was: p.Status, Entry: p.charged(n, ledger.Owed(p.Merchant)), Paid: true, Surplus: true}
	default:
		return Change{}
	}
}

func (p *Payment) move(n int, to Status, word Word, now clock.Time) Change {
	attempt := p.note(n, word)
	change := Change{Event: "payment." + string(to), Was: p.Status}
	var reason string
	switch to {
	case Succeeded:
		change.Entry, change.Paid, attempt.PaidAt = p.charged(n, p.payee()), true, now
	case RequiresAction:
		p.NextAction = word.Action
	case Failed:
		reason = cmp.Or(word.Reason, "declined")
	default:
		reason = p.whyClosed(now)
	}
	p.become(to, reason, now)
	if to == Closed {
		p.DueAt = now.Add(lastLookAfter)
	}
	return change
}

func (p *Payment) whyClosed(now clock.Time) string {
	switch {
	case p.Closing:
		return "requested"
	case now >= p.ExpiresAt:
		return "expired"
	default:
		return "closed_by_channel"
	}
}

// GiveUp ends a payment that no channel would take, after a Change with Failover.
func (p *Payment) GiveUp(last Change, now clock.Time) Change {
	p.become(Failed, cmp.Or(last.Unfit, "channel_unavailable"), now)
	return Change{Event: "payment.failed", Was: Processing}
}

func (p *Payment) note(n int, word Word) *Attempt {
	attempt := p.Attempt(n)
	attempt.Outcome, attempt.Reason, attempt.ChannelID = word.Outcome, word.Reason, cmp.Or(word.ChannelID, attempt.ChannelID)
	return attempt
}

// charged is the entry for an attempt's money. The merchant bears the channel's fee.
func (p *Payment) charged(n int, to ledger.Account) ledger.Entry {
	attempt := p.Attempts[n-1]
	return ledger.Move(p.Amount, p.Currency, ledger.Channel(attempt.Channel), to).
		And(attempt.Fee, ledger.Merchant(p.Merchant), ledger.Fees(attempt.Channel))
}

func (p *Payment) reschedule(word Word, now clock.Time) {
	switch {
	case !word.Source.Claimed(): // Whoever has claimed the next poll still has it.
	case p.Status.Live():
		if p.backOff(now); now < p.ExpiresAt {
			p.DueAt = min(p.DueAt, p.ExpiresAt)
		}
	case word.Source == FromQuery && p.Polls > 0: // The last look has been claimed. No earlier query stands in for it.
		unanswered := word.Outcome == channels.Unknown || word.Outcome == channels.NotSent || word.Outcome == channels.Refused
		if p.backOff(now); !unanswered || p.Polls >= lastLookTries {
			p.Follow = Follow{}
		}
	}
}
