package move

import (
	"log/slog"
	"math"
	"path/filepath"
	"testing"

	"tollgate/internal/cluster"
	"tollgate/payments/store"
)

// Between the two fences the partition took writes, which a count of changes may not show yet.
func TestALateHandoverIsNotGrantedBehindALaterFence(t *testing.T) {
	books, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "east.db"), "east", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer books.Close()
	m := &Mover{books: books}
	move := &cluster.Move{ID: "m", Peer: "west"}
	var fences []int64
	for range 2 {
		if err := books.Alter([]int{7}, func(_ *store.Tx, p *store.Partition) error {
			p.Owner, p.Epoch, p.Stage, p.Move = "east", 1, cluster.Leaving, move
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		c, err := m.changes(changesRequest{Move: "m", Partition: 7, UpTo: math.MaxInt64, Fence: true})
		if err != nil {
			t.Fatal(err)
		}
		move, fences = c.Head.Move, append(fences, c.Head.Move.Beat)
	}
	for _, fence := range []int64{0, fences[0]} {
		if row, err := m.handOver(handover{Move: "m", Partition: 7, Fence: fence}); err != nil || row.Owner != "east" || row.Stage != cluster.Fenced {
			t.Errorf("a handover for fence %d of %v left %+v, %v", fence, fences, row, err)
		}
	}
}

func TestOnlyTheCopyThatWasHandedOverIsTakenUp(t *testing.T) {
	ready := store.Partition{Stage: cluster.Ready, Seq: 5, Move: &cluster.Move{ID: "m", Changes: 2}}
	for name, c := range map[string]struct {
		theirs store.Partition
		want   cluster.Stage
		doubt  cluster.Doubt
	}{
		"the same":             {store.Partition{Owner: "west", Stage: cluster.Left, Seq: 5, Move: ready.Move}, cluster.Settled, ""},
		"restored":             {store.Partition{Owner: "west", Stage: cluster.Left, Seq: 3, Move: &cluster.Move{}}, cluster.Settled, cluster.Restored},
		"more records":         {store.Partition{Owner: "west", Stage: cluster.Left, Seq: 9, Move: &cluster.Move{Changes: 1}}, cluster.Litter, ""},
		"more changes":         {store.Partition{Owner: "west", Stage: cluster.Left, Seq: 5, Move: &cluster.Move{Changes: 3}}, cluster.Litter, ""},
		"no rows left to take": {store.Partition{Owner: "west", Seq: 9}, cluster.Settled, cluster.Restored},
		"not handed over":      {store.Partition{Owner: "east", Seq: 5}, cluster.Litter, ""},
	} {
		if got := concluded(ready, c.theirs, "west"); got.Stage != c.want || got.Doubt != c.doubt || (got.Owner == "west") != (c.want == cluster.Settled) {
			t.Errorf("%s at the source: the copy becomes %+v", name, got)
		}
	}
}
