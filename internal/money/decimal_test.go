package money

import (
	"errors"
	"testing"

	"pgregory.net/rapid"
)

func TestParse(t *testing.T) {
	for _, row := range []struct {
		text     string
		decimals int
		want     int64
		err      error
	}{
		{"12.3", 2, 1230, nil}, {"-0.01000", 2, -1, nil}, {"+7", 3, 7000, nil}, {"500.0", 0, 500, nil}, {".5", 2, 50, nil},
		{"0.005", 2, 0, ErrInexact}, {"1.5", 0, 0, ErrInexact}, {"99999999999999999999", 2, 0, ErrTooLarge},
		{"", 2, 0, ErrNotDecimal}, {"-", 2, 0, ErrNotDecimal}, {"1,5", 2, 0, ErrNotDecimal}, {"1.2.3", 2, 0, ErrNotDecimal}, {"4.2E+27", 2, 0, ErrNotDecimal},
	} {
		if got, err := Parse(row.text, row.decimals); got != row.want || !errors.Is(err, row.err) {
			t.Errorf("%q: got %d, %v; want %d, %v", row.text, got, err, row.want, row.err)
		}
	}
}

func TestFormatReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		amount, decimals := rapid.Int64Range(-MaxAmount, MaxAmount).Draw(t, "amount"), rapid.IntRange(0, 4).Draw(t, "decimals")
		if got, err := Parse(Format(amount, decimals), decimals); got != amount || err != nil {
			t.Fatalf("%s reads as %d, %v", Format(amount, decimals), got, err)
		}
	})
}
