package limiter

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tollgate/internal/conf"
)

// AdaptiveConfig bounds what an Adaptive may find.
type AdaptiveConfig struct {
	MaxDelay       time.Duration `yaml:"max_delay"`       // Queueing in the cell that counts as overload; also how long a call waits at the gateway.
	MinConcurrency int           `yaml:"min_concurrency"` // The limit on one gateway's calls in flight is never cut below this.
	MaxConcurrency int           `yaml:"max_concurrency"` // That limit while there is no overload.
	Queue          int           `yaml:"queue"`           // This many may wait for a place, or as many as the limit if that is more.
}

func (c AdaptiveConfig) withDefaults() AdaptiveConfig {
	most := cmp.Or(c.MaxConcurrency, 16384)
	return AdaptiveConfig{cmp.Or(c.MaxDelay, 500*time.Millisecond), cmp.Or(c.MinConcurrency, min(16, most)), most, cmp.Or(c.Queue, 1024)}
}

// Check fills in defaults and validates the settings.
func (c *AdaptiveConfig) Check(at conf.Place) {
	*c = c.withDefaults()
	conf.Between(at.At("max_delay"), c.MaxDelay, 10*time.Millisecond, time.Minute)
	conf.Between(at.At("max_concurrency"), c.MaxConcurrency, 1, 1<<20)
	conf.Between(at.At("min_concurrency"), c.MinConcurrency, 1, max(1, c.MaxConcurrency))
	conf.Between(at.At("queue"), c.Queue, 1, 1<<16)
}

// A Priority says what is shed first. The zero Priority is none given.
type Priority uint8

// The priorities, from the first to be shed.
const (
	Bulk     Priority = iota + 1 // Lists and reports.
	Status                       // Reads of one thing.
	Payment                      // New work.
	Critical                     // What ends work that has begun: callbacks, confirms and cancels.
)

var priorityNames = []string{"", "bulk", "status", "payment", "critical"}

func (p Priority) String() string { return priorityNames[p] }

// UnmarshalText reads a priority.
func (p *Priority) UnmarshalText(text []byte) error {
	i := slices.Index(priorityNames, string(text))
	if i < int(Bulk) {
		return errors.New("use one of bulk, status, payment and critical")
	}
	*p = Priority(i)
	return nil
}
