package admin

import (
	"net/http"
	"slices"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
)

// A ConfigStatus is the config that one process has in force.
type ConfigStatus struct {
	Parts   []string   `json:"parts"` // What the process is: the gateway, and cells by name.
	Process string     `json:"process"`
	Path    string     `json:"path"`
	Digest  string     `json:"sha256"`
	Since   clock.Time `json:"since,omitzero"`
	Stale   bool       `json:"stale"` // The file has changed, and was refused.
	// The last reload that was refused, though a later one may have worked.
	Refusal   string     `json:"refusal,omitempty"`
	RefusedAt clock.Time `json:"refused_at,omitzero"`
	Error     string     `json:"error,omitempty"` // Set if a cell did not answer.
}

// ConfigOp asks an instance of a cell for its own.
var ConfigOp = cluster.Op[cluster.None, ConfigStatus]{Name: "config", Timeout: 2 * time.Second}

func (s *Server) showConfig(*http.Request, Operator) (any, error) {
	return List[ConfigStatus]{Data: s.configs()}, nil
}

// configs returns this process's, then that of one instance of each cell.
func (s *Server) configs() []ConfigStatus {
	all := []ConfigStatus{s.process.Config()}
	if s.process.Gateway != nil {
		all[0].Parts = []string{"gateway"}
	}
	for _, answer := range ConfigOp.AskAll(s.process.Cells, cluster.None{}) {
		status := answer.Out
		if answer.Err != nil {
			status.Error = answer.Err.Error()
		}
		i := slices.IndexFunc(all, func(other ConfigStatus) bool { return other.Process == status.Process && answer.Err == nil })
		if i < 0 {
			i, all = len(all), append(all, status)
		}
		all[i].Parts = append(all[i].Parts, answer.Cell)
	}
	return all
}
