package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tollgate/internal/problem"
	"tollgate/router"
)

// A Step is some partitions to be moved from one cell to another.
type Step struct {
	From       string `json:"from"`
	To         string `json:"to"`
	Partitions []int  `json:"partitions"`
}

// PullOp has a cell fetch a step's partitions. It answers when all have moved, or one has failed.
var PullOp = Op[Step, None]{"pull", 24 * time.Hour}

// maxStep is how many partitions are copied together. Each step reads the source's tables through three times.
const maxStep = 64

// giveUpAfter is how long a rebalance goes on trying with no headway. It outlasts a source's wait for a silent target.
var giveUpAfter = 90 * time.Second

// Plan returns the steps from the owners in the statuses to those that the ring proposes for the cells.
// Changing one cell moves only partitions to or from it, in proportion to its weight.
func Plan(cells []router.CellConfig, statuses []Status, only []int) (steps []Step) {
	for partition, claim := range Claims(statuses) {
		to := cells[router.Rank(cells, partition)[0]].Name
		if claim.Cell == to || claim.Cell == "" || only != nil && !slices.Contains(only, partition) {
			continue
		}
		i := slices.IndexFunc(steps, func(s Step) bool { return s.From == claim.Cell && s.To == to && len(s.Partitions) < maxStep })
		if i < 0 {
			i, steps = len(steps), append(steps, Step{From: claim.Cell, To: to})
		}
		steps[i].Partitions = append(steps[i].Partitions, partition)
	}
	return steps
}

// Progress is how a rebalance stands.
type Progress struct {
	ToMove  int
	Stages  map[Stage]int // Partitions in each, over all cells.
	Setback error         // What it is waiting out, if anything.
}

// Rebalance carries out the plan, and waits until the sources have cleaned up. It keeps no state: stopped at any
// point, it leaves the cells to finish or undo the step under way, and running it again goes on from there.
func (c *Cluster) Rebalance(ctx context.Context, only []int, report func(Progress)) error {
	var pulling chan error
	var setback error
	var lastHeard int64
	failed := false // The last step was given up, so a copy under way may be as vain.
	for advanced, last := time.Now(), ""; ; {
		statuses, err := c.Statuses()
		if err == nil {
			steps, progress := Plan(c.Cells(), statuses, only), Progress{Stages: stages(statuses), Setback: setback}
			for _, step := range steps {
				progress.ToMove += len(step.Partitions)
			}
			if err := RefuseDoubts(statuses); err != nil {
				return err
			}
			if report(progress); pulling == nil && len(progress.Stages) == 0 && len(steps) == 0 {
				return nil
			} else if pulling == nil && len(progress.Stages) == 0 {
				pulling = make(chan error, 1)
				go func(result chan<- error) {
					_, err := PullOp.Ask(c, steps[0].To, steps[0])
					result <- err
				}(pulling)
			}
			// The cells end a copy or a clean-up by themselves, even one of an earlier run. A handover may need an operator.
			heard := beats(statuses)
			working := heard != lastHeard || progress.Stages[Litter] > 0
			if now := fmt.Sprint(progress.ToMove); now != last || working && !failed {
				advanced, last, lastHeard = time.Now(), now, heard
			}
		} else if setback = err; last == "" {
			return err
		} else {
			report(Progress{Setback: err})
		}
		if pulling == nil && time.Since(advanced) > giveUpAfter {
			return errors.Join(fmt.Errorf("no partition has moved for %v; nothing is lost, so mend the cause and run this again", giveUpAfter), setback)
		}
		select {
		case <-ctx.Done():
			return errors.New("stopped; the cells will finish the step under way, and running this again does the rest")
		case setback = <-pulling:
			pulling, failed = nil, errors.Is(setback, problem.InvalidState)
			time.Sleep(100 * time.Millisecond)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// beats changes for as long as some target is at work on a copy.
func beats(statuses []Status) (sum int64) {
	for _, status := range statuses {
		for _, p := range status.Partitions {
			if p.Stage == Arriving {
				sum += p.Move.Beat
			}
		}
	}
	return sum
}

func stages(statuses []Status) map[Stage]int {
	counts := map[Stage]int{}
	for _, status := range statuses {
		for _, p := range status.Partitions {
			if p.Stage != Settled {
				counts[p.Stage]++
			}
		}
	}
	return counts
}

// RefuseDoubts says why no plan for these cells could be carried out, or returns nil.
func RefuseDoubts(statuses []Status) error {
	for _, status := range statuses {
		if slices.ContainsFunc(status.Partitions, func(p *Partition) bool { return p.Doubt != "" || p.Stage == Superseded }) {
			return fmt.Errorf("the books of %s are in doubt; see tollgate cells status, and settle that first", status.Cell)
		}
	}
	for partition, claim := range Claims(statuses) {
		if !slices.ContainsFunc(statuses, func(s Status) bool { return s.Cell == claim.Cell }) {
			return fmt.Errorf("partition %d belongs to no cell in this config; list every cell that has partitions, with weight: 0 to empty it", partition)
		}
	}
	return nil
}
