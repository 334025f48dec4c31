package payments

import (
	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

// Refund returns some of a payment. With replayed, the key had made the refund before.
func (c *Core) Refund(caller *Caller, paymentID string, request RefundRequest) (r *lifecycle.Refund, replayed bool, err error) {
	p, err := c.Payment(caller, paymentID) // For its user, whose key this is.
	if err != nil {
		return nil, false, err
	}
	o := ownerOfPayment(p)
	call, err := newCreation(caller, o, "refund "+paymentID, request)
	if err == nil {
		err = checkAmount(request.Amount)
	}
	if err != nil {
		return nil, false, err
	}

	err = c.do(caller, func(tx *store.Tx) {
		wantMade(call, tx, &tx.Refunds)
		tx.Payments.Want(paymentID)
		wantAccounts(tx, o, p.Currency, ledger.Available, ledger.Merchant(o.merchant))
	}, func(w *work) (err error) {
		p = w.Payments.Get(paymentID) // It may have succeeded only since it was read.
		r, err = makeOnce(call, w, &w.Refunds, func() (string, error) { return w.createRefund(p, request) })
		return err
	}, o.partition)
	if err = call.failure(err); err != nil {
		return nil, call.replayed, err
	}
	if !call.replayed && r.Status == lifecycle.Succeeded { // It went to a wallet.
		countRefundOutcome(r, "")
	} else if !call.replayed {
		r = c.hearOfRefund(caller, r, c.askOfRefund(caller, p, r, lifecycle.FromSend))
	}
	return r, call.replayed, nil
}

func (w *work) createRefund(p *lifecycle.Payment, request RefundRequest) (string, error) {
	o := ownerOfPayment(p)
	wallet := w.wallet(o)
	if w.caller.Operator != "" && wallet.State == ledger.Frozen { // Returning a stolen card's money is what a freeze is for.
		wallet.State = ledger.Open // In this copy only.
	}
	r, change, err := p.Refund(id.Refund.New(p.Partition, w.now), request.Amount, wallet, w.now)
	if err != nil {
		return "", err
	}
	if r.Status == lifecycle.Processing {
		channel := w.Channels.Named(p.Channel())
		if channel == nil {
			return "", problem.NoChannel.New("the channel %s, which took this payment, is no longer configured", p.Channel())
		}
		if _, exact := channel.Units.ToChannel(r.Amount, r.Currency); !exact {
			return "", problem.NoChannel.New("the channel %s cannot refund this amount without rounding it", p.Channel())
		}
		r.DueAt = w.now.Add(channel.LongestSend() + lifecycle.Margin)
	}
	if err := w.noteAction(o, "refund", p.ID, ViewRefund(r)); err != nil {
		return "", err
	}
	return r.ID, w.saveRefund(p, r, change)
}

// ReturnSurplus tries again to refund a payment's surplus, after the refund that began by itself has failed.
func (c *Core) ReturnSurplus(caller *Caller, paymentID string) (r *lifecycle.Refund, err error) {
	_, err = c.changePayment(caller, paymentID, func(w *work, p *lifecycle.Payment) (err error) {
		for i := range p.Attempts {
			if r, err = w.returnSurplus(p, i+1); err != nil {
				return err
			} else if r != nil {
				return w.noteAction(ownerOfPayment(p), "return_surplus", p.ID, ViewRefund(r))
			}
		}
		return problem.InvalidState.New("the payment has no surplus that is not being refunded already")
	})
	return r, err
}

// returnSurplus saves the refund of an attempt's surplus, if one is needed. The next sweep sends it.
func (w *work) returnSurplus(p *lifecycle.Payment, n int) (*lifecycle.Refund, error) {
	r := p.ReturnSurplus(id.Refund.New(p.Partition, w.now), n, w.now)
	if r == nil {
		return nil, nil
	}
	return r, w.saveRefund(p, r, lifecycle.Change{Event: "refund.processing"})
}

func (w *work) saveRefund(p *lifecycle.Payment, r *lifecycle.Refund, change lifecycle.Change) error {
	if w.Refunds.Put(r); change.Event == "" {
		return nil
	}
	w.Payments.Put(p)
	return w.publish(ownerOfPayment(p), change.Event, r.ID, string(change.Was), ViewRefund(r), change.Entry)
}
