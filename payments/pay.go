package payments

import (
	"cmp"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/payments/vault"
)

// TopupPrefix starts the order number of every top-up.
const TopupPrefix = "topup:"

// Pay takes a payment from the caller's user. With replayed, the key had made it before, and this is how it stands.
func (c *Core) Pay(caller *Caller, purpose lifecycle.Purpose, r PayRequest) (p *lifecycle.Payment, replayed bool, err error) {
	o := caller.owner()
	call, err := newCreation(caller, o, string(purpose), &r)
	if err != nil {
		return nil, false, err
	}
	paymentID, topup := id.Payment.New(o.partition, c.now()), purpose == lifecycle.ForTopup
	if topup {
		r.OrderNo = cmp.Or(r.OrderNo, paymentID)
	}
	if err := cmp.Or(r.check(), require(!topup || r.Method != channels.MethodBalance, "method of a top-up must be a channel's, not balance")); err != nil {
		return nil, false, err
	}
	if topup { // The money stays the user's, so it must never pass for the payment of the merchant's order of that number.
		r.OrderNo = TopupPrefix + r.OrderNo
	}

	movement := risk.Movement{Kind: "payment", Amount: r.Amount, Currency: r.Currency, Method: r.Method, Metadata: r.Metadata, Email: r.Payer.Email, Phone: r.Payer.Phone}
	if topup {
		movement.Kind = "topup"
	}
	draft, err := c.draftPayment(o, paymentID, purpose, &r)
	if err == nil {
		err = c.screenCreation(caller, call, movement)
	}
	if err != nil {
		return nil, false, err
	}
	// An idempotency key is often the order's number, so a plain hash would confirm a guess at the payer's details.
	call.Fingerprint = call.screening.key.Digest(call.Fingerprint)

	err = c.do(caller, func(tx *store.Tx) {
		wantMade(call, tx, &tx.Payments)
		tx.Wallets.Want(o.merchant, o.user)
		tx.WantOrder(o.merchant, o.user, r.OrderNo)
		if r.Method == channels.MethodBalance {
			wantAccounts(tx, o, r.Currency, ledger.Merchant(o.merchant))
		}
	}, func(w *work) (err error) {
		p, err = makeOnce(call, w, &w.Payments, func() (string, error) { return paymentID, w.createPayment(draft, r.ExpiresIn) })
		return err
	}, c.settings.Load().withUsage(o.partition)...)
	if err = call.failure(err); err != nil {
		return nil, call.replayed, err
	}
	if !call.replayed {
		if !p.Status.Live() { // It came from a wallet.
			countOutcome(p)
		}
		p = c.charge(caller, p)
		count(`tollgate_payments_total{status=%q}`, p.Status)
	}
	return p, call.replayed, nil
}

// draftPayment returns a new payment, with its personal parts sealed.
func (c *Core) draftPayment(o owner, paymentID string, purpose lifecycle.Purpose, r *PayRequest) (p lifecycle.Payment, err error) {
	key, err := c.key(o.partition)
	if err != nil {
		return p, err
	}
	p = lifecycle.Payment{
		ID: paymentID, Partition: o.partition, Merchant: o.merchant, User: o.user, OrderNo: r.OrderNo, Purpose: purpose,
		Amount: r.Amount, Currency: r.Currency, Method: r.Method, Description: r.Description, Metadata: r.Metadata,
		ReturnURL: r.ReturnURL, PaymentToken: key.SealText(vault.PaymentToken, r.PaymentToken),
	}
	if r.Payer != (lifecycle.Payer{}) {
		var text []byte
		text, err = json.Marshal(r.Payer)
		p.Payer, p.SealedPayer = r.Payer.Masked(), key.SealText(vault.Payer, string(text))
	}
	return p, err
}

func (w *work) createPayment(draft lifecycle.Payment, expiresIn *int64) error {
	p, o := &draft, ownerOfPayment(&draft)
	if other := w.Order(o.merchant, o.user, p.OrderNo); other != nil {
		if err := other.BlocksOrder(); err != nil {
			return err
		}
	}
	p.CreatedAt, p.ExpiresAt, p.Origin, p.Risk = w.now, w.now.Add(lifetime(expiresIn, w.Expiry)), w.origin, w.decision
	if p.Method == channels.MethodBalance {
		change, err := p.PayFromWallet(w.wallet(o), w.now)
		if err != nil {
			return err
		}
		w.AddPayment(p)
		return w.announce(p, change)
	}
	if p.Purpose == lifecycle.ForTopup {
		if err := w.wallet(o).CanReceive(p.Currency); err != nil {
			return err
		}
	}
	if err := w.tryChannel(p); err != nil {
		return err
	}
	w.AddPayment(p)
	return nil
}

// charge makes the first send of each attempt, until one may have been charged.
func (c *Core) charge(caller *Caller, p *lifecycle.Payment) *lifecycle.Payment {
	for sent := 0; p.Status == lifecycle.Processing && sent < len(p.Attempts); sent++ {
		p = c.hearOfPayment(caller, p, c.askOfPayment(caller, p, lifecycle.FromSend))
	}
	return p
}

func ownerOfPayment(p *lifecycle.Payment) owner { return owner{p.Merchant, p.User, p.Partition} }

func (w *work) announce(p *lifecycle.Payment, change lifecycle.Change) error {
	if change.Event == "" {
		return nil
	}
	return w.publish(ownerOfPayment(p), change.Event, p.ID, string(change.Was), ViewPayment(p), change.Entry)
}
