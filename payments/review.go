package payments

import (
	"cmp"
	"reflect"
	"slices"

	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
	"tollgate/router"
)

// New evidence ends in review, whether it came from a message, a statement or an operator.

// CaseID returns the id of the case about a channel's reference, in the partition that it names or else in home.
// More names tell apart those that the reference alone does not.
func CaseID(channel, reference string, more ...string) string {
	partition := router.Home
	if objectID, _, isOurs := id.FromReference(reference); isOurs {
		partition, _ = id.Partition([]byte(objectID))
	}
	return id.Case.Derive(partition, append([]string{channel, reference}, more...)...)
}

var errNoCase = problem.NotFound.New("there is no such case")

func casePartition(caseID string) (int, error) {
	partition, isID := id.Case.DerivedIn(caseID)
	if !isID || partition >= store.Local {
		return 0, errNoCase
	}
	return partition, nil
}

// caseOf returns a case, which is new if there is none.
func (w *work) caseOf(caseID, channel, reference string) *cases.Case {
	partition, _ := id.Case.DerivedIn(caseID)
	return cmp.Or(w.Cases.Get(caseID), &cases.Case{
		ID: caseID, Partition: partition, Position: id.Case.New(partition, w.now), Channel: channel, Reference: reference, OpenedAt: w.now,
	})
}

// review posts any fee that is due, and saves a case as its evidence now has it.
func (w *work) review(k *cases.Case, s subject) error {
	w.copyOurs(k, s)
	if fee := k.FeeDue(); fee != 0 {
		if err := w.adjust(k, cases.Adjustment{Merchant: k.Merchant, Fee: fee, Currency: k.Ours.Currency}); err != nil {
			return err
		}
	}
	was := w.Cases.Get(k.ID)
	if k.Review(w.now); k.Proposal != nil && !k.SameEvidence(was) {
		k.Proposal = nil
	}
	if !reflect.DeepEqual(k, was) {
		w.Cases.Put(k)
	}
	return nil
}

// copyOurs brings a case's copy of our record up to date.
func (w *work) copyOurs(k *cases.Case, s subject) {
	if s.p == nil {
		return
	}
	if k.PaymentID, k.Merchant = s.p.ID, s.p.Merchant; k.Stray {
		return
	}
	k.Ours = s.row()
	if channel := w.Channels.Named(k.Channel); channel != nil && k.Ours.Time != 0 { // So that its day's statement will be put to it.
		widen(&k.Statements, channel.Zone.Day(k.Ours.Time), channel.Zone.Day(k.Ours.Time))
	}
}

func widen(st *cases.Statements, first, last string) {
	st.FirstDay, st.LastDay = min(cmp.Or(st.FirstDay, first), first), max(st.LastDay, last)
}

// An AdjustmentView is the data of an adjustment's event.
type AdjustmentView struct {
	CaseID    string `json:"case_id"`
	PaymentID string `json:"payment_id,omitempty"`
	Channel   string `json:"channel"`
	Amount    int64  `json:"amount"`
	Fee       int64  `json:"fee"`
	Currency  string `json:"currency"`
}

func (w *work) adjust(k *cases.Case, a cases.Adjustment) error {
	k.Adjustments = append(slices.Clip(k.Adjustments), a)
	view := AdjustmentView{CaseID: k.ID, Channel: k.Channel, Amount: a.Amount, Fee: a.Fee, Currency: a.Currency}
	if a.Merchant == k.Merchant {
		view.PaymentID = k.PaymentID
	}
	return w.publish(owner{merchant: a.Merchant, partition: k.Partition}, ledger.AdjustmentEvent, k.ID, "", view, k.Entry(a))
}
