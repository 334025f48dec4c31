package channels

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/money"
)

// Routing is the routing section: how to choose among the channels that could take a payment.
type Routing struct {
	Weights  Parts      `yaml:"weights"`   // Of the parts of a score, each from 0 to 1000.
	Profiles []Profile  `yaml:"profiles"`  // Other weights for a time. The first that applies is used.
	Zone     clock.Zone `yaml:"time_zone"` // Of the profiles' windows.
	Splits   []Split    `yaml:"splits"`    // Each gives a channel a fixed share of users, and no others.
}

// Parts is the five parts of a score, or their weights.
type Parts struct {
	Success  float64 `yaml:"success" json:"success"`   // For the success rate.
	Latency  float64 `yaml:"latency" json:"latency"`   // For the speed of answers.
	Fee      float64 `yaml:"fee" json:"fee"`           // For the fee on this payment.
	Headroom float64 `yaml:"headroom" json:"headroom"` // For unused rate, concurrency and daily cap.
	Affinity float64 `yaml:"affinity" json:"affinity"` // For the user's last good channel.
}

// Sum adds the parts.
func (p Parts) Sum() float64 { return p.Success + p.Latency + p.Fee + p.Headroom + p.Affinity }

// A Profile is other weights for a time, such as a peak.
type Profile struct {
	Name    string         `yaml:"name" conf:"name"` // Its own among the profiles. Required.
	During  []clock.Window `yaml:"during"`           // When it applies. Required.
	Weights Parts          `yaml:"weights"`          // By default each keeps its usual value.
}

// A Split gives a channel a fixed share of users, and no others. With all of them, it is a pin.
type Split struct {
	Channel   string     `yaml:"channel" conf:"name"`   // Its name. Required.
	Share     money.Rate `yaml:"share"`                 // Of users; `100%` is a pin. Required.
	Methods   []string   `yaml:"methods" conf:"name"`   // Those that it covers. By default all.
	Merchants []string   `yaml:"merchants" conf:"name"` // Those that it covers. By default all.
}

// DefaultRouting returns the default settings.
func DefaultRouting() Routing {
	return Routing{Weights: Parts{Success: 30, Latency: 20, Fee: 20, Headroom: 15, Affinity: 15}}
}

// Check fills in defaults and validates the section.
func (r *Routing) Check(at conf.Place, channels []*Config, merchants []string) {
	r.Weights.check(at.At("weights"), r.Weights)
	names := map[string]bool{}
	for i := range r.Profiles {
		profile, at := &r.Profiles[i], at.At("profiles", i)
		at.At("name").Name(profile.Name, names)
		at.At("during").Require(len(profile.During) > 0, `list when it applies, like ["Mon-Fri 18:00-22:00"]`)
		profile.Weights.check(at.At("weights"), r.Weights)
	}
	for i, split := range r.Splits {
		at := at.At("splits", i)
		at.At("share").Require(at.At("share").Written(), "give the share of users, like 10%%; 100%% pins the channel")
		at.At("merchants").Among(split.Merchants, merchants)
		if j := slices.IndexFunc(channels, func(c *Config) bool { return c.Name == split.Channel }); j >= 0 {
			at.At("methods").Among(split.Methods, channels[j].Methods)
		} else {
			at.At("channel").Errorf("name one of the channels")
		}
	}
}

func (p *Parts) check(at conf.Place, usual Parts) {
	fields := func(p *Parts) map[string]*float64 {
		return map[string]*float64{"success": &p.Success, "latency": &p.Latency, "fee": &p.Fee, "headroom": &p.Headroom, "affinity": &p.Affinity}
	}
	for name, weight := range fields(p) {
		if !at.At(name).Written() {
			*weight = *fields(&usual)[name]
		}
		conf.Between(at.At(name), *weight, 0, 1000)
	}
	at.Require(p.Sum() > 0, "give at least one weight above 0")
}

// weightsAt returns the weights of the first profile that applies, or else the usual ones.
func (r *Routing) weightsAt(now time.Time) Parts {
	for _, profile := range r.Profiles {
		if clock.Within(profile.During, now, r.Zone) {
			return profile.Weights
		}
	}
	return r.Weights
}

// split returns the first split that speaks of a channel and a payment, or nil, and whether the user is in its share.
// A user's place depends on the channel alone, so raising a share only adds users.
func (r *Routing) split(channel string, need *Need) (split *Split, inside bool) {
	for i := range r.Splits {
		if s := &r.Splits[i]; s.Channel == channel && allows(s.Methods, need.Method) && allows(s.Merchants, need.Merchant) {
			return s, money.Rate(xxhash.Sum64String(channel+"\n"+need.Merchant+"\n"+need.User)%money.Whole) < s.Share
		}
	}
	return nil, false
}

// allows reports whether a list, which allows all if it is empty, allows a name.
func allows(list []string, name string) bool { return len(list) == 0 || slices.Contains(list, name) }
