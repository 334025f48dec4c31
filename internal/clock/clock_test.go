package clock

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTextIsRFC3339WithMilliseconds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := Time(rapid.Int64Range(0, 1<<47).Draw(t, "ms"))
		if text, _ := at.MarshalText(); string(text) != at.Std().Format("2006-01-02T15:04:05.000Z") {
			t.Fatalf("%v became %s", at.Std(), text)
		}
		var read Time
		zoned := at.Std().In(time.FixedZone("", 8*3600)).Format(time.RFC3339Nano)
		if err := read.UnmarshalText([]byte(zoned)); err != nil || read.Add(time.Second) != at+1000 {
			t.Fatalf("%s was read as %v, %v", zoned, read.Std(), err)
		}
	})
}
