// Package series turns what a process's parts write into one page of metrics that Prometheus finds no fault with.
// The metrics library keeps no help text, and each part writes its own sets, in which a family can come twice.
package series

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/docs"
)

const prefix, shadowPrefix = "tollgate_", "tollgate_shadow_"

// Documented returns each series' help text by its name, from its row in docs/monitoring.md.
var Documented = sync.OnceValue(func() map[string]string {
	help := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `((?:tollgate|go|process)_\\w+)` \\|[^|]*\\| (.+) \\|$").FindAllStringSubmatch(docs.Monitoring, -1) {
		help[row[1]] = strings.ReplaceAll(row[2], "`", "")
	}
	return help
})

func helpOf(name string) string {
	if live, isShadow := strings.CutPrefix(name, shadowPrefix); isShadow && helpOf(prefix+live) != "" {
		return "Of shadow traffic. " + helpOf(prefix+live)
	}
	return Documented()[name]
}

// Write writes the series of own and the package-level ones. Of the runtime's it keeps those that are documented,
// since some of the rest break Prometheus's rules for names.
func Write(w io.Writer, own func(io.Writer)) {
	var raw bytes.Buffer
	own(&raw)
	metrics.WritePrometheus(&raw, true)
	metrics.WriteFDMetrics(&raw)

	type family struct {
		kind  string
		lines []byte
	}
	families := map[string]*family{}
	for line := range bytes.Lines(raw.Bytes()) {
		name, kind := familyOf(string(line[:max(0, bytes.IndexAny(line, "{ "))]))
		if helpOf(name) == "" && !strings.HasPrefix(name, prefix) {
			continue
		}
		if families[name] == nil {
			families[name] = &family{kind: kind}
		}
		families[name].lines = append(families[name].lines, line...)
	}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[4]s", name, helpOf(name), families[name].kind, families[name].lines)
	}
}

// familyOf goes by Prometheus's rules for names, which Tollgate's all follow.
func familyOf(sample string) (name, kind string) {
	for _, part := range []string{"_bucket", "_sum", "_count"} {
		if name, isPart := strings.CutSuffix(sample, part); isPart {
			return name, "histogram"
		}
	}
	if strings.HasSuffix(sample, "_total") {
		return sample, "counter"
	}
	return sample, "gauge"
}
