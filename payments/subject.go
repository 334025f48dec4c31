package payments

import (
	"tollgate/channels"
	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments/cases"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

// A subject is what a channel's reference names: a payment's nth attempt, or a refund of it. The zero subject is nothing of ours.
type subject struct {
	p *lifecycle.Payment
	r *lifecycle.Refund
	n int
}

// at returns the subject if it is that channel's.
func (s subject) at(channel string) subject {
	if s.p == nil || s.n < 1 || s.n > len(s.p.Attempts) || s.p.Attempts[s.n-1].Channel != channel {
		return subject{}
	}
	return s
}

// findSubject looks a reference up, through the Get or the Want of two tables or the like.
func findSubject(channel, reference string, payment func(...string) *lifecycle.Payment, refund func(...string) *lifecycle.Refund) subject {
	objectID, n, isOurs := id.FromReference(reference)
	if !isOurs {
		return subject{}
	} else if n > 0 {
		return subject{p: payment(objectID), n: n}.at(channel)
	} else if r := refund(objectID); r != nil {
		return subject{payment(r.PaymentID), r, r.Attempt}.at(channel)
	}
	return subject{}
}

func (w *work) subjectOf(k *cases.Case) subject {
	return findSubject(k.Channel, k.Reference, w.Payments.Get, w.Refunds.Get)
}

// readSubject reads outside the committer, so what it gives is good only for asking the channel.
func (c *Core) readSubject(channel, reference string) (s subject, err error) {
	s = findSubject(channel, reference, func(key ...string) (p *lifecycle.Payment) {
		p, err = c.store.Payment(key[0])
		return p
	}, func(key ...string) (r *lifecycle.Refund) {
		r, err = c.store.Refund(key[0])
		return r
	})
	return s, err
}

func (s subject) channel() string { return s.p.Attempts[s.n-1].Channel }

func (s subject) reference() string {
	if s.r != nil {
		return id.Reference(s.r.ID, 0)
	}
	return id.Reference(s.p.ID, s.n)
}

func (s subject) createdAt() clock.Time {
	if s.r != nil {
		return s.r.CreatedAt
	}
	return s.p.CreatedAt
}

func (s subject) paidAt() clock.Time {
	if s.r != nil {
		return s.r.PaidAt
	}
	return s.p.Attempts[s.n-1].PaidAt
}

// unknown returns the polling of a subject whose outcome is not known, or else nil.
func (s subject) unknown() *lifecycle.Follow {
	switch {
	case s.r != nil && s.r.Status == lifecycle.Processing:
		return &s.r.Follow
	case s.r == nil && s.p.Status == lifecycle.Processing && s.n == len(s.p.Attempts):
		return &s.p.Follow
	default:
		return nil
	}
}

// row returns the subject as a statement should have it.
func (s subject) row() *statement.Row {
	a := s.p.Attempts[s.n-1]
	row := &statement.Row{
		Reference: s.reference(), ChannelID: a.ChannelID, Status: statement.Failed, Amount: s.p.Amount, Currency: s.p.Currency,
		Fee: a.Fee, FeeCurrency: s.p.Currency, Time: s.paidAt(),
	}
	succeeded, live := a.Outcome == channels.Succeeded, s.p.Status.Live() && s.n == len(s.p.Attempts)
	if r := s.r; r != nil {
		row.Kind, row.ChannelID, row.Amount, row.Fee = statement.Refund, r.ChannelID, r.Amount, 0
		succeeded, live = r.Status == lifecycle.Succeeded, r.Status.Live()
	}
	if succeeded {
		row.Status = statement.Succeeded
	} else if live {
		row.Status = statement.Processing
	}
	return row
}

// movement finds the subject's, through Get or Want. It has one if it has ever succeeded.
func (s subject) movement(find func(...string) *store.Movement) *store.Movement {
	if s.p == nil || s.paidAt() == 0 {
		return nil
	}
	return find(s.channel(), store.Stamp(s.paidAt()), s.reference())
}
