package risk

import (
	"bytes"
	"testing"
)

// A stored history is refused, or else can be added to and stored again. One that is cut short is refused.
func FuzzHistory(f *testing.F) {
	var seed History
	seed.Add(&Movement{Amount: 5, Currency: "USD", Prints: Prints{1, 2, 3}}, 1000)
	seed.Add(&Movement{Amount: 7, Currency: "JPY"}, 2000)
	f.Add(seed.Encode())
	f.Fuzz(func(t *testing.T, stored []byte) {
		h, err := Decode(stored)
		if err != nil {
			return
		}
		h.Add(&Movement{Amount: 1, Currency: "USD"}, 3000)
		stored = h.Encode()
		if again, err := Decode(stored); err != nil || !bytes.Equal(again.Encode(), stored) {
			t.Errorf("%+v became %+v, %v", h, again, err)
		}
		if cut, err := Decode(stored[:len(stored)-1]); err == nil {
			t.Errorf("without its last byte, %+v is %+v", h, cut)
		}
	})
}
