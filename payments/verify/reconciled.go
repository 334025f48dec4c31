package verify

import (
	"hash/maphash"

	"tollgate/internal/id"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
)

// A movement is what one must say of its attempt or refund. Statements are matched against these alone.
type movement struct {
	channel, at, currency string
	amount, fee           int64
}

func (p *pass) addMovement(m *store.Movement) {
	if _, twice := p.movements[m.Reference]; twice {
		p.fault("%s: it has two movements", m.Reference)
	}
	p.movements[m.Reference] = maphash.Comparable(seed, movement{m.Channel, m.At, m.Currency, m.Amount, m.Fee})
}

func (p *pass) expectMovement(objectID string, n int, want movement) {
	reference := id.Reference(objectID, n)
	if p.movements[reference] != maphash.Comparable(seed, want) {
		p.fault("%s: it has succeeded, but its movement is missing or differs", objectID)
	}
	delete(p.movements, reference)
}

func (p *pass) checkCase(k *cases.Case) {
	var want history
	for _, a := range k.Adjustments {
		party := ledger.Platform
		if a.Merchant != "" {
			party = ledger.Merchant(a.Merchant)
		}
		want = want.with(ledger.AdjustmentEvent, "", ledger.Entry{Currency: a.Currency, Legs: []ledger.Leg{
			{Account: k.Account(), Amount: -a.Amount}, {Account: ledger.Fees(k.Channel), Amount: a.Fee}, {Account: party, Amount: a.Amount - a.Fee},
		}})
		if a.Amount != 0 && a.Approver == "" {
			p.fault("%s: its amount was adjusted with no approval", k.ID)
		}
	}
	p.expect(k.ID, k.Partition, string(k.State), want)
}

func (p *pass) checkSettlement(s *ledger.Settlement) {
	day := [3]string{s.Merchant, s.Currency, s.Day}
	if p.settled[day] || s.Net != s.Gross-s.Refunds-s.Fees+s.Adjustments {
		p.fault("%s: its day has been settled twice, or it does not add up", s.ID)
	}
	p.settled[day] = true
	p.expect(s.ID, s.Partition, "settled", history{}.with(ledger.SettlementEvent, "", ledger.Move(s.Net, s.Currency, ledger.Merchant(s.Merchant), ledger.Payable(s.Merchant))))
}
