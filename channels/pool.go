package channels

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/breaker"
	"tollgate/internal/clock"
	"tollgate/internal/redis"
	"tollgate/limiter"
)

// TickEvery is how often a pool's Tick is due.
const TickEvery = 50 * time.Millisecond

// A Pool is the channels that one process chooses among. What it has learnt of each survives a reload.
type Pool struct {
	// Random gives numbers from 0 up to 1. A simulation may replace it before the pool is used.
	Random func() float64

	now      func() time.Time
	log      *slog.Logger
	metrics  *metrics.Set
	snapshot atomic.Pointer[snapshot]
	drains   atomic.Pointer[map[string]Drain]
	habits   *habits
	group    redis.Group
}

// A snapshot is one config.
type snapshot struct {
	channels []*Channel
	routing  *Routing
}

// A Member is a channel to put in a pool. One that the gateway forwards to has no adapter.
type Member struct {
	*Config
	Adapter Adapter
}

// A Channel is a member of a pool, with what protects it and what is known of it.
type Channel struct {
	Member

	pool    *Pool
	breaker *breaker.Breaker
	gate    *limiter.Gate
	health  *health
	load    *atomic.Pointer[limiter.Load] // The gate's, for reading without its lock.
}

// A Drain keeps new payments from a channel until it expires.
type Drain struct {
	Reason string     `json:"reason"`
	Until  clock.Time `json:"until"`
}

// NewPool returns a pool with no channels.
func NewPool(log *slog.Logger, now func() time.Time) *Pool {
	p := &Pool{Random: rand.Float64, now: now, log: log, metrics: metrics.NewSet(), habits: new(habits)}
	p.snapshot.Store(new(snapshot))
	p.SetDrains(nil)
	return p
}

// Apply puts checked settings in force. Calls must not overlap.
func (p *Pool) Apply(members []Member, routing *Routing) {
	s := &snapshot{routing: routing}
	for _, member := range members {
		c := &Channel{pool: p, gate: limiter.NewGate(p.now), health: newHealth(p.now()), load: new(atomic.Pointer[limiter.Load])}
		if old := p.Named(member.Name); old != nil {
			*c = *old
		}
		if c.Member = member; c.breaker == nil || c.breaker.Config() != member.Breaker {
			c.breaker = breaker.New(member.Breaker, p.now, func(to breaker.State) { p.log.Warn("breaker is "+to.String(), "channel", member.Name) })
		}
		c.gate.SetLimits(member.Limits.GateLimits)
		c.publishLoad()
		s.channels = append(s.channels, c)
	}
	p.snapshot.Store(s)
	p.Share(p.group)
}

// Share has a group's processes draw together on the rates that are marked shared. It must not overlap Apply.
func (p *Pool) Share(group redis.Group) {
	p.group = group
	for _, c := range p.All() {
		c.gate.Share(group, "channel "+c.Name)
	}
}

// SetDrains replaces the drains, by channel.
func (p *Pool) SetDrains(drains map[string]Drain) { p.drains.Store(&drains) }

// All returns the channels, in the config's order.
func (p *Pool) All() []*Channel { return p.snapshot.Load().channels }

// Named returns a channel, or nil if the config no longer has it.
func (p *Pool) Named(name string) *Channel {
	all := p.All()
	if i := slices.IndexFunc(all, func(c *Channel) bool { return c.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// Run ticks until ctx ends.
func (p *Pool) Run(ctx context.Context) {
	for range clock.NowAndTicks(ctx, TickEvery) {
		p.Tick()
	}
}

// Tick publishes what Choose reads: what charges have shown, those that hang, and evidence growing old.
func (p *Pool) Tick() {
	for _, c := range p.All() {
		c.publishLoad()
		c.health.tick(p.now())
	}
}

func (c *Channel) publishLoad() { c.load.Store(new(c.gate.Load())) }

func (c *Channel) drain(now time.Time) *Drain {
	if drain := (*c.pool.drains.Load())[c.Name]; clock.At(now) < drain.Until {
		return new(drain)
	}
	return nil
}
