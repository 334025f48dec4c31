package limiter

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/time/rate"
)

// A Rate is the size and refill speed of a bucket, written "100/s", "600/m" or "100/s burst 500".
// Without a burst, the bucket holds one period's worth. The zero Rate is no limit.
type Rate struct {
	Count  int
	Per    time.Duration
	Burst  int
	Shared bool // Written "100/s shared": one bucket, in Redis, for all the processes.
}

var (
	ratePattern = regexp.MustCompile(`^([1-9]\d{0,8}) ?/ ?([smh])(?:,? +burst +([1-9]\d{0,8}))?(,? +shared)?$`)
	periods     = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}
)

// UnmarshalText reads a rate.
func (r *Rate) UnmarshalText(text []byte) error {
	match := ratePattern.FindStringSubmatch(string(text))
	if match == nil {
		return errors.New(`write a rate like 100/s, 600/m, 5000/h, "100/s burst 500" or "100/s burst 500 shared"; leave it out for no limit`)
	}
	r.Count, _ = strconv.Atoi(match[1])
	r.Per, r.Burst, r.Shared = periods[match[2]], r.Count, match[4] != ""
	if match[3] != "" {
		r.Burst, _ = strconv.Atoi(match[3])
	}
	return nil
}

func (r Rate) String() string {
	for unit, period := range periods {
		if period == r.Per {
			return fmt.Sprintf("%d/%s burst %d%s", r.Count, unit, r.Burst, map[bool]string{true: " shared"}[r.Shared])
		}
	}
	return "no limit"
}

// Limited reports whether r is a limit at all.
func (r Rate) Limited() bool { return r.Count > 0 }

// among returns one process's equal part of r.
func (r Rate) among(processes int) Rate {
	return Rate{Count: r.Count, Per: r.Per * time.Duration(processes), Burst: max(1, r.Burst/processes), Shared: r.Shared}
}

func (r Rate) perSecond() rate.Limit { return rate.Limit(float64(r.Count) / r.Per.Seconds()) }
