package payments

import (
	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

// ClosePayment asks the channel to close a payment. If the channel does not say, the payment is returned
// still live, and polls go on closing it.
func (c *Core) ClosePayment(caller *Caller, paymentID string) (*lifecycle.Payment, error) {
	p, err := c.claimNow(caller, paymentID, "close", (*lifecycle.Payment).AskToClose)
	if err == nil && p.Status.Live() {
		p = c.pollPayment(caller, p)
		err = p.AskToClose() // The payer may have got there first.
	}
	return p, err
}

// QueryPayment asks a payment's channel about it now, whatever its status.
func (c *Core) QueryPayment(caller *Caller, paymentID string) (*lifecycle.Payment, error) {
	p, err := c.claimNow(caller, paymentID, "query", func(p *lifecycle.Payment) error {
		if p.Channel() == "" {
			return problem.InvalidState.New("the payment came from a wallet, so there is no channel to ask")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c.pollPayment(caller, p), nil
}

// claimNow prepares a payment, and takes its next poll at once.
func (c *Core) claimNow(caller *Caller, paymentID, action string, prepare func(*lifecycle.Payment) error) (*lifecycle.Payment, error) {
	return c.changePayment(caller, paymentID, func(w *work, p *lifecycle.Payment) error {
		if err := prepare(p); err != nil {
			return err
		}
		if p.Status.Live() {
			p.Claim(w.longestPoll(p.Channel()), w.now)
		}
		return w.noteAction(ownerOfPayment(p), action, p.ID, struct{}{})
	})
}

// changePayment runs a command on a payment that the caller may see, and saves it.
func (c *Core) changePayment(caller *Caller, paymentID string, change func(*work, *lifecycle.Payment) error) (p *lifecycle.Payment, err error) {
	partition, isID := id.Payment.Partition(paymentID)
	if !isID {
		return nil, errNoPayment
	}
	err = c.do(caller, func(tx *store.Tx) { tx.Payments.Want(paymentID) }, func(w *work) error {
		if p = w.Payments.Get(paymentID); p == nil || !caller.Sees(p.Merchant, p.User) {
			return errNoPayment
		}
		err := change(w, p)
		w.Payments.Put(p)
		return err
	}, partition)
	return p, err
}

var errNoPayment = problem.NotFound.New("there is no such payment")
