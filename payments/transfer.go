package payments

import (
	"cmp"
	"errors"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/channels"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/risk"
	"tollgate/payments/store"
)

// A transfer is two entries through transit. Within a cell they commit together. Between cells they are a saga:
// the sender's row is the outbox, the receiver answers each transfer once and for good, and only its recorded
// refusal brings the money back. Silence, a timeout or a wrong owner just means asking again.

var crossings = metrics.NewCounter("tollgate_cross_cell_transfers_total")

// Transfer moves wallet money from the caller's user to another.
func (c *Core) Transfer(caller *Caller, r TransferRequest) (t *ledger.Transfer, replayed bool, err error) {
	from, to := caller.owner(), ownerOf(caller.Merchant, r.ToUser)
	call, err := newCreation(caller, from, "transfer", &r)
	if err = cmp.Or(err, r.check(from.user)); err != nil {
		return nil, false, err
	}
	if err := c.screenCreation(caller, call, risk.Movement{Kind: "transfer", Amount: r.Amount, Currency: r.Currency, Method: channels.MethodBalance, ToUser: to.user}); err != nil {
		return nil, false, err
	}
	err = c.doBeside(caller, func(tx *store.Tx) {
		wantMade(call, tx, &tx.Transfers)
		wantAccounts(tx, from, r.Currency, ledger.Available, ledger.Transit)
		wantAccounts(tx, to, r.Currency, ledger.Available, ledger.Transit)
	}, func(w *work) (err error) {
		t, err = makeOnce(call, w, &w.Transfers, func() (string, error) { return w.createTransfer(call, from, to, &r) })
		return err
	}, []int{from.partition}, []int{to.partition})
	if err = call.failure(err); err != nil {
		return nil, call.replayed, err
	}
	if t.Status == ledger.InTransit && !call.replayed {
		crossings.Inc()
		t = c.carry(caller, t)
	}
	return t, call.replayed, nil
}

func (w *work) createTransfer(call *creation, from, to owner, r *TransferRequest) (string, error) {
	t := &ledger.Transfer{
		ID: id.Transfer.New(from.partition, w.now), Partition: from.partition, Merchant: from.merchant,
		User: from.user, ToUser: to.user, Amount: r.Amount, Currency: r.Currency, CreatedAt: w.now, Status: ledger.Delivered, Version: 1,
		KeyDigest: call.Digest, Fingerprint: call.Fingerprint, // A plain hash, so that it outlasts a restore that loses the data key.
	}
	var err error
	if w.Serves(to.partition) {
		err = w.wallet(to).CanReceive(r.Currency)
	} else {
		t.Status, t.DueAt = ledger.InTransit, w.now.Add(time.Second)
	}
	if err = cmp.Or(err, w.wallet(from).CanSpend(r.Amount, r.Currency)); err != nil {
		return "", err
	}
	w.Transfers.Put(t)
	if err = w.publish(from, "transfer.sent", t.ID, "", ViewTransfer(t), t.Sent()); err == nil && t.Status == ledger.Delivered {
		err = w.arrive(to, t, "")
	}
	return t.ID, err
}

// arrive records how a transfer has ended at its receiver, and credits the wallet unless that was a refusal.
// One within a cell is recorded too, since a move may part its halves.
func (w *work) arrive(to owner, t *ledger.Transfer, was ledger.TransferStatus) error {
	w.Arrivals.Put(&ledger.Arrival{TransferID: t.ID, Partition: to.partition, Refusal: t.Reason, Transfer: new(*t)})
	if t.Status == ledger.Returned {
		return nil
	}
	return w.publish(to, "transfer.received", t.ID, string(was), ViewTransfer(t), t.Received())
}

// A parcel is a transfer on its way to its receiver.
type parcel struct {
	Transfer ledger.Transfer
	Trace    channels.Trace
}

var receiveOp = cluster.Op[parcel, ledger.Arrival]{Name: "transfer/receive"}

// carry offers a transfer to its receiver, and returns it as it then stands. If either step fails, it falls due again.
func (c *Core) carry(caller *Caller, t *ledger.Transfer) *ledger.Transfer {
	answer, err := atOwner(c, receiveOp, c.receive, parcel{*t, caller.Trace})
	if err != nil || answer.TransferID != t.ID {
		return t
	}
	from := owner{t.Merchant, t.User, t.Partition}
	var after *ledger.Transfer
	if c.do(caller, func(tx *store.Tx) { tx.Transfers.Want(t.ID) }, func(w *work) error {
		if after = w.Transfers.Get(t.ID); !after.End(answer) {
			return nil
		}
		if w.Transfers.Put(after); after.Status == ledger.Returned {
			return w.publish(from, "transfer.failed", t.ID, string(ledger.InTransit), ViewTransfer(after), after.Received())
		}
		return nil
	}, from.partition) != nil {
		return t
	}
	return after
}

// receive takes a transfer's money in, or refuses it. Asked again, it gives the same answer.
func (c *Core) receive(p parcel) (answer ledger.Arrival, err error) {
	to := ownerOf(p.Transfer.Merchant, p.Transfer.ToUser)
	err = c.do(&Caller{Trace: p.Trace}, func(tx *store.Tx) {
		tx.Arrivals.Want(p.Transfer.ID)
		wantAccounts(tx, to, p.Transfer.Currency, ledger.Available, ledger.Transit)
	}, func(w *work) error {
		t := p.Transfer
		answer = ledger.Arrival{TransferID: t.ID, Partition: to.partition}
		if earlier := w.Arrivals.Get(t.ID); earlier != nil {
			answer.Refusal = earlier.Refusal
			return nil
		}
		if _, refused := errors.AsType[*problem.Problem](w.wallet(to).CanReceive(t.Currency)); refused {
			answer.Refusal = "receiver_closed"
		}
		t.End(answer)
		return w.arrive(to, &t, ledger.InTransit)
	}, to.partition)
	return answer, err
}

// sweepTransfers carries those that are due, waiting longer the older each is, up to half a minute.
func (c *Core) sweepTransfers() (int, error) {
	due, err := c.store.DueTransfers(c.now(), sweepSize)
	if len(due) == 0 {
		return 0, err
	}
	var partitions []int
	for _, t := range due {
		partitions = append(partitions, t.Partition)
	}
	var calls map[lane][]func()
	cell := new(Caller)
	if err := c.do(cell, func(tx *store.Tx) {
		for _, t := range due {
			tx.Transfers.Want(t.ID)
		}
	}, func(w *work) error {
		calls = map[lane][]func(){}
		for _, t := range due {
			if t = w.Transfers.Get(t.ID); t.DueAt == 0 || t.DueAt > w.now {
				continue
			}
			t.DueAt = w.now + min(1000+(w.now-t.CreatedAt)/4, 30_000)
			w.Transfers.Put(t)
			if l := (lane{cell: c.cells.Owner(ownerOf(t.Merchant, t.ToUser).partition)}); c.hasRoom(l, calls) {
				calls[l] = append(calls[l], func() { c.carry(cell, t) })
			}
		}
		return nil
	}, partitions...); err != nil {
		return 0, err
	}
	c.startCalls(calls)
	return len(due), nil
}
