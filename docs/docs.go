// Package docs holds the pages of the manual that the program reads.
package docs

import _ "embed" // For the page.

// Monitoring has a row for each series, which is also its help text on /metrics.
//
//go:embed monitoring.md
var Monitoring string
