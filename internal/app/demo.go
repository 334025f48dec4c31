package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"tollgate/channels/sim"
	"tollgate/client"
	"tollgate/payments/store"
)

// demoTick is the time between two of the demo's payments.
const demoTick = 50 * time.Millisecond

// A script is the demo's plot, in ticks. In each round a channel hangs from one tick to another.
type script struct {
	hangAt, healAt, round int
	rounds                int // Then it ends, since the books keep every payment for ever.
	sample                int // How many payments show where the traffic is going.
}

var demoScript = script{hangAt: 300, healAt: 700, round: 2400, rounds: 30, sample: 40}

// A demo plays a shop and its payers, and has the simulator break a channel now and then.
// It says where the traffic goes only when the gateway's answers show it.
type demo struct {
	script
	shop      *client.Client
	simulator *sim.Server
	payersURL string // The simulator's. No link is followed elsewhere.
	channels  []string
	contested way   // Two channels take it, so one can stand in for the other.
	others    []way // One for each other method.
	out       io.Writer

	mu       sync.Mutex
	tick     int
	later    map[int][]func(context.Context) error // By the tick at which each is due.
	latest   []string                              // The channels of the latest contested payments.
	victim   string
	awaiting func() bool // Tells of what the script has led to, and reports true, once that has happened.
	refused  bool        // A refusal has been told of in this round.
}

// A way is a way to pay.
type way struct{ method, currency string }

// checkDemo refuses a config in which the demo's payments could reach anything real.
func (c *Config) checkDemo() error {
	const mend = "; for a folder of its own, run: tollgate up --demo --dir demo"
	for i := range c.Channels {
		if !c.simulates(&c.Channels[i]) {
			return fmt.Errorf("the demo pays only simulated channels, and %s is not at the config's simulator"+mend, c.Channels[i].Name)
		}
	}
	for _, cell := range c.Cells { // Another instance would have channels of its own.
		if len(cell.Instances) != 1 || len(cell.Canaries) > 0 || store.IsPostgres(string(cell.Database)) {
			return fmt.Errorf("the demo needs its cells to itself, each with one instance on SQLite, and %s is not so"+mend, cell.Name)
		}
	}
	switch contested, _ := c.ways(); {
	case contested == way{}:
		return errors.New("the demo needs two channels with a method and a currency in common" + mend)
	case !c.firstKey().Server || c.Shadow:
		return errors.New("the demo needs the first merchant to have a live key with server: true" + mend)
	case c.Gateway.TLS.Certificate != nil:
		return errors.New("the demo needs a gateway without TLS" + mend)
	default:
		return nil
	}
}

func (c *Config) ways() (contested way, others []way) {
	seen := map[way]bool{}
	for _, channel := range c.Channels {
		for _, method := range channel.Methods {
			for _, currency := range channel.Currencies {
				w := way{method, currency}
				if seen[w] && (contested == way{} || w == way{contested.method, "USD"}) { // Dollars read best to most.
					contested = w
				}
				seen[w] = true
			}
			if !slices.ContainsFunc(others, func(w way) bool { return w.method == method }) {
				others = append(others, way{method, channel.Currencies[0]})
			}
		}
	}
	return contested, slices.DeleteFunc(others, func(w way) bool { return w.method == contested.method })
}

func (u *up) newDemo(out io.Writer, plot script) *demo {
	key := u.config.firstKey()
	d := &demo{
		script: plot, shop: client.New(urlOf(u.at.Gateway, false), key.ID, string(key.Secret)), simulator: u.simulator,
		payersURL: "http://" + u.at.Simulator + "/", channels: u.config.channelNames(), out: out, later: map[int][]func(context.Context) error{},
	}
	d.contested, d.others = u.config.ways()
	d.shop.Attempts = 1
	return d
}

// maxDemoCalls bounds the demo's calls under way. Past it, a call is left out.
const maxDemoCalls = 256

// run plays the script, a step at each tick, until it or ctx ends.
func (d *demo) run(ctx context.Context, ticks <-chan time.Time) {
	var calls sync.WaitGroup
	defer calls.Wait()
	places := make(chan struct{}, maxDemoCalls)
	d.mu.Lock()
	for _, channel := range d.channels {
		d.setHang(channel, 0)
	}
	d.say("Sending %d payments a second to the simulated channels. In %v, one of them will hang.", time.Second/demoTick, span(d.hangAt))
	d.mu.Unlock()
	for due, more := d.step(); more; due, more = d.step() {
		for _, call := range due {
			select {
			case places <- struct{}{}:
				calls.Go(func() {
					defer func() { <-places }()
					if err := call(ctx); err != nil && ctx.Err() == nil {
						d.tellRefusal(err)
					}
				})
			default:
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.say("The demo has ended, so that the books grow no more. Tollgate is still up.")
}

// step moves the plot on, and returns the calls that are due. After the last round, only the payers finish.
func (d *demo) step() (due []func(context.Context) error, more bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	tick := d.tick
	d.tick++
	due = d.later[tick]
	delete(d.later, tick)
	if tick >= d.rounds*d.round {
		return due, len(due)+len(d.later) > 0
	}
	switch tick % d.round {
	case d.hangAt:
		d.hang()
	case d.healAt:
		d.heal()
	}
	return append(due, d.sale(tick)), true
}

func (d *demo) hang() {
	if d.victim, d.refused = d.busiest(), false; d.victim == "" {
		return // No payment has been taken, and tellRefusal has said why.
	}
	d.setHang(d.victim, 1)
	d.say("%s has stopped answering. It had %s.", d.victim, d.share(d.victim))
	d.awaiting = func() bool {
		moved := d.count(d.victim)*10 <= len(d.latest)
		if moved {
			d.say("Traffic has moved: %s has %s. Those caught at %s are unknown, and are sent nowhere else.", d.busiest(), d.share(d.busiest()), d.victim)
		}
		return moved
	}
}

func (d *demo) heal() {
	if d.victim == "" {
		return
	}
	d.setHang(d.victim, 0)
	d.say("%s answers again. Polls will settle its unknown payments, and probes will win its score back in about a minute.", d.victim)
	d.awaiting = func() bool {
		back := d.count(d.victim)*4 >= len(d.latest)*3
		if back {
			d.say("Traffic is back: %s has %s. This repeats every %v.", d.victim, d.share(d.victim), span(d.round))
		}
		return back
	}
}

// setHang leaves a channel a little latency and a few repeated callbacks, as a real one has.
func (d *demo) setHang(channel string, share float64) {
	if err := d.simulator.SetFaults(channel, sim.Faults{LatencyMS: 30, JitterMS: 40, DuplicateCallback: 0.03, Hang: share}); err != nil {
		d.say("The simulator would not change %s: %v", channel, err)
	}
}

// saw notes the channel that a contested payment went to.
func (d *demo) saw(channel string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest = append(d.latest[max(0, len(d.latest)+1-d.sample):], channel)
	if d.awaiting != nil && d.awaiting() {
		d.awaiting = nil
	}
}

func (d *demo) count(channel string) (n int) {
	for _, name := range d.latest {
		if name == channel {
			n++
		}
	}
	return n
}

func (d *demo) busiest() string {
	if len(d.latest) == 0 {
		return ""
	}
	return slices.MaxFunc(d.latest, func(a, b string) int { return cmp.Compare(d.count(a), d.count(b)) })
}

func (d *demo) share(channel string) string {
	return fmt.Sprintf("%d of the last %d %s payments", d.count(channel), len(d.latest), d.contested.method)
}

func (d *demo) tellRefusal(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.refused {
		d.refused = true
		d.say("A call of the demo's has failed: %v", err)
	}
}

func (d *demo) say(format string, args ...any) {
	fmt.Fprintf(d.out, "%s  %s\n", Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

func span(ticks int) string { return fmt.Sprintf("%g s", (time.Duration(ticks) * demoTick).Seconds()) }
