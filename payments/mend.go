package payments

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
)

// Books that have gone back in time may have forgotten their half of a transfer. The other half is the whole
// transfer, so they are mended from that, by id, before they serve anybody: no retry and no spending comes between.

const halvesInPage = 4096 // With the longest names, a page still fits the link.

type halvesQuery struct {
	Half  store.Half
	After string
}

type halvesPage struct {
	Transfers []*ledger.Transfer
	Next      string
}

var halvesOp = cluster.Op[halvesQuery, halvesPage]{Name: "transfer/halves"}

// HalvesEndpoint returns a cell's side of another's MendTransfers.
func (c *Core) HalvesEndpoint() cluster.Endpoint {
	return halvesOp.Endpoint(func(q halvesQuery) (page halvesPage, err error) {
		err = c.store.ReadAll(func(books *store.Reader, _ []*store.Partition) (err error) {
			page.Transfers, page.Next, err = books.LoneHalves(q.Half, q.After, halvesInPage)
			return err
		})
		return page, err
	})
}

// MendTransfers gives partitions that are being mended every half of a transfer that they lack and some cell has the
// other of. It may be cut short and run again.
func (c *Core) MendTransfers(ctx context.Context, partitions []int) error {
	// Others' debits come first, since the money that they bring may have been sent on.
	for _, theirs := range []store.Half{store.Debit, store.Credit} {
		for _, cell := range c.cells.Cells() {
			for q, more := (halvesQuery{Half: theirs}), true; more; more = q.After != "" {
				page, err := halvesOp.Ask(c.cells, cell.Name, q)
				if err = cmp.Or(err, ctx.Err()); err != nil {
					return fmt.Errorf("read the transfers of %s: %w", cell.Name, err)
				}
				if err := c.mend(theirs, page.Transfers, partitions); err != nil {
					return err
				}
				q.After = page.Next
			}
		}
	}
	return nil
}

func (c *Core) mend(theirs store.Half, transfers []*ledger.Transfer, partitions []int) error {
	ours := func(t *ledger.Transfer) owner {
		if theirs == store.Debit {
			return ownerOf(t.Merchant, t.ToUser)
		}
		return ownerOf(t.Merchant, t.User)
	}
	transfers = slices.DeleteFunc(transfers, func(t *ledger.Transfer) bool { return !slices.Contains(partitions, ours(t).partition) })
	for some := range slices.Chunk(transfers, sweepSize) {
		var mended []string
		if err := c.doBeside(new(Caller), func(tx *store.Tx) {
			for _, t := range some {
				tx.Arrivals.Want(t.ID)
				tx.Transfers.Want(t.ID)
			}
		}, func(w *work) (err error) {
			mended = nil
			for _, t := range some {
				switch o := ours(t); {
				case w.Partition(o.partition).Doubt != cluster.Mending: // Another run has finished, or the cell is fenced again.
				case theirs == store.Debit && w.Arrivals.Get(t.ID) == nil:
					mended, err = append(mended, t.ID), cmp.Or(err, w.arrive(o, t, ledger.InTransit))
				case theirs == store.Credit && w.Transfers.Get(t.ID) == nil:
					mended, err = append(mended, t.ID), cmp.Or(err, w.sendAgain(o, *t))
				}
			}
			return err
		}, []int{store.Local}, partitions); err != nil {
			return err
		}
		if mended != nil {
			c.log.Warn("booked transfers that the restored books had forgotten", "transfers", mended)
		}
	}
	return nil
}

// sendAgain books a transfer that its receiver has had, whatever the wallet's state. What the wallet lacks becomes a case.
func (w *work) sendAgain(from owner, t ledger.Transfer) error {
	t.Shortfall = max(0, t.Amount-w.wallet(from).In(t.Currency).Available)
	if w.Receipts.Get(t.KeyDigest) == nil {
		w.Receipts.Put(&store.Receipt{Digest: t.KeyDigest, Partition: from.partition, Fingerprint: t.Fingerprint, ObjectID: t.ID})
	} else { // The key was used again before the loss was noticed, and stays with that call.
		t.KeyDigest = ""
	}
	w.Transfers.Put(&t)
	if err := w.publish(from, "transfer.sent", t.ID, "", ViewTransfer(&t), t.Sent()); err != nil || t.Shortfall == 0 {
		return err
	}
	k := w.caseOf(id.Case.Derive(from.partition, t.ID), "", t.ID)
	k.Merchant, k.Shortfall = t.Merchant, &cases.Shortfall{User: t.User, Amount: t.Shortfall, Currency: t.Currency}
	return w.review(k, subject{})
}
