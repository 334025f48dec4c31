package bench

import (
	"encoding/xml"
	"fmt"
	"testing"
)

func TestAChartScalesEachBarToItsTarget(t *testing.T) {
	var results Results
	results.atLeast("a <b>", 3, 2)
	results.report("no target", 7)
	results.atLeast("short", 5, 10)
	var drawn struct {
		Texts []string `xml:"text"`
		Bars  []struct {
			Width int `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(results.Chart()), &drawn); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(drawn), "{[a <b> 3 (at least 2) short 5 (at least 10: missed) target] [{900} {210} {70}]}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
