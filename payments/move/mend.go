package move

import (
	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments/store"
)

// mend makes confirmed books agree with the other cells' on every transfer, and then serves them.
func (m *Mover) mend() error {
	cell := m.books.Cell()
	var before []cluster.Status
	for {
		statuses, err := m.cells.Statuses()
		claims, mending := cluster.Claims(statuses), []int(nil)
		for _, status := range statuses {
			for _, p := range status.Owned() {
				if status.Cell == cell && p.Doubt == cluster.Mending {
					mending = append(mending, p.Number)
				}
			}
		}
		switch {
		case err != nil:
		case mending == nil:
			return nil
		case claims == cluster.Claims(before): // A partition that moved meanwhile may have been read in neither cell.
			return m.books.Alter(mending, func(_ *store.Tx, p *store.Partition) error {
				if p.Doubt == cluster.Mending && p.Epoch == claims[p.Number].Epoch {
					p.Doubt = ""
				}
				return nil
			})
		default:
			before, err = statuses, m.core.MendTransfers(m.running, mending)
		}
		if err != nil {
			return problem.Unavailable.New("%s is confirmed, but serves nobody until its transfers are mended; confirm it again: %v", cell, err)
		}
	}
}
