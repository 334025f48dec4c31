package money

import (
	"errors"
	"strconv"
	"strings"

	"github.com/bojanz/currency"
)

// Decimals returns how many decimal places a currency's minor unit is.
func Decimals(code string) int {
	digits, _ := currency.GetDigits(code)
	return int(digits)
}

// Format writes minor units as a decimal number of major ones, like "-12.30".
func Format(amount int64, decimals int) string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(amount, 10), "-")
	if decimals > 0 {
		digits = strings.Repeat("0", max(0, decimals+1-len(digits))) + digits
		digits = digits[:len(digits)-decimals] + "." + digits[len(digits)-decimals:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// Text writes an amount for people, like "19.99 USD".
func Text(amount int64, code string) string { return Format(amount, Decimals(code)) + " " + code }

// The errors of Parse.
var (
	ErrNotDecimal = errors.New("it is not a plain decimal number")
	ErrInexact    = errors.New("it has more decimals than its currency")
	ErrTooLarge   = errors.New("it is over 10^15 minor units")
)

// Parse reads a decimal number of major units, like "-12.3" or "12.30000", as minor units. It never rounds.
func Parse[T ~string | ~[]byte](text T, decimals int) (amount int64, err error) {
	sign, digits, pointed := int64(1), 0, false
	for i := range len(text) {
		switch c := text[i]; {
		case i == 0 && c == '-':
			sign = -1
		case i == 0 && c == '+':
		case c == '.' && !pointed:
			pointed = true
		case c < '0' || c > '9':
			return 0, ErrNotDecimal
		case pointed && decimals == 0:
			if digits++; c != '0' {
				err = ErrInexact
			}
		default:
			if amount, digits = min(amount*10+int64(c-'0'), MaxAmount+1), digits+1; pointed {
				decimals--
			}
		}
	}
	for range decimals {
		amount = min(amount*10, MaxAmount+1)
	}
	switch {
	case digits == 0:
		return 0, ErrNotDecimal
	case amount > MaxAmount:
		return 0, ErrTooLarge
	case err != nil:
		return 0, err
	default:
		return sign * amount, nil
	}
}
