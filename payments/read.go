package payments

import (
	"cmp"

	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
	"tollgate/router"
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

var (
	errNoObject = problem.NotFound.New("there is nothing with this id")
	errNoHold   = problem.NotFound.New("there is no such hold")
)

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
	if err := checkLabel("the hold's name", name); err != nil {
		return nil, err
	}
	return readExisting(c, caller.Partition(), errNoHold, func() (*ledger.Hold, error) { return c.store.Hold(caller.Merchant, caller.User, name) })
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

// readExisting reads one row of a partition, and fails with ifNone if there is none.
func readExisting[T any](c *Core, partition int, ifNone error, read func() (*T, error)) (*T, error) {
	row, err := store.Read(c.store, partition, read)
	if row == nil {
		return nil, cmp.Or(err, ifNone)
	}
	return row, nil
}

// readNote reads one of home's notes. None reads as the zero T.
func readNote[T any](c *Core, name string) (T, error) {
	note, err := store.Read(c.store, router.Home, func() (*store.Note, error) { return c.store.Note(name) })
	body, badNote := store.Decode[T](note)
	return body, cmp.Or(err, badNote)
}
