package channels

import (
	"cmp"
	"math"

	"tollgate/internal/money"
)

// Units says how a channel counts each currency. One that is not listed is counted in ISO 4217's minor units.
type Units map[string]Unit

// A Unit is how a channel counts one currency.
type Unit struct {
	Decimals int   `yaml:"decimals"` // It counts in whole units with this many decimals. Required.
	Step     int64 `yaml:"step"`     // That count must be a multiple of this. By default `1`.
}

// ToChannel converts minor units to the channel's. It reports false if that would mean rounding.
func (u Units) ToChannel(amount int64, currency string) (int64, bool) {
	unit, listed := u[currency]
	if !listed {
		return amount, true
	}
	converted, exact := shift(amount, unit.Decimals-money.Decimals(currency))
	return converted, exact && converted%cmp.Or(unit.Step, 1) == 0
}

// FromChannel converts back.
func (u Units) FromChannel(amount int64, currency string) (int64, bool) {
	unit, listed := u[currency]
	if !listed {
		return amount, true
	}
	return shift(amount, money.Decimals(currency)-unit.Decimals)
}

func shift(amount int64, places int) (shifted int64, exact bool) {
	factor := int64(math.Pow10(max(places, -places)))
	if places < 0 {
		return amount / factor, amount%factor == 0
	}
	return amount * factor, amount*factor/factor == amount
}
