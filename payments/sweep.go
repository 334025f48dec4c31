package payments

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/channels"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

const (
	sweepEvery  = 250 * time.Millisecond
	rewrapEvery = 2 * time.Second
	pruneEvery  = time.Minute
	sweepSize   = 256 // Of each kind of work, in one command.
	maxPolls    = 256 // Under way at once in one lane.
)

// Run does the background work until ctx ends, then waits for the calls under way.
// Instances share the work: each claims an item under its partition's lock before acting on it.
func (c *Core) Run(ctx context.Context) {
	repeat := func(every time.Duration, job func() (more bool, err error)) {
		for tick := time.Tick(every); ctx.Err() == nil; {
			more, err := job()
			if err != nil {
				c.complaints.Do(func() { c.log.Error("background work failed, and will be tried again", "error", err) })
			}
			if !more || err != nil {
				select {
				case <-ctx.Done():
				case <-tick:
				}
			}
		}
	}
	var others sync.WaitGroup
	others.Go(func() { repeat(pruneEvery, c.Prune) })
	others.Go(func() { repeat(rewrapEvery, c.Rewrap) })
	others.Go(func() {
		repeat(sweepEvery, func() (bool, error) {
			c.Confirm(ctx)
			return false, nil
		})
	})
	repeat(sweepEvery, c.Sweep)
	others.Wait()
	c.AwaitPolls()
}

// Sweep expires holds, and starts polls of the payments and refunds that are due. It reports whether more are waiting.
func (c *Core) Sweep() (more bool, err error) {
	for _, sweep := range []func() (int, error){c.expireHolds, c.sweepPayments, c.sweepRefunds, c.sweepTransfers} {
		found, failure := sweep()
		if store.Elsewhere(failure) { // A partition has just been fenced, and the next sweep will leave it out.
			continue
		}
		more, err = more || found == sweepSize, errors.Join(err, failure)
	}
	return more, err
}

// AwaitPolls waits for the polls that Sweep and Confirm have started. It must not overlap with them.
func (c *Core) AwaitPolls() { c.polls.Wait() }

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
		c.start(calls)
	}
	return err
}

func (c *Core) hasRoom(l lane, calls map[lane][]func()) bool {
	return len(calls[l])+int(c.underWay(l).Load()) < maxPolls
}

func (c *Core) start(calls map[lane][]func()) {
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
	words := []lifecycle.Word{c.askOfRefund(caller, p, r, lifecycle.FromQuery)}
	if words[0].Outcome == channels.NotFound {
		words = append(words, c.askOfRefund(caller, p, r, lifecycle.FromSend))
	}
	c.hearOfRefund(caller, r, words...)
}

// Prune deletes some working records that are past their retention, and reports whether there may be more.
func (c *Core) Prune() (more bool, err error) {
	now, keep := c.now(), c.settings.Load().Retention
	return c.store.Prune(now.Add(-keep.Deliveries), now.Add(-keep.Exchanges))
}
