package app

import (
	"net/http"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/router"
)

// peers is what a cell needs to pass a callback on. A reload replaces it.
type peers struct {
	cells    *cluster.Cluster
	channels *channels.Pool
}

// relay hands a callback to the cell that owns its payment or refund, and returns that cell's answer.
// Only its channel's adapter can read which that is, so the gateway sends it to any cell.
// With no answer and no error, the callback is this cell's to take or refuse.
func (c *cell) relay(name string, header http.Header, request *link.Request) (*link.Reply, error) {
	peers := c.peers.Load()
	channel := peers.channels.Named(name)
	if channel == nil || len(peers.cells.Cells) == 1 {
		return nil, nil
	}
	seen, _, unverified := channel.Callback(header, request.Body, clock.At(time.Now()))
	partition := router.Home
	if objectID, _, isOurs := id.FromReference(seen.Reference); isOurs {
		partition, _ = id.Partition([]byte(objectID))
	}
	owner := peers.cells.Owner(partition)
	if unverified == nil && owner != c.config.Name {
		reply, err := peers.cells.Command(owner, link.Request{
			Method: request.Method, Target: request.Target, Headers: request.Headers, Body: request.Body,
			RequestID: request.RequestID, Traceparent: request.Traceparent,
		})
		if err != nil { // Its detail names the cell's addresses, which are not for the channel.
			return nil, errOwnerSilent
		}
		return &reply, nil
	}
	return nil, nil
}

var errOwnerSilent = problem.OutcomeUnknown.New("the cell that owns this payment did not answer; send the callback again")
