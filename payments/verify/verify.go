// Package verify checks that a cell's books hold together.
//
// It reads one snapshot, so the cell may be running. What each object should have moved is worked out
// here afresh from its row, and not by the code that posted it.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

const (
	// recordsPerPass bounds memory, at about 150 bytes a record. A larger journal is read in several passes.
	recordsPerPass = 1_000_000
	maxFaults      = 100
)

// A Report is what was checked in one cell, and what was wrong.
type Report struct {
	Cell       string   `json:"cell"`
	Partitions []int    `json:"-"` // Those that it owns.
	Records    int64    `json:"records"`
	Payments   int64    `json:"payments"`
	Faults     []string `json:"faults"` // The first hundred.
	FaultCount int      `json:"fault_count"`

	transit *Transit
}

func (r *Report) fault(format string, args ...any) {
	if r.FaultCount++; r.FaultCount <= maxFaults {
		r.Faults = append(r.Faults, fmt.Sprintf(format, args...))
	}
}

// Books checks one cell. The error is for books that cannot be read; faults are in the report.
// Its transfers are added to transit, which is whole once every cell's have been.
func Books(ctx context.Context, books *store.Reader, transit *Transit) (*Report, error) {
	report := &Report{Cell: books.Cell(), transit: transit}
	return report, books.Snapshot(ctx, func(books *store.Reader) error {
		partitions, err := books.Partitions()
		if err != nil {
			return err
		}
		first, records := 0, int64(0)
		for i, p := range partitions {
			if p.Owner == report.Cell {
				report.Partitions = append(report.Partitions, p.Number)
			}
			if records += p.Seq; records >= recordsPerPass || i == len(partitions)-1 {
				if err := newPass(report, store.Scan{Reader: books, First: partitions[first].Number, Last: p.Number}).run(partitions[first : i+1]); err != nil {
					return err
				}
				first, records = i+1, 0
			}
		}
		return nil
	})
}

// A pass adds up the journal of some partitions, and holds every other table against the sums.
type pass struct {
	*Report
	scan store.Scan

	heads     map[int]int64
	slices    map[string]int64
	wallets   map[walletKey]*walletSums
	objects   map[objectKey]history
	refunds   map[string][]*lifecycle.Refund // By payment, until that is reached.
	orders    map[[3]string]string
	movements map[string]uint64 // A hash of each, by its reference.
	settled   map[[3]string]bool
}

type walletKey struct{ merchant, user string }

type walletSums struct {
	balances  map[string]ledger.Balance
	lastEntry int64
	setAside  map[string]int64 // By open holds and refunds of top-ups.
}

func newPass(report *Report, scan store.Scan) *pass {
	return &pass{
		Report: report, scan: scan, heads: map[int]int64{}, slices: map[string]int64{}, wallets: map[walletKey]*walletSums{},
		objects: map[objectKey]history{}, refunds: map[string][]*lifecycle.Refund{}, orders: map[[3]string]string{},
		movements: map[string]uint64{}, settled: map[[3]string]bool{},
	}
}

func each[T any](rows iter.Seq2[*T, error], check func(*T)) error {
	for row, err := range rows {
		if err != nil {
			return err
		}
		check(row)
	}
	return nil
}

func (p *pass) run(partitions []*store.Partition) error {
	if err := cmp.Or( // In this order, since each uses the sums of those before.
		each(p.scan.Journal(), p.addRecord),
		each(p.scan.AllReceipts(), p.addReceipt),
		each(p.scan.AllMovements(), p.addMovement),
		each(p.scan.AllCases(), p.checkCase),
		each(p.scan.AllSettlements(), p.checkSettlement),
		each(p.scan.AllRefunds(), p.addRefund),
		each(p.scan.AllPayments(), p.checkPayment),
		each(p.scan.AllHolds(), p.checkHold),
		each(p.scan.AllTransfers(), p.checkTransfer),
		each(p.scan.AllWallets(), p.checkWallet),
		each(p.scan.AllSlices(), p.checkSlice),
	); err != nil {
		return err
	}
	for _, partition := range partitions {
		if partition.Owner == p.Cell && p.heads[partition.Number] != partition.Seq {
			p.fault("partition %d: its journal ends at %d, not %d", partition.Number, p.heads[partition.Number], partition.Seq)
		}
	}
	// Each row has taken its sums away, so what is left has no row.
	for key := range p.slices {
		p.fault("account %s: it has entries but no balance", key)
	}
	for key := range p.wallets {
		p.fault("wallet of %q at %s: it has entries but no balance", key.user, key.merchant)
	}
	for key := range p.objects {
		p.fault("%s: it has records or a key, but does not exist", key.id)
	}
	for reference := range p.movements {
		p.fault("%s: it has a movement, but never succeeded", reference)
	}
	for paymentID := range p.refunds {
		p.fault("%s: it has refunds but does not exist", paymentID)
	}
	return nil
}

func (p *pass) wallet(merchant, user string) *walletSums {
	key := walletKey{merchant, user}
	if p.wallets[key] == nil {
		p.wallets[key] = &walletSums{balances: map[string]ledger.Balance{}, setAside: map[string]int64{}}
	}
	return p.wallets[key]
}

// addRecord checks that the entry sums to zero. As balances equal their entries, so then does each partition and currency.
func (p *pass) addRecord(r *store.Record) {
	p.Records++
	if r.Seq != p.heads[r.Partition]+1 {
		p.fault("partition %d: its journal jumps from %d to %d", r.Partition, p.heads[r.Partition], r.Seq)
	}
	p.heads[r.Partition] = r.Seq
	if err := r.Entry.Check(); err != nil {
		p.fault("%s: %v", r.ID, err)
	}
	for _, leg := range r.Entry.Legs {
		if !leg.Account.InWallet() {
			p.slices[ledger.SliceKey(leg.Account, r.Entry.Currency, r.Partition)] += leg.Amount
		}
	}
	if r.Entry.TouchesWallet() {
		w := p.wallet(r.Merchant, r.User)
		b := w.balances[r.Entry.Currency]
		b = ledger.Balance{Currency: r.Entry.Currency, Available: b.Available + r.Entry.To(ledger.Available), Held: b.Held + r.Entry.To(ledger.Held)}
		if b.Available != r.Available || b.Held != r.Held || r.Previous != w.lastEntry || b.Available < 0 || b.Held < 0 {
			p.fault("%s: the wallet's balance after it is negative, or does not follow from the entries before", r.ID)
		}
		w.balances[b.Currency], w.lastEntry = b, r.Seq
	}
	if r.Type == "transfer.received" {
		p.transit.add(r.ObjectID, r.Merchant, r.User, r.Entry)
	} else if !strings.HasPrefix(r.Type, store.ActionPrefix) {
		key := objectKey{r.ObjectID, r.Partition}
		p.objects[key] = p.objects[key].with(r.Type, r.User, r.Entry)
	}
}

func (p *pass) checkSlice(s *ledger.Slice) {
	if sum := p.slices[s.Key]; sum != s.Balance || s.Key != ledger.SliceKey(s.Account, s.Currency, s.Partition) {
		p.fault("account %s: its balance is %d, but its entries sum to %d", s.Key, s.Balance, sum)
	}
	delete(p.slices, s.Key)
}

func (p *pass) checkWallet(w *ledger.Wallet) {
	sums, name := p.wallet(w.Merchant, w.User), fmt.Sprintf("wallet of %q at %s", w.User, w.Merchant)
	if w.LastEntry != sums.lastEntry || len(w.Balances) != len(sums.balances) {
		p.fault("%s: it is not as its latest entry left it", name)
	}
	for _, b := range w.Balances {
		if sum := sums.balances[b.Currency]; b != sum {
			p.fault("%s: it has %d available and %d held in %s, but its entries sum to %d and %d", name, b.Available, b.Held, b.Currency, sum.Available, sum.Held)
		}
		if open := sums.setAside[b.Currency]; b.Held != open {
			p.fault("%s: it has %d held in %s, but its open holds and refunds come to %d", name, b.Held, b.Currency, open)
		}
	}
	delete(p.wallets, walletKey{w.Merchant, w.User})
}
