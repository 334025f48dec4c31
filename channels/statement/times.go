package statement

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"tollgate/internal/clock"
)

const dayFirst, monthFirst = "dmy", "mdy"

// times reads one file's times. A file has one order of day and month, which the first date that shows it settles.
type times struct {
	zone  *time.Location
	order string   // Empty until it is known.
	last  spelling // It is tried first.

	countsFrom1904 bool
	days           memo[day]
}

func (r *reading) newTimes(usual clock.Zone) *times {
	t := &times{zone: cmp.Or(r.Zone, usual).Location(), order: r.DateOrder, countsFrom1904: r.countsFrom1904}
	t.days.work = func(date string) (day, error) {
		utc, err := time.Parse(time.DateOnly, date)
		local := time.Date(utc.Year(), utc.Month(), utc.Day(), 0, 0, 0, 0, t.zone)
		_, change := local.ZoneBounds()
		return day{clock.At(utc), clock.At(local), local.Hour() == 0 && (change.IsZero() || change.Sub(local) > 26*time.Hour)}, err
	}
	return t
}

// A day is a date's midnight, in UTC and in the file's zone.
type day struct {
	utc, local clock.Time
	isSteady   bool // The zone's clocks do not change during it.
}

// usual reads the spellings that channels write, 2027-01-02T15:04:05Z and 2027-01-02 15:04:05, parsing each date only once.
func (t *times) usual(text string) (at clock.Time, ok bool) {
	const size = len(time.DateTime)
	isUTC := len(text) == size+1 && text[size] == 'Z'
	if !isUTC && len(text) != size || text[4] != '-' || text[10] != 'T' && text[10] != ' ' || text[13] != ':' || text[16] != ':' {
		return 0, false
	}
	date, err := t.days.get(text[:10])
	hour, minute, second := twoDigits(text[11:]), twoDigits(text[14:]), twoDigits(text[17:])
	if at = date.local; isUTC {
		at = date.utc
	}
	return at + ((hour*60+minute)*60+second)*1000, err == nil && (isUTC || date.isSteady) && hour < 24 && minute < 60 && second < 60
}

// twoDigits returns 100 or more for anything else.
func twoDigits(text string) clock.Time {
	if text[1]-'0' > 9 {
		return 100
	}
	return clock.Time(text[0]-'0')*10 + clock.Time(text[1]-'0')
}

// A spelling is a layout of package time, and the order of day and month that it takes for granted.
type spelling struct{ layout, order string }

var spellings = func() []spelling {
	all := []spelling{{layout: time.RFC3339}, {layout: time.DateTime}, {layout: "20060102150405"}}
	for _, date := range []spelling{
		{"2006-1-2", ""}, {"2006/1/2", ""}, {"2006.1.2", ""}, {"2006年1月2日", ""}, {"20060102", ""}, {"2.1.2006", ""}, {"2.1.06", ""},
		{"2 Jan 2006", ""}, {"2-Jan-2006", ""}, {"2-Jan-06", ""}, {"2 January 2006", ""}, {"Jan 2, 2006", ""}, {"January 2, 2006", ""},
		{"2/1/2006", dayFirst}, {"2/1/06", dayFirst}, {"2-1-2006", dayFirst}, {"1/2/2006", monthFirst}, {"1/2/06", monthFirst}, {"1-2-2006", monthFirst},
	} {
		all = append(all, date)
		for _, hour := range []string{" 15:04:05", "T15:04:05", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
				all = append(all, spelling{date.layout + hour + zone, date.order})
			}
		}
	}
	return all
}()

var (
	timeWords = strings.NewReplacer(" UTC", "Z", " GMT", "Z")
	serialDay = regexp.MustCompile(`^[2-7]\d{4}([.,]\d+)?$`)
	unixTime  = regexp.MustCompile(`^1\d{9}(\d{3})?$`)
)

func (t *times) parse(text string) (clock.Time, error) {
	if at, ok := t.usual(text); ok {
		return at, nil
	}
	at, err := time.ParseInLocation(t.last.layout, text, t.zone)
	if err == nil {
		return clock.At(at), nil
	}
	switch text = timeWords.Replace(strings.ToUpper(norm.NFKC.String(text))); {
	case serialDay.MatchString(text): // A spreadsheet's own count of days.
		days, _ := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		if t.countsFrom1904 {
			days += 4*365 + 2
		}
		const secondsInDay = 24 * 60 * 60
		seconds := int64(days*secondsInDay + 0.5)
		return clock.At(time.Date(1899, 12, 30+int(seconds/secondsInDay), 0, 0, int(seconds%secondsInDay), 0, t.zone)), nil
	case unixTime.MatchString(text):
		milliseconds, err := strconv.ParseInt((text + "000")[:13], 10, 64)
		return clock.Time(milliseconds), err
	default:
		return t.search(text)
	}
}

func (t *times) search(text string) (clock.Time, error) {
	var (
		fits  []spelling
		first time.Time
	)
	for _, s := range spellings {
		at, err := time.ParseInLocation(s.layout, text, t.zone)
		if err != nil || s.order != "" && t.order != "" && s.order != t.order {
			continue
		}
		if fits = append(fits, s); len(fits) == 1 {
			first = at
		}
		if s.order == "" || t.order != "" {
			t.last = s
			return clock.At(at), nil
		}
		if !at.Equal(first) {
			return 0, errors.New("the day could come first or second; in a mapping, write date_order: dmy or date_order: mdy")
		}
	}
	switch {
	case len(fits) == 0 && t.order != "":
		return 0, errors.New("it is not a time in this file's date order, " + t.order)
	case len(fits) == 0:
		return 0, errors.New("it is not a time like 2027-01-02T15:04:05Z or 2027-01-02 15:04:05")
	case fits[0].order == fits[len(fits)-1].order: // A date like 3/3 fits both, and shows nothing.
		t.last, t.order = fits[0], fits[0].order
	}
	return clock.At(first), nil
}
