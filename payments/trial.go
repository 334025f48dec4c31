package payments

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
	"tollgate/router"
)

// A TrialBalance is every account of every cell, from the entries before a time.
type TrialBalance struct {
	At       clock.Time  `json:"at"`
	Accounts []TrialLine `json:"accounts"`
	Totals   []TrialLine `json:"totals"` // By currency.
	Balanced bool        `json:"balanced"`
}

// A TrialLine is one account, or a total. What is owed to Tollgate's operator is a debit.
type TrialLine struct {
	Currency string `json:"currency"`
	Account  string `json:"account,omitzero"`
	Debit    int64  `json:"debit"`
	Credit   int64  `json:"credit"`
}

// TrialBalance returns it as of a cut-off, or of now if that is zero. Only the owner of home can.
func (c *Core) TrialBalance(at clock.Time) (*TrialBalance, error) {
	now := c.now() + 1
	if at = cmp.Or(at, now); at < 0 || at > now {
		return nil, problem.InvalidRequest.New("the cut-off must have passed")
	}
	notes, err := store.Read(c.store, router.Home, func() ([]*store.Note, error) { return c.store.LastNotes(balancesNotes, store.Stamp(at), 1) })
	r, badNote := store.Decode[reckoning](cmp.Or(notes...))
	if err = cmp.Or(err, badNote); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	since, err := c.tally(ctx, r.Until, at, func() {})
	if ctx.Err() != nil {
		return nil, problem.Unavailable.New("there are too many entries since %s to add up now; a cut-off at a whole hour needs none", r.Until.Std().Format(time.RFC3339))
	} else if err = cmp.Or(err, r.Add(since)); err != nil {
		return nil, err
	}
	trial := &TrialBalance{At: at, Balanced: true}
	for _, currency := range slices.Sorted(maps.Keys(r.Balances)) {
		total := TrialLine{Currency: currency}
		for _, account := range slices.Sorted(maps.Keys(r.Balances[currency])) {
			balance := *r.Balances[currency][account]
			line := TrialLine{currency, account, max(0, -balance), max(0, balance)}
			trial.Accounts, total.Debit, total.Credit = append(trial.Accounts, line), total.Debit+line.Debit, total.Credit+line.Credit
			if min(total.Debit, total.Credit) < 0 {
				return nil, ledger.ErrOverflow
			}
		}
		trial.Totals, trial.Balanced = append(trial.Totals, total), trial.Balanced && total.Debit == total.Credit
	}
	return trial, nil
}
