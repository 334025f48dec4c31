package clock

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Window is a span of time in the config. It may recur, as "02:00-02:30", "Sun 23:00-01:00" or
// "Mon-Fri 09:00-18:00", or be one stretch, as "2027-11-11 00:00 to 2027-11-12 00:00". The end is not included.
type Window struct {
	text     string
	days     uint8     // A bit for each weekday on which it begins; none for one stretch.
	from, to time.Time // As the wall clock reads, whatever the zone.
}

var (
	weekdays  = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	recurring = regexp.MustCompile(`^(?:([a-z]{3})(?:-([a-z]{3}))? +)?(\d\d?:\d\d) ?- ?(\d\d?:\d\d)$`)
	errWindow = errors.New(`write a window like "02:00-02:30", "Mon-Fri 09:00-18:00" or "2027-11-11 00:00 to 2027-11-12 00:00"`)
)

// UnmarshalText reads a window.
func (w *Window) UnmarshalText(text []byte) error {
	*w = Window{text: string(text)}
	layout := "2006-01-02 15:04"
	from, to, _ := strings.Cut(w.text, " to ")
	if match := recurring.FindStringSubmatch(strings.ToLower(w.text)); match != nil {
		layout, from, to = "15:04", match[3], strings.Replace(match[4], "24:00", "00:00", 1)
		if w.days = dayBits(match[1], match[2]); w.days == 0 {
			return errWindow
		}
	}
	var badFrom, badTo error
	w.from, badFrom = time.Parse(layout, from)
	if w.to, badTo = time.Parse(layout, to); w.days != 0 && !w.to.After(w.from) {
		w.to = w.to.AddDate(0, 0, 1)
	}
	if badFrom != nil || badTo != nil || !w.to.After(w.from) {
		return errWindow
	}
	return nil
}

func dayBits(first, last string) (bits uint8) {
	if first == "" {
		first, last = "sun", "sat"
	} else if last == "" {
		last = first
	}
	day, end := slices.Index(weekdays, first), slices.Index(weekdays, last)
	if day < 0 || end < 0 {
		return 0
	}
	for ; day != end; day = (day + 1) % 7 {
		bits |= 1 << day
	}
	return bits | 1<<end
}

func (w Window) String() string { return w.text }

// Contains reports whether a time is in the window, by the clocks of a zone.
func (w Window) Contains(t time.Time, zone Zone) bool {
	_, offset := t.In(zone.Location()).Zone()
	wall := t.UTC().Add(time.Duration(offset) * time.Second)
	if w.days == 0 {
		return !wall.Before(w.from) && wall.Before(w.to)
	}
	const day = 24 * time.Hour
	sinceMidnight := w.from.Sub(w.from.Truncate(day))
	began := wall.Add(-sinceMidnight).Truncate(day).Add(sinceMidnight)
	return w.days&(1<<began.Weekday()) != 0 && wall.Sub(began) < w.to.Sub(w.from)
}

// Within reports whether a time is in any of the windows.
func Within(windows []Window, t time.Time, zone Zone) bool {
	return slices.ContainsFunc(windows, func(w Window) bool { return w.Contains(t, zone) })
}
