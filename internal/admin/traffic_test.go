package admin

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
)

func TestASampleIsTheDifferenceOfTwoReadings(t *testing.T) {
	start := time.Now()
	read := func(seconds, n int, process string) reading {
		metrics := fmt.Sprintf(`tollgate_requests_total{route="/a",status="2xx"} %d
tollgate_requests_total{route="/b",status="2xx"} %[1]d
tollgate_requests_total{route="/b",status="5xx"} %d
tollgate_shadow_requests_total{status="2xx"} %[1]d
tollgate_request_duration_seconds_bucket{route="/a",le="0.01"} %[1]d
tollgate_request_duration_seconds_bucket{route="/a",le="0.02"} %[3]d
tollgate_request_duration_seconds_bucket{route="/a",le="+Inf"} %[4]d
`, 40*n, 20*n, 60*n, 100*n)
		standing := []channels.Standing{{Name: "bank", Charges: channels.Charges{Process: process, Sent: uint64(8 * n), Taken: uint64(6 * n)}}}
		return newReading(start.Add(time.Duration(seconds)*time.Second), metrics, []ChannelsView{{Channels: standing}, {Channels: standing}})
	}
	at := clock.At(start.Add(2 * time.Second))
	for name, c := range map[string]struct {
		next reading
		want Sample
	}{
		"busy":      {read(2, 6, "a"), Sample{at, 50, 0, 10, 15, 20, map[string]ChannelTraffic{"bank": {4, 3}}}},
		"quiet":     {read(2, 5, "a"), Sample{At: at, Channels: map[string]ChannelTraffic{"bank": {}}}},
		"restarted": {read(2, 1, "b"), Sample{At: at, Channels: map[string]ChannelTraffic{}}},
	} {
		if got := c.next.since(read(0, 5, "a")); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
