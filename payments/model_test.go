package payments_test

import (
	"time"

	"tollgate/channels"
)

// A model is what the books must say after some commands and some sayings of the bank. It knows nothing of
// entries, schedules or batches, and calls no code of the product's.
type model struct {
	now      time.Time
	free     map[purse]int64
	held     map[purse]int64 // For the merchant, what is owed back to payers.
	orders   map[[2]string]*modelPayment
	holds    map[[2]string]*modelHold
	payments []*modelPayment
}

// A purse is a user's money in one currency or, with no user, the merchant's.
type purse struct{ user, currency string }

func (p purse) merchant() purse { return purse{"", p.currency} }

type modelPayment struct {
	purse
	id, status     string
	amount         int64
	topUp, closing bool
	expires        time.Time
	attempts       int            // None, from a wallet.
	charged        map[int]bool   // By attempt.
	surplus        map[int]string // By attempt: "due" to be refunded, "sent", or "stuck" after that has failed.
	refunds        []*modelRefund
}

type modelRefund struct {
	id, status     string
	amount         int64
	surplusOf      int
	mayHaveArrived bool
}

type modelHold struct {
	purse
	status            string
	amount, confirmed int64
	refused           bool
	expires           time.Time
}

func (p *modelPayment) live() bool { return p.status == "processing" || p.status == "requires_action" }

func (p *modelPayment) payee() purse {
	if p.topUp {
		return p.purse
	}
	return p.merchant()
}

func (p *modelPayment) refunded(status string) (sum int64) {
	for _, r := range p.refunds {
		if r.surplusOf == 0 && r.status == status {
			sum += r.amount
		}
	}
	return sum
}

// The commands return the code of their refusal, or "ok".

func (m *model) pay(p *modelPayment, orderNo string, fromWallet bool) string {
	if p.topUp { // A top-up pays for no order.
		orderNo += " as a top-up"
	}
	switch other := m.orders[[2]string{p.user, orderNo}]; {
	case other != nil && other.status == "succeeded":
		return "order_already_paid"
	case other != nil && other.live():
		return "order_in_progress"
	case !fromWallet:
		p.status, p.attempts = "processing", 1
	case m.transfer(p.purse, p.merchant(), p.amount) == "ok":
		p.status = "succeeded"
	default:
		return "insufficient_funds"
	}
	p.expires, p.charged, p.surplus = m.now.Add(30*time.Minute), map[int]bool{}, map[int]string{}
	m.orders[[2]string{p.user, orderNo}], m.payments = p, append(m.payments, p)
	return "ok"
}

func (m *model) transfer(from, to purse, amount int64) string {
	if m.free[from] < amount {
		return "insufficient_funds"
	}
	m.free[from] -= amount
	m.free[to] += amount
	return "ok"
}

func (m *model) refund(p *modelPayment, r *modelRefund) string {
	switch r.status = "processing"; {
	case p.status != "succeeded":
		return "invalid_state"
	case p.refunded("succeeded")+p.refunded("processing")+r.amount > p.amount:
		return "refund_exceeds_payment"
	case p.attempts == 0:
		r.status = "succeeded"
		m.free[p.merchant()] -= r.amount
		m.free[p.purse] += r.amount
	case p.topUp && m.free[p.purse] < r.amount:
		return "insufficient_funds"
	case p.topUp:
		m.setAside(p.purse, r.amount)
	}
	p.refunds = append(p.refunds, r)
	return "ok"
}

func (m *model) setAside(p purse, amount int64) {
	m.free[p] -= amount
	m.held[p] += amount
}

// hearOfCharge takes in news of an attempt. Only the answer to its very first call can show that nothing was charged.
func (m *model) hearOfCharge(p *modelPayment, attempt int, outcome channels.Outcome, firstCall, asksPayer bool) {
	current := p.live() && attempt == p.attempts
	switch {
	case outcome == channels.Succeeded && !p.charged[attempt]:
		if p.charged[attempt] = true; attempt == 1 && p.currency == "USD" {
			m.free[p.merchant()] -= 3
		}
		if current {
			p.status = "succeeded"
			m.free[p.payee()] += p.amount
		} else {
			p.surplus[attempt] = "due"
			m.held[p.merchant()] += p.amount
		}
	case !current:
	case firstCall && (outcome == channels.NotSent || outcome == channels.Refused):
		if attempt == 1 {
			p.attempts++
		} else {
			p.status = "failed"
		}
	case outcome == channels.Declined:
		p.status = "failed"
	case outcome == channels.Pending && asksPayer:
		p.status = "requires_action"
	case outcome == channels.Closed, outcome == channels.NotFound && m.now.Sub(p.expires) >= 5*time.Minute:
		p.status = "closed"
	}
}

func (m *model) hearOfRefund(p *modelPayment, r *modelRefund, outcome channels.Outcome, answersSend bool) {
	was := r.status
	r.mayHaveArrived = r.mayHaveArrived || answersSend && outcome != channels.NotSent && outcome != channels.Refused
	if outcome == channels.Declined || outcome == channels.Refused && answersSend && !r.mayHaveArrived {
		r.status = "failed"
	} else if outcome == channels.Succeeded && was == "processing" {
		r.status = "succeeded"
	}
	if r.status == was {
		return
	}
	source, from := m.free, p.payee()
	if r.surplusOf != 0 {
		if source, from = m.held, p.merchant(); r.status == "failed" {
			p.surplus[r.surplusOf] = "stuck"
		}
	} else if p.topUp && was == "processing" {
		m.setAside(p.purse, -r.amount)
	}
	if r.status == "succeeded" {
		source[from] -= r.amount
	} else if was == "succeeded" {
		source[from] += r.amount
	}
}

func (m *model) expire(h *modelHold) {
	if h != nil && h.status == "held" && !m.now.Before(h.expires) {
		h.status = "cancelled"
		m.setAside(h.purse, -h.amount)
	}
}

func (m *model) try(p purse, name string, amount int64) string {
	h := m.holds[[2]string{p.user, name}]
	if m.expire(h); h == nil {
		h = &modelHold{purse: p, status: "held", amount: amount, expires: m.now.Add(30 * time.Minute), refused: m.free[p] < amount}
		if m.holds[[2]string{p.user, name}] = h; h.refused {
			h.status = "cancelled"
		} else {
			m.setAside(p, amount)
		}
	}
	switch {
	case h.amount != 0 && (h.amount != amount || h.purse != p):
		return "idempotency_key_reused"
	case h.refused:
		return "insufficient_funds"
	case h.status == "cancelled":
		return "invalid_state"
	default:
		return "ok"
	}
}

// confirm takes all for an amount of 0.
func (m *model) confirm(user, name string, amount int64) string {
	h := m.holds[[2]string{user, name}]
	if m.expire(h); h == nil {
		return "not_found"
	} else if amount == 0 {
		amount = h.amount
	}
	switch {
	case h.status == "cancelled", h.status == "confirmed" && amount != h.confirmed:
		return "invalid_state"
	case amount > h.amount:
		return "invalid_request"
	case h.status == "held":
		h.status, h.confirmed = "confirmed", amount
		m.setAside(h.purse, -h.amount)
		m.transfer(h.purse, h.merchant(), amount)
	}
	return "ok"
}

func (m *model) cancel(user, name string) string {
	switch h := m.holds[[2]string{user, name}]; {
	case h == nil:
		m.holds[[2]string{user, name}] = &modelHold{status: "cancelled"}
	case h.status == "confirmed":
		return "invalid_state"
	case h.status == "held":
		h.status = "cancelled"
		m.setAside(h.purse, -h.amount)
	}
	return "ok"
}
