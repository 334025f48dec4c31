package clock_test

import (
	"testing"
	"time"

	"tollgate/internal/clock"
)

func TestDaysMeetWhateverSummerTimeDoes(t *testing.T) {
	for _, name := range []string{"UTC", "Europe/Berlin", "America/Santiago", "America/Havana", "Asia/Beirut"} { // The last three change at midnight.
		zone := clock.MustZone(name)
		for day := "2027-01-01"; day < "2028"; day = clock.AddDays(day, 1) {
			start, _ := zone.DayStart(day)
			if zone.Day(start) != day || zone.Day(start.Add(-time.Millisecond)) != clock.AddDays(day, -1) {
				t.Errorf("%s in %s does not start at %s", day, name, start.Std())
			}
		}
	}
}
