package bench

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

// mixAt runs a mix against a server that gives each payment a status, and returns its calls in a fixed order.
func mixAt(t *testing.T, seed uint64, connections int, status string) (calls []string, report Report) {
	var mu sync.Mutex
	l := loadOn(t, func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			OrderNo string `json:"order_no"`
			Amount  int64  `json:"amount"`
		}
		_ = json.UnmarshalRead(r.Body, &body) // A query has none.
		serial := body.OrderNo[strings.LastIndex(body.OrderNo, "-")+1:]
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, strings.Join([]string{r.Method, r.URL.Path, r.Header.Get("X-User"), r.Header.Get("X-Pressure-Mark"), serial, fmt.Sprint(body.Amount)}, " "))
		fmt.Fprintf(w, `{"id":"pay_%s","status":%q}`, serial, status)
	})
	l.Mix, l.Seed, l.Requests, l.Connections, l.Amount, l.Shadow = UsualMix, seed, 2000, connections, 1999, true
	report, err := l.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(calls)
	return calls, report
}

func TestAMixFollowsFromItsSeed(t *testing.T) {
	alone, report := mixAt(t, 7, 1, "succeeded")
	together, _ := mixAt(t, 7, 16, "succeeded")
	other, _ := mixAt(t, 8, 1, "succeeded")
	if !slices.Equal(alone, together) || slices.Equal(alone, other) {
		t.Error("the calls must depend on the seed, and not on the connections")
	}
	if slices.ContainsFunc(alone, func(call string) bool { return !strings.Contains(call, " true ") }) {
		t.Error("a call is not marked")
	}
	for k, name := range kindNames {
		if share := float64(report.Kinds[name].Requests) / 20; math.Abs(share-float64(UsualMix[k])) > 3 {
			t.Errorf("%.1f%% of the calls %s", share, name)
		}
	}
	if _, declined := mixAt(t, 7, 4, "failed"); declined.Kinds["refund"].Requests != 0 || declined.Skipped != report.Kinds["refund"].Requests {
		t.Errorf("declined payments must not be refunded:\n%s", declined)
	}
}

func TestARampOffersTheAreaUnderIt(t *testing.T) {
	var ramp Ramp
	if err := ramp.UnmarshalText([]byte("2s:100, 1s:100,0s:0,1s:0,0s:200,2s:0")); err != nil {
		t.Fatal(err)
	}
	var perSecond [6]int
	for at := range ramp.times() {
		perSecond[(at+time.Microsecond)/time.Second]++
	}
	if want := [...]int{25, 75, 100, 0, 150, 50}; perSecond != want || ramp.rateAt(5*time.Second) != 100 {
		t.Errorf("got %v, want %v", perSecond, want)
	}
	for _, bad := range []string{"", "10s", "10:5", "-1s:5", "1s:-5", "1s:NaN", "1s:5,"} {
		if ramp.UnmarshalText([]byte(bad)) == nil {
			t.Errorf("the ramp %q was accepted", bad)
		}
	}
	for _, bad := range []string{"", "60/40", "60/35/6", "60/35/5/0", "0/100/0", "10/10/80", "110/-5/-5"} {
		if new(Mix).UnmarshalText([]byte(bad)) == nil {
			t.Errorf("the mix %q was accepted", bad)
		}
	}
}

func TestThePageStandsAloneAndKeepsTextInert(t *testing.T) {
	const markup = `"><script src=x></script>`
	var served atomic.Int64
	l := loadOn(t, func(w http.ResponseWriter, _ *http.Request) {
		if served.Add(1)%10 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "{}")
	})
	l.Requests, l.MaxErrorRate = 1500, 1
	report, err := l.Run(t.Context())
	var seen int64
	for _, second := range report.Timeline {
		seen += second.Succeeded + 1000*second.Failed
	}
	if err != nil || seen != 1350+150_000 {
		t.Fatalf("got %+v, %v", report, err)
	}
	l.KeyID, l.Method, report.Failures[markup] = markup, markup, 1
	var page strings.Builder
	comparison := &Comparison{Targets: [2]string{markup}, Reports: [2]Report{report, report}, Differing: 1, Differences: []Difference{{markup, [2]string{markup}}}}
	if err := l.WriteComparisonPage(&page, comparison); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		"<svg": 4, `<path class="failed"`: 2, "<td>1,500<": 2, "&lt;script": 7, "<script": 0, "href": 0, "url(": 0, "NaN": 0, "ZgotmplZ": 0,
	} {
		if got := strings.Count(page.String(), text); got != want {
			t.Errorf("the page has %q %d times, want %d", text, got, want)
		}
	}
}
