package clock

import (
	"cmp"
	"errors"
	"time"
	_ "time/tzdata" // A static binary may run where there is none.
)

// A Zone is a time zone in the config. The zero Zone is UTC.
type Zone struct{ location *time.Location }

// MustZone returns a zone that is known to exist.
func MustZone(name string) (z Zone) {
	if err := z.UnmarshalText([]byte(name)); err != nil {
		panic("BUG: there is no time zone " + name)
	}
	return z
}

// UnmarshalText reads an IANA name.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	if z.location, err = time.LoadLocation(string(text)); err != nil || z.location == time.Local {
		return errors.New("write a time zone like UTC, Asia/Shanghai or Europe/Paris")
	}
	return nil
}

// Location returns the zone as package time has it.
func (z Zone) Location() *time.Location { return cmp.Or(z.location, time.UTC) }

func (z Zone) String() string { return z.Location().String() }

// Day returns the date of a time there, like 2027-01-02.
func (z Zone) Day(t Time) string { return t.Std().In(z.Location()).Format(time.DateOnly) }
