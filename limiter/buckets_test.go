package limiter

import (
	"errors"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var origin = time.Unix(1_800_000_000, 0)

// drain returns how many tokens a bucket had.
func drain(b *Buckets, r Rate, after time.Duration) (taken int) {
	for {
		if _, err := b.Take(1, r, origin.Add(after)); err != nil {
			return taken
		}
		taken++
	}
}

func TestNoOrderOfTimesMintsTokens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := Rate{Count: rapid.IntRange(1, 20).Draw(t, "count"), Per: time.Second, Burst: rapid.IntRange(1, 20).Draw(t, "burst")}
		b := NewBuckets(1000)
		taken, latest := drain(b, r, 0), 0
		for _, ms := range rapid.SliceOf(rapid.IntRange(0, 3000)).Draw(t, "times") {
			taken, latest = taken+drain(b, r, time.Duration(ms)*time.Millisecond), max(latest, ms)
		}
		if most := r.Burst + r.Count*latest/1000; taken > most || taken < r.Burst {
			t.Fatalf("%d were admitted, want %d to %d", taken, r.Burst, most)
		}
	})
}

func TestWaitIsUntilTheNextToken(t *testing.T) {
	b, r := NewBuckets(1000), Rate{Count: 4, Per: time.Minute, Burst: 1}
	drain(b, r, 0)
	if wait, err := b.Take(1, r, origin.Add(5*time.Second)); wait.Round(time.Millisecond) != 10*time.Second || !errors.Is(err, ErrEmpty) {
		t.Errorf("got %v, %v; want 10s", wait, err)
	}
}

func TestRateChangeAndGivingBack(t *testing.T) {
	b, slow, fast := NewBuckets(1000), Rate{Count: 1, Per: time.Second, Burst: 5}, Rate{Count: 100, Per: time.Second, Burst: 100}
	expect := func(what string, got, want int) {
		if got != want {
			t.Errorf("%s: %d tokens, want %d", what, got, want)
		}
	}
	expect("new", drain(b, slow, 0), 5)
	expect("raised after 2 s at the old rate", drain(b, fast, 2*time.Second), 2)
	expect("a second at the new rate", drain(b, fast, 3*time.Second), 100)
	expect("lowered when full", drain(b, slow, time.Minute), 5)
	b.GiveBack(1)
	expect("one given back", drain(b, slow, time.Minute), 1)
	for range 10 {
		b.GiveBack(1)
	}
	expect("more given back than fit", drain(b, slow, time.Minute), 5)
}

func TestFloodOfKeysIsBoundedAndFreesNobody(t *testing.T) {
	const most = 6400
	b, hourly, quick := NewBuckets(most), Rate{Count: 1, Per: time.Hour, Burst: 1}, Rate{Count: 1000, Per: time.Second, Burst: 1}
	drain(b, hourly, 0)
	for i := range 1_000_000 {
		if _, err := b.Take(Key(i+2), quick, origin.Add(time.Duration(i)*10*time.Microsecond)); err != nil {
			t.Fatalf("key %d: %v", i, err)
		}
	}
	if held, refilled := b.Len(), drain(b, hourly, 10*time.Second); held > most || refilled > 0 {
		t.Errorf("%d buckets are held, and the empty one has %d tokens", held, refilled)
	}
}

func TestNoRoomWhileEveryBucketIsInUse(t *testing.T) {
	b, r := NewBuckets(shardCount), Rate{Count: 1, Per: time.Second, Burst: 1}
	drain(b, r, 0)
	for after, want := range []error{ErrTooManyKeys, nil} {
		if _, err := b.Take(1+shardCount, r, origin.Add(time.Duration(after)*time.Second)); !errors.Is(err, want) {
			t.Errorf("after %d s: got %v, want %v", after, err, want)
		}
	}
}

func TestKeyDependsOnTheOrderOfItsParts(t *testing.T) {
	a, b := []byte("a"), []byte("b")
	if key := Key(0).With(a).With(b); key == Key(0).With(b).With(a) || key == Key(0).With([]byte("ab")) {
		t.Error("two callers share a bucket")
	}
}

func TestRateText(t *testing.T) {
	for text, want := range map[string]string{
		"100/s": "100/s burst 100", "600 / m": "600/m burst 600", "5/h, burst 50": "5/h burst 50",
		"0/s": "no limit", "100": "no limit", "1/d": "no limit", "1.5/s": "no limit", "1/s burst 0": "no limit", "9999999999/s": "no limit",
	} {
		var r Rate
		if err := r.UnmarshalText([]byte(text)); r.String() != want || r.Limited() != (err == nil) {
			t.Errorf("%s: got %v, %v; want %s", text, r, err, want)
		}
	}
}
