package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/bench/drills"
	"tollgate/channels/sim"
	"tollgate/internal/cluster"
	"tollgate/router"
)

// A fault is one item of a drill's schedule.
type fault struct {
	name   string
	target any     // Faults with one target take turns.
	after  float64 // This share of the run.
	lasts  time.Duration
	strike func() (mend func() error, err error)

	began, ended time.Time
}

func anyOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// schedule spreads faults over a run. They are dealt from shuffled decks that have one of each kind.
func (r *drillRange) schedule(seed uint64, count int) (faults []*fault) {
	dice := rand.New(rand.NewPCG(seed, 0))
	for round := 0; len(faults) < count; round++ {
		deck := r.deck(dice)
		if round&(round-1) == 0 { // Decks 0, 1, 2, 4, 8 and so on, since a move takes the longer the more there is to copy.
			deck = append(deck, r.migration(dice))
		}
		dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		faults = append(faults, deck...)
	}
	faults = faults[:count]
	for i, f := range faults {
		if f.after = float64(i+1) / float64(count+1); i > 0 && dice.IntN(3) == 0 {
			f.after = faults[i-1].after
		}
		// Most are short. A few outlast the link's five seconds, a client's patience and a claim on background work.
		if f.lasts = time.Duration(100+dice.IntN(1400)) * time.Millisecond; dice.IntN(12) == 0 {
			f.lasts += 5 * time.Second
		}
	}
	return faults
}

func (r *drillRange) deck(dice *rand.Rand) []*fault {
	gateway := func() *drilled { return anyOf(dice, r.gateways...) }
	instance := func() *drilled { return anyOf(dice, r.instances...) }
	link := func() *drills.Link { return anyOf(dice, r.links...) }
	step := func() time.Duration {
		return anyOf[time.Duration](dice, -1, 1) * anyOf(dice, 2*time.Second, 30*time.Second, 2*time.Minute, 10*time.Minute)
	}
	return []*fault{
		gateway().ending(syscall.SIGKILL), instance().ending(syscall.SIGKILL), instance().ending(syscall.SIGKILL),
		anyOf(dice, gateway(), instance()).ending(syscall.SIGTERM),
		anyOf(dice, gateway(), r.simulator).pausing(), instance().pausing(),
		r.postgresCrash(), r.redisFault(dice.IntN(2) == 0), r.receiverOutage(),
		failing("cut", link(), drills.Outage{Cut: true}),
		failing("stall", link(), drills.Outage{Stalled: true}),
		failing("slow down", link(), drills.Outage{Delay: time.Duration(5+dice.IntN(100)) * time.Millisecond}),
		failing("lose the replies on", anyOf(dice, gateway().front, instance().front, r.simulator.front, link()), drills.Outage{Mute: true}),
		r.channelFault("lose replies", anyOf(dice, drillChannels...), sim.Faults{Seed: dice.Uint64(), Hang: 0.05, Charge502: 0.3, Garbage: 0.1, Refuse: 0.1}),
		r.channelFault("reorder callbacks", anyOf(dice, drillChannels...), sim.Faults{
			Seed: dice.Uint64(), JitterMS: 100, ReorderedCallback: 0.6, DuplicateCallback: 0.2, LostCallback: 0.1,
		}),
		gateway().stepping(step()), instance().stepping(step()),
		gateway().reloading(), instance().reloading(),
	}
}

// inflict carries out a schedule as the run's progress goes from 0 to 1, and returns once all is mended.
func (r *drillRange) inflict(faults []*fault, progress func() float64) error {
	turns := map[any]*sync.Mutex{}
	for _, f := range faults {
		turns[f.target] = new(sync.Mutex)
	}
	failures := make([]error, len(faults))
	var striking sync.WaitGroup
	for i, f := range faults {
		for progress() < f.after && r.ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		if r.ctx.Err() != nil {
			break
		}
		striking.Go(func() {
			turns[f.target].Lock()
			defer turns[f.target].Unlock()
			f.began = time.Now()
			mend, err := f.strike()
			if mend != nil {
				drills.Sleep(r.ctx, f.lasts)
				err = errors.Join(err, mend())
			}
			if f.ended = time.Now(); err != nil {
				failures[i] = fmt.Errorf("%s: %w", f.name, err)
			}
		})
	}
	striking.Wait()
	return errors.Join(failures...)
}

func surely(do func()) func() error {
	return func() error {
		do()
		return nil
	}
}

func (p *drilled) ending(with syscall.Signal) *fault {
	verb := map[syscall.Signal]string{syscall.SIGKILL: "kill -9 ", syscall.SIGTERM: "restart "}[with]
	return &fault{name: verb + p.name, target: p, strike: func() (func() error, error) {
		p.end(with)
		return p.start, nil
	}}
}

var errNotRunning = errors.New("it has not started again")

func (p *drilled) signal(s syscall.Signal) error {
	if p.child == nil {
		return errNotRunning
	}
	return p.cmd.Process.Signal(s)
}

func (p *drilled) pausing() *fault {
	return &fault{name: "pause " + p.name, target: p, strike: func() (func() error, error) {
		return func() error { return p.signal(syscall.SIGCONT) }, p.signal(syscall.SIGSTOP)
	}}
}

func (p *drilled) stepping(by time.Duration) *fault {
	return &fault{name: fmt.Sprintf("step the clock of %s by %v", p.name, by), target: &p.clock, strike: func() (func() error, error) {
		p.clock.Step(by)
		return surely(func() { p.clock.Step(-by) }), nil
	}}
}

func (p *drilled) reloading() *fault {
	return &fault{name: "reload " + p.name, target: p, strike: func() (func() error, error) {
		before, err := scrape(p.admin, reloadsApplied)
		p.knob++
		err = errors.Join(err, p.configure(), p.signal(syscall.SIGHUP))
		for now, deadline := before, time.Now().Add(time.Minute); err == nil && now == before && drills.Sleep(p.on.ctx, 100*time.Millisecond); {
			if now, err = scrape(p.admin, reloadsApplied); time.Now().After(deadline) {
				err = errors.New("the new config was not applied")
			}
		}
		return nil, err
	}}
}

func failing(verb string, l *drills.Link, how drills.Outage) *fault {
	return &fault{name: verb + " " + l.Name, target: l, strike: func() (func() error, error) { return surely(l.Fail(how)), nil }}
}

func (r *drillRange) postgresCrash() *fault {
	return &fault{name: "crash PostgreSQL", target: r.postgres, strike: func() (func() error, error) {
		r.postgres.Crash()
		return nil, r.postgres.Start() // Its recovery is outage enough.
	}}
}

func (r *drillRange) redisFault(kill bool) *fault {
	server := r.redis.Servers[0]
	if !kill {
		return &fault{name: "pause Redis", target: server, strike: func() (func() error, error) { return server.Resume, server.Pause() }}
	}
	return &fault{name: "kill -9 Redis", target: server, strike: func() (func() error, error) {
		server.Kill()
		return server.Start, nil
	}}
}

func (r *drillRange) receiverOutage() *fault {
	return &fault{name: "refuse webhooks", target: r.receiver, strike: func() (func() error, error) {
		r.receiver.Refusing.Store(true)
		return surely(func() { r.receiver.Refusing.Store(false) }), nil
	}}
}

func (r *drillRange) channelFault(what, channel string, faults sim.Faults) *fault {
	set := func(faults sim.Faults) error {
		body, _ := json.Marshal(faults) // They are only numbers.
		request, err := http.NewRequestWithContext(r.ctx, http.MethodPut, "http://"+r.simulator.listen+"/"+channel+"/faults", bytes.NewReader(body))
		if err != nil {
			return err
		}
		response, err := (&http.Client{Timeout: time.Minute}).Do(request)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return errors.Join(err, response.Body.Close())
	}
	return &fault{name: what + " at " + channel, target: channel, strike: func() (func() error, error) {
		return func() error { return set(sim.Faults{}) }, set(faults)
	}}
}

// migration moves those of some partitions that one cell lacks to it. The other faults go on meanwhile, and may stop
// the command, which is then run again as an operator would.
func (r *drillRange) migration(dice *rand.Rand) *fault {
	to, partitions := dice.IntN(2), dice.Perm(router.Partitions)[:24]
	if dice.IntN(2) == 0 {
		partitions = append(partitions, router.Home)
	}
	return &fault{name: "move partitions to " + cellName(to), target: r.config, strike: func() (_ func() error, err error) {
		if r.moveStuck { // This one would only wait behind it.
			return nil, nil
		}
		config := *r.config
		config.Cells = slices.Clone(config.Cells)
		config.Cells[1-to].Weight = 0
		cells := config.Cluster()
		defer cells.Close()
		ctx, cancel := context.WithTimeout(r.ctx, r.longestMove)
		defer cancel()
		for cause := error(nil); ; cause = err {
			if err = cells.Rebalance(ctx, partitions, func(cluster.Progress) {}); err == nil {
				return nil, nil
			}
			if !drills.Sleep(ctx, time.Second) {
				r.moveStuck = true
				return nil, errors.Join(fmt.Errorf("it has not ended in %v", r.longestMove), cause)
			}
		}
	}}
}
