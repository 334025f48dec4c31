package clock

import "time"

// DayStart returns the first moment of a date there, like 2027-01-02, and false if it is no date.
func (z Zone) DayStart(day string) (Time, bool) {
	start, err := time.ParseInLocation(time.DateOnly, day, z.Location())
	if err == nil && z.Day(At(start)) < day { // Summer time has skipped midnight.
		_, start = start.ZoneBounds()
	}
	return At(start), err == nil
}

// DayEnd returns the first moment after a date there.
func (z Zone) DayEnd(day string) Time {
	end, _ := z.DayStart(AddDays(day, 1))
	return end
}

// AddDays returns the date so many days after a valid one.
func AddDays(day string, days int) string {
	date, _ := time.Parse(time.DateOnly, day)
	return date.AddDate(0, 0, days).Format(time.DateOnly)
}
