// Package ledger holds accounts, entries, wallets and holds, and their rules. It has no clock and no database.
//
// A balance is what Tollgate owes the account's holder, so a channel that has collected money is negative.
// Every entry sums to zero, and none is ever edited: a correction is a new entry.
package ledger

import (
	"errors"
	"fmt"
	"strconv"

	"tollgate/internal/money"
)

// An Account is named by its kind and, after a colon, its holder.
type Account string

// Accounts that need no holder's name.
const (
	Available Account = "available" // The wallet of the entry's user.
	Held      Account = "held"      // The part of that wallet that is set aside.
	Transit   Account = "transit"   // Money on its way between two partitions.
	Shortfall Account = "shortfall" // Transfers that a restore forgot and their wallets could not cover, until somebody bears them.
)

// Merchant is what a merchant has earned, and is pending.
func Merchant(id string) Account { return Account("merchant:" + id) }

// Owed is money that reached a merchant's closed or failed payments, and is owed back to the payers.
func Owed(merchant string) Account { return Account("owed:" + merchant) }

// Channel is what a channel has collected.
func Channel(name string) Account { return Account("channel:" + name) }

// Fees is what a channel keeps of that.
func Fees(channel string) Account { return Account("fees:" + channel) }

// InWallet reports whether the account is a user's.
func (a Account) InWallet() bool { return a == Available || a == Held }

// A Leg is one account's part in an entry.
type Leg struct {
	Account Account
	Amount  int64
}

// An Entry moves money of one currency. The zero Entry moves none.
type Entry struct {
	Currency string
	Legs     []Leg // At most one for each account.
}

// Move returns an entry of two legs.
func Move(amount int64, currency string, from, to Account) Entry {
	return Entry{Currency: currency}.And(amount, from, to)
}

// And returns the entry with one more movement.
func (e Entry) And(amount int64, from, to Account) Entry {
	legs := append(make([]Leg, 0, len(e.Legs)+2), e.Legs...)
	if amount != 0 {
		legs = add(add(legs, from, -amount), to, amount)
	}
	return Entry{e.Currency, legs}
}

func add(legs []Leg, account Account, amount int64) []Leg {
	for i := range legs {
		if legs[i].Account == account {
			legs[i].Amount += amount
			return legs
		}
	}
	return append(legs, Leg{account, amount})
}

// To returns what the entry adds to an account.
func (e Entry) To(account Account) int64 {
	for _, leg := range e.Legs {
		if leg.Account == account {
			return leg.Amount
		}
	}
	return 0
}

// TouchesWallet reports whether the entry belongs on its user's statement.
func (e Entry) TouchesWallet() bool { return e.To(Available) != 0 || e.To(Held) != 0 }

// ErrOverflow means that a balance would not fit in 64 bits.
var ErrOverflow = errors.New("a balance is out of range")

// Check fails if the entry creates or destroys money.
func (e Entry) Check() error {
	var net int64
	for _, leg := range e.Legs {
		var fits bool
		if net, fits = money.Add(net, leg.Amount); !fits {
			return ErrOverflow
		}
	}
	if net != 0 {
		return fmt.Errorf("the entry is off by %d %s", net, e.Currency)
	}
	return nil
}

// A Slice is one partition's part of an account that is not a wallet. The account's balance is the sum of its slices.
type Slice struct {
	Key       string
	Partition int
	Account   Account
	Currency  string
	Balance   int64
}

// SliceKey names a slice. Those of one account sort together.
func SliceKey(account Account, currency string, partition int) string {
	return string(account) + "/" + currency + "/" + strconv.Itoa(partition)
}

// Post adds an amount.
func (s *Slice) Post(amount int64) error {
	balance, fits := money.Add(s.Balance, amount)
	if !fits {
		return ErrOverflow
	}
	s.Balance = balance
	return nil
}
