package breaker

import (
	"cmp"
	"time"

	"tollgate/internal/conf"
)

// Config says when a breaker opens, and how it closes again.
type Config struct {
	Window       time.Duration `yaml:"window"`        // Calls that ended this recently are counted.
	MinCalls     int           `yaml:"min_calls"`     // Fewer calls in the window never open it.
	FailureRatio float64       `yaml:"failure_ratio"` // This share of failures opens it.
	SlowCall     time.Duration `yaml:"slow_call"`     // A call that takes this long is slow.
	SlowRatio    float64       `yaml:"slow_ratio"`    // This share of slow calls opens it.
	OpenFor      time.Duration `yaml:"open_for"`      // The pause before probing.
	Probes       int           `yaml:"probes"`        // This many good probes close it; one bad one reopens it.
	Ramp         time.Duration `yaml:"ramp"`          // Once it has closed, traffic returns over this long.
}

// Defaults returns the default settings.
func Defaults() Config {
	return Config{
		Window: 10 * time.Second, MinCalls: 20, FailureRatio: 0.5,
		SlowCall: 10 * time.Second, SlowRatio: 0.8,
		OpenFor: 5 * time.Second, Probes: 3, Ramp: 10 * time.Second,
	}
}

// Check takes what is left out from usual, and validates the settings.
func (c *Config) Check(at conf.Place, usual Config) {
	if !at.At("ramp").Written() {
		c.Ramp = usual.Ramp
	}
	*c = Config{
		cmp.Or(c.Window, usual.Window), cmp.Or(c.MinCalls, usual.MinCalls), cmp.Or(c.FailureRatio, usual.FailureRatio),
		cmp.Or(c.SlowCall, usual.SlowCall), cmp.Or(c.SlowRatio, usual.SlowRatio), cmp.Or(c.OpenFor, usual.OpenFor), cmp.Or(c.Probes, usual.Probes), c.Ramp,
	}
	conf.Between(at.At("window"), c.Window, 100*time.Millisecond, time.Hour)
	conf.Between(at.At("min_calls"), c.MinCalls, 1, 1_000_000)
	conf.Between(at.At("failure_ratio"), c.FailureRatio, 0.01, 1)
	conf.Between(at.At("slow_call"), c.SlowCall, time.Millisecond, time.Hour)
	conf.Between(at.At("slow_ratio"), c.SlowRatio, 0.01, 1)
	conf.Between(at.At("open_for"), c.OpenFor, 10*time.Millisecond, time.Hour)
	conf.Between(at.At("probes"), c.Probes, 1, 1000)
	conf.Between(at.At("ramp"), c.Ramp, 0, time.Hour)
}
