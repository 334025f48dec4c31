package match

import (
	"testing"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
)

// A row comes off a pile as it went on, or is refused for a text that is too long.
func FuzzPacked(f *testing.F) {
	f.Add("r1", "ch_1", "", "USD", int64(-1999), int64(30), uint32(7), uint8(1))
	f.Add(string(make([]byte, 255)), string(make([]byte, 256)), "dispute", "", int64(0), int64(0), uint32(0), uint8(2))
	f.Fuzz(func(t *testing.T, reference, channelID, category, currency string, amount, fee int64, line uint32, which uint8) {
		row := statement.Row{
			Line: int(line), Kind: statement.Kind(which % 3), Category: category, Reference: reference, ChannelID: channelID, Status: statement.Status(which / 3 % 3),
			Amount: amount, Currency: currency, Fee: fee, FeeCurrency: currency[len(currency)/2:], Time: clock.Time(amount ^ fee),
		}
		pile, err := appendRow(nil, &row)
		if fits := max(len(reference), len(channelID), len(category), len(currency)) <= 255; fits != (err == nil) {
			t.Fatalf("got %v", err)
		} else if !fits {
			return
		}
		first, rest := cutRow(append(pile, "next"...))
		if got := first.unpack(new(statement.Row)); *got != row || string(rest) != "next" || len(first) > maxPacked || first.failed() != (row.Status == statement.Failed) {
			t.Errorf("got %+v before %q, want %+v", got, rest, row)
		}
		if key := first.key(); (key == "") != (reference == "" || row.Kind == statement.Other) || key != "" && key != string(rune(row.Kind))+reference {
			t.Errorf("the key is %q", key)
		}
	})
}
