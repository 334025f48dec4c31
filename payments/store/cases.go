package store

import (
	"iter"

	"tollgate/internal/clock"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
)

// A case's body is all of it. The other columns are for finding it.
var caseTable = newTable("cases", "id", "partition position channel", "state priority opened_at first_day last_day proposal body", func(c *cases.Case) []any {
	return []any{
		&c.ID, &c.Partition, &c.Position, &c.Channel,
		(*string)(&c.State), &c.Priority, (*int64)(&c.OpenedAt), &c.Statements.FirstDay, &c.Statements.LastDay, &c.Proposal, &c,
	}
})

var settlementTable = newTable("settlements", "id", "partition merchant currency day gross refunds fees adjustments net entries created_at", "",
	func(s *ledger.Settlement) []any {
		return []any{
			&s.ID, &s.Partition, &s.Merchant, &s.Currency, &s.Day, &s.Gross, &s.Refunds, &s.Fees, &s.Adjustments, &s.Net, &s.Entries, (*int64)(&s.CreatedAt),
		}
	})

// Case returns a case, or nil.
func (r *Reader) Case(id string) (*cases.Case, error) { return one(r, caseTable, "id = $1", id) }

// Proposed stands in for a state, to find the cases that wait for an approval.
const Proposed cases.State = "proposed"

// A CaseFilter chooses the cases in one state. Its other parts choose all if they are empty.
type CaseFilter struct {
	State                  cases.State
	Channel, Priority, Day string
}

// Cases lists cases. The page's id is a case's position.
func (r *Reader) Cases(f CaseFilter, page Page) ([]*cases.Case, error) {
	state := "state = $1"
	if f.State == Proposed {
		state = "proposal <> '' AND $1 <> ''"
	}
	return list(r, caseTable, r.ours("cases")+state+" AND $4 IN (channel, '') AND $5 IN (priority, '') AND ($6 = '' OR $6 BETWEEN first_day AND last_day)"+
		" AND position < $2 ORDER BY position DESC LIMIT $3", string(f.State), page.before(), page.Limit, f.Channel, f.Priority, f.Day)
}

// CasesOfDay lists the ids of the cases that a day's statement bears on.
func (r *Reader) CasesOfDay(channel, day string, page Page) (ids []string, err error) {
	err = r.each(func(values []any) error {
		ids = append(ids, values[0].(string))
		return nil
	}, "SELECT id FROM cases WHERE "+r.ours("cases")+"channel = $1 AND last_day >= $4 AND first_day <= $4"+sorted, channel, page.before(), page.Limit, day)
	return ids, err
}

// OpenCases counts them by priority, and says when the oldest of each was opened.
func (r *Reader) OpenCases() (counts map[string]int64, since map[string]clock.Time, err error) {
	counts, since = map[string]int64{}, map[string]clock.Time{}
	err = r.each(func(values []any) error {
		counts[values[0].(string)], since[values[0].(string)] = values[1].(int64), clock.Time(values[2].(int64))
		return nil
	}, "SELECT priority, count(*), min(opened_at) FROM cases WHERE "+r.ours("cases")+"state = 'open' GROUP BY priority")
	return counts, since, err
}

// Settlements lists a merchant's.
func (r *Reader) Settlements(merchant string, page Page) ([]*ledger.Settlement, error) {
	return list(r, settlementTable, r.ours("settlements")+"merchant = $1"+newest, merchant, page.before(), page.Limit)
}

// LastNotes returns the notes named by a prefix and then by a text that is not after upTo, the last first.
func (r *Reader) LastNotes(prefix, upTo string, limit int) ([]*Note, error) {
	return list(r, noteTable, "name > $1 AND name <= $2 ORDER BY name DESC LIMIT $3", prefix, prefix+upTo, limit)
}

// AllCases yields the cases.
func (s Scan) AllCases() iter.Seq2[*cases.Case, error] {
	return scan(s.Reader, caseTable, s.inRange(), s.First, s.Last)
}

// AllSettlements yields the settlements.
func (s Scan) AllSettlements() iter.Seq2[*ledger.Settlement, error] {
	return scan(s.Reader, settlementTable, s.inRange(), s.First, s.Last)
}

// AllMovements yields the movements.
func (s Scan) AllMovements() iter.Seq2[*Movement, error] {
	return scan(s.Reader, movementTable, s.inRange(), s.First, s.Last)
}
