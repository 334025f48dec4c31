package ledger

import (
	"errors"

	"tollgate/internal/clock"
	"tollgate/internal/problem"
)

// A HoldStatus is where a hold stands in try, confirm, cancel.
type HoldStatus string

// The statuses.
const (
	HoldAbsent    HoldStatus = ""
	HoldHeld      HoldStatus = "held"
	HoldConfirmed HoldStatus = "confirmed"
	HoldCancelled HoldStatus = "cancelled"
)

type holdStep string

const (
	try     holdStep = "try"
	confirm holdStep = "confirm"
	cancel  holdStep = "cancel"
)

type holdEdge struct {
	from HoldStatus
	step holdStep
}

var holdTransitions = map[holdEdge]HoldStatus{
	{HoldAbsent, try}:        HoldHeld,
	{HoldAbsent, cancel}:     HoldCancelled, // It overtook its try, which must now be refused.
	{HoldHeld, try}:          HoldHeld,
	{HoldHeld, confirm}:      HoldConfirmed,
	{HoldHeld, cancel}:       HoldCancelled,
	{HoldConfirmed, try}:     HoldConfirmed,
	{HoldConfirmed, confirm}: HoldConfirmed,
	{HoldCancelled, cancel}:  HoldCancelled,
}

// Why a hold is cancelled, besides the code of a try's refusal.
const (
	ReasonRequested = "requested"
	ReasonExpired   = "expired"
)

// A Hold sets wallet money aside until it is confirmed, cancelled or expired. Its caller names it.
type Hold struct {
	Merchant  string
	User      string
	Name      string
	ID        string
	Partition int
	CreatedAt clock.Time
	Amount    int64
	Currency  string
	ExpiresAt clock.Time
	Status    HoldStatus
	Confirmed int64
	Reason    string
	Version   int64 // Rises with each change, and only then.
}

// step moves the hold, and reports whether that changed it.
func (h *Hold) step(step holdStep) (bool, error) {
	to, allowed := holdTransitions[holdEdge{h.Status, step}]
	if !allowed && h.Status == HoldAbsent {
		return false, problem.NotFound.New("there is no such hold")
	} else if !allowed {
		return false, problem.InvalidState.New("cannot %s a hold that is %s", step, h.Status)
	}
	changed := to != h.Status
	if changed {
		h.Status = to
		h.Version++
	}
	return changed, nil
}

// Try sets the amount aside. A try that the wallet refuses cancels the hold, so that it stays refused:
// the caller must save a hold whose version has risen even when there is an error.
func (h *Hold) Try(amount int64, currency string, expiresAt clock.Time, wallet *Wallet) (Entry, error) {
	if h.Amount != 0 && (h.Amount != amount || h.Currency != currency) {
		return Entry{}, problem.IdempotencyKeyReused.New("a hold of this name was tried with another amount or currency")
	}
	if h.Reason == problem.InsufficientFunds.Code {
		return Entry{}, problem.InsufficientFunds.New("this hold was refused for lack of funds; try again under a new name")
	}
	if h.Reason == problem.RiskBlocked.Code {
		return Entry{}, problem.RiskBlocked.New("this hold was not allowed")
	}
	if changed, err := h.step(try); !changed {
		return Entry{}, err
	}
	h.Amount, h.Currency, h.ExpiresAt = amount, currency, expiresAt
	if refusal, refused := errors.AsType[*problem.Problem](wallet.CanSpend(amount, currency)); refused {
		h.Status, h.Reason = HoldCancelled, refusal.Code
		return Entry{}, refusal
	}
	return Move(amount, currency, Available, Held), nil
}

// Block cancels a new hold that the risk checks do not allow, so that it stays refused.
func (h *Hold) Block(amount int64, currency string) {
	h.Amount, h.Currency, h.Status, h.Reason, h.Version = amount, currency, HoldCancelled, problem.RiskBlocked.Code, 1
}

// Confirm pays the merchant an amount, or all if that is 0, and frees the rest.
func (h *Hold) Confirm(amount int64) (Entry, error) {
	if amount == 0 {
		amount = h.Amount
	}
	if h.Status == HoldHeld && amount > h.Amount {
		return Entry{}, problem.InvalidRequest.New("amount must be at most the %d held", h.Amount)
	}
	if h.Status == HoldConfirmed && amount != h.Confirmed {
		return Entry{}, problem.InvalidState.New("the hold was confirmed for %d", h.Confirmed)
	}
	if changed, err := h.step(confirm); !changed {
		return Entry{}, err
	}
	h.Confirmed = amount
	return Move(amount, h.Currency, Held, Merchant(h.Merchant)).And(h.Amount-amount, Held, Available), nil
}

// Cancel frees the money, if any was set aside.
func (h *Hold) Cancel(reason string) (Entry, error) {
	if changed, err := h.step(cancel); !changed {
		return Entry{}, err
	}
	h.Reason = reason
	return Move(h.Amount, h.Currency, Held, Available), nil
}

// Overdue reports whether the hold has expired and is yet to be cancelled.
func (h *Hold) Overdue(now clock.Time) bool { return h.Status == HoldHeld && now >= h.ExpiresAt }
