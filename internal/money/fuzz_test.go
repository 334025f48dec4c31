package money

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var plainDecimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)$`)

// exactly reads a plain decimal with math/big, and reports whether it is a whole number of minor units within bounds.
func exactly(text string, decimals int) (int64, bool) {
	if !plainDecimal.MatchString(text) {
		return 0, false
	}
	value, _ := new(big.Rat).SetString(text + "e" + strconv.Itoa(decimals))
	return value.Num().Int64(), value.IsInt() && value.Num().CmpAbs(big.NewInt(MaxAmount)) <= 0
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-12.30", "+.5", "7.", "0.001", "10000000000000.01", "1e2", "-"} {
		f.Add(seed, uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, places uint8) {
		decimals := int(places % 5)
		amount, err := Parse(text, decimals)
		if want, ok := exactly(text, decimals); ok != (err == nil) || ok && amount != want {
			t.Fatalf("got %d, %v; want %d, %v", amount, err, want, ok)
		}
		if again, err := Parse(Format(amount, decimals), decimals); again != amount || err != nil {
			t.Errorf("%d is written as %s", amount, Format(amount, decimals))
		}
	})
}

func FuzzRate(f *testing.F) {
	for _, seed := range []string{"2.9%", "100 %", "0.0001%", "1/2%", "0x10%", "1_0%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var rate Rate
		err := rate.UnmarshalText([]byte(text))
		digits, isPercent := strings.CutSuffix(text, "%")
		want, ok := exactly(strings.TrimSpace(digits), 4)
		if ok = ok && isPercent && want >= 0 && want <= Whole; ok != (err == nil) || ok && int64(rate) != want {
			t.Errorf("got %v, %v; want %d, %v", rate, err, want, ok)
		}
	})
}
