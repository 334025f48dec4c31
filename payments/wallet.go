package payments

import (
	"cmp"

	"tollgate/payments/ledger"
)

// A StateRequest freezes, closes or reopens a wallet.
type StateRequest struct {
	State  ledger.WalletState `json:"state"`
	Reason string             `json:"reason"`
}

// SetWalletState is for operators.
func (c *Core) SetWalletState(caller *Caller, merchant, user string, r StateRequest) (wallet *ledger.Wallet, err error) {
	if err := cmp.Or(c.CheckMerchant(merchant), checkUser(user), checkLabel("reason", r.Reason)); err != nil {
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
