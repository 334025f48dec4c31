package ledger_test

import (
	"errors"
	"math"
	"testing"

	"tollgate/internal/problem"
	"tollgate/payments/ledger"
)

func TestNoBalanceWrapsOrIsOverdrawn(t *testing.T) {
	post := func(available int64, entry ledger.Entry) error {
		w := &ledger.Wallet{Balances: []ledger.Balance{{Currency: "EUR", Available: available}}}
		_, err := w.Post(entry)
		if w.In("EUR").Available != available {
			t.Errorf("the wallet changed to %v", w.Balances)
		}
		return err
	}
	wrapsToZero := ledger.Entry{Legs: []ledger.Leg{{Account: "a", Amount: math.MaxInt64}, {Account: "b", Amount: math.MaxInt64}, {Account: "c", Amount: 2}}}
	for name, err := range map[string]error{
		"wallet is overdrawn":             post(5, ledger.Move(6, "EUR", ledger.Available, ledger.Transit)),
		"wallet has another currency":     post(5, ledger.Move(1, "USD", ledger.Available, ledger.Transit)),
		"more is freed than was held":     post(5, ledger.Move(1, "EUR", ledger.Held, ledger.Available)),
		"wallet wraps":                    post(math.MaxInt64, ledger.Move(1, "EUR", ledger.Transit, ledger.Available)),
		"merchant's slice wraps":          (&ledger.Slice{Balance: math.MaxInt64}).Post(1),
		"channel's slice wraps":           (&ledger.Slice{Balance: math.MinInt64}).Post(-1),
		"legs sum to zero only by a wrap": wrapsToZero.Check(),
	} {
		if !errors.Is(err, ledger.ErrOverflow) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	full := &ledger.Wallet{State: ledger.Open, Balances: []ledger.Balance{{Currency: "EUR", Available: 1 << 61, Held: 1}}}
	if err := full.CanReceive("EUR"); !errors.Is(err, problem.InvalidState) {
		t.Errorf("a full wallet: got %v", err)
	}
}
