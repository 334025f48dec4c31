package verify

import (
	"hash/maphash"
	"slices"

	"tollgate/channels"
	"tollgate/payments"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

type objectKey struct {
	id        string
	partition int
}

// A history is all of an object's journal records, and whether it has an idempotency key, in 16 bytes.
type history struct {
	events uint64 // A bit for each type, and keyed.
	// moved sums amount × hash(account) over the legs. So two lists of entries give the same
	// number when they leave each account the same, and almost never otherwise.
	moved uint64
}

const keyed = 1 << 63

var seed = maphash.MakeSeed()

func (h history) with(event, user string, entry ledger.Entry) history {
	if i := slices.Index(payments.EventTypes, event); i >= 0 {
		h.events |= 1 << i
	}
	for _, leg := range entry.Legs {
		account := [3]string{string(leg.Account), entry.Currency}
		if leg.Account.InWallet() {
			account[2] = user
		}
		h.moved += uint64(leg.Amount) * (maphash.Comparable(seed, account) | 1)
	}
	return h
}

// expect holds an object's journal records against the events that it must have, and what it must have moved.
func (p *pass) expect(objectID string, partition int, status string, want history) {
	key := objectKey{objectID, partition}
	got := p.objects[key]
	delete(p.objects, key)
	if got.events&want.events != want.events {
		p.fault("%s: it is %s, but the journal lacks its event", objectID, status)
	}
	if got.moved != want.moved {
		p.fault("%s: it is %s, but its entries do not move what that calls for", objectID, status)
	}
}

func (p *pass) addReceipt(r *store.Receipt) {
	if key := (objectKey{r.ObjectID, r.Partition}); r.ObjectID != "" {
		h := p.objects[key]
		h.events |= keyed
		p.objects[key] = h
	}
}

// expectKey must come before expect, which forgets the object.
func (p *pass) expectKey(objectID string, partition int) {
	if p.objects[objectKey{objectID, partition}].events&keyed == 0 {
		p.fault("%s: its idempotency key is missing, so a retry would make it again", objectID)
	}
}

func (p *pass) addRefund(r *lifecycle.Refund) {
	p.refunds[r.PaymentID] = append(p.refunds[r.PaymentID], r)
}

func payeeOf(payment *lifecycle.Payment) ledger.Account {
	if payment.Purpose == lifecycle.ForTopup {
		return ledger.Available
	}
	return ledger.Merchant(payment.Merchant)
}

func (p *pass) checkPayment(payment *lifecycle.Payment) {
	p.Payments++
	p.expectKey(payment.ID, payment.Partition)
	var want history
	paid, event := 0, "payment."+string(payment.Status)
	for i, a := range payment.Attempts {
		if a.Outcome != channels.Succeeded {
			continue
		}
		p.expectMovement(payment.ID, i+1, movement{a.Channel, store.Stamp(a.PaidAt), payment.Currency, payment.Amount, a.Fee})
		to, event := ledger.Owed(payment.Merchant), "payment.surplus"
		if !a.Surplus {
			to, event = payeeOf(payment), ""
			paid++
		}
		entry := ledger.Move(payment.Amount, payment.Currency, ledger.Channel(a.Channel), to)
		want = want.with(event, payment.User, entry.And(a.Fee, ledger.Merchant(payment.Merchant), ledger.Fees(a.Channel)))
	}
	var fromWallet ledger.Entry
	if payment.Method == channels.MethodBalance {
		fromWallet, paid = ledger.Move(payment.Amount, payment.Currency, ledger.Available, payeeOf(payment)), paid+1
	}
	p.expect(payment.ID, payment.Partition, string(payment.Status), want.with(event, payment.User, fromWallet))

	if succeeded := payment.Status == lifecycle.Succeeded; paid > 1 || succeeded != (paid == 1) {
		p.fault("%s: it is %s, but was paid %d times", payment.ID, payment.Status, paid)
	}
	if payment.Status.Live() && payment.DueAt == 0 {
		p.fault("%s: it is %s, but nothing will follow it up", payment.ID, payment.Status)
	}
	if order := [3]string{payment.Merchant, payment.User, payment.OrderNo}; payment.BlocksOrder() != nil {
		if other := p.orders[order]; other != "" {
			p.fault("%s: its order has another live or paid payment, %s", payment.ID, other)
		}
		p.orders[order] = payment.ID
	}
	p.checkRefunds(payment)
}

func (p *pass) checkRefunds(payment *lifecycle.Payment) {
	sums, returns := map[lifecycle.Status]int64{}, map[int]int{}
	for _, r := range p.refunds[payment.ID] {
		if r.Attempt < 0 || r.Attempt > len(payment.Attempts) {
			p.fault("%s: its payment has no attempt %d", r.ID, r.Attempt)
			continue
		}
		from, to := payeeOf(payment), ledger.Available
		if r.Attempt > 0 {
			channel := payment.Attempts[r.Attempt-1].Channel
			if to = ledger.Channel(channel); r.PaidAt != 0 || r.Status == lifecycle.Succeeded {
				p.expectMovement(r.ID, 0, movement{channel, store.Stamp(r.PaidAt), r.Currency, r.Amount, 0})
			}
		}
		if !r.Surplus {
			sums[r.Status] += r.Amount
			p.expectKey(r.ID, r.Partition)
		} else if from = ledger.Owed(r.Merchant); r.Status != lifecycle.Failed {
			returns[r.Attempt]++
		}
		var entry ledger.Entry
		if r.Status == lifecycle.Succeeded {
			entry = ledger.Move(r.Amount, r.Currency, from, to)
		} else if r.Status == lifecycle.Processing && from == ledger.Available {
			entry = ledger.Move(r.Amount, r.Currency, from, ledger.Held)
			p.wallet(r.Merchant, r.User).setAside[r.Currency] += r.Amount
		}
		p.expect(r.ID, r.Partition, string(r.Status), history{}.with("refund."+string(r.Status), r.User, entry))
	}
	delete(p.refunds, payment.ID)

	done, open, most := sums[lifecycle.Succeeded], sums[lifecycle.Processing], int64(0)
	if payment.Status == lifecycle.Succeeded {
		most = payment.Amount
	}
	if done != payment.Refunded || open != payment.Refunding || done+open > most {
		p.fault("%s: its refunds are %d done and %d open, against totals of %d and %d and a cap of %d",
			payment.ID, done, open, payment.Refunded, payment.Refunding, most)
	}
	for i, a := range payment.Attempts {
		if n := returns[i+1]; n > 1 || (n == 1) != (a.Surplus && a.Returned) {
			p.fault("%s: the surplus of its attempt %d has %d refunds", payment.ID, i+1, n)
		}
	}
}

func (p *pass) checkHold(h *ledger.Hold) {
	var entry ledger.Entry
	switch h.Status {
	case ledger.HoldHeld:
		entry = ledger.Move(h.Amount, h.Currency, ledger.Available, ledger.Held)
		p.wallet(h.Merchant, h.User).setAside[h.Currency] += h.Amount
	case ledger.HoldConfirmed:
		entry = ledger.Move(h.Confirmed, h.Currency, ledger.Available, ledger.Merchant(h.Merchant))
	default:
	}
	p.expect(h.ID, h.Partition, string(h.Status), history{}.with("hold."+string(h.Status), h.User, entry))
}

// checkTransfer checks the sender's half. The receiver's may be in any cell, so Transit matches the two.
func (p *pass) checkTransfer(t *ledger.Transfer) {
	if t.KeyDigest != "" {
		p.expectKey(t.ID, t.Partition)
	}
	want := history{}.with("transfer.sent", t.User, t.Sent())
	switch t.Status {
	case ledger.Returned:
		want = want.with("transfer.failed", t.User, t.Received())
	case ledger.Delivered:
		p.transit.add(t.ID, t.Merchant, t.ToUser, t.Sent())
	default:
		if t.DueAt == 0 {
			p.fault("%s: it is %s, but nothing will follow it up", t.ID, t.Status)
		}
	}
	p.expect(t.ID, t.Partition, string(t.Status), want)
}
