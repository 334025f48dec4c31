// Package cluster sends commands to cells over the link: to one by name, or to a partition's owner.
package cluster

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/router"
)

const (
	connectTimeout = 2 * time.Second
	commandTimeout = 30 * time.Second
)

// A Cluster is the Tollgate cells of one config. Commands are rare, so each has a connection of its own.
type Cluster struct {
	Cells  []router.CellConfig
	Secret conf.Secret
}

// Owner returns the name of the cell that the config gives a partition.
func (c *Cluster) Owner(partition int) string {
	return c.Cells[router.Rank(c.Cells, partition)[0]].Name
}

// Command sends a command once, to the first of a cell's instances that can be reached.
func (c *Cluster) Command(cell string, request link.Request) (link.Reply, error) {
	i := slices.IndexFunc(c.Cells, func(config router.CellConfig) bool { return config.Name == cell })
	if i < 0 || !router.UsesLink(c.Cells) {
		return link.Reply{}, problem.NotFound.New("the config has no Tollgate cell named %.64q", cell)
	}
	call := link.Call{Request: request}
	var unreachable error
	for _, instance := range c.Cells[i].Instances {
		client := link.NewClient(c.Cells[i].Peer(instance, c.Secret, connectTimeout), 1)
		err := client.Command(&call, time.Now().Add(commandTimeout))
		client.Close()
		if err == nil {
			return call.Reply, nil
		} else if !errors.Is(err, link.ErrNotSent) {
			return link.Reply{}, problem.OutcomeUnknown.New("the cell %s did not answer, and may have acted: %v", cell, err)
		}
		unreachable = fmt.Errorf("%s: %w", instance, err)
	}
	return link.Reply{}, problem.Unavailable.New("the cell %s cannot be reached; is it running? %v", cell, unreachable)
}
