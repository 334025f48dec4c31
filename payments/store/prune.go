package store

import (
	"cmp"
	"slices"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
)

// Prune deletes some finished deliveries and matched exchanges made before those times, and reports whether
// it found any. It deletes nothing during a move, whose log has no way to say so.
func (s *Store) Prune(deliveriesBefore, exchangesBefore clock.Time) (found bool, err error) {
	partitions, err := s.Partitions()
	if err != nil || slices.ContainsFunc(partitions, func(p *Partition) bool { return p.Stage != cluster.Settled }) {
		return false, err
	}
	for _, old := range []struct{ table, condition, before string }{
		{"deliveries", "due_at = 0", id.Delivery.First(deliveriesBefore)},
		{"exchanges", "mismatch = ''", id.Exchange.First(exchangesBefore)},
	} {
		var first, last any
		where := " FROM " + old.table + " WHERE " + old.condition
		err := s.each(func(values []any) error {
			first, last = cmp.Or(first, values[0]), values[0]
			return nil
		}, "SELECT id"+where+" AND id < $1 ORDER BY id LIMIT $2", old.before, rowsAtOnce)
		if err == nil && first != nil {
			found, err = true, s.Do(&Command{Partitions: []int{Local}, Apply: func(tx *Tx) error {
				tx.exec("DELETE"+where+" AND id BETWEEN $1 AND $2 AND NOT EXISTS (SELECT 1 FROM partitions WHERE stage <> '')", first, last)
				return nil
			}})
		}
		if err != nil {
			return false, err
		}
	}
	return found, nil
}
