package limiter

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A world is a service with a queue, and then a wait on a channel, behind an Adaptive. It runs on a fake clock.
type world struct {
	*Adaptive
	began   time.Time
	running sync.WaitGroup

	mu       sync.Mutex
	random   *rand.Rand
	capacity func(at float64) float64
	freeAt   time.Time
}

// A flow is one kind of call, arriving at random whatever becomes of the others.
type flow struct {
	Call
	rate, from float64
	users      int
	unqueued   bool                        // It does not pass through the service's queue.
	channel    func(at, u float64) float64 // Seconds, given a uniform draw.

	served, shed int
	latencies    []float64
}

// simulate counts the calls that arrive from a time on.
func simulate(t *testing.T, seed uint64, capacity func(float64) float64, countFrom, until float64, flows ...*flow) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Adaptive: NewAdaptive(AdaptiveConfig{}), began: time.Now(), random: rand.New(rand.NewPCG(seed, 0)), capacity: capacity}
		for i, f := range flows {
			random := rand.New(rand.NewPCG(seed, uint64(i+1)))
			w.running.Go(func() {
				for at := f.from; at < until; at += random.ExpFloat64() / f.rate {
					time.Sleep(time.Until(w.began.Add(seconds(at))))
					call, u := f.Call, random.Float64()
					if call.Patience = time.Minute; f.users > 0 {
						call.User = call.Merchant*2000 + 2*Key(1+random.IntN(f.users))
					}
					w.running.Go(func() { w.call(f, call, at, u, at >= countFrom) })
				}
			})
		}
		w.running.Wait()
		time.Sleep(time.Minute)
		if p := w.Pressure(); p != (Pressure{Limit: 16384}) || *w.heaviest != 0 {
			t.Errorf("afterwards: %+v, want it idle and unlimited", p)
		}
	})
}

func (w *world) call(f *flow, call Call, at, u float64, counted bool) {
	place, err := w.Enter(call)
	if err == nil {
		done := time.Now()
		w.mu.Lock()
		if !f.unqueued {
			if w.freeAt.Before(done) {
				w.freeAt = done
			}
			w.freeAt = w.freeAt.Add(seconds(w.random.ExpFloat64() / w.capacity(at)))
			done = w.freeAt
		}
		w.mu.Unlock()
		wait := 0.005
		if f.channel != nil {
			wait += f.channel(at, u)
		}
		time.Sleep(time.Until(done) + seconds(wait))
		w.Leave(place, true)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if counted && err == nil {
		f.served++
		f.latencies = append(f.latencies, time.Since(w.began).Seconds()-at)
	} else if counted {
		f.shed++
	}
}

func (f *flow) p99() float64 {
	slices.Sort(f.latencies)
	return f.latencies[len(f.latencies)*99/100]
}

func steady(capacity float64) func(float64) float64 { return func(float64) float64 { return capacity } }

const seeds = 3

func TestSlownessIsNotOverload(t *testing.T) {
	after := func(from float64, slow func(u float64) float64) func(at, u float64) float64 {
		return func(at, u float64) float64 { return map[bool]float64{true: slow(u), false: 0.05}[at > from] }
	}
	share := func(slow float64) func(at, u float64) float64 {
		return after(5, func(u float64) float64 { return map[bool]float64{true: 3 + u}[u < slow] })
	}
	for name, channel := range map[string]func(at, u float64) float64{
		"slow from the start":   after(-1, func(u float64) float64 { return 2 + u }),
		"suddenly slow":         after(5, func(float64) float64 { return 3 }),
		"suddenly erratic":      after(5, func(u float64) float64 { return 0.3 + 8*u }),
		"a long tail":           after(5, func(u float64) float64 { return 0.5 - math.Log(1-u) }),
		"a tenth slow":          share(0.1),
		"nine tenths slow":      share(0.9),
		"all but a few slow":    share(0.99),
		"slower and slower":     func(at, u float64) float64 { return (0.1 + at/8) * (1 + u/2) },
		"slow, then quick, ...": func(at, u float64) float64 { return 0.1 + float64(int(at/5)%2)*(2+u) },
		"a pause":               func(at, _ float64) float64 { return map[bool]float64{true: 7 - at}[at > 5 && at < 7] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(seeds) {
				payments := &flow{Call: Call{Priority: Payment}, rate: 200, users: 900, channel: channel}
				lists := &flow{Call: Call{Priority: Bulk, Optional: true}, rate: 30}
				simulate(t, seed, steady(2000), 0, 25, payments, lists)
				if payments.shed+lists.shed > 0 || lists.p99() > 0.2 {
					t.Errorf("seed %d: shed %d payments and %d lists, whose p99 is %.3f s", seed, payments.shed, lists.shed, lists.p99())
				}
			}
		})
	}
}

func TestOverloadKeepsGoodputAndBoundsLatency(t *testing.T) {
	const capacity, from, until = 200, 20.0, 35.0
	for name, row := range map[string]struct {
		times    float64
		capacity func(float64) float64
		channel  func(at, u float64) float64
		reads    float64
		p99      float64
	}{
		"three times":          {3, steady(capacity), nil, 0, 1.8},
		"a tenth over":         {1.1, steady(capacity), nil, 0, 1.8},
		"beside quick reads":   {3, steady(capacity), nil, 400, 1.8},
		"the service weakens":  {3, func(at float64) float64 { return map[bool]float64{true: 1000, false: capacity}[at < 4] }, nil, 0, 1.8},
		"with a slow channel":  {3, steady(capacity), func(_, u float64) float64 { return 0.6 + u/5 }, 0, 3},
		"with some slow calls": {3, steady(capacity), func(_, u float64) float64 { return map[bool]float64{true: 3}[u < 0.005] }, 0, 1.8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(seeds) {
				flows := []*flow{{Call: Call{Priority: Payment}, rate: row.times * capacity, users: 900, channel: row.channel}}
				if row.reads > 0 {
					flows = append(flows, &flow{Call: Call{Priority: Status}, rate: row.reads, unqueued: true})
				}
				simulate(t, seed, row.capacity, from, until, flows...)
				if goodput := float64(flows[0].served) / (until - from); goodput < 0.9*capacity || flows[0].p99() > row.p99 {
					t.Errorf("seed %d: %.0f served a second, with a p99 of %.2f s", seed, goodput, flows[0].p99())
				}
			}
		})
	}
}

// Each search for the base idles the service, for longer the slower it is.
func TestASlowServiceIsSeldomIdledUnderOverload(t *testing.T) {
	t.Parallel()
	const capacity, from, until = 200, 20.0, 120.0
	payments := &flow{Call: Call{Priority: Payment}, rate: 2 * capacity, users: 900, channel: func(_, u float64) float64 { return 0.6 + u/5 }}
	simulate(t, 1, steady(capacity), from, until, payments)
	if goodput := float64(payments.served) / (until - from); goodput < 0.95*capacity {
		t.Errorf("%.0f served a second", goodput)
	}
}

func TestWhoIsShed(t *testing.T) {
	of := func(merchant Key, priority Priority, rate float64, users int) *flow {
		return &flow{Call: Call{Priority: priority, Merchant: merchant}, rate: rate, users: users}
	}
	optional := of(2, Status, 10, 900)
	optional.Optional = true
	for name, row := range map[string]struct {
		flows []*flow
		want  string // How much of each is served.
	}{
		"lists first":            {[]*flow{of(1, Bulk, 400, 900), of(1, Status, 40, 900), of(1, Payment, 40, 900), of(1, Critical, 40, 900)}, "some all all all"},
		"then reads":             {[]*flow{of(1, Bulk, 100, 900), of(1, Status, 400, 900), of(1, Payment, 40, 900), of(1, Critical, 40, 900)}, "none some all all"},
		"then payments":          {[]*flow{of(1, Bulk, 50, 900), of(1, Status, 50, 900), of(1, Payment, 500, 900), of(1, Critical, 40, 900)}, "none none some all"},
		"a flooding merchant":    {[]*flow{of(1, Critical, 600, 900), of(2, Payment, 30, 900), of(3, Bulk, 10, 900)}, "some all all"},
		"two flooding merchants": {[]*flow{of(1, Payment, 500, 900), of(2, Payment, 400, 900), of(3, Payment, 30, 900)}, "some some all"},
		"a flooding user":        {[]*flow{of(1, Payment, 600, 1), of(1, Status, 50, 900)}, "some all"},
		"a hot user's cancels":   {[]*flow{of(1, Payment, 600, 1), of(1, Payment, 500, 900), of(1, Critical, 40, 1)}, "none some all"},
		"a flood of cancels":     {[]*flow{of(1, Critical, 600, 1), of(1, Status, 50, 900)}, "some all"},
		"optional calls":         {[]*flow{of(1, Payment, 600, 900), optional}, "some none"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, steady(200), 10, 20, row.flows...)
			var got, shares []string
			for _, f := range row.flows {
				share := float64(f.served) / float64(f.served+f.shed)
				got = append(got, map[[2]bool]string{{}: "none", {true}: "some", {true, true}: "all"}[[2]bool{share > 0.06, share > 0.99}])
				shares = append(shares, fmt.Sprintf("%.2f", share))
			}
			if strings.Join(got, " ") != row.want {
				t.Errorf("served %v, want %s", shares, row.want)
			}
		})
	}
}

func TestThresholdsAndTheQueuesBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewAdaptive(AdaptiveConfig{MaxConcurrency: 20, Queue: 30})
		try := func(call Call, want error) {
			t.Helper()
			place, err := a.Enter(call)
			if !errors.Is(err, want) {
				t.Errorf("%+v with %+v: got %v, want %v", call, a.Pressure(), err, want)
			} else if err == nil {
				a.Leave(place, false)
			}
		}
		for inside := range 20 {
			try(Call{Priority: Bulk}, map[bool]error{true: ErrThrottled}[inside >= 16])
			try(Call{Priority: Status, Optional: true}, map[bool]error{true: ErrCoreOnly}[inside >= 19])
			_, _ = a.Enter(Call{Priority: Payment})
		}
		for range 100 {
			go try(Call{Priority: Payment, Patience: time.Hour}, ErrFull)
		}
		for _, want := range []int{30, 0} {
			if synctest.Wait(); a.Pressure().Queued != want {
				t.Errorf("%+v, want %d queued", a.Pressure(), want)
			}
			time.Sleep(500 * time.Millisecond)
		}
	})
}

func TestAHotUserCanConfirmAndCancelWhileThereIsRoom(t *testing.T) {
	a := NewAdaptive(AdaptiveConfig{MaxConcurrency: 200})
	enter := func(n int, call Call, want error) {
		t.Helper()
		for range n {
			if _, err := a.Enter(call); !errors.Is(err, want) {
				t.Fatalf("%+v with %+v: got %v, want %v", call, a.Pressure(), err, want)
			}
		}
	}
	enter(160, Call{Priority: Payment}, nil)
	enter(hotUser, Call{Priority: Payment, User: 7}, nil)
	enter(1, Call{Priority: Payment, User: 7}, ErrThrottled)
	enter(40-hotUser, Call{Priority: Critical, User: 7}, nil)
}

func TestHottestFindsTheFewAmongTheMany(t *testing.T) {
	var h Hottest
	now := time.Unix(1e9, 0)
	for i := range 150_000 { // Over 15 s.
		user := []byte(fmt.Sprint("user-", i))
		if i%5 == 0 {
			user = []byte("hot")
		} else if i%25 == 1 {
			user = []byte("warm")
		}
		now = now.Add(100 * time.Microsecond)
		h.Add(Key(0).With(user), "shop", user, 1, now)
	}
	got := ""
	for _, hot := range h.Top(now) {
		got += fmt.Sprintf("%s/%s %.0f %.2f;", hot.Merchant, hot.User, hot.PerSecond, hot.Share)
	}
	if want := "shop/hot 2000 0.20;shop/warm 400 0.04;"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if top := h.Top(now.Add(20 * time.Second)); len(top) > 0 {
		t.Errorf("%v are still hot", top)
	}
}
