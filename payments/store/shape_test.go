package store

import (
	"testing"

	"tollgate/payments/ledger"
)

func TestDamagedLegsAreRefused(t *testing.T) {
	for text, sound := range map[string]bool{
		`{}`: true, `{"merchant:shop":5,"available":-5}`: true,
		``: false, `{"a":5`: false, `a":5}`: false, `{"a":+5}`: false, `{"a":05}`: false, `{"a":5,"a":-5}`: false, `{"a":5,"b":x}`: false,
	} {
		var legs []ledger.Leg
		if err := decodeLegs(&legs, text); (err == nil) != sound {
			t.Errorf("%s gave %v, %v", text, legs, err)
		}
	}
}
