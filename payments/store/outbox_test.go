package store_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"tollgate/internal/clock"
	"tollgate/payments/store"
)

func TestASenderIsHandedOnlyWhatIsCommittedAndFits(t *testing.T) {
	s, now := open(t, filepath.Join(t.TempDir(), "books.db")), clock.At(time.Now())
	outbox := &store.Outbox{Room: func() int { return 1 }, ClaimFor: time.Minute, Claimed: make(chan store.Claim, 8), Due: make(chan struct{}, 1)}
	defer s.Watch("shop", "main", outbox)()
	enqueue := func(result error, events ...string) error {
		return s.Do(&store.Command{Partitions: []int{0}, Apply: func(tx *store.Tx) error {
			for _, event := range events {
				tx.Enqueue(&store.Record{ID: event, Merchant: "shop"}, "main", now)
			}
			return result
		}})
	}
	refused := errors.New("refused")
	wantError(t, enqueue(refused, "taken back"), refused)
	must(t, enqueue(nil, "fits", "waits"))
	if len(outbox.Claimed) != 1 || len(outbox.Due) != 1 || (<-outbox.Claimed).Event.ID != "fits" {
		t.Fatal("the sender was not handed the first event alone, and told of the second")
	}
	for after, want := range map[time.Duration]int{0: 1, time.Minute: 2} { // The claim of a sender that has died runs out.
		due, err := s.DueDeliveries("shop", "main", now.Add(after), 8)
		if must(t, err); len(due) != want {
			t.Errorf("after %v, %d are due, want %d", after, len(due), want)
		}
	}
}
