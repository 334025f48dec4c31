// Package money holds amounts, currencies and fees. An amount is an int64 of minor units; there are no floats.
package money

import (
	"errors"
	"math/bits"
	"strconv"
	"strings"

	"github.com/bojanz/currency"
)

// MaxAmount bounds one payment. It is exact in JSON readers that use doubles.
const MaxAmount = 1_000_000_000_000_000

// IsCurrency reports whether code is a current ISO 4217 code, in upper case.
func IsCurrency(code string) bool { return code != "" && currency.IsValid(code) }

// Add returns a+b, and false if the sum does not fit.
func Add(a, b int64) (int64, bool) {
	sum := a + b
	return sum, (sum > a) == (b > 0)
}

// A Rate is a share of an amount, in millionths. It is written as a percentage: "2.9%".
type Rate uint32

// Whole is 100%.
const Whole = 1_000_000

// UnmarshalText reads a percentage exactly.
func (r *Rate) UnmarshalText(text []byte) error {
	digits, isPercent := strings.CutSuffix(string(text), "%")
	share, err := Parse(strings.TrimSpace(digits), 4)
	if !isPercent || err != nil || share < 0 || share > Whole {
		return errors.New("write a percentage from 0% to 100% with at most four decimals, like 2.9%")
	}
	*r = Rate(share)
	return nil
}

func (r Rate) String() string { return strconv.FormatFloat(float64(r)/(Whole/100), 'f', -1, 64) + "%" }

// Of returns this share of a positive amount, rounded half up.
func (r Rate) Of(amount int64) int64 {
	high, low := bits.Mul64(uint64(amount), uint64(r))
	share, rest := bits.Div64(high, low, Whole)
	if rest >= Whole/2 {
		share++
	}
	return int64(share)
}
