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
	// Each half adds its amount × a hash of its transfer and receiver to a pile, so a pair adds nothing. A pile that
	// is left with something has a fault, and the next match keeps that pile's transfers apart, to name them.
	piles    map[uint16]uint64
	suspects map[uint16]bool
	halves   map[string]halves // By transfer.
}

type halves struct {
	sum            uint64
	sent, received int
}

// NewTransit begins a match of the transfers made up to a time that has passed.
func NewTransit(upTo clock.Time) *Transit {
	return newTransit(id.Transfer.First(upTo + 1))
}

func newTransit(before string) *Transit {
	return &Transit{
		before: before, underWay: map[string]bool{}, net: map[string]int64{},
		piles: map[uint16]uint64{}, suspects: map[uint16]bool{}, halves: map[string]halves{},
	}
}

// Again begins another match of the same transfers, which can name up to a hundred that this one found fault with.
func (t *Transit) Again() *Transit {
	next := newTransit(t.before)
	for _, pile := range slices.Sorted(maps.Keys(t.piles))[:min(len(t.piles), maxFaults)] {
		next.suspects[pile] = true
	}
	return next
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
	if transferID >= t.before || t.underWay[transferID] {
		return
	}
	amount, pile := entry.To(ledger.Transit), uint16(maphash.String(seed, transferID))
	half := uint64(amount) * (maphash.Comparable(seed, [4]string{transferID, merchant, receiver, entry.Currency}) | 1)
	t.net[entry.Currency] += amount
	if t.piles[pile] += half; t.piles[pile] == 0 {
		delete(t.piles, pile)
	}
	if !t.suspects[pile] {
		return
	}
	h := t.halves[transferID]
	if h.sum += half; amount > 0 {
		h.sent++
	} else {
		h.received++
	}
	t.halves[transferID] = h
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
	if faults == nil && len(t.piles) > 0 {
		faults = []string{"transit nets to zero, but the halves of some transfers do not match"}
	}
	named := 0
	for _, transferID := range slices.Sorted(maps.Keys(t.halves)) {
		if h := t.halves[transferID]; h.sum != 0 {
			faults, named = append(faults, transferID+": "+h.fault()), named+1
		}
	}
	if 0 < named && named < len(t.piles) {
		faults = append(faults, fmt.Sprintf("and at least %d more transfers", len(t.piles)-named))
	}
	return faults
}

func (h halves) fault() string {
	switch {
	case h.received == 0:
		return "it was sent and never received"
	case h.sent == 0:
		return "it was received, and its sender has not paid it"
	case h.sent != h.received:
		return fmt.Sprintf("it was received %d times, and sent %d", h.received, h.sent)
	default:
		return "it was received by another user, or for another amount, than it was sent"
	}
}
