package payments

import (
	"cmp"
	"errors"

	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
	"tollgate/router"
)

// Transfer moves wallet money from the caller's user to another, through transit, in one commit.
func (c *Core) Transfer(caller *Caller, r TransferRequest) (t *ledger.Transfer, replayed bool, err error) {
	from, to := caller.owner(), ownerOf(caller.Merchant, r.ToUser)
	call, err := newCreation(caller, from, "transfer", &r)
	if err = cmp.Or(err, r.check(from.user)); err != nil {
		return nil, false, err
	}
	err = c.do(caller, func(tx *store.Tx) {
		if earlier := call.want(tx); earlier != "" {
			tx.Transfers.Want(earlier)
		}
		wantAccounts(tx, from, r.Currency, ledger.Available, ledger.Transit)
		wantAccounts(tx, to, r.Currency, ledger.Available, ledger.Transit)
	}, func(w *work) error {
		err := call.once(w, func() (string, error) { return w.createTransfer(from, to, &r) })
		if err == nil && call.Refusal == nil {
			t = w.Transfers.Get(call.ObjectID)
		}
		return err
	}, from.partition, to.partition)
	if errors.Is(err, store.ErrNotOwner) {
		if senderIsHere, _ := c.store.Owns(from.partition); senderIsHere {
			err = problem.InvalidState.New("to_user is served by another cell, and a transfer cannot cross cells")
		}
	}
	return t, call.replayed, call.failure(err)
}

func (w *work) createTransfer(from, to owner, r *TransferRequest) (string, error) {
	if err := cmp.Or(w.wallet(to).CanReceive(r.Currency), w.wallet(from).CanSpend(r.Amount, r.Currency)); err != nil {
		return "", err
	}
	t := &ledger.Transfer{
		ID: id.Transfer.New(from.partition, w.now), Partition: from.partition, Merchant: from.merchant,
		User: from.user, ToUser: to.user, Amount: r.Amount, Currency: r.Currency, CreatedAt: w.now,
	}
	w.Transfers.Put(t)
	view := ViewTransfer(t)
	return t.ID, cmp.Or(w.publish(from, "transfer.sent", t.ID, view, t.Sent()), w.publish(to, "transfer.received", t.ID, view, t.Received()))
}

// A StateRequest freezes, closes or reopens a wallet.
type StateRequest struct {
	State  ledger.WalletState `json:"state"`
	Reason string             `json:"reason"`
}

// SetWalletState is for operators.
func (c *Core) SetWalletState(caller *Caller, merchant, user string, r StateRequest) (wallet *ledger.Wallet, err error) {
	if err := cmp.Or(c.CheckMerchant(merchant), checkUser(user), CheckLabel("reason", r.Reason)); err != nil {
		return nil, err
	}
	o := ownerOf(merchant, user)
	err = c.do(caller, nil, func(w *work) error {
		wallet = w.wallet(o)
		detail := map[string]any{"from": wallet.State, "to": r.State, "reason": r.Reason}
		if err := wallet.SetState(r.State); err != nil {
			return err
		}
		w.Wallets.Put(wallet)
		return w.noteAction(o, "wallet_state", "", detail)
	}, o.partition)
	return wallet, err
}

func checkUser(user string) error {
	return require(router.ValidUser([]byte(user)), "the user must be %s", router.UserRule)
}

// CheckMerchant refuses a merchant that is not in the config, so that an operator's slip does not look like success.
func (c *Core) CheckMerchant(merchant string) error {
	if _, known := c.settings.Load().Subscriptions[merchant]; !known {
		return problem.NotFound.New("there is no such merchant")
	}
	return nil
}
