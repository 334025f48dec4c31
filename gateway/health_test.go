package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/testkit"
	"tollgate/router"
)

// checkHealth runs enough checks for an instance to be taken out, and then a round.
func (r *rig) checkHealth() {
	for range 3 {
		r.CheckInstances()
	}
	r.Round()
}

func TestChecksTakeAnInstanceOutAndBringItBack(t *testing.T) {
	onEach(t, []string{"http", "https"}, func(t *testing.T, scheme string) {
		r := newRig(t)
		sick, well := r.service(scheme), r.service(scheme)
		r.cells = cell("cell-0", "health_path: /healthz", sick, well)
		r.run(oneRoute)
		weight := fmt.Sprintf(`tollgate_upstream_weight{cell="cell-0",upstream=%q,canary="false"}`, sick.url())
		sick.answerWith(503)
		r.checkHealth()
		equal(t, "the check", sick.take()[0].target, "/healthz")
		for range 6 {
			r.expect(t, "200", call{})
		}
		equal(t, "weight", r.metric(weight), "0")
		equal(t, "logged", strings.Contains(r.logged(), `msg="an instance is down"`) && strings.Contains(r.logged(), "/healthz answered 503"), true)
		equal(t, "counted", r.metric(fmt.Sprintf(`tollgate_upstream_changes_total{cell="cell-0",upstream=%q,to="down"}`, sick.url())), "1")

		sick.answerWith(200)
		r.checkHealth()
		equal(t, "weight on return", r.metric(weight)[:3] < "0.2" && r.metric(weight) != "0", true)
		for range 20 {
			r.Round()
		}
		equal(t, "weight after the ramp", r.metric(weight), "1")
	})
}

func TestReadyWhileAnyCellServes(t *testing.T) {
	onEach(t, []string{"http", "https"}, func(t *testing.T, scheme string) {
		r := newRig(t)
		a, b := r.service(scheme), r.service(scheme)
		r.cells = cell("a", "", a) + cell("b", "", b)
		r.run(oneRoute)
		for i, step := range []func(){a.stop, b.stop, a.start} {
			step()
			r.checkHealth()
			equal(t, fmt.Sprint("ready after step ", i), r.Ready() == nil, i != 1)
		}
	})
}

func TestErrorsAloneNeverEjectEverything(t *testing.T) {
	r := newRig(t)
	a, b := r.service("http"), r.service("http")
	a.answerWith(500)
	b.answerWith(500)
	r.cells = cell("cell-0", "", a, b)
	r.run(oneRoute + touchyBreaker)
	for range 10 {
		r.expect(t, "500", call{})
	}

	r, lone := start(t, "http", oneRoute+touchyBreaker)
	for i := range 10 {
		r.advance(200 * time.Millisecond)
		lone.answerWith([]int{200, 500}[i%2])
		r.send(r.sign(call{}))
	}
	equal(t, "calls that reached a lone instance that serves some", len(lone.take()), 10)
}

func (r *rig) rollOut(cell string, plan router.Plan) *router.Trial {
	check(r.t, plan.Check())
	for _, c := range r.Table().Cells {
		if c.Name == cell {
			r.SetRollouts(map[string]router.Rollout{cell: plan.Start(c.CellConfig, clock.At(r.now()))})
			return c.Trial()
		}
	}
	return nil
}

func TestCanaryCellServesOnlyStatelessCellsUsers(t *testing.T) {
	r := newRig(t)
	stateless, stateful, canary := r.service("http"), r.service("http"), r.service("http")
	cells := cell("a", "stateless: true", stateless) + cell("b", "", stateful) + "{name: next, stateless: true, canaries: [%q]}"
	r.cells = fmt.Sprintf(cells, canary.url())
	r.run(oneRoute)
	counts := func() [3]int {
		for i := range 20 {
			r.expect(t, "200", call{user: fmt.Sprint("user-", i)})
		}
		return [3]int{len(stateless.take()), len(stateful.take()), len(canary.take())}
	}
	before := counts()
	equal(t, "with no rollout", before[0] > 0 && before[1] > 0 && before[2] == 0, true)
	r.rollOut("next", router.Plan{Steps: []int{100}})
	r.reload(oneRoute)
	equal(t, "at 100%, after a reload", counts(), [3]int{0, before[1], before[0]})

	canary = r.service("http")
	r.cells = fmt.Sprintf(cells, canary.url())
	r.reload(oneRoute)
	equal(t, "with the next canary", counts(), before)
}

func TestDeadCanaryFailsNobodyAndIsRolledBack(t *testing.T) {
	onEach(t, []string{"http", "link"}, func(t *testing.T, scheme string) {
		r := newRig(t)
		stable, canary := r.service(scheme), r.service(scheme)
		canary.stop()
		r.cells = cell("cell-0", fmt.Sprintf("canaries: [%q]", canary.url()), stable)
		r.run(oneRoute)
		trial := r.rollOut("cell-0", router.Plan{Steps: []int{0, 100}, Users: []string{"alice"}})
		for range 20 {
			r.expect(t, "200", call{})
			r.expect(t, "200", call{user: "bob"})
		}
		next, _ := trial.Next(trial.Since)
		equal(t, "reason", next.Reason, "20 of the canary's 20 calls failed, and 0 of the stable 20")
	})
}

func TestSheddingFollowsPriority(t *testing.T) {
	r := newRig(t)
	s := r.service("link")
	r.cells = cell("cell-0", "overload: {max_concurrency: 1, max_delay: 1m}", s)
	r.run("routes: [{path: /v1/, timeout: 1m}, {path: /extra, non_core: true}, {path: /report, priority: bulk}]")
	r.expect(t, "200", call{target: "/extra"})
	r.SetCoreOnly(true)
	r.expect(t, "503 overloaded", call{target: "/extra"})
	r.SetCoreOnly(false)
	s.take()

	held := make(chan struct{})
	s.handle(func(http.ResponseWriter, *http.Request) { <-held })
	var callers sync.WaitGroup
	lines := []string{"POST /v1/first", "GET /v1/holds/events", "GET /v1/payments?order_no=1", "PUT /v1/holds/cancel", "POST /v1/payments", "POST /v1/holds/h/confirm"}
	for i, line := range lines {
		method, target, _ := strings.Cut(line, " ")
		callers.Go(func() { r.expect(t, "200", call{method: method, target: target}) })
		testkit.Eventually(t, "the call arrives", func() bool { return r.metric(`tollgate_cell_load{cell="cell-0"}`) == fmt.Sprint(i+1) })
	}
	for _, c := range []call{{method: "GET", target: "/v1/payments"}, {method: "GET", target: "/v1/payments/p/refunds"}, {target: "/report"}, {target: "/extra"}} {
		equal(t, "Retry-After", r.expect(t, "503 overloaded", c).header.Get("Retry-After"), "1")
	}
	equal(t, "throttled", r.metric(`tollgate_shed_total{cell="cell-0",priority="bulk",reason="throttled"}`), "3")
	r.Round()
	equal(t, "logged", strings.Contains(r.logged(), "over 95% of its capacity"), true)
	close(held)
	callers.Wait()
	var order []string
	for _, got := range s.take() {
		order = append(order, got.target)
	}
	equal(t, "order", strings.Join(order, " "), "/v1/first /v1/holds/h/confirm /v1/holds/cancel /v1/payments /v1/holds/events /v1/payments?order_no=1")
}
