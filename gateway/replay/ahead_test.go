package replay

import (
	"errors"
	"slices"
	"testing"
	"time"

	"tollgate/internal/testkit"
)

func TestNoncesStampedAheadAreBounded(t *testing.T) {
	t.Parallel()
	conn, _ := testkit.OneRedis(t).Connect(t, time.Now)
	now := time.Now().Add(time.Minute) // Past the floor.
	f := InRedis(conn, func() time.Time { return now })
	expect := func(want error, nonce string, ahead time.Duration, strict bool) {
		t.Helper()
		if err := f.Claim([]byte("shop"), []byte(nonce), now.Add(ahead), now, time.Minute, strict); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", nonce, err, want)
		}
	}
	f.ahead = slices.Repeat([]claim{{stamp: now.Add(10 * time.Second)}}, maxKept-1)
	expect(nil, "the last that fits", 50*time.Second, true)
	expect(ErrFull, "one too many", 50*time.Second, true)
	expect(nil, "on time", 0, true)
	expect(nil, "to a cell", 50*time.Second, false)

	now = now.Add(11 * time.Second)
	if f.sweep(); len(f.ahead) != 1 || !f.Needed() {
		t.Errorf("%d are kept, want the one whose time has yet to come", len(f.ahead))
	}
	expect(nil, "after a sweep", 50*time.Second, true)
}
