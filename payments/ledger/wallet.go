package ledger

import (
	"slices"
	"strings"

	"tollgate/internal/problem"
)

// A WalletState says what a wallet may begin. Whatever has begun, such as a hold or a top-up, may always end.
type WalletState string

// The states.
const (
	Open   WalletState = "open"
	Frozen WalletState = "frozen" // Money may come in, but not go out.
	Closed WalletState = "closed" // Neither.
)

// maxBalance leaves room for any number of top-ups that were under way when it was reached.
const maxBalance = 1 << 61

// A Wallet is what one user holds with one merchant.
type Wallet struct {
	Merchant  string
	User      string
	Partition int
	State     WalletState
	Balances  []Balance // In order of currency. Never changed in place, so copies of a Wallet are independent.
	LastEntry int64     // The journal position of its latest entry, which names the one before, and so on.
	History   []byte    // What the risk checks remember of the user. It is here because a row of its own would cost each payment a read and a write.
}

// A Balance is a wallet's or a merchant's money in one currency.
type Balance struct {
	Currency  string `json:"currency"`
	Available int64  `json:"available"`
	Held      int64  `json:"held"`
	// Only a merchant has these: the parts of Available that have not been settled, and that have.
	Pending *int64 `json:"pending,omitzero"`
	Payable *int64 `json:"payable,omitzero"`
}

func (w *Wallet) find(currency string) (int, bool) {
	return slices.BinarySearchFunc(w.Balances, currency, func(b Balance, c string) int { return strings.Compare(b.Currency, c) })
}

// In returns the balance in a currency.
func (w *Wallet) In(currency string) Balance {
	if i, found := w.find(currency); found {
		return w.Balances[i]
	}
	return Balance{Currency: currency}
}

// CanSpend refuses unless the wallet may begin to pay this much.
func (w *Wallet) CanSpend(amount int64, currency string) error {
	if w.State != Open {
		return problem.InvalidState.New("the wallet is %s", w.State)
	}
	if w.In(currency).Available < amount {
		return problem.InsufficientFunds.New("the wallet has less than %d minor units of %s available", amount, currency)
	}
	return nil
}

// CanReceive refuses unless money may begin its way to the wallet.
func (w *Wallet) CanReceive(currency string) error {
	if balance := w.In(currency); w.State == Closed || balance.Available+balance.Held > maxBalance {
		return problem.InvalidState.New("the receiving wallet is closed or full")
	}
	return nil
}

// Post applies an entry's wallet legs, and returns the balance after it. No balance ever goes below zero.
func (w *Wallet) Post(entry Entry) (Balance, error) {
	balance := w.In(entry.Currency)
	balance.Available += entry.To(Available)
	balance.Held += entry.To(Held)
	if balance.Available < 0 || balance.Held < 0 { // An overflow lands here too.
		return balance, ErrOverflow
	}
	i, found := w.find(entry.Currency)
	if w.Balances = slices.Clone(w.Balances); found {
		w.Balances[i] = balance
	} else {
		w.Balances = slices.Insert(w.Balances, i, balance)
	}
	return balance, nil
}

// SetState changes the state. Only an empty wallet can be closed.
func (w *Wallet) SetState(state WalletState) error {
	if state != Open && state != Frozen && state != Closed {
		return problem.InvalidRequest.New("state must be open, frozen or closed")
	}
	if state == Closed && slices.ContainsFunc(w.Balances, func(b Balance) bool { return b.Available != 0 || b.Held != 0 }) {
		return problem.InvalidState.New("the wallet still holds money; empty it, or freeze it instead")
	}
	w.State = state
	return nil
}
