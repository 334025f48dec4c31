package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tollgate/internal/clock"
	"tollgate/router"
)

const refreshEvery = time.Second

// StatusOp asks a cell what it owns. The question is the mark that it gave last.
var StatusOp = Op[Mark, Status]{"status", 2 * time.Second}

// A Status is what a cell's database says.
type Status struct {
	Cell       string       `json:"cell"`
	Mark       Mark         `json:"mark"`
	Partitions []*Partition `json:"partitions"` // All but those that it knows nothing of.
}

// A Mark is how far a database has got. It only rises, so whoever has seen a higher one knows that the database
// has gone back in time.
type Mark struct {
	Life     string `json:"life"`     // Each sorts after the one before.
	Progress int64  `json:"progress"` // Within that life.
}

// After reports whether m is the higher.
func (m Mark) After(other Mark) bool {
	return m.Life > other.Life || m.Life == other.Life && m.Progress > other.Progress
}

// Row returns the cell's row for a partition, which is blank if it has given none.
func (s Status) Row(number int) Partition {
	if i, found := slices.BinarySearchFunc(s.Partitions, number, func(p *Partition, n int) int { return p.Number - n }); found {
		return *s.Partitions[i]
	}
	return Partition{Number: number}
}

// Owned returns the partitions that the cell claims.
func (s Status) Owned() []*Partition {
	return slices.DeleteFunc(slices.Clone(s.Partitions), func(p *Partition) bool { return p.Owner != s.Cell })
}

// Watch refreshes until ctx ends, and calls then after each round.
func (c *Cluster) Watch(ctx context.Context, then func()) {
	for range clock.Ticks(ctx, refreshEvery) {
		c.Refresh()
		then()
	}
}

// Refresh asks every cell, and gives each partition to the highest claim. A silent cell's last word stands.
func (c *Cluster) Refresh() []Answer[Status] {
	marks, before := c.Marks(), c.Owners.Claims()
	answers := each(c, func(cell string) (Status, error) { return StatusOp.Ask(c, cell, marks[cell]) })

	c.mu.Lock()
	defer c.mu.Unlock()
	statuses := map[string]Status{}
	for _, answer := range answers {
		if statuses[answer.Cell] = c.statuses[answer.Cell]; answer.Err == nil {
			statuses[answer.Cell], c.marks[answer.Cell] = answer.Out, answer.Out.Mark
		}
	}
	c.statuses = statuses
	for partition, claim := range Claims(slices.Collect(maps.Values(statuses))) {
		// What a referral has taught meanwhile is newer than these answers. And a rival of the same epoch gets no users.
		wrong := before[partition]
		if row := statuses[wrong.Cell].Row(partition); row.Owner == wrong.Cell && row.Epoch == wrong.Epoch {
			wrong = router.Claim{}
		}
		c.Owners.Learn(partition, claim, wrong)
	}
	return answers
}

// Statuses refreshes, and fails unless every cell answers.
func (c *Cluster) Statuses() (statuses []Status, err error) {
	if len(c.Cells()) == 0 {
		return nil, errors.New("the config has no Tollgate cell: its instances are not links")
	}
	for _, answer := range c.Refresh() {
		if statuses = append(statuses, answer.Out); answer.Err != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", answer.Cell, answer.Err))
		}
	}
	return statuses, err
}

// LastStatuses returns what each cell said last, by name. The caller must not change it.
func (c *Cluster) LastStatuses() map[string]Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.statuses
}

// Marks returns the last mark of each cell, to be kept across a restart.
func (c *Cluster) Marks() map[string]Mark {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.marks)
}

// Recall takes the marks that an earlier run had seen.
func (c *Cluster) Recall(marks map[string]Mark) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.marks, marks)
}

// Claims returns the highest claim on each partition that any of these cells knows of.
func Claims(statuses []Status) (claims [router.Home + 1]router.Claim) {
	for _, status := range statuses {
		for _, p := range status.Partitions {
			if p.Number >= 0 && p.Number <= router.Home && p.Epoch > claims[p.Number].Epoch {
				claims[p.Number] = router.Claim{Cell: p.Owner, Epoch: p.Epoch}
			}
		}
	}
	return claims
}
