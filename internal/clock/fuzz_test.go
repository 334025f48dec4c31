package clock

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// A window holds a time just if counting minutes on the wall clock says so.
func FuzzWindow(f *testing.F) {
	for _, seed := range []string{"02:00-02:30", "Sun 23:00-01:00", "Fri-Mon 9:00 - 24:00", "2027-01-02 00:00 to 2027-01-04 00:00"} {
		f.Add(seed, uint32(3000))
	}
	zone := MustZone("Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, text string, minutes uint32) {
		var w Window
		if w.UnmarshalText([]byte(text)) != nil {
			return
		}
		at := time.Date(2027, 1, 1, 0, int(minutes%1e6), 30, 0, time.UTC).In(zone.Location())
		var want bool
		if from, to, isStretch := strings.Cut(text, " to "); isStretch {
			wall := time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), 0, 0, time.UTC)
			first, _ := time.Parse("2006-01-02 15:04", from)
			last, _ := time.Parse("2006-01-02 15:04", to)
			want = !wall.Before(first) && wall.Before(last)
		} else {
			const day = 24 * 60
			digits := strings.IndexAny(text, "0123456789")
			var h1, m1, h2, m2 int
			if _, err := fmt.Sscanf(strings.ReplaceAll(text[digits:], " ", ""), "%d:%d-%d:%d", &h1, &m1, &h2, &m2); err != nil || h1 > 23 || h2*60+m2 > day || max(m1, m2) > 59 {
				t.Fatal("it was accepted")
			}
			length, since := (h2*60+m2-h1*60-m1+day-1)%day+1, at.Hour()*60+at.Minute()-h1*60-m1
			began := int(at.Weekday())
			if since < 0 {
				since, began = since+day, began+6
			}
			first, last := 0, 6
			if days := strings.TrimSpace(strings.ToLower(text[:digits])); days != "" {
				first, last = slices.Index(weekdays, days[:3]), slices.Index(weekdays, days[len(days)-3:])
			}
			want = since < length && (began-first+7)%7 <= (last-first+7)%7
		}
		if w.Contains(at, zone) != want {
			t.Errorf("at %v, want %v", at, want)
		}
	})
}

// Whatever time is written can be read again, since cases and commands are kept and sent as JSON.
func FuzzTime(f *testing.F) {
	for _, seed := range []string{"2027-01-02T15:04:05.678+08:00", "1969-12-31T23:59:59.9999Z", "9999-12-31T23:59:59-05:00", "0000-01-01T00:00:00+08:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var at, again Time
		if at.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, _ := at.MarshalText()
		if err, year := again.UnmarshalText(written), at.Std().Year(); err != nil || again != at && year >= 0 && year <= 9999 {
			t.Errorf("it is written as %s, and read as %v, %v", written, again.Std(), err)
		}
	})
}
