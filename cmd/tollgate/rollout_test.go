package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
	"tollgate/router"
)

func TestRolloutOnPostgreSQL(t *testing.T) {
	t.Parallel()
	database, at := testkit.Postgres(t), must(throwaway.Addresses(7))
	s, gateway := fleet(t, at, fmt.Sprintf("  - {name: cell-0, instances: [\"link://%s\"], canaries: [\"link://%s\"], database: %q}\n", at[3], at[4], database))
	ready := func(want string) {
		t.Helper()
		testkit.Eventually(t, "readiness is "+want, func() bool { return strings.HasPrefix(get(at[1], "/readyz"), want) })
	}
	s.serve("cell")
	s.serve("cell", "--listen", at[4])
	ready("no instance") // They run, but own nothing.
	s.initCells(0)
	ready("ready")
	secondConfig := strings.NewReplacer(at[0], at[5], at[1], at[6]).Replace(s.config)
	write(t, s.path("second.yaml"), secondConfig)
	start(t, s.dir, `part="admin listener"`, "gateway", "--config", "second.yaml")
	percentEverywhere := func(want int) {
		t.Helper()
		for _, address := range []string{at[1], at[6]} {
			testkit.Eventually(t, fmt.Sprint("the percentage is ", want), func() bool {
				return strings.Contains(get(address, "/metrics"), fmt.Sprintf("tollgate_canary_percent{cell=\"cell-0\"} %d\n", want))
			})
		}
	}
	rollout := func() admin.RolloutView {
		return parse[client.Page[admin.RolloutView]](t, s.admin(t, "viewer", "GET /rollouts", "").Body).Data[0]
	}

	for _, call := range []string{"/rollouts/cell-0/start", "/rollouts/cell-0/advance", "/rollouts/cell-0/rollback", "/non-core/off", "/non-core/on"} {
		for _, role := range []admin.Role{"viewer", "finance"} {
			equal(t, call, s.admin(t, role, "POST "+call, "{}").Status, http.StatusForbidden)
		}
	}
	contains(t, s.run(1, "admin", "advance", "cell-0"), "no rollout running")
	contains(t, s.run(2, "admin", "start-rollout", "cell-0", "--steps", "50,5"), "rise to 100")
	s.run(0, "admin", "start-rollout", "cell-0", "--steps", "0,30,100", "--user", "alice", "--hold", "1h")
	contains(t, s.run(1, "admin", "start-rollout", "cell-0"), "roll it back first")
	contains(t, s.run(0, "explain", "alice"), "yes: the rollout names this user", at[4], "cell-0 (canary)")
	paid := pay(t, s.as("alice"), order("card", ""), client.Succeeded)
	equal(t, "the canary's payment, at the stable instance", must(s.as("").GetPayment(t.Context(), paid.ID)).Status, client.Succeeded)
	equal(t, "calls", fmt.Sprint(rollout().Canary.Calls, rollout().Stable.Calls), "1 1")
	s.run(0, "admin", "advance", "cell-0", "--from", "0")
	contains(t, s.run(1, "admin", "advance", "cell-0", "--from", "0"), "gone on to 30%")
	gateway.kill()
	gateway = s.serve("gateway")
	gateway.await(`part="admin listener"`)
	percentEverywhere(30)
	contains(t, s.run(0, "admin", "rollback", "cell-0", "--reason", "a hunch"), "rolled_back", "a hunch")
	percentEverywhere(0)

	journalled := regexp.MustCompile(`"origin":"[^"]+","object_id":"rollout/cell-0"`).FindAllString(s.run(0, "audit", "export"), -1)
	equal(t, "the start, the advance and the rollback are journalled with their address", len(journalled) >= 3, true)

	s.run(0, "admin", "non-core-off", "--reason", "a sale")
	contains(t, s.run(0, "admin", "load"), "turned the non-core routes off", at[4])
	s.run(0, "admin", "non-core-on")

	s.run(0, "admin", "start-rollout", "cell-0", "--hold", "1h")
	s.run(0, "verify")
	percentEverywhere(5)
	books := must(sql.Open("pgx", database))
	defer books.Close()
	must(books.ExecContext(t.Context(), "UPDATE accounts SET balance = balance + 1"))
	contains(t, s.run(1, "verify"), "the rollout of cell-0 has been rolled back")
	percentEverywhere(0)
	contains(t, rollout().Reason, "verify")

	promote := func() {
		s.run(0, "admin", "start-rollout", "cell-0", "--steps", "100")
		contains(t, s.run(0, "admin", "advance", "cell-0"), "promoted")
		percentEverywhere(100)
	}
	promote()
	contains(t, s.run(1, "verify"), "the rollout of cell-0 has been rolled back")
	percentEverywhere(0)

	promote()
	write(t, s.path("next.yaml"), strings.Replace(secondConfig, `"], canaries: ["`, `", "`, 1))
	move(t, s.path("next.yaml"), s.path("second.yaml"))
	testkit.Eventually(t, "the first gateway answers the second's roll call", func() bool { return rollout().Listed })
	equal(t, "the stage", rollout().Stage, router.Promoted)
}

const canaryConfig = `
gateway: {listen: "127.0.0.1:0", routes: [{path: /, auth: none}]}
admin: {listen: %q, operators: [{name: ada, role: admin, token: admin-%s}]}
redis: {addresses: [%q], timeout: 5s}
cells: [{name: cell-0, instances: ["http://127.0.0.1:1"], canaries: ["http://127.0.0.1:2"]}]
drain: {delay: 0s}
`

func TestRollbackWithoutTheControlsAndTheEndOfAPromotion(t *testing.T) {
	t.Parallel()
	r, dir, address := testkit.OneRedis(t), t.TempDir(), must(throwaway.Addresses(1))[0]
	config := fmt.Sprintf(canaryConfig, address, stem, r.Addresses[0])
	write(t, dir+"/tollgate.yaml", config)
	gateway := start(t, dir, `part="admin listener"`, "gateway", "--config", "tollgate.yaml")
	operate := func(exitCode int, args ...string) string {
		return execute(t, exitCode, dir, nil, self, append(append([]string{"admin"}, args...), "--config", "tollgate.yaml")...)
	}
	operate(0, "start-rollout", "cell-0", "--steps", "100")
	r.Servers[0].Kill()
	operate(5, "advance", "cell-0")
	contains(t, operate(0, "rollback", "cell-0", "--reason", "a hunch"), "rolled_back", "at this gateway only")
	contains(t, get(address, "/metrics"), "tollgate_canary_percent{cell=\"cell-0\"} 0\n")
	if err := r.Servers[0].Start(); err != nil {
		t.Fatal(err)
	}
	gateway.await("a canary has been rolled back")
	contains(t, must(r.Servers[0].Ask("get", "tollgate:controls")), "rolled_back", "a hunch")

	operate(0, "start-rollout", "cell-0", "--steps", "100")
	contains(t, operate(0, "advance", "cell-0"), "promoted")
	write(t, dir+"/next.yaml", strings.Replace(config, `"], canaries: ["`, `", "`, 1))
	move(t, dir+"/next.yaml", dir+"/tollgate.yaml")
	gateway.await("a promoted rollout has ended")
}
