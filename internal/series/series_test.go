package series_test

import (
	"io"
	"strings"
	"testing"

	"tollgate/internal/series"
)

func TestAFamilyThatTwoPartsWriteComesOnce(t *testing.T) {
	var page strings.Builder
	series.Write(&page, func(w io.Writer) {
		_, _ = io.WriteString(w, `tollgate_channel_queued{channel="edge"} 1
tollgate_shadow_request_duration_seconds_bucket{route="/",le="+Inf"} 2
tollgate_shadow_request_duration_seconds_count{route="/"} 2
tollgate_brand_new_total 3
tollgate_channel_queued{channel="core"} 4
`)
	})
	help := series.Documented()
	for _, want := range []string{
		help["tollgate_channel_queued"] + "\n# TYPE tollgate_channel_queued gauge\n" +
			"tollgate_channel_queued{channel=\"edge\"} 1\ntollgate_channel_queued{channel=\"core\"} 4\n",
		"Of shadow traffic. " + help["tollgate_request_duration_seconds"] + "\n# TYPE tollgate_shadow_request_duration_seconds histogram\n",
		"# TYPE tollgate_brand_new_total counter\ntollgate_brand_new_total 3\n",
		"\ngo_goroutines ",
	} {
		if strings.Count(page.String(), want) != 1 {
			t.Errorf("want once:\n%s\nin:\n%s", want, &page)
		}
	}
	if strings.Contains(page.String(), "go_cpu_count") {
		t.Error("a series of the runtime's that is not documented has been kept")
	}
}
