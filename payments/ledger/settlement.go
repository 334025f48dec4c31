package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"tollgate/internal/clock"
	"tollgate/internal/money"
)

// Platform gains or bears the adjustments that are no merchant's.
const Platform Account = "platform"

// Payable is the part of a merchant's earnings that has been settled. The rest, in Merchant, is pending.
func Payable(merchant string) Account { return Account("payable:" + merchant) }

// The events of settlement and reconciliation.
const (
	SettlementEvent = "settlement.created"
	AdjustmentEvent = "adjustment.posted"
)

// A Settlement is one merchant's day in one currency.
type Settlement struct {
	ID        string `json:"id"`
	Partition int    `json:"-"`
	Merchant  string `json:"merchant"`
	Currency  string `json:"currency"`
	Day       string `json:"day"`
	Takings
	CreatedAt clock.Time `json:"created_at"`
}

// Entry moves the day's net from pending to payable.
func (s *Settlement) Entry() Entry {
	return Move(s.Net, s.Currency, Merchant(s.Merchant), Payable(s.Merchant))
}

// Takings is what some entries did to a merchant's pending money. Net is Gross − Refunds − Fees + Adjustments.
type Takings struct {
	Gross       int64 `json:"gross"`
	Refunds     int64 `json:"refunds"`
	Fees        int64 `json:"fees"`
	Adjustments int64 `json:"adjustments"`
	Net         int64 `json:"net"`
	Entries     int64 `json:"entries"`
}

func (t *Takings) add(more Takings) error {
	return cmp.Or(addTo(&t.Gross, more.Gross), addTo(&t.Refunds, more.Refunds), addTo(&t.Fees, more.Fees),
		addTo(&t.Adjustments, more.Adjustments), addTo(&t.Net, more.Net), addTo(&t.Entries, more.Entries))
}

func addTo(sum *int64, amount int64) error {
	var fits bool
	if *sum, fits = money.Add(*sum, amount); !fits {
		return ErrOverflow
	}
	return nil
}

// A Tally is the sum of a stretch of the journal.
type Tally struct {
	Balances Sums[int64]   `json:"balances"` // Of each account; all wallets count as one.
	Takings  Sums[Takings] `json:"takings"`  // Of each merchant.
}

// Sums are by currency, and then by name.
type Sums[T any] map[string]map[string]*T

func (s *Sums[T]) at(currency, name string) *T {
	if sum := (*s)[currency][name]; sum != nil {
		return sum
	}
	if *s == nil {
		*s = Sums[T]{}
	}
	if (*s)[currency] == nil {
		(*s)[currency] = map[string]*T{}
	}
	sum := new(T)
	(*s)[currency][name] = sum
	return sum
}

// Count adds the entry of one of a merchant's events.
func (t *Tally) Count(event, merchant string, entry Entry) (err error) {
	var fee int64
	for _, leg := range entry.Legs {
		if err = cmp.Or(err, addTo(t.Balances.at(entry.Currency, string(leg.Account)), leg.Amount)); strings.HasPrefix(string(leg.Account), string(Fees(""))) {
			fee = leg.Amount
		}
	}
	took := Takings{Fees: fee, Net: entry.To(Merchant(merchant)), Entries: 1}
	switch {
	case merchant == "" || event == SettlementEvent || took.Net == 0 && fee == 0:
		return err
	case event == AdjustmentEvent:
		took.Adjustments = took.Net + fee
	case strings.HasPrefix(event, "refund."):
		took.Refunds = -took.Net
	default:
		took.Gross = took.Net + fee
	}
	return cmp.Or(err, t.Takings.at(entry.Currency, merchant).add(took))
}

// Add adds another stretch.
func (t *Tally) Add(more Tally) (err error) {
	for currency, balances := range more.Balances {
		for account, balance := range balances {
			err = cmp.Or(err, addTo(t.Balances.at(currency, account), *balance))
		}
	}
	for currency, takings := range more.Takings {
		for merchant, took := range takings {
			err = cmp.Or(err, t.Takings.at(currency, merchant).add(*took))
		}
	}
	return err
}

// MerchantBalances sums a merchant's slices, by currency. Held is surplus that is owed back to payers.
func MerchantBalances(merchant string, parts []*Slice) (balances []Balance, err error) {
	var sums Sums[int64]
	for _, slice := range parts {
		err = cmp.Or(err, addTo(sums.at(slice.Currency, string(slice.Account)), slice.Balance))
	}
	for _, currency := range slices.Sorted(maps.Keys(sums)) {
		of := func(account Account) *int64 { return sums.at(currency, string(account)) }
		b := Balance{Currency: currency, Held: *of(Owed(merchant)), Pending: of(Merchant(merchant)), Payable: of(Payable(merchant))}
		err = cmp.Or(err, addTo(&b.Available, *b.Pending), addTo(&b.Available, *b.Payable))
		balances = append(balances, b)
	}
	return balances, err
}
