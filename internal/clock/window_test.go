package clock

import (
	"testing"
	"time"
)

func TestWindows(t *testing.T) {
	shanghai := MustZone("Asia/Shanghai")
	for _, row := range []struct {
		window, at string // 2027-01-03 is a Sunday.
		want       bool
	}{
		{"02:00-02:30", "2027-01-03 02:00", true},
		{"2:00 - 2:30", "2027-01-03 02:30", false},
		{"Sun 23:00-01:00", "2027-01-04 00:59", true},
		{"Sun 23:00-01:00", "2027-01-03 00:59", false},
		{"fri-mon 00:00-24:00", "2027-01-04 23:59", true},
		{"Mon-Fri 09:00-18:00", "2027-01-03 12:00", false},
		{"2027-01-03 12:00 to 2027-01-05 00:00", "2027-01-04 01:00", true},
		{"2027-01-03 12:00 to 2027-01-05 00:00", "2027-01-03 11:59", false},
	} {
		var w Window
		at, _ := time.ParseInLocation("2006-01-02 15:04", row.at, shanghai.Location())
		if err := w.UnmarshalText([]byte(row.window)); err != nil || w.Contains(at.UTC(), shanghai) != row.want {
			t.Errorf("%q at %s: want %t, error %v", row.window, row.at, row.want, err)
		}
	}
	for _, text := range []string{"", "02:00", "Son 02:00-03:00", "25:00-26:00", "2027-01-05 00:00 to 2027-01-03 00:00"} {
		if new(Window).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
