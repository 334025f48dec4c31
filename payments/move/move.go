// Package move takes partitions from one cell to another while they are served, and settles rival claims.
//
// The target does the work (steps.go) and sees it through failures (pull.go), and the source answers it (source.go).
// The source's handover is the one commit point. Every step checks the move's id under the partition's lock, so safety
// rests on no clock: silence only says when to stop waiting for a peer. Whatever a crash leaves is taken up or undone
// from the rows alone (tend.go).
package move

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/store"
	"tollgate/router"
)

const (
	beatEvery = time.Second
	// longestFence bounds how long a partition's writes wait for a target that is slow or has died.
	longestFence = 2 * time.Second
	// stalledAfter is the silence after which any instance of the target takes up a move.
	stalledAfter = 3 * time.Second
	// abandonedAfter is the silence after which the source calls a move off, and so stops logging for it.
	abandonedAfter = time.Minute
)

// Reached is called as each step of a move ends. Tests replace it, to crash there.
var Reached = func(string) {}

// A Mover is one instance's part in moves.
type Mover struct {
	books *store.Store
	cells *cluster.Cluster
	log   *slog.Logger
	clock func() time.Time

	core   *payments.Core
	attest store.Attest

	running context.Context // Ends when the instance stops.
	stop    context.CancelFunc

	moving  atomic.Bool // Some partition was, at the last look.
	pulling sync.Map    // The ids of the moves that this instance is working on.

	tending   sync.Mutex
	sightings [router.Home + 1]sighting

	looking sync.Mutex
	mark    cluster.Mark // The database's, when this instance last looked.
}

// New returns a mover. Its background work begins with Run.
func New(books *store.Store, cells *cluster.Cluster, core *payments.Core, attest store.Attest, log *slog.Logger, now func() time.Time) *Mover {
	m := &Mover{books: books, cells: cells, core: core, attest: attest, log: log, clock: now}
	m.running, m.stop = context.WithCancel(context.Background())
	return m
}

// Stop leaves the moves under way to another instance or the next start, since they would hold up a shutdown.
func (m *Mover) Stop() { m.stop() }

func (m *Mover) now() clock.Time { return clock.At(m.clock()) }

// Endpoints returns what other cells and operators may ask of this one.
func (m *Mover) Endpoints() []cluster.Endpoint {
	status := func(err error) (cluster.Status, error) {
		if err != nil {
			return cluster.Status{}, err
		}
		return m.books.Status(cluster.Mark{})
	}
	return []cluster.Endpoint{
		cluster.StatusOp.Endpoint(m.books.Status),
		cluster.ClaimOp.Endpoint(func(partitions []int) (cluster.Status, error) { return status(m.books.Claim(partitions)) }),
		cluster.ConfirmOp.Endpoint(func(operator string) (cluster.Status, error) { return status(m.confirm(operator)) }),
		cluster.PullOp.Endpoint(func(step cluster.Step) (cluster.None, error) { return cluster.None{}, m.pull(step) }),
		beginOp.Endpoint(m.begin), beatOp.Endpoint(m.hear), pageOp.Endpoint(m.page), checksumsOp.Endpoint(m.checksums),
		changesOp.Endpoint(m.changes), handOverOp.Endpoint(m.handOver), callOffOp.Endpoint(m.callOff), m.core.HalvesEndpoint(),
	}
}

// A ticket names one move and its partitions.
type ticket struct {
	Move       string `json:"move"`
	Partitions []int  `json:"partitions"`
}

// at reports whether a partition is at one of these stages of the ticket's move.
func (t ticket) at(p *store.Partition, stages ...cluster.Stage) bool {
	return p.Move != nil && p.Move.ID == t.Move && slices.Contains(stages, p.Stage)
}

// expect is at as an error, which also refuses books that are in doubt.
func (t ticket) expect(p *store.Partition, stages ...cluster.Stage) error {
	if !t.at(p, stages...) || p.Doubt != "" {
		return problem.InvalidState.New("the move of partition %d has been called off", p.Number)
	}
	return nil
}

// beat marks a sign of life in a partition's row. Its move is then a copy, which may be changed further.
func beat(p *store.Partition) {
	move := *p.Move
	move.Beat++
	p.Move = &move
}
