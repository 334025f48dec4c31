// Package clock holds time as the books keep it and the config writes it, and the ticks of background work.
package clock

import (
	"errors"
	"time"
)

// A Time is Unix milliseconds, the same in memory and in either database. Zero is "never".
// As text it is RFC 3339 in UTC.
type Time int64

// At converts a time.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Add returns the time d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Std converts back.
func (t Time) Std() time.Time { return time.UnixMilli(int64(t)).UTC() }

// The ends of the years 0000 to 9999, which are all that RFC 3339 can write.
const earliest, latest Time = -62_167_219_200_000, 253_402_300_799_999

// AppendText implements encoding.TextAppender. A time beyond those years is written as their end, so that it can be read again.
func (t Time) AppendText(dst []byte) ([]byte, error) {
	t = min(max(t, earliest), latest)
	dst = t.Std().Truncate(time.Second).AppendFormat(dst, time.RFC3339) // This layout has a fast path.
	ms := t.Std().Nanosecond() / int(time.Millisecond)
	return append(dst[:len(dst)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z'), nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Time) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// UnmarshalText reads RFC 3339 in any zone.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		return errors.New("write a time with its zone, like 2027-01-02T15:04:05Z")
	}
	*t = At(parsed)
	return nil
}
