package money

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

func TestArithmeticIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.Int64().Draw(t, "a"), rapid.Int64().Draw(t, "b")
		exact := new(big.Int).Add(big.NewInt(a), big.NewInt(b))
		if sum, ok := Add(a, b); ok != exact.IsInt64() || ok && sum != exact.Int64() {
			t.Fatalf("the sum is %d, %v; want %v", sum, ok, exact)
		}
		amount, rate := rapid.Int64Range(1, MaxAmount).Draw(t, "amount"), Rate(rapid.Uint32Range(0, Whole).Draw(t, "rate"))
		exact.Mul(big.NewInt(amount), big.NewInt(int64(rate))).Add(exact, big.NewInt(Whole/2)).Div(exact, big.NewInt(Whole))
		var read Rate
		if err := read.UnmarshalText([]byte(rate.String())); err != nil || read.Of(amount) != exact.Int64() || read != rate {
			t.Fatalf("%v was read as %v, %v, and gave %d; want %v", rate, read, err, read.Of(amount), exact)
		}
	})
}

func TestHalfAUnitRoundsUp(t *testing.T) {
	if below, half := Rate(10_000).Of(149), Rate(10_000).Of(150); below != 1 || half != 2 {
		t.Errorf("1%% of 149 and 150: got %d and %d", below, half)
	}
}

func TestBadRates(t *testing.T) {
	for _, text := range []string{"", "%", "0.029", "-1%", "100.0001%", "0.00001%", "2,9%"} {
		if new(Rate).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestIsCurrency(t *testing.T) {
	for code, want := range map[string]bool{"CNY": true, "JPY": true, "usd": false, "": false, "DEM": false} {
		if IsCurrency(code) != want {
			t.Errorf("%q: want %v", code, want)
		}
	}
}
