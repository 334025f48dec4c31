package move

import (
	"testing"

	"tollgate/internal/cluster"
	"tollgate/payments/store"
)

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
