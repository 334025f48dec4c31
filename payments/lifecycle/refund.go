package lifecycle

import (
	"cmp"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
)

// A Refund returns some of a payment the way that it came.
type Refund struct {
	ID        string
	Partition int
	PaymentID string
	Merchant  string
	User      string
	Amount    int64
	Currency  string
	Attempt   int  // Whose money it returns; 0 for a payment from a wallet.
	Surplus   bool // It returns surplus, and so does not count against the payment's amount.
	CreatedAt clock.Time

	Status    Status
	Reason    string
	ChannelID string
	PaidAt    clock.Time // When we heard that its channel had paid it. It stays if the money comes back.
	// Unsent counts the turns known to have sent nothing that took effect. The request that made the
	// refund is one turn, and each poll another. A turn that crashed is never counted.
	Unsent    int
	Version   int64
	UpdatedAt clock.Time
	Follow
}

// refundTransitions is final at Failed: news of a success after that changes nothing.
var refundTransitions = map[edge]Status{
	{Processing, channels.Succeeded}: Succeeded,
	{Processing, channels.Declined}:  Failed,
	{Processing, channels.Closed}:    Failed,
	{Succeeded, channels.Declined}:   Failed, // The payer's bank has sent it back.
}

// reasonRefused marks a refund that, by the channel's own word, never began.
const reasonRefused = "refused_by_channel"

func (p *Payment) newRefund(id string, amount int64, attempt int, now clock.Time) *Refund {
	return &Refund{
		ID: id, Partition: p.Partition, PaymentID: p.ID, Merchant: p.Merchant, User: p.User,
		Amount: amount, Currency: p.Currency, Attempt: attempt, CreatedAt: now, Status: Processing, Version: 1, UpdatedAt: now,
	}
}

// Refund begins a refund. Those whose outcome is open count against the cap, so no two can overdraw it.
func (p *Payment) Refund(id string, amount int64, wallet *ledger.Wallet, now clock.Time) (*Refund, Change, error) {
	if p.Status != Succeeded {
		return nil, Change{}, problem.InvalidState.New("only a payment that has succeeded can be refunded; this one is %s", p.Status)
	}
	if left := p.Amount - p.Refunded - p.Refunding; amount > left {
		return nil, Change{}, problem.RefundExceedsPayment.New("%d is left to refund, counting refunds under way", left)
	}
	r, change := p.newRefund(id, amount, len(p.Attempts), now), Change{Event: "refund.processing"}
	switch {
	case r.Attempt == 0:
		if err := wallet.CanReceive(p.Currency); err != nil {
			return nil, Change{}, err
		}
		r.Status = Succeeded
		change = Change{Event: "refund.succeeded", Entry: ledger.Move(amount, p.Currency, p.payee(), ledger.Available)}
	case p.Purpose == ForTopup: // Set aside, so that it cannot be both spent and refunded.
		if err := wallet.CanSpend(amount, p.Currency); err != nil {
			return nil, Change{}, err
		}
		change.Entry = ledger.Move(amount, p.Currency, ledger.Available, ledger.Held)
	}
	p.count(r, +1, now)
	return r, change, nil
}

// ReturnSurplus begins the refund of the nth attempt's surplus. It returns nil if none is owed, or one is under way.
func (p *Payment) ReturnSurplus(id string, n int, now clock.Time) *Refund {
	if attempt := p.Attempts[n-1]; !attempt.Surplus || attempt.Returned {
		return nil
	}
	r := p.newRefund(id, p.Amount, n, now)
	r.Surplus, r.DueAt, r.Unsent = true, now, 1 // Its first send is left to a poll.
	p.count(r, +1, now)
	return r
}

// count adds a refund, in its present status, to the payment's totals, or takes it out.
func (p *Payment) count(r *Refund, sign int64, now clock.Time) {
	switch {
	case r.Status == Failed:
		return
	case r.Surplus:
		p.Attempt(r.Attempt).Returned = sign > 0
	case r.Status == Succeeded:
		p.Refunded += sign * r.Amount
	default:
		p.Refunding += sign * r.Amount
	}
	p.touch(now)
}

// Observe applies a word about the refund, to it and to its payment.
func (r *Refund) Observe(p *Payment, word Word, now clock.Time) Change {
	if r.Attempt == 0 {
		return Change{Mismatch: "the refund went to a wallet"}
	}
	channel := p.Attempts[r.Attempt-1].Channel
	to, moves := refundTransitions[edge{r.Status, word.Outcome}]
	reason := cmp.Or(word.Reason, "declined")
	// A poll sends only after "not found".
	if r.Status == Processing && (word.sentNothing() || word.Source == FromQuery && word.Outcome != channels.NotFound) {
		if r.Unsent++; word.Source == FromSend && word.Outcome == channels.Refused && r.Unsent == 1+r.Polls {
			to, moves, reason = Failed, true, reasonRefused
		}
	}
	change := Change{Mismatch: word.mismatch(channel, r.Amount, r.Currency)}
	if r.Status == Failed && r.PaidAt == 0 {
		if r.recheck(word, now); word.Outcome == channels.Succeeded {
			change.Mismatch = cmp.Or(change.Mismatch, "the channel had said that this refund failed")
		}
	}
	if change.Mismatch == "" {
		r.ChannelID = cmp.Or(word.ChannelID, r.ChannelID)
	}
	if change.Mismatch != "" || !moves {
		if r.Status == Processing && word.Source.Claimed() {
			r.backOff(now)
		}
		return change
	}

	from := r.resting(p, channel)
	change.Was = r.Status
	p.count(r, -1, now)
	r.Status, r.Follow, r.UpdatedAt = to, Follow{}, now
	r.Version++
	if to == Failed {
		r.Reason = reason
	} else {
		r.PaidAt, change.Paid = now, true
	}
	p.count(r, +1, now)
	change.Event = "refund." + string(to)
	if into := r.resting(p, channel); into != from {
		change.Entry = ledger.Move(r.Amount, r.Currency, from, into)
	}
	return change
}

// recheck has the channel asked about a failed refund that it calls a success. It may have been paid and come back,
// and the second piece of news have overtaken the first.
func (r *Refund) recheck(word Word, now clock.Time) {
	switch answered := word.Outcome == channels.Succeeded || word.Outcome == channels.Declined; {
	case word.Source == FromCheck && (answered || r.Polls >= lastLookTries):
		r.Follow = Follow{}
	case word.Outcome == channels.Succeeded && r.DueAt == 0:
		r.backOff(now)
	}
}

// resting returns the account that holds the refund's amount in its present status.
func (r *Refund) resting(p *Payment, channel string) ledger.Account {
	switch {
	case r.Status == Succeeded:
		return ledger.Channel(channel)
	case r.Surplus:
		return ledger.Owed(r.Merchant)
	case r.Status == Processing && p.Purpose == ForTopup:
		return ledger.Held
	default:
		return p.payee()
	}
}
