package payments

import (
	"errors"
	"sync/atomic"

	"tollgate/channels"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

const maxPolls = 256 // Under way at once in one lane.

// A lane is one channel's payments, or its refunds, or its checks, or the transfers to one cell.
// Each has its own places, so that one that hangs delays no other.
type lane struct {
	channel string
	refunds bool
	checks  bool
	cell    string
}

func (c *Core) underWay(l lane) *atomic.Int64 {
	count, _ := c.polling.LoadOrStore(l, new(atomic.Int64))
	return count.(*atomic.Int64)
}

// A due is a payment, or one of its refunds, whose channel is to be asked.
type due struct {
	partition           int
	paymentID, refundID string
}

func (c *Core) sweepPayments() (int, error) {
	payments, err := c.store.DuePayments(c.now(), sweepSize)
	var dues []due
	for _, p := range payments {
		dues = append(dues, due{p.Partition, p.ID, ""})
	}
	return len(dues), errors.Join(err, c.poll(dues))
}

func (c *Core) sweepRefunds() (int, error) {
	refunds, err := c.store.DueRefunds(c.now(), sweepSize)
	var dues []due
	for _, r := range refunds {
		dues = append(dues, due{r.Partition, r.PaymentID, r.ID})
	}
	return len(dues), errors.Join(err, c.poll(dues))
}

// poll claims those that are still due, and then starts their calls.
func (c *Core) poll(dues []due) error {
	if len(dues) == 0 {
		return nil
	}
	var partitions []int
	for _, d := range dues {
		partitions = append(partitions, d.partition)
	}
	var calls map[lane][]func()
	cell := new(Caller)
	err := c.do(cell, func(tx *store.Tx) {
		for _, d := range dues {
			if tx.Payments.Want(d.paymentID); d.refundID != "" {
				tx.Refunds.Want(d.refundID)
			}
		}
	}, func(w *work) error {
		calls = map[lane][]func(){}
		claim := func(follow *lifecycle.Follow, l lane, call func()) bool {
			if !follow.Due(w.now) {
				return false
			}
			if !c.hasRoom(l, calls) {
				follow.Postpone(w.now)
			} else {
				follow.Claim(w.longestPoll(l.channel), w.now)
				calls[l] = append(calls[l], call)
			}
			return true
		}
		for _, d := range dues {
			p := w.Payments.Get(d.paymentID)
			if d.refundID == "" {
				if claim(&p.Follow, lane{channel: p.Channel()}, func() { c.pollPayment(cell, p) }) {
					w.Payments.Put(p)
				}
			} else if r := w.Refunds.Get(d.refundID); claim(&r.Follow, lane{channel: p.Attempts[r.Attempt-1].Channel, refunds: true}, func() { c.pollRefund(cell, p, r) }) {
				w.Refunds.Put(r)
			}
		}
		return nil
	}, partitions...)
	if err == nil {
		c.startCalls(calls)
	}
	return err
}

func (c *Core) hasRoom(l lane, calls map[lane][]func()) bool {
	return len(calls[l])+int(c.underWay(l).Load()) < maxPolls
}

func (c *Core) startCalls(calls map[lane][]func()) {
	for l, started := range calls {
		count := c.underWay(l)
		count.Add(int64(len(started)))
		for _, call := range started {
			c.polls.Go(func() {
				defer count.Add(-1)
				call()
			})
		}
	}
}

// pollPayment closes or queries a payment, and returns it as it then stands. A charge that the channel has
// never heard of is sent again, to that channel and under the same reference, so it cannot be taken twice.
func (c *Core) pollPayment(caller *Caller, p *lifecycle.Payment) *lifecycle.Payment {
	source := lifecycle.FromQuery
	if p.WantsClose(c.now()) {
		source = lifecycle.FromClose
	}
	words := []lifecycle.Word{c.askOfPayment(caller, p, source)}
	if words[0].Outcome == channels.NotFound && p.Status == lifecycle.Processing && !p.WantsClose(c.now()) {
		words = append(words, c.askOfPayment(caller, p, lifecycle.FromSend))
	}
	return c.hearOfPayment(caller, p, words...)
}

func (c *Core) pollRefund(caller *Caller, p *lifecycle.Payment, r *lifecycle.Refund) {
	if r.Status == lifecycle.Failed { // It is only being checked, and must never be sent again.
		c.hearOfRefund(caller, r, c.askOfRefund(caller, p, r, lifecycle.FromCheck))
		return
	}
	words := []lifecycle.Word{c.askOfRefund(caller, p, r, lifecycle.FromQuery)}
	if words[0].Outcome == channels.NotFound {
		words = append(words, c.askOfRefund(caller, p, r, lifecycle.FromSend))
	}
	c.hearOfRefund(caller, r, words...)
}
