package router

import (
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tollgate/breaker"
)

func TestExplainForetellsTheNextCallAndTakesNoTurn(t *testing.T) {
	cells := weighing(1, 1)
	cells[0].Instances = []Endpoint{{"http", "a", "1"}, {"http", "b", "1"}, {"http", "c", "1"}}
	table, owners := NewTable(cells, breaker.Defaults(), nil, slog.New(slog.DiscardHandler)), new(Owners)
	call := Call{User: []byte("ann")}
	partition := Partition(call.User)
	if p := table.Explain(owners, call); p.Epoch != 0 || p.Cell != cells[Rank(cells, partition)[0]].Name || p.Proposed != p.Cell {
		t.Errorf("with no owner known: %+v", p)
	}
	owners.Learn(partition, Claim{"cell-0", 7}, Claim{})
	for range 6 {
		p := table.Explain(owners, call)
		next := slices.Collect(table.Route(partition, "cell-0", call).Candidates())[0]
		if p.Cell != "cell-0" || p.Epoch != 7 || p.Instances[0].Address != next.Endpoint.String() {
			t.Errorf("the call went to %v; Explain gave %+v", next.Endpoint, p)
		}
	}
	table.Instances[0].Unreachable(errors.New("refused"))
	table.Weigh(0)
	if last := table.Explain(owners, call).Instances[2]; last.Condition != Down || last.Reason != "refused" {
		t.Errorf("the instance that is down should come last, and the last is %+v", last)
	}
}

func TestExplainAgreesWithARollout(t *testing.T) {
	owners := new(Owners)
	for partition := range Partitions {
		owners.Learn(partition, Claim{"cell-0", 1}, Claim{})
	}
	table, _ := withCanary(t, Plan{Steps: []int{30, 100}, Users: []string{"0"}, Routes: []string{"/v1/"}})
	rules := map[string]bool{}
	for n := range 60 {
		call := Call{User: []byte(strconv.Itoa(n)), Path: []byte([]string{"/v1/payments", "/v2"}[n%2]), At: noon}
		p, want := table.Explain(owners, call), goesToCanary(table, "cell-0", call)
		if rules[p.Canary] = true; p.Instances[0].Canary != want || strings.HasPrefix(p.Canary, "yes") != want {
			t.Errorf("user %d goes to the canary: %v; Explain gave %+v", n, want, p)
		}
	}
	if len(rules) != 4 {
		t.Errorf("want a user named, one in the share, one outside it, and another route; got %v", rules)
	}
	table, _ = withCanary(t, Plan{By: "requests"})
	if p := table.Explain(owners, Call{User: []byte("ann")}); !p.Instances[0].Canary || !strings.Contains(p.Canary, "5% of requests") {
		t.Errorf("by requests: %+v", p)
	}
}
