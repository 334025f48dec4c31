package move

import (
	"slices"
	"time"

	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments/store"
)

// longestScan is for the calls that read a whole table.
const longestScan = 6 * time.Hour

var (
	beginOp     = cluster.Op[beginning, cluster.None]{Name: "move/begin"}
	beatOp      = cluster.Op[ticket, cluster.None]{Name: "move/beat", Timeout: 5 * time.Second}
	pageOp      = cluster.Op[pageRequest, page]{Name: "move/page", Timeout: longestScan}
	checksumsOp = cluster.Op[ticket, map[int]checksum]{Name: "move/checksums", Timeout: longestScan}
	changesOp   = cluster.Op[changesRequest, changes]{Name: "move/changes"}
	handOverOp  = cluster.Op[handover, store.Partition]{Name: "move/hand-over"}
	callOffOp   = cluster.Op[ticket, map[int]store.Partition]{Name: "move/call-off", Timeout: 5 * time.Second}
)

type beginning struct {
	Ticket ticket `json:"ticket"`
	To     string `json:"to"`
	Layout string `json:"layout"`

	Masters []string `json:"masters"` // The ids of the target's master keys.
}

func (m *Mover) begin(b beginning) (cluster.None, error) {
	if b.Layout != store.Layout() {
		return cluster.None{}, problem.InvalidState.New("the two cells run versions of Tollgate whose tables differ; upgrade both first")
	}
	if err := m.readableWith(b.Masters, b.To); err != nil {
		return cluster.None{}, err
	}
	if !m.cells.Has(b.To) { // It could hand nothing on to the new owner.
		return cluster.None{}, problem.InvalidState.New("the config of %s does not list %s; give every gateway and cell the new config first", m.books.Cell(), b.To)
	}
	defer Reached("source began")
	return cluster.None{}, m.books.Alter(b.Ticket.Partitions, func(_ *store.Tx, p *store.Partition) error {
		if !p.WritableBy(m.books.Cell()) || p.Stage != cluster.Settled {
			return problem.InvalidState.New("%s does not serve partition %d, or is already moving it", m.books.Cell(), p.Number)
		}
		p.Stage, p.Move = cluster.Leaving, &cluster.Move{ID: b.Ticket.Move, Peer: b.To, Layout: b.Layout}
		return nil
	})
}

// readableWith refuses a target that could not open what it is sent.
func (m *Mover) readableWith(masters []string, target string) error {
	if slices.ContainsFunc(m.core.MasterKeys(), func(id string) bool { return !slices.Contains(masters, id) }) {
		return problem.InvalidState.New("%s lacks a master key that %s has; give both the same encryption.master_keys first", target, m.books.Cell())
	}
	return nil
}

// hear keeps a move from being abandoned. It never prolongs a fence.
func (m *Mover) hear(t ticket) (cluster.None, error) {
	return cluster.None{}, m.books.Alter(t.Partitions, func(_ *store.Tx, p *store.Partition) error {
		if t.at(p, cluster.Leaving) {
			beat(p)
		}
		return nil
	})
}

type pageRequest struct {
	Ticket ticket        `json:"ticket"`
	From   cluster.Place `json:"from"`
}

type page struct {
	Images []byte        `json:"images"`
	Next   cluster.Place `json:"next"`
}

func (m *Mover) page(r pageRequest) (p page, err error) {
	heads, err := m.books.Partitions()
	for _, head := range heads { // A row that is read before the log has begun might change unseen.
		if err == nil && slices.Contains(r.Ticket.Partitions, head.Number) {
			err = r.Ticket.expect(head, cluster.Leaving)
		}
	}
	if err != nil {
		return p, err
	}
	defer Reached("source sent a page")
	p.Images, p.Next, err = m.books.Page(m.running, r.Ticket.Partitions, r.From)
	return p, err
}

// A checksum is that of a partition once so many changes had been logged.
type checksum struct {
	Of      store.Checksum `json:"of"`
	Changes int64          `json:"changes"`
}

func (m *Mover) checksums(t ticket) (map[int]checksum, error) {
	sums, heads, err := m.books.Checksums(m.running, t.Partitions)
	if err != nil {
		return nil, err
	}
	found := map[int]checksum{}
	for _, p := range heads {
		if t.at(p, cluster.Leaving) {
			found[p.Number] = checksum{sums[p.Number], p.Move.Changes}
		}
	}
	_, err = m.hear(t) // A commit, after which no failover can take back what was summed.
	return found, err
}

type changesRequest struct {
	Move      string `json:"move"`
	Partition int    `json:"partition"`
	After     int64  `json:"after"`
	UpTo      int64  `json:"up_to"`
	Fence     bool   `json:"fence"` // Stop writing first, so that these are the last.
}

type changes struct {
	Images  []byte          `json:"images"`
	Reached int64           `json:"reached"`
	Head    store.Partition `json:"head"`
}

func (m *Mover) changes(r changesRequest) (c changes, err error) {
	if r.Fence {
		if err := m.books.Alter([]int{r.Partition}, func(_ *store.Tx, p *store.Partition) error {
			if (ticket{Move: r.Move}).at(p, cluster.Leaving) {
				p.Stage = cluster.Fenced
				beat(p)
			}
			return nil
		}); err != nil {
			return c, err
		}
		Reached("source fenced")
	}
	// Read afresh: the fence's commit has counted the changes of the commands that shared it.
	return store.Read(m.books, r.Partition, func() (c changes, err error) {
		head, err := m.books.Partition(r.Partition)
		if err == nil {
			err = ticket{Move: r.Move}.expect(head, cluster.Leaving, cluster.Fenced)
		}
		if err == nil {
			c.Head = *head
			c.Images, c.Reached, err = m.books.Changes(r.Move, r.Partition, r.After, min(r.UpTo, head.Move.Changes))
		}
		return c, err
	})
}

type handover struct {
	Move      string `json:"move"`
	Partition int    `json:"partition"`
	// Fence is the beat of the one behind which the target has saved every change. With 0, it only asks what has happened.
	Fence   int64    `json:"fence"`
	Changes int64    `json:"changes"`
	Masters []string `json:"masters"`
}

// handOver is the commit point. It returns the partition's row, which is still this cell's if the fence has been lifted.
func (m *Mover) handOver(h handover) (after store.Partition, err error) {
	defer Reached("source handed over")
	err = m.books.Alter([]int{h.Partition}, func(_ *store.Tx, p *store.Partition) error {
		if err := (ticket{Move: h.Move}).expect(p, cluster.Leaving, cluster.Fenced, cluster.Left); err != nil {
			return err
		}
		// The count alone would not do: those of this very batch are counted at its end.
		if p.Stage == cluster.Fenced && p.Move.Beat == h.Fence && p.Move.Changes == h.Changes {
			if err := m.readableWith(h.Masters, p.Move.Peer); err != nil {
				return err
			}
			p.Owner, p.Epoch, p.Stage = p.Move.Peer, p.Epoch+1, cluster.Left
		}
		after = *p
		return nil
	})
	return after, err
}

// callOff makes sure that a move hands over no more partitions, and returns their rows.
func (m *Mover) callOff(t ticket) (map[int]store.Partition, error) {
	rows := map[int]store.Partition{}
	return rows, m.books.Alter(t.Partitions, func(_ *store.Tx, p *store.Partition) error {
		if p.MayHaveForgotten() {
			return problem.Unavailable.New("the books of %s are in doubt", m.books.Cell())
		}
		if t.at(p, cluster.Leaving, cluster.Fenced) {
			p.Stage, p.Move = cluster.Settled, nil
		}
		rows[p.Number] = *p
		return nil
	})
}
