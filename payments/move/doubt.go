package move

import (
	"maps"
	"slices"

	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/internal/statefile"
	"tollgate/payments/store"
	"tollgate/router"
)

// look returns the cell's status, and fences a database that is behind the last look. Beside an SQLite file the mark
// outlives the process, so that an old copy put in the file's place is found out before any user is served.
func (m *Mover) look() (cluster.Status, error) {
	m.looking.Lock()
	defer m.looking.Unlock()
	file := m.books.File()
	if file != "" && m.mark == (cluster.Mark{}) {
		m.mark, _ = statefile.Read[cluster.Mark](file + ".mark") // Without it there are still the gateways' marks.
	}
	status, err := m.books.Status(m.mark)
	if err != nil || status.Mark == m.mark {
		return status, err
	}
	if m.mark = status.Mark; file != "" {
		_ = statefile.Write(file+".mark", m.mark) // A full disk leaves an older one.
	}
	return status, nil
}

// A rivalry is what the cells last said that they own.
type rivalry struct {
	cell     string
	statuses map[string]cluster.Status
	claims   [router.Home + 1]router.Claim
}

func newRivalry(cell string, statuses map[string]cluster.Status) *rivalry {
	return &rivalry{cell, statuses, cluster.Claims(slices.Collect(maps.Values(statuses)))}
}

// overtakes reports whether a partition that this cell serves has had a later owner. Only a commit here can give it
// one, so the database has forgotten that commit, and the rest of it is as old.
func (r *rivalry) overtakes(p *store.Partition) bool {
	return p.ReadableBy(r.cell) && r.claims[p.Number].Epoch > p.Epoch
}

func (r *rivalry) disputes(p *store.Partition) bool {
	for cell, status := range r.statuses {
		if theirs := status.Row(p.Number); cell != r.cell && theirs.Owner == cell && theirs.Epoch == p.Epoch {
			return true
		}
	}
	return false
}

// confirm needs every cell's word, since a silent one may have taken over partitions since the backup was made.
// It gives way to no cell that has itself lost a partition. That is judged by a second round of answers, which
// are all later than the claims, so that a move under way cannot look like a loss.
func (m *Mover) confirm(operator string) error {
	statuses, err := m.cells.Statuses()
	claims := cluster.Claims(statuses)
	if err == nil {
		statuses, err = m.cells.Statuses()
	}
	if err != nil {
		return problem.Unavailable.New("every cell must answer before one is confirmed: %v", err)
	}
	for _, status := range statuses {
		for number, claim := range claims {
			if row := status.Row(number); claim.Cell == status.Cell && row.Owner != status.Cell && row.Epoch < claim.Epoch && row.Stage != cluster.Ready {
				claims[number].Cell = m.books.Cell()
			}
		}
	}
	if err := m.finishHandovers(statuses, claims); err != nil {
		return err
	}
	if err := m.books.Confirm(claims, operator, m.now(), m.attest); err != nil {
		return err
	}
	return m.mend()
}

// finishHandovers gives each partition to a target that waits with a whole copy, if that has records which this
// database has lost. The handover may have been lost with them, and the target would then throw away the best books there are.
func (m *Mover) finishHandovers(statuses []cluster.Status, claims [router.Home + 1]router.Claim) error {
	cell, waiting := m.books.Cell(), map[int]store.Partition{}
	for _, status := range statuses {
		for _, p := range status.Partitions {
			if p.Stage == cluster.Ready && p.Move.Peer == cell &&
				!slices.ContainsFunc(statuses, func(s cluster.Status) bool { return s.Cell != cell && s.Row(p.Number).Owner == s.Cell }) {
				waiting[p.Number] = store.Partition{Owner: status.Cell, Seq: p.Seq}
			}
		}
	}
	return m.books.Alter(slices.Collect(maps.Keys(waiting)), func(_ *store.Tx, p *store.Partition) error {
		if theirs := waiting[p.Number]; p.MayHaveForgotten() && theirs.Seq > p.Seq {
			p.Stage, p.Move = cluster.Litter, nil
			if p.Owner == cell { // Its rows are better than none, should the target lose its copy after all.
				p.Stage, p.Move = cluster.Left, &cluster.Move{Peer: theirs.Owner}
			}
			p.Owner, p.Epoch = theirs.Owner, max(p.Epoch, claims[p.Number].Epoch)+1
		}
		return nil
	})
}
