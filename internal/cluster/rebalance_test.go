package cluster

import (
	"fmt"
	"testing"

	"tollgate/router"
)

func TestANinthCellIsGivenAboutANinth(t *testing.T) {
	var cells []router.CellConfig
	for i := range 9 {
		cells = append(cells, router.CellConfig{Name: fmt.Sprint("cell-", i), Weight: 1})
	}
	var before Status
	for number := range router.Home + 1 {
		before.Partitions = append(before.Partitions, &Partition{Number: number, Owner: cells[router.Rank(cells[:8], number)[0]].Name, Epoch: 1})
	}
	if steps := Plan(cells[:8], []Status{before}, nil); steps != nil {
		t.Errorf("with no change, the plan is %v", steps)
	}
	moved := 0
	for _, step := range Plan(cells, []Status{before}, nil) {
		if moved += len(step.Partitions); step.To != "cell-8" {
			t.Errorf("%v is between two old cells", step)
		}
	}
	if moved < 19 || moved > 38 { // 257 / 9, give or take two standard deviations.
		t.Errorf("%d partitions would move", moved)
	}
}
