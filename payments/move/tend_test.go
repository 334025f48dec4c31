package move

import (
	"testing"
	"time"

	"tollgate/internal/cluster"
	"tollgate/payments/store"
)

func TestASourceWaitsForASilentTargetOnlySoLong(t *testing.T) {
	now := time.Now()
	m, nobody := &Mover{clock: func() time.Time { return now }}, newRivalry("east", nil)
	row := store.Partition{Number: 7, Owner: "east", Epoch: 1, Stage: cluster.Fenced, Move: &cluster.Move{ID: "m", Peer: "west", Layout: store.Layout()}}
	for i, c := range []struct {
		heard bool
		wait  time.Duration
		want  cluster.Stage
	}{
		{false, longestFence, cluster.Fenced},
		{false, time.Millisecond, cluster.Leaving},
		{true, abandonedAfter, cluster.Leaving},
		{true, abandonedAfter, cluster.Leaving},
		{false, time.Millisecond, cluster.Settled},
	} {
		if c.heard {
			beat(&row)
		}
		m.sight([]*store.Partition{&row})
		now = now.Add(c.wait)
		if row = m.next(row, nobody); row.Stage != c.want {
			t.Fatalf("after wait %d it is %q, want %q", i, row.Stage, c.want)
		}
	}
}

// As in a backup that was made during a move, and restored once the target had been emptied and removed.
func TestWhatHasLeftIsClearedOnceItHasALaterOwner(t *testing.T) {
	left := store.Partition{Number: 7, Owner: "gone", Epoch: 2, Stage: cluster.Left, Move: &cluster.Move{Peer: "gone"}}
	for theirs, want := range map[store.Partition]cluster.Stage{
		{Number: 7, Owner: "east", Epoch: 1}: cluster.Left,
		{Number: 7, Owner: "west", Epoch: 3}: cluster.Litter,
	} {
		others := newRivalry("east", map[string]cluster.Status{"west": {Cell: "west", Partitions: []*store.Partition{&theirs}}})
		if got := new(Mover).next(left, others).Stage; got != want {
			t.Errorf("beside %+v it is %q, want %q", theirs, got, want)
		}
	}
}
