package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/docs"
	"tollgate/internal/series"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

const deploy = "../../deploy"

func readText(path string) string { return string(must(os.ReadFile(path))) }

// submatches returns the first group of each match.
func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		testkit.Missing(t, "promtool", "apt-get install --no-install-recommends prometheus")
	}
	cmd := command(t.Context(), deploy, "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	type dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	for _, panel := range parse[dashboard](t, readText(deploy+"/grafana.json")).Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	return queries
}

func TestDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	write(t, path, rules)
	promtool(t, "", "check", "rules", path)
}

func TestEachAlertFiresOnlyWhenItShould(t *testing.T) {
	t.Parallel()
	alerts, cases := readText(deploy+"/alerts.yml"), readText(deploy+"/alerts_test.yml")
	for _, alert := range submatches(`- alert: (\w+)`, alerts) {
		contains(t, cases, `{alertname="`+alert+`"}`)
	}
	healthy, _, _ := strings.Cut(cases, "promql_expr_test")
	contains(t, healthy, submatches(`(tollgate_\w+)`, alerts)...)
	promtool(t, "", "test", "rules", "alerts_test.yml")
}

func TestEachAlertHasItsRunbookEntry(t *testing.T) {
	alerts := readText(deploy + "/alerts.yml")
	names, links := submatches(`- alert: (\w+)`, alerts), submatches(`runbook: (.*)`, alerts)
	entries := submatches(`(?m)^### (.*)`, readText("../../docs/runbook.md"))
	equal(t, "the runbook's entries", fmt.Sprint(slices.Sorted(slices.Values(entries))), fmt.Sprint(slices.Sorted(slices.Values(names))))
	equal(t, "the alerts' links", strings.Join(links, " "), "docs/runbook.md#"+strings.ToLower(strings.Join(names, " docs/runbook.md#")))
}

// edgeConfig has what a gateway in front of Tollgate cells on SQLite lacks: Redis, a canary and a channel of its own.
const edgeConfig = `
gateway: {listen: "%[1]s", routes: [{path: /}, {path: /charges/, channels: [alpha]}]}
admin: {listen: "%[2]s"}
merchants: [{id: shop, keys: [{id: shop, secret: shop-%[5]s, server: true}]}]
redis: {addresses: ["%[3]s"], timeout: 5s}
cells: [{name: east, stateless: true, instances: ["%[4]s"]}, {name: next, stateless: true, canaries: ["%[4]s"]}]
channels: [{name: alpha, methods: [card], currencies: [USD], http: {url: "%[4]s"}}]
drain: {delay: 0s}
`

// startEachRole returns the admin addresses of real processes that have had a little of each kind of traffic.
func startEachRole(t *testing.T) map[string]string {
	at := must(throwaway.Addresses(3))
	service, dir := httptest.NewServer(http.NotFoundHandler()), t.TempDir()
	t.Cleanup(service.Close)
	write(t, dir+"/tollgate.yaml", fmt.Sprintf(edgeConfig, at[0], at[1], testkit.OneRedis(t).Addresses[0], service.URL, stem))
	start(t, dir, `part="admin listener"`, "gateway", "--config", "tollgate.yaml")

	cell := newMember("cell-0", "")
	e := newEstate(t, nil, cell)
	cell.stop()
	e.serve("cell", "--admin-listen", at[2]).await(`part="admin listener"`)
	e.gateway.await(`part="admin listener"`)
	awaitAnswer(t, "200", e.as("alice"), "GET /v1/balances", "", "")

	s, _ := upSite(t)
	for _, s := range []*site{e.site, s} {
		alice := s.as("alice")
		must(alice.Refund(t.Context(), "back", pay(t, alice, order("card", "duplicate_callback"), client.Succeeded).ID, 1))
		get(s.at.Load().Gateway, "/v1/balances")
	}
	return map[string]string{"sidecar": at[1], "cell": at[2], "gateway": e.at.Load().Admin, "up": s.at.Load().Admin}
}

func TestMetricsAreSoundAndHaveAllThatIsAskedOfThem(t *testing.T) {
	t.Parallel()
	queries := append(dashboardQueries(t), readText(deploy+"/alerts.yml"), strings.Join(submatches("(?s)```promql(.*?)```", docs.Monitoring), "\n"))
	selectors := regexp.MustCompile(`\b((?:tollgate|process|go)_\w+)(?:\{([^}]*)\})?`).FindAllStringSubmatch(strings.Join(queries, "\n"), -1)
	roles, pages := startEachRole(t), map[string]string{}
	labels := map[string][]string{} // Of each name that has been seen.
	var missing []string
	defer func() {
		if t.Failed() && missing != nil {
			t.Log("no process has", missing)
		}
	}()
	leisurely(t, "every series that is asked for is there", func() bool {
		for role, address := range roles {
			pages[role] = get(address, "/metrics")
			for _, sample := range regexp.MustCompile(`(?m)^(\w+)(\{.*\})? `).FindAllStringSubmatch(pages[role], -1) {
				labels[sample[1]] = submatches(`(\w+)="[^"]*"`, sample[2])
			}
		}
		missing = nil
		for _, selector := range selectors {
			if _, exists := labels[selector[1]]; !exists && (runtime.GOOS == "linux" || !strings.HasPrefix(selector[1], "process_")) {
				missing = append(missing, selector[1])
			}
		}
		return missing == nil
	})

	for _, selector := range selectors {
		for _, label := range submatches(`(\w+)[=!]~?=?"`, selector[2]) {
			if label != "job" && !slices.Contains(labels[selector[1]], label) {
				t.Errorf("%s: it has no label %s", selector[0], label)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if strings.HasSuffix(name, "_bucket") || strings.HasSuffix(name, "_sum") {
			continue
		}
		family := strings.TrimSuffix(name, "_count")
		rows := submatches("(?m)^\\| `"+family+"` \\|([^|]*)\\|", docs.Monitoring)
		if len(rows) != 1 || series.Documented()[family] == "" || !slices.Equal(submatches(`(\w+)`, rows[0]), labels[name]) {
			t.Errorf("docs/monitoring.md needs one row for %s, with the labels %v", family, labels[name])
		}
	}
	for role, page := range pages {
		t.Run(role, func(t *testing.T) {
			promtool(t, page, "check", "metrics")
			samples := slices.Sorted(slices.Values(submatches(`(?m)^(\w.*) \S+$`, page)))
			equal(t, "samples that differ in name or labels", len(slices.Compact(slices.Clone(samples))), len(samples))
		})
	}
}
