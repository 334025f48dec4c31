// Package cluster is one process's view of the Tollgate cells: who owns what, and commands to one cell, to a
// partition's owner, or to all.
package cluster

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/router"
)

const (
	connectTimeout = time.Second
	commandTimeout = 30 * time.Second
)

// A Cluster keeps a connection to each instance that it has called.
type Cluster struct {
	Owners router.Owners

	members atomic.Pointer[members]

	mu       sync.Mutex
	statuses map[string]Status // The last that each cell gave.
	marks    map[string]Mark
}

// members is the cells of one config.
type members struct {
	cells   []router.CellConfig
	clients map[string][]*link.Client
}

// New returns a cluster of these cells. If they are not Tollgate's, it is empty.
func New(cells []router.CellConfig, secrets link.Secrets) *Cluster {
	c := &Cluster{statuses: map[string]Status{}, marks: map[string]Mark{}}
	c.Apply(cells, secrets)
	return c
}

// Apply replaces the cells. Calls under way end on their old connections.
func (c *Cluster) Apply(cells []router.CellConfig, secrets link.Secrets) {
	next := &members{clients: map[string][]*link.Client{}}
	if router.UsesLink(cells) {
		next.cells = cells
	}
	for _, cell := range next.cells {
		for _, instance := range cell.Instances {
			next.clients[cell.Name] = append(next.clients[cell.Name], link.NewClient(cell.Peer(instance, secrets, connectTimeout), 1))
		}
	}
	if old := c.members.Swap(next); old != nil {
		for _, clients := range old.clients {
			for _, client := range clients {
				client.Close()
			}
		}
	}
}

// Close ends the connections.
func (c *Cluster) Close() { c.Apply(nil, link.Secrets{}) }

// Cells returns the cells, in the config's order.
func (c *Cluster) Cells() []router.CellConfig { return c.members.Load().cells }

// Has reports whether a cell is in the config.
func (c *Cluster) Has(cell string) bool { return c.members.Load().clients[cell] != nil }

// Owner returns a partition's owner as far as is known, or else the cell that the ring proposes.
func (c *Cluster) Owner(partition int) string {
	m := c.members.Load()
	if owner := c.Owners.Of(partition); m.clients[owner] != nil || len(m.cells) == 0 {
		return owner
	}
	return m.cells[router.Rank(m.cells, partition)[0]].Name
}

// Command sends a command to each of a cell's instances in turn, until one may have acted on it.
func (c *Cluster) Command(cell string, request link.Request, timeout time.Duration) (link.Reply, error) {
	m := c.members.Load()
	clients := m.clients[cell]
	if clients == nil {
		return link.Reply{}, problem.NotFound.New("the config has no Tollgate cell named %.64q", cell)
	}
	var refusal link.Reply
	var err error
	for _, client := range clients {
		call := link.Call{Request: request}
		switch err = client.Command(&call, time.Now().Add(timeout)); {
		case err == nil && call.Reply.Status == problem.Unavailable.Status: // It may be the only one to have lost its database.
			refusal = call.Reply
		case err == nil:
			return call.Reply, nil
		case !errors.Is(err, link.ErrNotSent):
			return link.Reply{}, fmt.Errorf("%w: %w", problem.OutcomeUnknown.New("the cell %s did not answer, and may have acted", cell), err)
		}
	}
	if refusal.Status != 0 {
		return refusal, nil
	}
	if c.members.Load() != m { // A reload has closed those connections.
		return c.Command(cell, request, timeout)
	}
	return link.Reply{}, fmt.Errorf("%w: %w", problem.Unavailable.New("the cell %s cannot be reached; is it running?", cell), err)
}

// ToOwner sends a command to a partition's owner, following it if it has moved.
func (c *Cluster) ToOwner(partition int, request link.Request) (link.Reply, error) {
	for began := time.Now(); ; {
		cell := c.Owner(partition)
		reply, err := c.Command(cell, request, commandTimeout)
		referral := router.ReadReferral(&reply)
		if referral == nil {
			return reply, err
		}
		if partition = referral.Partition; !c.Owners.Follow(referral, cell, began) || !referral.Moving && c.Owner(partition) == cell {
			return link.Reply{}, router.ErrNoOwner
		}
	}
}

// ToAny sends a command that every cell answers alike, to the first that can be reached.
func (c *Cluster) ToAny(request link.Request) (reply link.Reply, err error) {
	err = problem.NotFound.New("the config has no Tollgate cell")
	for _, cell := range c.Cells() {
		if reply, err = c.Command(cell.Name, request, commandTimeout); !errors.Is(err, problem.Unavailable) {
			break
		}
	}
	return reply, err
}
