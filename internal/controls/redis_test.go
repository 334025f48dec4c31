package controls_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"tollgate/internal/controls"
	"tollgate/internal/testkit"
)

func boardOn(t *testing.T, r *testkit.Redis, saved controls.Document) *controls.Board {
	conn, _ := r.Connect(t, time.Now)
	return controls.NewBoard(saved, func(controls.Document) error { return nil }, controls.InRedis(conn, saved, time.Now))
}

func TestGuardedChangesInRedisAreAtomic(t *testing.T) {
	t.Parallel()
	testkit.OnEachRedis(t, func(t *testing.T, r *testkit.Redis) {
		var racing sync.WaitGroup
		for range 4 {
			board := boardOn(t, r, nil)
			racing.Go(func() {
				for made, tries := 0, 0; made < 25 && tries < 10_000; tries++ {
					_ = board.Refresh()
					was := board.Now()["count"]
					count, _ := strconv.Atoi(string(was))
					if board.Set(controls.Change{Key: "count", Value: []byte(strconv.Itoa(count + 1)), Guarded: true, Was: was}) == nil {
						made++
					}
				}
			})
		}
		racing.Wait()
		if board := boardOn(t, r, nil); board.Refresh() != nil || string(board.Now()["count"]) != "100" {
			t.Errorf("the controls are %s", board.Now())
		}
	})
}

func TestNewestCopyRefillsRedis(t *testing.T) {
	t.Parallel()
	set := func(board *controls.Board, key, value string) {
		t.Helper()
		if err := board.Set(controls.Change{Key: key, Value: []byte(value)}); err != nil {
			t.Fatal(err)
		}
	}
	r := testkit.OneRedis(t)
	first := boardOn(t, r, controls.Document{"from before Redis": []byte("1")})
	set(first, "undone", "1")
	old := first.Now()
	set(first, "undone", "")
	set(first, "kept", "1")
	r.Servers[0].Kill()
	if first.Set(controls.Change{Key: "refused", Value: []byte("1")}) == nil || first.Now()["kept"] == nil {
		t.Errorf("with Redis down, the controls became %s", first.Now())
	}

	r = testkit.OneRedis(t)
	boards := []*controls.Board{boardOn(t, r, nil), boardOn(t, r, old), boardOn(t, r, first.Now())}
	for round := range 2 {
		for _, board := range boards {
			err := board.Refresh()
			now := board.Now()
			if err != nil || round == 1 && (now["kept"] == nil || now["from before Redis"] == nil || now["undone"] != nil) {
				t.Errorf("got %s, %v", now, err)
			}
		}
	}
}
