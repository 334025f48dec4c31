package verify

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
)

// maxInTransit bounds the transfers under way that a check can leave out.
const maxInTransit = 1_000_000

// Transit matches the two halves of transfers, over all cells. Each cell is read at a moment of its own, so only
// transfers that had ended before the first can be matched: those older than a cut-off, less any then under way.
type Transit struct {
	before   string
	underWay map[string]bool
	net      map[string]int64 // By currency.
	halves   uint64           // Each half's amount × a hash of its transfer and receiver. A pair adds nothing.
}

// NewTransit begins a match of the transfers made up to a time that has passed.
func NewTransit(upTo clock.Time) *Transit {
	return &Transit{before: id.Transfer.First(upTo + 1), underWay: map[string]bool{}, net: map[string]int64{}}
}

// LeaveOutUnderWay must be called for every cell before Books is for any.
func (t *Transit) LeaveOutUnderWay(books *store.Reader) error {
	transfers, err := books.TransfersInTransit(maxInTransit)
	for _, transfer := range transfers {
		t.underWay[transfer.ID] = true
	}
	return err
}

// UnderWay returns how many transfers had not ended.
func (t *Transit) UnderWay() int { return len(t.underWay) }

func (t *Transit) add(transferID, merchant, receiver string, entry ledger.Entry) {
	if amount := entry.To(ledger.Transit); transferID < t.before && !t.underWay[transferID] {
		t.net[entry.Currency] += amount
		t.halves += uint64(amount) * (maphash.Comparable(seed, [4]string{transferID, merchant, receiver, entry.Currency}) | 1)
	}
}

// Faults says how the halves fail to match.
func (t *Transit) Faults() (faults []string) {
	for _, currency := range slices.Sorted(maps.Keys(t.net)) {
		if net := t.net[currency]; net != 0 {
			more := "sent than received"
			if net < 0 {
				net, more = -net, "received than sent"
			}
			faults = append(faults, fmt.Sprintf("transit does not net to zero: of the transfers that have ended, %d more minor units of %s were %s", net, currency, more))
		}
	}
	if faults == nil && t.halves != 0 {
		faults = []string{"transit nets to zero, but some transfers were received by another user, or for another amount, than they were sent"}
	}
	return faults
}
