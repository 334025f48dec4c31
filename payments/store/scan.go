package store

import (
	"iter"

	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
)

// A Scan reads whole tables, for the cell's own partitions in a range. It is for a Snapshot.
type Scan struct {
	*Reader
	First, Last int
}

func (s Scan) inRange() string {
	return "partition BETWEEN $1 AND $2 AND partition + 0 IN (SELECT partition FROM partitions WHERE owner = '" + s.cell + "')"
}

// Journal yields the records in order.
func (s Scan) Journal() iter.Seq2[*Record, error] {
	return scan(s.Reader, journalTable, s.inRange()+" ORDER BY partition, seq", s.First, s.Last)
}

// AllPayments yields the payments.
func (s Scan) AllPayments() iter.Seq2[*lifecycle.Payment, error] {
	return scan(s.Reader, paymentTable, s.inRange(), s.First, s.Last)
}

// AllReceipts yields the idempotency keys.
func (s Scan) AllReceipts() iter.Seq2[*Receipt, error] {
	return scan(s.Reader, receiptTable, s.inRange(), s.First, s.Last)
}

// AllRefunds yields the refunds.
func (s Scan) AllRefunds() iter.Seq2[*lifecycle.Refund, error] {
	return scan(s.Reader, refundTable, s.inRange(), s.First, s.Last)
}

// AllHolds yields the holds.
func (s Scan) AllHolds() iter.Seq2[*ledger.Hold, error] {
	return scan(s.Reader, holdTable, s.inRange(), s.First, s.Last)
}

// AllWallets yields the wallets.
func (s Scan) AllWallets() iter.Seq2[*ledger.Wallet, error] {
	return scan(s.Reader, walletTable, s.inRange(), s.First, s.Last)
}

// AllSlices yields the slices of other accounts.
func (s Scan) AllSlices() iter.Seq2[*ledger.Slice, error] {
	return scan(s.Reader, sliceTable, s.inRange(), s.First, s.Last)
}

// AllTransfers yields the transfers.
func (s Scan) AllTransfers() iter.Seq2[*ledger.Transfer, error] {
	return scan(s.Reader, transferTable, s.inRange(), s.First, s.Last)
}
