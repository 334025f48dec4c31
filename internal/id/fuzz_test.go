package id

import (
	"regexp"
	"strings"
	"testing"

	"tollgate/internal/clock"
)

// Only what has an id's form is taken for an id or a reference, and it gives the partition that its bytes hold.
func FuzzText(f *testing.F) {
	const body = "06czv1k2m3n4p5q6r7s8t9vwx0"
	for _, seed := range []string{"pay_" + body, "cas_" + body, body + "0", body + "9", " REF_" + strings.ToUpper(body) + "\n", body + "a"} {
		f.Add(seed)
	}
	idForm, referenceForm := regexp.MustCompile(`^[a-z]{3}_[`+alphabet+`]{26}$`), regexp.MustCompile(`^[`+alphabet+`]{26}\d$`)
	f.Fuzz(func(t *testing.T, text string) {
		partition, isID := Partition([]byte(text))
		if isID != idForm.MatchString(text) || isID && (partition != int(decode(text)[partitionAt]) || Meant(text) != text) {
			t.Errorf("got partition %d, %v", partition, isID)
		}
		if _, isCase := Case.DerivedIn(text); isCase != (isID && strings.HasPrefix(text, string(Case))) {
			t.Errorf("got %v for a case", isCase)
		}
		named, n, isReference := FromReference(text)
		if isReference != referenceForm.MatchString(text) || isReference && (Reference(named, n) != text || Meant(text) != named) {
			t.Errorf("got %s, %d, %v", named, n, isReference)
		}
		if meant := Meant(text); meant != "" && !idForm.MatchString(meant) {
			t.Errorf("it is taken to mean %q", meant)
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint8(255), uint64(1_800_000_000_000), uint8(8))
	f.Fuzz(func(t *testing.T, partition uint8, milliseconds uint64, attempt uint8) {
		at, n := clock.Time(milliseconds%(1<<48-1)), int(attempt%9+1)
		made := Payment.New(int(partition), at)
		named, nth, _ := FromReference(Reference(made, n))
		if in, isID := Payment.Partition(made); !isID || in != int(partition) || Time(made) != at || named != made || nth != n {
			t.Errorf("%s gave partition %d, time %d, and %s with %d", made, in, Time(made), named, nth)
		}
		if made < Payment.First(at) || made >= Payment.First(at+1) {
			t.Errorf("%s sorts outside its millisecond", made)
		}
	})
}
