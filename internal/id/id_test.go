package id

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tollgate/internal/clock"
)

func TestIDCarriesItsPartitionAndSortsByTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partition, now := rapid.IntRange(0, 255).Draw(t, "partition"), clock.Time(rapid.Int64Range(0, 1<<47).Draw(t, "now"))
		n, kind, other := rapid.IntRange(0, 9).Draw(t, "attempt"), Payment, Refund
		if n == 0 {
			kind, other = other, kind
		}
		id := kind.New(partition, now)
		if got, ok := kind.Partition(id); !ok || got != partition {
			t.Fatalf("%s is in partition %d, %v", id, got, ok)
		}
		if _, ok := other.Partition(id); ok || id == kind.New(partition, now) {
			t.Fatalf("%s passed as another kind, or was made twice", id)
		}
		if id < kind.First(now) || id >= kind.First(now+1) {
			t.Fatalf("%s sorts outside its millisecond", id)
		}
		if back, attempt, ok := FromReference(Reference(id, n)); !ok || back != id || attempt != n {
			t.Fatalf("the reference of %s gave %s, %d, %v", id, back, attempt, ok)
		}
	})
}

func TestOtherTextIsNoID(t *testing.T) {
	body := strings.Repeat("a", bodyLength)
	for _, text := range []string{"", "pay_", "pay-" + body, "\x00ay_" + body, "pay_" + body + "a", "pay_" + body[1:] + "A", body + "a", body + "/", body[1:] + "!1"} {
		_, isID := Partition([]byte(text))
		if _, _, isReference := FromReference(text); isID || isReference {
			t.Errorf("%q was accepted", text)
		}
	}
}
