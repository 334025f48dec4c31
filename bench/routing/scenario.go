// Package routing plays payments against failing channels on a virtual clock, to compare ways of choosing a channel.
package routing

import (
	"time"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/internal/money"
	"tollgate/limiter"
)

// A World is the parameters of the scenarios. It has three channels, and the trouble comes to the first, the cheapest.
type World struct {
	FirstSeed uint64

	failure [3]float64
	fee     [3]money.Rate
	median  [3]time.Duration // Of latency, which is log-normal.
	spread  float64          // Its sigma.

	refusals, timeouts float64 // The shares of failures that are turned away and that hang. The rest are errors.
	declines           float64 // The share of payers who cannot pay.
	regulars           int     // A user pays about once in so many seconds.

	lasts            time.Duration // The trouble.
	brownout         float64
	flapDown, flapUp time.Duration
	poorBackups      [2]float64 // Their failure rates in "recovery".
	declineBurst     float64
	backupTakes      float64 // The share of the load that fits the second channel in "small-backup",
	lastResort       float64 // and the third's failure rate there.
}

const ms, basisPoint = time.Millisecond, money.Whole / 10_000

// Reported is the world of the published figures. Nothing may be tuned on it. Its second channel is as reliable as
// the first and dearer, and its third is between them in price and worse, so liking low fees is no way to lose less.
var Reported = World{
	FirstSeed: 1,
	failure:   [3]float64{0.01, 0.01, 0.02},
	fee:       [3]money.Rate{200 * basisPoint, 240 * basisPoint, 220 * basisPoint},
	median:    [3]time.Duration{200 * ms, 250 * ms, 300 * ms}, spread: 0.4,
	refusals: 0.3, timeouts: 0.1, declines: 0.05, regulars: 300,
	lasts: 120 * time.Second, brownout: 0.15, flapDown: 10 * time.Second, flapUp: 15 * time.Second,
	poorBackups: [2]float64{0.03, 0.04}, declineBurst: 0.4, backupTakes: 0.4, lastResort: 0.05,
}

// Tuning is the world on which to try changes to the scorer.
var Tuning = World{
	FirstSeed: 1_000_001,
	failure:   [3]float64{0.008, 0.009, 0.022},
	fee:       [3]money.Rate{180 * basisPoint, 230 * basisPoint, 195 * basisPoint},
	median:    [3]time.Duration{300 * ms, 260 * ms, 350 * ms}, spread: 0.5,
	refusals: 0.45, timeouts: 0.05, declines: 0.08, regulars: 200,
	lasts: 90 * time.Second, brownout: 0.2, flapDown: 6 * time.Second, flapUp: 20 * time.Second,
	poorBackups: [2]float64{0.025, 0.05}, declineBurst: 0.6, backupTakes: 0.25, lastResort: 0.07,
}

// Scenarios is their names.
var Scenarios = []string{"outage", "hang", "brownout", "flapping", "recovery", "declines", "small-backup"}

const (
	runFor = 300 * time.Second
	// Trouble begins in the half minute after this, so that it keeps no step with a router's own period.
	earliestTrouble = 60 * time.Second
)

// A Trial is one run of a scenario. Every router that plays it meets the same payments and the same luck.
type Trial struct {
	*World
	Scenario string
	Rate     int // Payments a second.
	Seed     uint64
}

// A condition is the truth at one moment.
type condition struct {
	failure, timeouts, refusals [3]float64
	declines                    float64
}

// conditionAt takes the time since the trouble began, which is negative before.
func (t *Trial) conditionAt(since time.Duration) condition {
	c := condition{failure: t.failure, declines: t.declines}
	for i := range c.failure {
		c.timeouts[i], c.refusals[i] = t.timeouts, t.refusals
	}
	troubled := since >= 0 && since < t.lasts
	switch t.Scenario {
	case "recovery":
		c.failure[1], c.failure[2], troubled = t.poorBackups[0], t.poorBackups[1], since < 0
	case "small-backup":
		c.failure[2] = t.lastResort
	case "flapping":
		troubled = troubled && since%(t.flapDown+t.flapUp) < t.flapDown
	}
	switch {
	case !troubled:
	case t.Scenario == "hang":
		c.failure[0], c.timeouts[0], c.refusals[0] = 1, 1, 0
	case t.Scenario == "brownout":
		c.failure[0] = t.brownout
	case t.Scenario == "declines":
		c.declines = t.declineBurst
	default:
		c.failure[0] = 1
	}
	return c
}

// configs returns the channels, with the default timeouts and breaker.
func (t *Trial) configs() (configs []*channels.Config) {
	for i, name := range []string{"a", "b", "c"} {
		c := &channels.Config{Name: name, Methods: []string{"card"}, Currencies: []string{"USD"}, Fee: channels.Fee{Rate: t.fee[i]}}
		c.Check(conf.Place{}, map[string]bool{}, nil)
		c.Limits.Wait, c.Limits.Concurrency = 0, 4096 // The gate's queue waits in real time.
		configs = append(configs, c)
	}
	if t.Scenario == "small-backup" {
		perMinute := int(t.backupTakes * float64(t.Rate) * 60)
		configs[1].Limits.Rate = limiter.Rate{Count: perMinute, Per: time.Minute, Burst: max(2, perMinute/60)}
	}
	return configs
}
