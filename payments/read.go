package payments

import (
	"cmp"

	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

// These read one partition. They never say "none" for one that is another cell's.

// Payment returns a payment that the caller may see.
func (c *Core) Payment(caller *Caller, paymentID string) (*lifecycle.Payment, error) {
	return find(c, id.Payment, paymentID, c.store.Payment, func(p *lifecycle.Payment) bool { return caller.Sees(p.Merchant, p.User) })
}

// FindRefund returns a refund that the caller may see.
func (c *Core) FindRefund(caller *Caller, refundID string) (*lifecycle.Refund, error) {
	return find(c, id.Refund, refundID, c.store.Refund, func(r *lifecycle.Refund) bool { return caller.Sees(r.Merchant, r.User) })
}

// FindTransfer returns a transfer that the caller may see: one that its user sent or is to receive.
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
	object, err := store.Read(c.store, partition, func() (*T, error) { return read(objectID) })
	if object == nil || !visible(object) {
		return nil, cmp.Or(err, error(errNoObject))
	}
	return object, nil
}

// FindHold returns one of the user's holds.
func (c *Core) FindHold(caller *Caller, name string) (*ledger.Hold, error) {
	if err := CheckLabel("the hold's name", name); err != nil {
		return nil, err
	}
	h, err := store.Read(c.store, caller.Partition(), func() (*ledger.Hold, error) { return c.store.Hold(caller.Merchant, caller.User, name) })
	if h == nil {
		return nil, cmp.Or(err, error(problem.NotFound.New("there is no such hold")))
	}
	return h, nil
}

// Wallet returns a user's wallet, which is empty if it has never been used.
func (c *Core) Wallet(merchant, user string) (*ledger.Wallet, error) {
	if err := checkUser(user); err != nil {
		return nil, err
	}
	o := ownerOf(merchant, user)
	wallet, err := store.Read(c.store, o.partition, func() (*ledger.Wallet, error) { return c.store.Wallet(merchant, user) })
	if err != nil {
		return nil, err
	}
	return cmp.Or(wallet, newWallet(o)), nil
}
