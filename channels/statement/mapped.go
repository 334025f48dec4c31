package statement

import (
	"cmp"
	"errors"
	"slices"
)

// generic is Tollgate's own format. It may have a status column too.
var generic = (&Mapping{
	Columns: Columns{Type: "type", Reference: "reference", ChannelID: "channel_id", Amount: "amount", Currency: "currency", Fee: "fee", Time: "time"},
	Types:   Types{Payment: []string{"payment"}, Refund: []string{"refund"}},
}).layout("generic")

func (m *Mapping) layout(name string) layout {
	l, c := layout{name: name, read: m.readRows}, m.Columns
	for _, column := range []string{c.Type, c.Reference, c.RefundReference, c.ChannelID, c.Status, c.Amount, c.Currency, c.Fee, c.Time} {
		if column != "" {
			l.needs = append(l.needs, []string{column})
		}
	}
	return l
}

func (m *Mapping) readRows(t *table) {
	var (
		c                          = m.Columns
		kind, status               = t.column(c.Type), t.column(c.Status)
		reference, refundReference = t.column(c.Reference), t.column(c.RefundReference, c.Reference)
		channelID, at              = t.column(c.ChannelID), t.column(c.Time)
		amount, fee, currency      = t.column(c.Amount), t.column(c.Fee), t.column(c.Currency)

		kinds, statuses = memo[Kind]{work: m.Types.kindOf}, memo[Status]{work: m.Statuses.statusOf}
		in              = unitOf(m.Currency)
		written, net    int64    // The sum of the amounts as they stand, and with refunds taken off.
		atTotal         [2]int64 // Those two at the last total, from which a subtotal counts.
		lastRefund      int64    // As written.
		row             Row
	)
	if !t.hasColumns() {
		status = t.column("status")
	}
	t.minorUnits = m.MinorUnits
	for t.next() && t.isWhole() {
		if t.isTotal(at) {
			t.requireTotal(amount, in, written, net, written-atTotal[0], net-atTotal[1])
			atTotal = [2]int64{written, net}
			continue
		}
		if currency.exists() {
			in = t.currency(currency)
		}
		row = Row{ChannelID: t.id(channelID), Amount: t.amount(amount, in), Currency: in.code, Time: t.time(at)}
		written += row.Amount
		if kind.exists() {
			row.Kind = kinds.of(t, kind)
		} else if row.Amount < 0 {
			row.Kind = Refund
		}
		switch row.Kind {
		case Payment:
			row.Reference, net = t.id(reference), net+row.Amount
		case Refund:
			if min(row.Amount, lastRefund) < 0 && max(row.Amount, lastRefund) > 0 {
				t.failf("this refund's sign is not that of those above; write all alike or, if its money came back, give it a type of its own")
			}
			lastRefund = cmp.Or(row.Amount, lastRefund)
			row.Reference, row.Amount = t.id(refundReference), max(row.Amount, -row.Amount)
			net -= row.Amount
		case Other:
			row.Reference, row.Category, net = t.id(reference), t.category(kind), net+row.Amount
		}
		if status.exists() {
			row.Status = statuses.of(t, status)
		}
		if t.text(fee) != "" {
			if row.Fee, row.FeeCurrency = t.amount(fee, in), in.code; m.NegativeFees {
				row.Fee = -row.Fee
			}
		}
		if row.Kind != Other && row.Reference == "" && row.ChannelID == "" {
			t.failf("this %s has neither our reference nor the channel's id; if it is a total, write Total in its first cell", row.Kind)
		}
		t.emit(&row)
	}
}

func (words Types) kindOf(word string) (Kind, error) {
	switch {
	case word == "":
		return Other, errors.New("every row needs a type")
	case isAmong(word, words.Payment):
		return Payment, nil
	case isAmong(word, words.Refund):
		return Refund, nil
	default:
		return Other, nil
	}
}

func (words Statuses) statusOf(word string) (Status, error) {
	for status, listed := range [][]string{Succeeded: words.Succeeded, Processing: words.Processing, Failed: words.Failed} {
		if isAmong(word, listed) {
			return Status(status), nil
		}
	}
	if status := slices.Index(statusNames, fold(word)); status >= 0 {
		return Status(status), nil
	}
	return Failed, errors.New("it is not succeeded, processing or failed; say which it means under statuses, in a mapping")
}

func isAmong(word string, words []string) bool {
	word = fold(word)
	return slices.ContainsFunc(words, func(listed string) bool { return fold(listed) == word })
}
