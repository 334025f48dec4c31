package payments

import (
	"cmp"
	"errors"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/payments/ledger"
	"tollgate/payments/risk"
	"tollgate/payments/store"
)

// The three steps of a hold are idempotent by its name. Each reports whether it was a repeat that changed nothing.

// TryHold sets wallet money aside.
func (c *Core) TryHold(caller *Caller, name string, r HoldRequest) (h *ledger.Hold, repeat bool, err error) {
	if err := cmp.Or(checkLabel("the hold's name", name), checkMoney(r.Amount, r.Currency), checkExpiry(r.ExpiresIn, maxHoldExpiry)); err != nil {
		return nil, false, err
	}
	s, err := c.screen(caller, risk.Movement{Kind: "hold", Amount: r.Amount, Currency: r.Currency, Method: channels.MethodBalance}, func() (bool, error) {
		earlier, err := c.store.Hold(caller.Merchant, caller.User, name)
		return earlier != nil, err
	})
	if err != nil {
		return nil, false, err
	}
	return c.stepHold(caller, name, func(w *work, h *ledger.Hold) (ledger.Entry, error) {
		isNew := h.Status == ledger.HoldAbsent
		if isNew {
			if refusal, err := w.checkRisk(s); err != nil {
				return ledger.Entry{}, err
			} else if refusal != nil {
				if refusal == errBlocked {
					h.Block(r.Amount, r.Currency)
				}
				return ledger.Entry{}, refusal
			}
		}
		entry, err := h.Try(r.Amount, r.Currency, w.now.Add(lifetime(r.ExpiresIn, w.HoldExpiry)), w.wallet(caller.owner()))
		if isNew && err == nil {
			w.addToHistory(s)
		}
		return entry, err
	})
}

// ConfirmHold pays the merchant from a hold.
func (c *Core) ConfirmHold(caller *Caller, name string, r ConfirmRequest) (h *ledger.Hold, repeat bool, err error) {
	if err := checkAmount(r.Amount.Value); r.Amount.Given && err != nil {
		return nil, false, err
	}
	return c.stepHold(caller, name, func(_ *work, h *ledger.Hold) (ledger.Entry, error) { return h.Confirm(r.Amount.Value) })
}

// CancelHold frees a hold's money, or bars a try that has not arrived yet.
func (c *Core) CancelHold(caller *Caller, name string) (h *ledger.Hold, repeat bool, err error) {
	return c.stepHold(caller, name, func(_ *work, h *ledger.Hold) (ledger.Entry, error) { return h.Cancel(ledger.ReasonRequested) })
}

func (c *Core) stepHold(caller *Caller, name string, step func(*work, *ledger.Hold) (ledger.Entry, error)) (h *ledger.Hold, repeat bool, err error) {
	if err := checkLabel("the hold's name", name); err != nil {
		return nil, false, err
	}
	o := caller.owner()
	var refusal error // Not the command's error, since a refused try and an expiry must be committed.
	err = c.do(caller, func(tx *store.Tx) { wantHold(tx, o, name) }, func(w *work) error {
		if h = w.Holds.Get(o.merchant, o.user, name); h == nil {
			h = &ledger.Hold{Merchant: o.merchant, User: o.user, Name: name, ID: id.Hold.New(o.partition, w.now), Partition: o.partition, CreatedAt: w.now}
		}
		if err := w.expire(h); err != nil {
			return err
		}
		before := *h
		var entry ledger.Entry
		entry, refusal = step(w, h)
		if repeat = h.Version == before.Version; repeat {
			return nil
		}
		return w.saveHold(h, before.Status, entry)
	}, o.partition)
	if err = cmp.Or(err, refusal); err != nil {
		return nil, false, err
	}
	return h, repeat, nil
}

func wantHold(tx *store.Tx, o owner, name string) {
	tx.Wallets.Want(o.merchant, o.user)
	if h := tx.Holds.Want(o.merchant, o.user, name); h != nil {
		wantAccounts(tx, o, h.Currency, ledger.Merchant(o.merchant))
	}
}

// expire cancels a hold whose time is up, so that what a step finds never depends on when the sweep last ran.
func (w *work) expire(h *ledger.Hold) error {
	if !h.Overdue(w.now) {
		return nil
	}
	entry, err := h.Cancel(ledger.ReasonExpired)
	if err != nil {
		return err
	}
	return w.saveHold(h, ledger.HoldHeld, entry)
}

func (w *work) saveHold(h *ledger.Hold, was ledger.HoldStatus, entry ledger.Entry) error {
	w.Holds.Put(h)
	return w.publish(owner{h.Merchant, h.User, h.Partition}, "hold."+string(h.Status), h.ID, string(was), ViewHold(h), entry)
}

func (c *Core) expireHolds() (int, error) {
	holds, err := c.store.OverdueHolds(c.now(), sweepSize)
	if len(holds) == 0 {
		return 0, err
	}
	var partitions []int
	for _, h := range holds {
		partitions = append(partitions, h.Partition)
	}
	var stuck error
	err = c.do(new(Caller), func(tx *store.Tx) {
		for _, h := range holds {
			wantHold(tx, owner{h.Merchant, h.User, h.Partition}, h.Name)
		}
	}, func(w *work) error {
		stuck = nil
		for _, h := range holds { // One that fails holds up no other.
			stuck = errors.Join(stuck, w.Try(func() error { return w.expire(w.Holds.Get(h.Merchant, h.User, h.Name)) }))
		}
		return nil
	}, partitions...)
	return len(holds), errors.Join(err, stuck)
}
