package charges_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"tollgate/gateway/charges"
	"tollgate/internal/testkit"
)

const memory = 24 * time.Hour

type book struct {
	*charges.Book
	t    *testing.T
	path string
}

// open opens a book, which is shared unless r is nil.
func open(t *testing.T, r *testkit.Redis, path string) book {
	if path == "" {
		path = filepath.Join(t.TempDir(), "charges.db")
	}
	b, err := charges.Open(path)
	if err == nil && r != nil {
		conn, _ := r.Connect(t, time.Now)
		err = b.Share(conn, memory, time.Now)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return book{b, t, path}
}

func key(name string) charges.Key { return charges.NewKey(nil, nil, []byte(name)) }

func use(amount int64) charges.Use {
	return charges.Use{Name: "alpha/USD/" + time.Now().Format(time.DateOnly), Amount: amount * 1e13, Cap: 1e15}
}

// assign says where a charge goes: to the channel offered, "again" to an earlier one, or nowhere.
func (b book) assign(name, offered string, use charges.Use) string {
	switch earlier, err := b.Assign(key(name), offered, use, time.Now(), time.Now().Add(-memory)); {
	case errors.Is(err, charges.ErrUnsure):
		return "unsure"
	case errors.Is(err, charges.ErrOverCap):
		return "over"
	case err != nil:
		return err.Error()
	case earlier != "":
		return earlier + " again"
	}
	return offered
}

func (b book) expect(want, name, offered string, use charges.Use) {
	b.t.Helper()
	if got := b.assign(name, offered, use); got != want {
		b.t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func (b book) sync(lost ...string) []string {
	b.t.Helper()
	awaited, err := b.Sync(b.t.Context(), memory, lost)
	if err != nil {
		b.t.Fatal(err)
	}
	return awaited
}

var noCap charges.Use

func TestRacingGatewaysAgreeOnChannelAndCap(t *testing.T) {
	t.Parallel()
	testkit.OnEachRedis(t, func(t *testing.T, r *testkit.Redis) {
		books := []book{open(t, r, ""), open(t, r, "")}
		var got [2][30]string
		var racing sync.WaitGroup
		for i, b := range books {
			racing.Go(func() {
				for n := range got[i] {
					got[i][n] = b.assign(fmt.Sprint(n), fmt.Sprint("channel-", i), use(5))
				}
			})
		}
		racing.Wait()
		for n := range got[0] {
			pair := got[0][n] + ", " + got[1][n]
			agreed := pair == "channel-0, channel-0 again" || pair == "channel-1 again, channel-1"
			if n < 20 && !agreed || n >= 20 && pair != "over, over" {
				t.Errorf("charge %d: %s", n, pair)
			}
		}
		if used := books[0].Used(use(0).Name); used != 1e15 {
			t.Errorf("%d of the cap is used", used)
		}
	})
}

func TestWithdrawingAndFreeing(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	a, b := open(t, r, ""), open(t, r, "")
	for name, repeated := range map[string]bool{"turned away": false, "repeated elsewhere": true} {
		if a.expect("alpha", name, "alpha", use(60)); repeated {
			b.expect("alpha again", name, "beta", noCap)
		}
		if withdrawn, err := a.Withdraw(key(name), use(60)); withdrawn == repeated || err != nil {
			t.Errorf("%s: withdrawn is %v, %v", name, withdrawn, err)
		}
		b.expect(map[bool]string{false: "beta", true: "alpha again"}[repeated], name, "beta", noCap)
		a.expect(map[bool]string{false: "beta again", true: "alpha again"}[repeated], name, "gamma", noCap)
	}
	a.expect("alpha", "declined", "alpha", use(40))
	b.expect("over", "next", "alpha", use(61))
	if err := a.Free(use(40)); err != nil {
		t.Fatal(err)
	}
	b.expect("alpha", "next", "alpha", use(40))
	b.expect("", "no channel", "", noCap)
}

func TestASuspendedChargeCountsAgainWhereverItIsRepeated(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	a, b := open(t, r, ""), open(t, r, "")
	want := func(got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	a.expect("alpha", "overtaken", "alpha", use(10))
	b.expect("alpha again", "overtaken", "beta", noCap)
	want(a.Suspend(key("overtaken"), use(10)), nil)
	a.expect("alpha", "mistake", "alpha", use(60))
	want(a.Suspend(key("mistake"), use(60)), nil)
	b.expect("over", "next", "alpha", use(91))
	a.expect("alpha", "next", "alpha", use(90))

	b.expect("alpha again", "mistake", "beta", noCap)
	want(b.Resume(key("mistake"), use(60)), charges.ErrOverCap)
	want(a.Free(use(90)), nil)
	for range 2 {
		want(b.Resume(key("mistake"), use(60)), nil)
	}
	a.expect("over", "last", "alpha", use(31))
	a.expect("alpha", "last", "alpha", use(30))
}

func TestNothingIsAssignedUntilRedisHasEveryBookAgain(t *testing.T) {
	t.Parallel()
	r := testkit.OneRedis(t)
	a, b, gone := open(t, r, ""), open(t, r, ""), open(t, r, "")
	a.expect("alpha", "first", "alpha", use(70))
	gone.expect("alpha", "lost for good", "alpha", noCap)
	b.sync()
	r.Servers[0].Kill()
	b.expect("unsure", "first", "beta", noCap)
	a.expect("alpha again", "first", "beta", noCap)

	r = testkit.OneRedis(t) // All of them restart too.
	b = open(t, r, b.path)
	b.expect("unsure", "first", "beta", noCap)
	newcomer := open(t, r, "")
	newcomer.expect("unsure", "first", "beta", noCap)
	if awaited := open(t, r, a.path).sync(); !slices.Equal(awaited, []string{gone.ID()}) {
		t.Errorf("awaiting %v, want only %s", awaited, gone.ID())
	}
	b.expect("unsure", "second", "beta", noCap)
	b.sync(gone.ID())
	newcomer.expect("alpha again", "first", "beta", noCap)
	b.expect("over", "second", "alpha", use(31))
	b.expect("alpha", "second", "alpha", use(30))
}

func TestChargesFromBeforeRedisAreShared(t *testing.T) {
	t.Parallel()
	alone := open(t, nil, "")
	alone.expect("alpha", "old", "alpha", noCap)
	r := testkit.OneRedis(t)
	open(t, r, alone.path).sync()
	open(t, r, "").expect("alpha again", "old", "beta", noCap)
}
