package store

import "tollgate/payments/ledger"

// A Half is one end of a transfer that has been delivered. It names that end's table.
type Half string

// The halves.
const (
	Debit  Half = "transfers"
	Credit Half = "arrivals"
)

// LoneHalves looks at so many rows after an id, and returns the transfers of which these books have one half and
// not the other. It reads books in doubt too, and whole copies that wait for a handover. next is empty at the end.
func (r *Reader) LoneHalves(half Half, after string, rows int) (lone []*ledger.Transfer, next string, err error) {
	table, other := Debit, Credit
	if half == Credit {
		table, other = other, table
	}
	if err := r.each(func(values []any) error {
		next = values[0].(string)
		return nil
	}, "SELECT id FROM "+string(table)+" WHERE id > $1 ORDER BY id LIMIT 1 OFFSET $2", after, rows-1); err != nil {
		return nil, "", err
	}
	isHere := func(table Half) string {
		return "(SELECT owner = '" + r.cell + "' OR stage = 'ready' FROM partitions WHERE partition = " + string(table) + ".partition)"
	}
	upTo, alone := Page{Before: next}.before(), "id > $1 AND id <= $2 AND "+isHere(table)+
		" AND (SELECT "+isHere(other)+" FROM "+string(other)+" WHERE id = "+string(table)+".id) IS NOT TRUE ORDER BY id"
	if table == Debit {
		lone, err = list(r, transferTable, "status = '"+string(ledger.Delivered)+"' AND "+alone, after, upTo)
		return lone, next, err
	}
	arrivals, err := list(r, arrivalTable, "refusal = '' AND "+alone, after, upTo)
	for _, arrival := range arrivals {
		lone = append(lone, arrival.Transfer)
	}
	return lone, next, err
}
