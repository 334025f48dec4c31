package store

import (
	"cmp"
	"fmt"
	"slices"

	"tollgate/internal/id"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
)

// A Tx is the books as a command sees them: the database, with the changes of the batch so far.
type Tx struct {
	Receipts    Rows[Receipt]
	Slices      Rows[ledger.Slice]
	Wallets     Rows[ledger.Wallet]
	Payments    Rows[lifecycle.Payment]
	Refunds     Rows[lifecycle.Refund]
	Holds       Rows[ledger.Hold]
	Transfers   Rows[ledger.Transfer]
	Arrivals    Rows[ledger.Arrival]
	Notes       Rows[Note]
	Exchanges   Rows[Exchange]
	Deliveries  Rows[Delivery]
	Usage       Rows[Usage]
	Movements   Rows[Movement]
	Cases       Rows[cases.Case]
	Settlements Rows[ledger.Settlement]
	journal     Rows[Record]
	orders      Rows[order]

	store      *Store
	size       int // Commands in the batch.
	tables     []batchRows
	locked     map[int]*lockedPartition
	logging    bool // Some partition is in a move.
	statements []write
	enqueued   []enqueued
	line       []byte   // Of the record being hashed.
	undo       []func() // Of the command that is running.
	command    *Command
	writing    chan error // Gives the result of the writes that are under way, if any are.
	err        error      // A read or a write has failed, so nothing can be believed.
}

type lockedPartition struct {
	was, is Partition
	images  [][]byte // Of the rows written, while it is leaving.
}

func newTx(s *Store, size int) *Tx {
	tx := &Tx{store: s, size: size, locked: map[int]*lockedPartition{}}
	attach(tx, &tx.Receipts, receiptTable)
	attach(tx, &tx.Slices, sliceTable)
	attach(tx, &tx.Wallets, walletTable)
	attach(tx, &tx.Payments, paymentTable)
	attach(tx, &tx.Refunds, refundTable)
	attach(tx, &tx.Holds, holdTable)
	attach(tx, &tx.Transfers, transferTable)
	attach(tx, &tx.Arrivals, arrivalTable)
	attach(tx, &tx.Notes, noteTable)
	attach(tx, &tx.Exchanges, exchangeTable)
	attach(tx, &tx.Deliveries, deliveryTable)
	attach(tx, &tx.Usage, usageTable)
	attach(tx, &tx.Movements, movementTable)
	attach(tx, &tx.Cases, caseTable)
	attach(tx, &tx.Settlements, settlementTable)
	attach(tx, &tx.journal, journalTable)
	attach(tx, &tx.orders, orderTable)
	return tx
}

func (tx *Tx) loads() (loads []load) {
	for _, table := range tx.tables {
		loads = append(loads, table.loads()...)
	}
	return loads
}

func (tx *Tx) read(loads []load) {
	if tx.settle() == nil {
		tx.err = tx.store.writer.read(loads)
	}
}

// settle waits for the writes that are under way.
func (tx *Tx) settle() error {
	if tx.writing != nil {
		tx.err, tx.writing = cmp.Or(tx.err, <-tx.writing), nil
	}
	return tx.err
}

// writeAhead has the database insert the new rows so far, while the rest of the batch is decided.
func (tx *Tx) writeAhead() {
	writes := tx.writes(false)
	if tx.settle() == nil {
		result := make(chan error, 1)
		tx.writing = result
		go func() { result <- tx.store.writer.write(writes) }()
	}
}

func (tx *Tx) commit() error {
	writes := append(tx.writes(true), tx.logWrite())
	heads, wholes := write{shape: &headTable.shape, verb: update}, write{shape: &partitionTable.shape, verb: update}
	for _, p := range tx.locked {
		but := p.is
		if but.Seq, but.Head = p.was.Seq, p.was.Head; but != p.was {
			values, _ := partitionTable.encode(&p.is, true) // Its JSON is of names and numbers, which cannot fail.
			wholes.rows = append(wholes.rows, values)
		} else if p.is != p.was {
			values, _ := headTable.encode(&p.is, true)
			heads.rows = append(heads.rows, values)
		}
	}
	writes = slices.DeleteFunc(append(append(writes, tx.statements...), heads, wholes), func(w write) bool { return len(w.rows) == 0 })
	if err := tx.settle(); err != nil {
		return err
	}
	return tx.store.writer.commit(writes)
}

func (tx *Tx) writes(last bool) (writes []write) {
	for _, table := range tx.tables {
		more, err := table.writes(last)
		if err != nil {
			tx.err = cmp.Or(tx.err, fmt.Errorf("%w: %w", errRejected, err))
		}
		writes = append(writes, more...)
	}
	return writes
}

// Try runs part of a command, and takes back its changes if it fails.
func (tx *Tx) Try(part func() error) error {
	mark := len(tx.undo)
	err := part()
	if err != nil {
		tx.rewind(mark)
	}
	return err
}

func (tx *Tx) rewind(mark int) {
	for _, undo := range slices.Backward(tx.undo[mark:]) {
		undo()
	}
	tx.undo = tx.undo[:mark]
}

// Names reports whether the command has locked a partition.
func (tx *Tx) Names(partition int) bool {
	return slices.Contains(tx.command.Partitions, partition) || slices.Contains(tx.command.Beside, partition)
}

// PartitionsOwned is Store.PartitionsOwned.
func (tx *Tx) PartitionsOwned() int { return tx.store.PartitionsOwned() }

// Partition returns a partition's row, to be changed.
func (tx *Tx) Partition(partition int) *Partition {
	if !tx.Names(partition) {
		panic(fmt.Sprintf("BUG: a command wrote to partition %d without naming it", partition))
	}
	p := tx.locked[partition]
	was := p.is
	tx.undo = append(tx.undo, func() { p.is = was })
	return &p.is
}

// Append adds a record to its partition's journal, and gives it its ID, Seq and Hash.
func (tx *Tx) Append(r *Record) {
	p := tx.Partition(r.Partition)
	p.Seq++
	r.ID, r.Seq = id.Record.New(r.Partition, r.At), p.Seq
	tx.journal.add(tx.chain(r, p.Head))
	p.Head = r.Hash
}

// WantOrder is Rows.Want for Order.
func (tx *Tx) WantOrder(merchant, user, orderNo string) {
	if o := tx.orders.Want(merchant, orderNo, user); o != nil {
		tx.Payments.Want(o.paymentID)
	}
}

// Order returns the payment that was last live or paid for an order, or nil.
func (tx *Tx) Order(merchant, user, orderNo string) *lifecycle.Payment {
	if o := tx.orders.Get(merchant, orderNo, user); o != nil {
		return tx.Payments.Get(o.paymentID)
	}
	return nil
}

// AddPayment saves a new payment as its order's latest.
func (tx *Tx) AddPayment(p *lifecycle.Payment) {
	tx.Payments.Put(p)
	tx.orders.replace(Key{p.Merchant, p.OrderNo, p.User}, &order{p.Merchant, p.OrderNo, p.User, p.ID})
}
