package payments

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
	"tollgate/router"
)

// Reads never say "none" for a partition that is another cell's, and never give part of a merchant as the whole.

// Payment returns a payment that the caller may see.
func (c *Core) Payment(caller *Caller, paymentID string) (*lifecycle.Payment, error) {
	return find(c, id.Payment, paymentID, c.store.Payment, func(p *lifecycle.Payment) bool { return caller.Sees(p.Merchant, p.User) })
}

// FindRefund returns a refund that the caller may see.
func (c *Core) FindRefund(caller *Caller, refundID string) (*lifecycle.Refund, error) {
	return find(c, id.Refund, refundID, c.store.Refund, func(r *lifecycle.Refund) bool { return caller.Sees(r.Merchant, r.User) })
}

// FindTransfer returns a transfer that the caller may see: one that its user sent or received.
func (c *Core) FindTransfer(caller *Caller, transferID string) (*ledger.Transfer, error) {
	return find(c, id.Transfer, transferID, c.store.Transfer, func(t *ledger.Transfer) bool {
		return caller.Sees(t.Merchant, t.User) || caller.Sees(t.Merchant, t.ToUser)
	})
}

var errNoObject = problem.NotFound.New("there is nothing with this id")

func find[T any](c *Core, kind id.Kind, objectID string, read func(string) (*T, error), visible func(*T) bool) (*T, error) {
	partition, isID := kind.Partition(objectID)
	if !isID {
		return nil, errNoObject
	}
	object, err := read(objectID)
	if object == nil || !visible(object) {
		return nil, cmp.Or(err, c.mustOwn(partition), error(errNoObject))
	}
	return object, nil
}

func (c *Core) mustOwn(partition int) error {
	owned, err := c.store.Owns(partition)
	if err == nil && !owned {
		err = fmt.Errorf("%w %d", store.ErrNotOwner, partition)
	}
	return err
}

// Reach returns the partitions that hold what a caller may list: the user's, or else all.
func (c *Core) Reach(caller *Caller) ([]*store.Partition, error) {
	owned, err := c.store.Owned()
	if err != nil {
		return nil, err
	}
	if caller.User != "" {
		own := caller.owner().partition
		if i := slices.IndexFunc(owned, func(p *store.Partition) bool { return p.Number == own }); i >= 0 {
			return owned[i : i+1], nil
		}
		return nil, fmt.Errorf("%w %d", store.ErrNotOwner, own)
	}
	if len(owned) < router.Partitions || owned[router.Partitions-1].Number != router.Partitions-1 {
		return nil, problem.InvalidState.New("a merchant-wide answer needs one cell that holds every user; name a user")
	}
	return owned[:router.Partitions], nil
}

func (c *Core) mustReach(caller *Caller) (err error) {
	if caller.User != "" {
		return c.mustOwn(caller.owner().partition)
	}
	_, err = c.Reach(caller)
	return err
}

// Payments lists the caller's payments, newest first: those of one order, if orderNo is not empty.
func (c *Core) Payments(caller *Caller, orderNo string, page store.Page) ([]*lifecycle.Payment, error) {
	if err := c.mustReach(caller); err != nil {
		return nil, err
	}
	return c.store.Payments(caller.Merchant, caller.User, orderNo, page)
}

// FindHold returns one of the user's holds.
func (c *Core) FindHold(caller *Caller, name string) (*ledger.Hold, error) {
	if err := CheckLabel("the hold's name", name); err != nil {
		return nil, err
	}
	h, err := c.store.Hold(caller.Merchant, caller.User, name)
	if h == nil {
		return nil, cmp.Or(err, c.mustReach(caller), error(problem.NotFound.New("there is no such hold")))
	}
	return h, nil
}

// Wallet returns a user's wallet, which is empty if it has never been used.
func (c *Core) Wallet(merchant, user string) (*ledger.Wallet, error) {
	if err := checkUser(user); err != nil {
		return nil, err
	}
	wallet, err := c.store.Wallet(merchant, user)
	if o := ownerOf(merchant, user); wallet == nil && err == nil {
		return newWallet(o), c.mustOwn(o.partition)
	}
	return wallet, err
}

// Balances returns the user's or, with no user, the merchant's.
func (c *Core) Balances(caller *Caller) ([]ledger.Balance, error) {
	if caller.User != "" {
		wallet, err := c.Wallet(caller.Merchant, caller.User)
		if err != nil {
			return nil, err
		}
		return wallet.Balances, nil
	}
	if err := c.mustReach(caller); err != nil {
		return nil, err
	}
	return c.MerchantBalances(caller.Merchant)
}

// MerchantBalances sums a merchant's slices in this cell. Held is surplus that is owed back to payers.
func (c *Core) MerchantBalances(merchant string) ([]ledger.Balance, error) {
	earned, err := c.store.Slices(ledger.Merchant(merchant))
	owed, owedErr := c.store.Slices(ledger.Owed(merchant))
	if err = cmp.Or(err, owedErr); err != nil {
		return nil, err
	}
	totals := map[string]ledger.Balance{}
	for i, slice := range slices.Concat(earned, owed) {
		total, fits := totals[slice.Currency], false
		if total.Currency = slice.Currency; i < len(earned) {
			total.Available, fits = money.Add(total.Available, slice.Balance)
		} else {
			total.Held, fits = money.Add(total.Held, slice.Balance)
		}
		if !fits {
			return nil, ledger.ErrOverflow
		}
		totals[slice.Currency] = total
	}
	return slices.SortedFunc(maps.Values(totals), func(a, b ledger.Balance) int { return cmp.Compare(a.Currency, b.Currency) }), nil
}
