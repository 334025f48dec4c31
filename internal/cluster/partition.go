package cluster

import (
	"hash/crc32"

	"tollgate/internal/clock"
)

// A Partition is what one cell's database says of a partition. Its row is the lock on the partition's books.
type Partition struct {
	Number int    `json:"number"`
	Owner  string `json:"owner,omitzero"` // This cell or, as far as it knows, another.
	Epoch  int64  `json:"epoch,omitzero"` // Rises with each change of owner.
	Doubt  Doubt  `json:"doubt,omitzero"`
	Stage  Stage  `json:"stage,omitzero"`
	Move   *Move  `json:"move,omitzero"` // Replaced, never changed in place.
	// RestoredAt is when its books last came back from a backup. Journal positions from before may have been given out again.
	RestoredAt clock.Time `json:"restored_at,omitzero"`
	Seq        int64      `json:"seq,omitzero"`  // Of its latest journal record.
	Head       string     `json:"head,omitzero"` // That record's hash.
}

// A Doubt is why a cell does not serve a partition that it owns. Only an operator can lift one.
type Doubt string

// The doubts.
const (
	Restored Doubt = "restored" // The database has gone back in time.
	Mending  Doubt = "mending"  // It has been confirmed, and has yet to agree with the other cells on transfers.
	Disputed Doubt = "disputed" // Another cell claims it with the same epoch.
)

// A Stage is how far a partition has got in moving to or from this cell.
type Stage string

// The stages. The source goes from Leaving to Left, and the target from Arriving to Ready; Left is the commit point.
const (
	Settled    Stage = ""
	Leaving    Stage = "leaving"    // It is served, and every change is logged for the target.
	Fenced     Stage = "fenced"     // It is read but not written.
	Left       Stage = "left"       // It is the target's. Its rows are kept until the target serves it.
	Arriving   Stage = "arriving"   // Some of its rows are here.
	Ready      Stage = "ready"      // All are, as of a fence. If the source has handed it over, it is this cell's.
	Litter     Stage = "litter"     // Its rows here are being deleted.
	Superseded Stage = "superseded" // Another cell has shown a later epoch. Its rows here are kept for an operator to see.
)

// A Move is one try at moving a partition.
type Move struct {
	ID      string `json:"id"`
	Peer    string `json:"peer"`    // The other cell.
	Layout  string `json:"layout"`  // Of the tables when it began. An upgrade that changes them ends it.
	Beat    int64  `json:"beat"`    // Rises with each sign of life from the target, and so names each fence.
	Changes int64  `json:"changes"` // That the source has logged, or that the target has saved,
	Sum     uint32 `json:"sum"`     // and their running checksum.

	Turn    int64 `json:"turn,omitzero"`    // At the target: rises when an instance takes up the work, and shuts out the one before.
	Place   Place `json:"place,omitzero"`   // How far the copy, or the clean-up, has got.
	Checked bool  `json:"checked,omitzero"` // The copy's checksum was the source's.
}

// Count adds the images of changes to the running checksum. It does not matter how they are cut up.
func (m *Move) Count(images []byte) { m.Sum = crc32.Update(m.Sum, crc32.IEEETable, images) }

// A Place is where a walk through partitions' rows has got to. The zero Place is the start.
type Place struct {
	Table int       `json:"table"`
	After [3]string `json:"after"` // A key.
	Ended bool      `json:"ended,omitzero"`
}

// ReadableBy reports whether the cell's rows are the partition's books.
func (p *Partition) ReadableBy(cell string) bool { return p.Owner == cell && p.Doubt == "" }

// MayHaveForgotten reports whether a move's source has been restored or wiped, and so cannot say if it handed over.
func (p *Partition) MayHaveForgotten() bool { return p.Doubt == Restored || p.Epoch == 0 }

// WritableBy reports whether the cell may change them.
func (p *Partition) WritableBy(cell string) bool { return p.ReadableBy(cell) && p.Stage != Fenced }
