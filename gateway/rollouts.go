package gateway

import (
	"sync"

	"tollgate/router"
)

// rollouts are kept for the next table, which may be the first to list their canaries.
type rollouts struct {
	mu     sync.Mutex
	byCell map[string]router.Rollout
}

// SetRollouts puts the controls' rollouts in force, by the name of their cell.
func (g *Gateway) SetRollouts(byCell map[string]router.Rollout) {
	g.rollouts.mu.Lock()
	defer g.rollouts.mu.Unlock()
	g.rollouts.byCell = byCell
	g.Table().SetRollouts(byCell)
}

// adopt puts a snapshot in force, with the rollouts.
func (g *Gateway) adopt(s *snapshot) {
	g.rollouts.mu.Lock()
	defer g.rollouts.mu.Unlock()
	s.table.SetRollouts(g.rollouts.byCell)
	g.snapshot.Store(s)
}
