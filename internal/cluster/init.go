package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/router"
)

// The commands that every cell answers with its Status.
const (
	StatusPath = "/status"
	ClaimPath  = "/claim"
)

// A Status is what a cell's database says that it owns.
type Status struct {
	Cell       string `json:"cell"`
	Partitions []int  `json:"partitions"`
	Records    int64  `json:"records"` // In its journal.
}

// A Claim gives a cell its first partitions.
type Claim struct {
	Partitions []int `json:"partitions"`
}

// Statuses asks every cell, in the config's order. It fails if any does not answer.
func (c *Cluster) Statuses() (statuses []Status, err error) {
	for _, cell := range c.Cells {
		status, err := c.ask(cell.Name, http.MethodGet, StatusPath, nil)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func (c *Cluster) ask(cell, method, path string, body []byte) (status Status, err error) {
	reply, err := c.Command(cell, link.Request{Method: []byte(method), Target: []byte(path), Body: body})
	if err != nil {
		return status, err
	}
	if reply.Status != http.StatusOK {
		refusal := new(problem.Problem)
		return status, errors.Join(json.Unmarshal(reply.Body, refusal), refusal)
	}
	return status, json.Unmarshal(reply.Body, &status)
}

// Init gives every partition its first owner, by the config's ring, and can finish a run that was cut short.
// Once any cell has books it gives out nothing: a cell that is new or wiped would show users empty accounts.
func (c *Cluster) Init() ([]Status, error) {
	statuses, err := c.Statuses()
	if err != nil {
		return nil, err
	}
	plan := map[string][]int{}
	for partition := 0; partition <= router.Home; partition++ {
		owner := c.Owner(partition)
		plan[owner] = append(plan[owner], partition)
	}
	inUse := slices.ContainsFunc(statuses, func(s Status) bool { return s.Records > 0 })
	for _, status := range statuses {
		if !slices.Equal(status.Partitions, plan[status.Cell]) && (inUse || len(status.Partitions) > 0) {
			return nil, fmt.Errorf("the cells have been given their partitions already, and %s owns %d where this config expects %d: "+
				"put back the cells' names and weights, or restore its database", status.Cell, len(status.Partitions), len(plan[status.Cell]))
		}
	}
	for i, status := range statuses {
		if len(status.Partitions) < len(plan[status.Cell]) {
			body, _ := json.Marshal(Claim{plan[status.Cell]}) // Numbers always marshal.
			if statuses[i], err = c.ask(status.Cell, http.MethodPost, ClaimPath, body); err != nil {
				return nil, err
			}
		}
	}
	return statuses, nil
}
