package reconcile

import (
	"cmp"
	"slices"
	"time"

	"tollgate/channels"
	"tollgate/channels/statement"
	"tollgate/internal/conf"
	"tollgate/internal/money"
)

// Config is a channel's statement section. Its times are from the end of a day in the channel's zone.
type Config struct {
	statement.Mapping `yaml:",inline"`

	Source       string        `yaml:"source" jsonschema:"enum=download,enum=upload,enum=none"` // Where statements come from.
	ReadyAfter   time.Duration `yaml:"ready_after"`                                             // From the day's end, until the first download.
	MissingAfter time.Duration `yaml:"missing_after"`                                           // From the day's end, until the day counts as missing. By default `8h` after `ready_after`.
	CarryOver    time.Duration `yaml:"carry_over"`                                              // What succeeds this near the day's end may be on the next day's.
	FeeTolerance Tolerance     `yaml:"fee_tolerance"`                                           // How far a fee may be from ours and still be posted with no operator: the sum of two parts.
}

// A Tolerance is how far a fee may be from ours, and still be posted with no operator: the sum of its two parts.
type Tolerance struct {
	Amount int64      `yaml:"amount"` // In minor units.
	Rate   money.Rate `yaml:"rate"`   // Of the payment.
}

// Where statements come from.
const (
	Download = "download"
	Upload   = "upload"
	None     = "none" // None is expected.
)

// Check fills in defaults and validates the section.
func (c *Config) Check(at conf.Place, channel *channels.Config) {
	c.Mapping.Check(at)
	if c.Columns != (statement.Columns{}) && !at.At("time_zone").Written() {
		c.Zone = channel.Zone
	}
	c.Source = cmp.Or(c.Source, Download)
	at.At("source").Require(slices.Contains([]string{Download, Upload, None}, c.Source), "use download, upload or none")
	c.ReadyAfter = cmp.Or(c.ReadyAfter, 10*time.Hour)
	c.MissingAfter = cmp.Or(c.MissingAfter, c.ReadyAfter+8*time.Hour)
	c.CarryOver = cmp.Or(c.CarryOver, time.Hour)
	const week = 7 * 24 * time.Hour
	conf.Between(at.At("ready_after"), c.ReadyAfter, time.Minute, week)
	conf.Between(at.At("missing_after"), c.MissingAfter, c.ReadyAfter, 2*week)
	conf.Between(at.At("carry_over"), c.CarryOver, time.Second, week)
	if !at.At("fee_tolerance", "amount").Written() {
		c.FeeTolerance.Amount = 1 // Channels round differently.
	}
	conf.Between(at.At("fee_tolerance", "amount"), c.FeeTolerance.Amount, 0, money.MaxAmount)
}
