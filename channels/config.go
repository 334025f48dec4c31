package channels

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tollgate/breaker"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/money"
	"tollgate/internal/outbound"
	"tollgate/limiter"
)

// MethodBalance is the method that pays from the user's wallet, through no channel.
const MethodBalance = "balance"

// Config is what is true of a channel whatever its protocol. Amounts are minor units, by currency.
type Config struct {
	Name        string           `yaml:"name" conf:"name"` // Keep it for as long as its payments may need a refund. Required.
	Methods     []string         `yaml:"methods"`          // Those that it takes, like `card`. Required.
	Currencies  []string         `yaml:"currencies"`       // Those that it takes, as ISO 4217 codes. Required.
	Merchants   []string         `yaml:"merchants"`        // Those that may use it. By default all.
	MinAmount   map[string]int64 `yaml:"min_amount"`       // The smallest payment, by currency.
	MaxAmount   map[string]int64 `yaml:"max_amount"`       // The largest payment, by currency.
	DailyCap    map[string]int64 `yaml:"daily_cap"`        // The most in a day, by currency. See docs/channels.md#daily-caps.
	Units       Units            `yaml:"units"`            // How it counts each currency. By default as ISO 4217 or its protocol does.
	Fee         Fee              `yaml:"fee"`              // What it keeps of each charge.
	Zone        clock.Zone       `yaml:"time_zone"`        // Of its days and its maintenance. Alipay and WeChat Pay default to Asia/Shanghai.
	Maintenance []clock.Window   `yaml:"maintenance"`      // When it gets no new payments.
	Timeouts    Timeouts         `yaml:"timeouts"`         // See docs/channels.md#failover.
	Limits      Limits           `yaml:"limits"`           // For each process, unless the rate is shared. See docs/channels.md#limits.
	Breaker     breaker.Config   `yaml:"breaker"`          // Unless it is given, `slow_call` is 3/5 of `timeouts.pay.read`. See docs/channels.md#the-breaker.
}

// A Fee is what a channel keeps of each charge.
type Fee struct {
	Rate  money.Rate       `yaml:"rate"`  // Of the amount.
	Fixed map[string]int64 `yaml:"fixed"` // On top of that, by currency.
}

// On returns the fee on an amount.
func (f Fee) On(amount int64, currency string) int64 { return f.Rate.Of(amount) + f.Fixed[currency] }

// Timeouts bounds each operation.
type Timeouts struct {
	Pay    outbound.Timeouts `yaml:"pay"`    // For a charge.
	Refund outbound.Timeouts `yaml:"refund"` // For a refund.
	Query  outbound.Timeouts `yaml:"query"`  // For a query or a close.
}

// Limits is how much may be asked of a channel: by one process, unless its rate is shared.
type Limits struct {
	limiter.GateLimits `yaml:",inline"`

	Wait  time.Duration            `yaml:"wait"`  // In the queue, before a payment spills to the next channel.
	Waits map[string]time.Duration `yaml:"waits"` // In its place, by method.
}

const longestWait = 5 * time.Second

func (l *Limits) waitFor(method string) time.Duration {
	if wait, given := l.Waits[method]; given {
		return wait
	}
	return l.Wait
}

// LongestSend returns how long a pay or refund call can take, its wait in the queue included.
func (c *Config) LongestSend() time.Duration {
	wait := c.Limits.Wait
	for _, own := range c.Limits.Waits {
		wait = max(wait, own)
	}
	return wait + max(c.Timeouts.Pay.Total, c.Timeouts.Refund.Total)
}

// LongestQuery is LongestSend for a query or a close.
func (c *Config) LongestQuery() time.Duration { return c.Limits.Wait + c.Timeouts.Query.Total }

// Check fills in defaults and validates a channel, whose name must not be among those taken.
func (c *Config) Check(at conf.Place, taken map[string]bool, merchants []string) {
	at.At("name").Name(c.Name, taken)
	at.At("methods").Require(len(c.Methods) > 0, "list the methods that it takes, like [card]")
	methods := map[string]bool{}
	for i, method := range c.Methods {
		at.At("methods", i).Name(method, methods)
		at.At("methods", i).Require(method != MethodBalance, "%s is the user's wallet, which needs no channel", MethodBalance)
	}
	at.At("merchants").Among(c.Merchants, merchants)
	c.checkMoney(at)

	send := outbound.Timeouts{Connect: time.Second, Read: 5 * time.Second, Total: 8 * time.Second}
	c.Timeouts.Pay.Check(at.At("timeouts", "pay"), send)
	c.Timeouts.Refund.Check(at.At("timeouts", "refund"), send)
	c.Timeouts.Query.Check(at.At("timeouts", "query"), outbound.Timeouts{Connect: 800 * time.Millisecond, Read: 3 * time.Second, Total: 5 * time.Second})
	c.Limits.check(at.At("limits"), c.Methods)

	usual := breaker.Defaults()
	usual.SlowCall, usual.SlowRatio = c.Timeouts.Pay.Read*3/5, usual.FailureRatio
	c.Breaker.Check(at.At("breaker"), usual)
}

func (c *Config) checkMoney(at conf.Place) {
	at.At("currencies").Require(len(c.Currencies) > 0, "list the currencies that it takes, like [USD, EUR]")
	for i, currency := range c.Currencies {
		c.Currencies[i] = strings.ToUpper(currency)
		at.At("currencies", i).Require(money.IsCurrency(c.Currencies[i]), "write an ISO 4217 code, like USD")
	}
	byCurrency := func(at conf.Place, amounts map[string]int64, least int64) {
		for currency, amount := range amounts {
			at.At(currency).Require(slices.Contains(c.Currencies, currency), "use one of the channel's currencies, in capitals: %v", c.Currencies)
			conf.Between(at.At(currency), amount, least, money.MaxAmount)
		}
	}
	byCurrency(at.At("fee", "fixed"), c.Fee.Fixed, 0)
	byCurrency(at.At("min_amount"), c.MinAmount, 1)
	byCurrency(at.At("max_amount"), c.MaxAmount, 1)
	byCurrency(at.At("daily_cap"), c.DailyCap, 1)
	for currency, most := range c.MaxAmount {
		at.At("max_amount", currency).Require(most >= c.MinAmount[currency], "it is below min_amount")
	}
	for currency, unit := range c.Units {
		at := at.At("units", currency)
		at.Require(money.IsCurrency(currency), "write an ISO 4217 code in capitals, like USD")
		at.Require(!at.Written() || at.At("decimals").Written(), "give the decimals that the channel counts in, like {decimals: 3, step: 10}")
		conf.Between(at.At("decimals"), unit.Decimals, 0, 6)
		conf.Between(at.At("step"), unit.Step, 0, 1_000_000)
	}
}

func (l *Limits) check(at conf.Place, methods []string) {
	l.Concurrency = cmp.Or(l.Concurrency, 2048)
	if !at.At("queue").Written() {
		l.Queue = 1024
	}
	if !at.At("wait").Written() {
		l.Wait = 200 * time.Millisecond
	}
	conf.Between(at.At("concurrency"), l.Concurrency, 1, 4096)
	conf.Between(at.At("queue"), l.Queue, 0, 100_000)
	conf.Between(at.At("wait"), l.Wait, 0, longestWait)
	for method, wait := range l.Waits {
		at.At("waits", method).Require(slices.Contains(methods, method), "use one of the channel's methods: %v", methods)
		conf.Between(at.At("waits", method), wait, 0, longestWait)
	}
}
