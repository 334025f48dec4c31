// Package lifecycle holds payments and refunds, and the one way that each can change: by an observation.
// It has no clock and no database.
package lifecycle

import (
	"slices"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/risk"
)

// A Status is where a payment or a refund stands.
type Status string

// The statuses. A refund has only Processing, Succeeded and Failed.
const (
	Processing     Status = "processing" // The outcome is not known yet.
	RequiresAction Status = "requires_action"
	Succeeded      Status = "succeeded"
	Failed         Status = "failed"
	Closed         Status = "closed"
)

// Live reports whether the outcome is still open.
func (s Status) Live() bool { return s == Processing || s == RequiresAction }

// A Purpose says whom a payment credits.
type Purpose string

// The purposes.
const (
	ForOrder Purpose = "order" // The merchant.
	ForTopup Purpose = "topup" // The user's wallet.
)

// MaxAttempts is how many channels one payment may try.
const MaxAttempts = 4

// A Payment is one try at paying an order. An order has at most one that is live or paid.
type Payment struct {
	ID          string
	Partition   int
	Merchant    string
	User        string
	OrderNo     string
	Purpose     Purpose
	Amount      int64
	Currency    string
	Method      string
	Description string
	Metadata    map[string]string
	ReturnURL   string
	CreatedAt   clock.Time
	ExpiresAt   clock.Time
	Payer       *Payer // Masked.
	SealedPayer string
	Origin      string // The address and device that it was asked from, sealed.
	Risk        *risk.Decision

	Status       Status
	Reason       string    // Why it failed or closed.
	Attempts     []Attempt // Never changed in place, so copies of a Payment are independent.
	NextAction   *channels.Action
	PaymentToken string // Sealed, and kept only while it may have to be sent again.
	Closing      bool   // A close has been asked for.
	Refunded     int64
	Refunding    int64 // In refunds whose outcome is open.
	Version      int64
	UpdatedAt    clock.Time
	Follow
}

// An Attempt is a payment at one channel. It is saved before the channel is called.
type Attempt struct {
	Channel   string           `json:"channel"`
	Chosen    string           `json:"chosen"`            // Why this channel.
	CapDay    string           `json:"cap_day,omitempty"` // The day whose cap it counts against, if its channel has one.
	Fee       int64            `json:"fee,omitzero"`
	Outcome   channels.Outcome `json:"outcome"`
	ChannelID string           `json:"channel_id,omitempty"`
	Reason    string           `json:"reason,omitempty"`
	PaidAt    clock.Time       `json:"paid_at,omitzero"` // When we heard that it had succeeded.
	// Surplus marks money that arrived when the payment no longer wanted it. It is owed to the payer.
	Surplus bool `json:"surplus,omitzero"`
	// Returned is set while a refund of the surplus is under way or has succeeded.
	Returned bool `json:"returned,omitzero"`
}

// Attempt returns the nth attempt, from 1, to be changed.
func (p *Payment) Attempt(n int) *Attempt {
	p.Attempts = slices.Clone(p.Attempts)
	return &p.Attempts[n-1]
}

// Channel returns the latest attempt's channel, or "" for a payment from a wallet.
func (p *Payment) Channel() string {
	if len(p.Attempts) == 0 {
		return ""
	}
	return p.Attempts[len(p.Attempts)-1].Channel
}

// Tried returns the channels tried so far.
func (p *Payment) Tried() (names []string) {
	for _, attempt := range p.Attempts {
		names = append(names, attempt.Channel)
	}
	return names
}

// Try adds an attempt. If its sender is not heard from in time, the payment falls due for a query.
func (p *Payment) Try(choice channels.Choice, capDay string, now clock.Time) {
	p.Attempts = append(slices.Clip(p.Attempts), Attempt{
		Channel: choice.Name, Chosen: choice.Why, CapDay: capDay, Fee: choice.Fee.On(p.Amount, p.Currency), Outcome: channels.Unknown,
	})
	p.Status, p.DueAt = Processing, now.Add(choice.LongestSend()+Margin)
	p.touch(now)
}

// MayHaveCharged reports whether there is an nth attempt that has taken money, or may yet.
func (p *Payment) MayHaveCharged(n int) bool {
	return n >= 1 && n <= len(p.Attempts) &&
		slices.Contains([]channels.Outcome{channels.Unknown, channels.Pending, channels.Succeeded}, p.Attempts[n-1].Outcome)
}

// PayFromWallet makes a new payment succeed with the user's own money.
func (p *Payment) PayFromWallet(wallet *ledger.Wallet, now clock.Time) (Change, error) {
	if err := wallet.CanSpend(p.Amount, p.Currency); err != nil {
		return Change{}, err
	}
	p.become(Succeeded, "", now)
	return Change{Event: "payment.succeeded", Entry: ledger.Move(p.Amount, p.Currency, ledger.Available, p.payee())}, nil
}

// BlocksOrder refuses a new payment for the order of this one, unless this one has ended unpaid.
func (p *Payment) BlocksOrder() error {
	if p.Status == Succeeded {
		return problem.OrderAlreadyPaid.New("the order was paid by %s", p.ID)
	}
	if p.Status.Live() {
		return problem.OrderInProgress.New("%s is still open for this order; wait for it, or close it", p.ID)
	}
	return nil
}

// AskToClose marks a live payment to be closed. Only its channel's word can close it.
func (p *Payment) AskToClose() error {
	if p.Status == Succeeded {
		return problem.InvalidState.New("the payment has succeeded; refund it instead")
	}
	p.Closing = p.Closing || p.Status.Live()
	return nil
}

// WantsClose reports whether the next call to the channel should be a close, not a query.
func (p *Payment) WantsClose(now clock.Time) bool {
	return p.Status.Live() && (p.Closing || now >= p.ExpiresAt)
}

func (p *Payment) payee() ledger.Account {
	if p.Purpose == ForTopup {
		return ledger.Available
	}
	return ledger.Merchant(p.Merchant)
}

func (p *Payment) become(status Status, reason string, now clock.Time) {
	p.Status, p.Reason, p.PaymentToken = status, reason, ""
	if !status.Live() {
		p.NextAction, p.Follow = nil, Follow{}
	}
	p.touch(now)
}

func (p *Payment) touch(now clock.Time) {
	p.Version++
	p.UpdatedAt = now
}

// Margin is the time allowed, beyond a call's timeouts, for saving its result.
const Margin = 2 * time.Second

// Follow is when to ask a channel about something next.
type Follow struct {
	DueAt clock.Time
	Polls int
}

// Due reports whether it is time to ask.
func (f *Follow) Due(now clock.Time) bool { return f.DueAt != 0 && f.DueAt <= now }

// Claim takes the next poll for one worker, for as long as its calls can last.
func (f *Follow) Claim(longest time.Duration, now clock.Time) {
	f.Polls++
	f.DueAt = now.Add(longest + Margin)
}

// Postpone puts a poll off for lack of a place, so that those behind it are reached.
func (f *Follow) Postpone(now clock.Time) { f.DueAt = now.Add(2 * time.Second << min(f.Polls, 4)) }

// backOff waits 1, 2, 4 seconds and so on, up to about four minutes. It never gives up.
func (f *Follow) backOff(now clock.Time) { f.DueAt = now.Add(time.Second << min(f.Polls, 8)) }
