package cluster

import (
	"errors"
	"slices"
	"time"

	"tollgate/router"
)

// The operators' commands that change what a cell owns. Each gives the cell's status afterwards.
var (
	// ClaimOp gives a cell its first partitions.
	ClaimOp = Op[[]int, Status]{Name: "claim"}
	// ConfirmOp lifts a cell's doubts. The question is who says so. After a restore it reads every cell's transfers.
	ConfirmOp = Op[string, Status]{"confirm", 24 * time.Hour}
)

// Init gives every partition its first owner, by the config's ring, and can finish a run that was cut short.
// Once any cell has books it gives out nothing: a cell that is new or wiped would show users empty accounts.
func (c *Cluster) Init() error {
	statuses, err := c.Statuses()
	if err != nil {
		return err
	}
	plan, used, owned := map[string][]int{}, false, map[int]bool{}
	for _, status := range statuses {
		for _, p := range status.Partitions {
			used, owned[p.Number] = used || p.Seq > 0 && p.Number != router.Home || p.Epoch > 1, owned[p.Number] || p.Owner == status.Cell || p.Stage == Ready
		}
	}
	for partition := range router.Home + 1 {
		if cell := c.Cells()[router.Rank(c.Cells(), partition)[0]].Name; !owned[partition] {
			plan[cell] = append(plan[cell], partition)
		}
	}
	// A cell that owns some but lacks others of its share was not cut short: the list of cells has changed.
	changed := slices.ContainsFunc(statuses, func(s Status) bool { return plan[s.Cell] != nil && len(s.Owned()) > 0 })
	if len(plan) > 0 && (used || changed) {
		return errors.New("the cells have been given their partitions already, and some are missing now: " +
			"put back the cell that has left the config, or restore the database that has been wiped")
	}
	for cell, partitions := range plan {
		if _, err := ClaimOp.Ask(c, cell, partitions); err != nil {
			return err
		}
	}
	_, err = c.Statuses()
	return err
}
