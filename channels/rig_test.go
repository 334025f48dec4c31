package channels

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/internal/conf"
)

// A rig is a pool on a clock that moves only when told to. Its channels are "cheap", at 2%, and "dear", at 2.5%.
type rig struct {
	*Pool
	t       testing.TB
	elapsed atomic.Int64
	luck    *rand.Rand
	users   int

	answers map[string]func() Verdict // By channel. One that has none takes every charge at once.
}

// settings is YAML: more keys for each channel, and the routing section's.
type settings struct{ cheap, dear, routing string }

var monday = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func newRig(t testing.TB, s settings) *rig {
	r := &rig{t: t, luck: rand.New(rand.NewPCG(1, 2)), answers: map[string]func() Verdict{}}
	r.Pool = NewPool(slog.New(slog.DiscardHandler), func() time.Time { return monday.Add(time.Duration(r.elapsed.Load())) })
	r.Random = r.luck.Float64
	r.apply(s)
	return r
}

func (r *rig) apply(s settings) {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "tollgate.yaml")
	text := fmt.Sprintf(`
channels:
  - {name: dear, methods: [card, qr], currencies: [USD, EUR], fee: {rate: 2.5%%}, %s}
  - {name: cheap, methods: [card], currencies: [USD], fee: {rate: 2%%}, %s}
routing: {%s}`, s.dear, s.cheap, s.routing)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
	config := struct {
		Channels []*Config
		Routing  Routing
	}{Routing: DefaultRouting()}
	var members []Member
	if _, err := conf.Load(path, &config, func(root conf.Place) {
		merchants := []string{"shop", "rival"}
		for i, c := range config.Channels {
			c.Check(root.At("channels", i), map[string]bool{}, merchants)
			members = append(members, Member{Config: c})
		}
		config.Routing.Check(root.At("routing"), config.Channels, merchants)
	}); err != nil {
		r.t.Fatal(err)
	}
	r.Apply(members, &config.Routing)
}

func (r *rig) pass(d time.Duration) {
	r.elapsed.Add(int64(d))
	r.Tick()
}

// need is a new user's payment.
func (r *rig) need() *Need {
	r.users++
	return &Need{Merchant: "shop", User: strconv.Itoa(r.users), Method: "card", Currency: "USD", Amount: 10_000}
}

func (r *rig) choose(need *Need) Choice {
	r.t.Helper()
	choice, err := r.Choose(need)
	if err != nil || choice.Why == "" || len(choice.Why) > 40 {
		r.t.Fatalf("chose with the reason %q: %v", choice.Why, err)
	}
	return choice
}

func (r *rig) charge(channel string, need *Need) error {
	return r.Named(channel).Charge(need, func() Verdict {
		if answer := r.answers[channel]; answer != nil {
			return answer()
		}
		return Took
	})
}

// traffic pays at a rate of 20 a second or a multiple, and returns the share that went to "cheap".
func (r *rig) traffic(perSecond int, d time.Duration) float64 {
	cheap, all := 0.0, 0.0
	for range d / TickEvery {
		for range perSecond / 20 {
			need := r.need()
			choice := r.choose(need)
			_ = r.charge(choice.Name, need)
			if all++; choice.Name == "cheap" {
				cheap++
			}
		}
		r.pass(TickEvery)
	}
	return cheap / all
}

// offered returns the share of new users who would go to "cheap" now.
func (r *rig) offered() (share float64) {
	const users = 2000
	for range users {
		if r.choose(r.need()).Name == "cheap" {
			share++
		}
	}
	return share / users
}

func (r *rig) expect(what string, got, low, high float64) {
	r.t.Helper()
	if !(got >= low && got <= high) {
		r.t.Errorf("%s: %.4f, want %g to %g", what, got, low, high)
	}
}

func (r *rig) sometimes(share float64, verdict Verdict) func() Verdict {
	return func() Verdict {
		if r.luck.Float64() < share {
			return verdict
		}
		return Took
	}
}

// hold begins charges, which answer when the result is called.
func (r *rig) hold(channel string, count int) (answer func(Verdict)) {
	var ended sync.WaitGroup
	var verdict Verdict
	began, release := make(chan error), make(chan struct{})
	for range count {
		need := r.need()
		ended.Go(func() {
			if err := r.Named(channel).Charge(need, func() Verdict { began <- nil; <-release; return verdict }); err != nil {
				began <- err
			}
		})
		if err := <-began; err != nil {
			r.t.Fatal(err)
		}
	}
	return func(v Verdict) {
		verdict = v
		close(release)
		ended.Wait()
	}
}

// teach gives a channel a history of good answers, which each took so long.
func (r *rig) teach(channel string, took time.Duration) {
	for range 5 {
		answer := r.hold(channel, 100)
		r.pass(took)
		answer(Took)
	}
	r.Tick()
}

func (r *rig) tripCheap() {
	r.answers["cheap"] = r.sometimes(1, Lost)
	for r.charge("cheap", r.need()) == nil {
		r.pass(time.Millisecond)
	}
	delete(r.answers, "cheap")
}

func (r *rig) standing() Standing { return r.Standings()[1] }
