package channels

import (
	"cmp"
	"strings"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/money"
)

// MethodBalance is the method that pays from the user's wallet, through no channel.
const MethodBalance = "balance"

// Config is what is true of a channel whatever its protocol.
type Config struct {
	Name       string     `yaml:"name" conf:"name"`
	Methods    []string   `yaml:"methods"`
	Currencies []string   `yaml:"currencies"`
	Fee        Fee        `yaml:"fee"`
	Timeouts   Timeouts   `yaml:"timeouts"`
	Units      Units      `yaml:"units"`
	Zone       clock.Zone `yaml:"time_zone"`
}

// A Fee is what a channel keeps of each charge.
type Fee struct {
	Rate  money.Rate       `yaml:"rate"`
	Fixed map[string]int64 `yaml:"fixed"` // Minor units, by currency.
}

// On returns the fee on an amount.
func (f Fee) On(amount int64, currency string) int64 { return f.Rate.Of(amount) + f.Fixed[currency] }

// Timeouts bounds the calls to a channel.
type Timeouts struct {
	Connect time.Duration `yaml:"connect"`
	Pay     time.Duration `yaml:"pay"`   // For a whole pay or refund call.
	Query   time.Duration `yaml:"query"` // For a whole query or close call.
}

// Check fills in defaults and validates a channel, whose name must not be among those taken.
func (c *Config) Check(at conf.Place, taken map[string]bool) {
	at.At("name").Name(c.Name, taken)
	at.At("methods").Require(len(c.Methods) > 0, "list the methods that it takes, like [card]")
	methods := map[string]bool{}
	for i, method := range c.Methods {
		at.At("methods", i).Name(method, methods)
		at.At("methods", i).Require(method != MethodBalance, "%s is the user's wallet, which needs no channel", MethodBalance)
	}
	at.At("currencies").Require(len(c.Currencies) > 0, "list the currencies that it takes, like [USD, EUR]")
	for i, currency := range c.Currencies {
		c.Currencies[i] = strings.ToUpper(currency)
		at.At("currencies", i).Require(money.IsCurrency(c.Currencies[i]), "write an ISO 4217 code, like USD")
	}
	for currency, fixed := range c.Fee.Fixed {
		at.At("fee", "fixed", currency).Require(money.IsCurrency(currency), "write an ISO 4217 code in capitals, like USD")
		conf.Between(at.At("fee", "fixed", currency), fixed, 0, 1_000_000_000)
	}

	t := &c.Timeouts
	*t = Timeouts{cmp.Or(t.Connect, time.Second), cmp.Or(t.Pay, 8*time.Second), cmp.Or(t.Query, 5*time.Second)}
	conf.Between(at.At("timeouts", "connect"), t.Connect, time.Millisecond, time.Minute)
	conf.Between(at.At("timeouts", "pay"), t.Pay, time.Millisecond, 2*time.Minute)
	conf.Between(at.At("timeouts", "query"), t.Query, time.Millisecond, 2*time.Minute)
}
