package audit

import (
	"bufio"
	"context"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/payments/ledger"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/router"
)

// An Entry is a journal record as auditors and operators see it.
type Entry struct {
	ID        string     `json:"id"`
	Partition int        `json:"partition"`
	Seq       int64      `json:"seq"`
	At        clock.Time `json:"at"`
	Type      string     `json:"type"`
	Operator  string     `json:"operator,omitempty"`
	KeyID     string     `json:"key_id,omitempty"`
	Merchant  string     `json:"merchant,omitempty"`
	User      string     `json:"user,omitempty"`
	RequestID string     `json:"request_id,omitempty"`
	Origin    string     `json:"origin,omitempty"` // The address and device, sealed.
	ObjectID  string     `json:"object_id,omitempty"`

	Was      string                   `json:"was,omitempty"` // The object's status before.
	Object   jsontext.Value           `json:"object"`
	Currency string                   `json:"currency,omitempty"`
	Legs     map[ledger.Account]int64 `json:"legs,omitempty"`
	Wallet   *[2]ledger.Balance       `json:"wallet,omitempty"` // Before and after.
	Risk     *risk.Decision           `json:"risk,omitempty"`
	Hash     string                   `json:"hash"`
}

// NewEntry shows a record.
func NewEntry(r *store.Record) Entry {
	e := Entry{
		r.ID, r.Partition, r.Seq, r.At, r.Type, r.Operator, r.KeyID, r.Merchant, r.User, r.RequestID, r.Origin, r.ObjectID,
		r.Was, jsontext.Value(r.Object), r.Entry.Currency, map[ledger.Account]int64{}, nil, r.Risk, r.Hash,
	}
	for _, leg := range r.Entry.Legs {
		e.Legs[leg.Account] = leg.Amount
	}
	if r.Entry.TouchesWallet() {
		e.Wallet = &[2]ledger.Balance{
			{Currency: e.Currency, Available: r.Available - e.Legs[ledger.Available], Held: r.Held - e.Legs[ledger.Held]},
			{Currency: e.Currency, Available: r.Available, Held: r.Held},
		}
	}
	return e
}

// Export writes the records from one time up to another as JSON Lines: cell by cell, and each cell's oldest first.
// It fails if a partition moves meanwhile, since its records would be missing or doubled.
func Export(ctx context.Context, cells []*store.Reader, from, to clock.Time, out io.Writer) error {
	before, err := claims(cells)
	for _, books := range cells {
		if err == nil {
			err = exportCell(ctx, books, from, to, out)
		}
	}
	if err != nil {
		return err
	}
	after, err := claims(cells)
	if err == nil && !slices.Equal(before, after) {
		return errMoving
	}
	return err
}

// claims returns what each cell says of each partition, unless one may be between two owners.
func claims(cells []*store.Reader) (all []router.Claim, err error) {
	for _, books := range cells {
		partitions, err := books.Partitions()
		if err != nil {
			return nil, err
		}
		for _, p := range partitions {
			if all = append(all, router.Claim{Cell: p.Owner, Epoch: p.Epoch}); p.Stage == cluster.Ready {
				return nil, errMoving
			}
		}
	}
	return all, nil
}

func exportCell(ctx context.Context, books *store.Reader, from, to clock.Time, out io.Writer) error {
	buffered := bufio.NewWriter(out)
	lines := jsontext.NewEncoder(buffered)
	if err := books.Snapshot(ctx, func(books *store.Reader) error {
		for record, err := range books.JournalBetween(from, to) {
			if err == nil {
				err = json.MarshalEncode(lines, NewEntry(record), json.Deterministic(true))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return buffered.Flush()
}
