package limiter

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

// A rate that is accepted is a limit, has the count that was written, and is the same when written again.
func FuzzRate(f *testing.F) {
	for _, seed := range []string{"100/s", "600 / m, burst 5", "999999999/h burst 1 shared", "0/s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var r, again Rate
		if r.UnmarshalText([]byte(text)) != nil {
			return
		}
		speed := float64(r.perSecond())
		if speed <= 0 || math.IsInf(speed, 0) || r.Burst < 1 || !strings.HasPrefix(strings.ReplaceAll(text, " ", ""), fmt.Sprint(r.Count, "/")) ||
			r.Shared != strings.Contains(text, "shared") || again.UnmarshalText([]byte(r.String())) != nil || again != r {
			t.Errorf("got %v, and then %v", r, again)
		}
	})
}
