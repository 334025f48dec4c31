package bench

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"tollgate/internal/chart"
)

// Chart draws each result that has a target as a bar, on a scale at which all targets line up. It stands alone as a file.
func (r Results) Chart() string {
	const nameEnds, atTarget, longest, row = 400, 140, 2.4, 18
	judged := slices.DeleteFunc(slices.Clone(r), func(result Result) bool { return result.Target == nil || *result.Target == 0 })
	var bars strings.Builder
	for i, result := range judged {
		y, width := row*(i+2), atTarget*min(max(result.Value / *result.Target, 0), longest)
		colour, verdict := "#2b7bba", ""
		if !result.Met {
			colour, verdict = "#d1495b", ": missed"
		}
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="12" fill="%s"/>`,
			nameEnds-8, y, html.EscapeString(result.Name), nameEnds, y-10, width, colour)
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%s (%s %g%s)</text>`+"\n",
			nameEnds+max(width, atTarget)+6, y, chart.Short(result.Value), result.relation, *result.Target, verdict)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 %[1]d" font-family="sans-serif" font-size="12">
<rect width="900" height="%[1]d" fill="#fff"/>
%[2]s<text x="%[3]d" y="14" text-anchor="middle">target</text><line x1="%[3]d" x2="%[3]d" y1="20" y2="%[1]d" stroke="#000"/>
</svg>
`, row*(len(judged)+2), &bars, nameEnds+atTarget)
}
