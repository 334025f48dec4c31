package statement

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"tollgate/internal/clock"
	"tollgate/internal/money"
)

// A Kind says what a row is about.
type Kind uint8

// The kinds of row.
const (
	Payment Kind = iota
	Refund
	Other // A dispute, a payout, a fee on its own, or anything else that is no order.
)

var kindNames = []string{"payment", "refund", "other"}

func (k Kind) String() string { return kindNames[k] }

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Kind) UnmarshalText(text []byte) error { return byName(k, kindNames, text) }

func byName[T ~uint8](value *T, names []string, text []byte) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not one of %v", text, names)
	}
	*value = T(i)
	return nil
}

// A Status says whether a row's money moved.
type Status uint8

// The statuses. A statement that gives none lists only what succeeded.
const (
	Succeeded Status = iota
	Processing
	Failed
)

var statusNames = []string{"succeeded", "processing", "failed"}

func (s Status) String() string { return statusNames[s] }

// MarshalText implements encoding.TextMarshaler.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Status) UnmarshalText(text []byte) error { return byName(s, statusNames, text) }

// A Row is one transaction. What its statement does not say is zero.
type Row struct {
	Line        int        `json:"line"`
	Kind        Kind       `json:"kind"`
	Category    string     `json:"category,omitzero"` // With Other: the statement's own word, in lower case.
	Reference   string     `json:"reference"`         // Ours. A refund has its own, not its payment's.
	ChannelID   string     `json:"channel_id"`
	Status      Status     `json:"status"`
	Amount      int64      `json:"amount"` // Never negative for a payment or a refund; with Other, signed as written.
	Currency    string     `json:"currency"`
	Fee         int64      `json:"fee"`                   // What the channel kept; negative if it gave some back.
	FeeCurrency string     `json:"fee_currency,omitzero"` // Empty if no fee is stated, which is not a fee of zero.
	Time        clock.Time `json:"time,omitzero"`
}

// Clone returns a copy that may be kept, strings and all.
func (r *Row) Clone() *Row {
	if r == nil {
		return nil
	}
	kept := *r
	for _, text := range []*string{&kept.Category, &kept.Reference, &kept.ChannelID, &kept.Currency, &kept.FeeCurrency} {
		*text = strings.Clone(*text)
	}
	return &kept
}

// A Summary is what a whole statement comes to.
type Summary struct {
	Format       string             `json:"format"`
	Rows         int                `json:"rows"`
	Transactions int                `json:"transactions"` // More than Rows where a bank's entry is a batch.
	Totals       map[string]*Totals `json:"totals"`       // By currency.
}

// Totals are sums in minor units. Failed rows are left out.
type Totals struct {
	Payments int64            `json:"payments"`
	Refunds  int64            `json:"refunds"`
	Fees     int64            `json:"fees"`           // Less those given back.
	Other    map[string]int64 `json:"other,omitzero"` // By category.
}

// maxCategories bounds the words for other rows, in each currency.
const maxCategories = 1000

// A tally makes a summary.
type tally struct {
	summary *Summary
	totals  memo[*Totals]
}

func newTally() *tally {
	s := &Summary{Totals: map[string]*Totals{}}
	return &tally{s, memo[*Totals]{work: func(currency string) (*Totals, error) {
		s.Totals[currency] = new(Totals) // There are fewer currencies than a memo keeps.
		return s.Totals[currency], nil
	}}}
}

func (s *tally) in(currency string) *Totals {
	totals, _ := s.totals.get(currency)
	return totals
}

func (s *tally) add(row *Row) (err error) {
	if s.summary.Transactions++; row.Status == Failed {
		return nil
	}
	switch totals := s.in(row.Currency); row.Kind {
	case Payment:
		err = addTo(&totals.Payments, row.Amount)
	case Refund:
		err = addTo(&totals.Refunds, row.Amount)
	case Other:
		if totals.Other == nil {
			totals.Other = map[string]int64{}
		}
		sum := totals.Other[row.Category]
		err = addTo(&sum, row.Amount)
		if totals.Other[strings.Clone(row.Category)] = sum; len(totals.Other) > maxCategories {
			err = fmt.Errorf("there are over %d types of row; is the right column read as the type?", maxCategories)
		}
	}
	if err == nil && row.Fee != 0 {
		err = addTo(&s.in(row.FeeCurrency).Fees, row.Fee)
	}
	return err
}

var errOverflow = errors.New("the amounts add up to more than 2^63 minor units")

func addTo(sum *int64, amount int64) error {
	var fits bool
	if *sum, fits = money.Add(*sum, amount); !fits {
		return errOverflow
	}
	return nil
}

func (s *Summary) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s, rows: %d\n", s.Format, s.Rows)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, currency := range slices.Sorted(maps.Keys(s.Totals)) {
		line := func(what string, sum int64) {
			fmt.Fprintf(table, "%s\t%s\t%16s\n", currency, what, major(sum, currency))
		}
		totals := s.Totals[currency]
		line("payments", totals.Payments)
		line("refunds", totals.Refunds)
		line("fees", totals.Fees)
		for _, category := range slices.Sorted(maps.Keys(totals.Other)) {
			line(fmt.Sprintf("other: %q", category), totals.Other[category])
		}
	}
	_ = table.Flush() // Writing to memory cannot fail.
	return text.String()
}

func major(amount int64, currency string) string {
	return money.Format(amount, money.Decimals(currency))
}
