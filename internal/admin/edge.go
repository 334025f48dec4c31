package admin

import (
	"net/http"

	"tollgate/internal/controls"
	"tollgate/limiter"
	"tollgate/router"
)

// edgeCalls are those that only a gateway can answer.
var edgeCalls = map[Call]answer{
	{http.MethodGet, "/explain", RoleViewer}:                     (*Server).explainRoute,
	{http.MethodGet, "/load", RoleViewer}:                        (*Server).showLoad,
	{http.MethodPost, "/non-core/off", RoleOperator}:             (*Server).turnNonCoreOff,
	{http.MethodPost, "/non-core/on", RoleOperator}:              (*Server).turnNonCoreOn,
	{http.MethodGet, "/rollouts", RoleViewer}:                    (*Server).listRollouts,
	{http.MethodPost, "/rollouts/{cell}/start", RoleOperator}:    (*Server).startRollout,
	{http.MethodPost, "/rollouts/{cell}/advance", RoleOperator}:  (*Server).advanceRollout,
	{http.MethodPost, "/rollouts/{cell}/rollback", RoleOperator}: (*Server).rollBack,
}

const nonCoreKey = "non-core-off"

// CoreOnly reports whether an operator has turned off the non-core routes.
func CoreOnly(d controls.Document) bool { return d[nonCoreKey] != nil }

func (s *Server) turnNonCoreOff(r *http.Request, operator Operator) (any, error) {
	request, err := decodeReason(r)
	if err != nil {
		return nil, err
	}
	return request, s.control(r, operator, nonCoreKey, request)
}

func (s *Server) turnNonCoreOn(r *http.Request, operator Operator) (any, error) {
	return struct{}{}, s.control(r, operator, nonCoreKey, nil)
}

// A LoadView is the cells and the callers as one gateway sees them.
type LoadView struct {
	Cells        []CellLoad    `json:"cells"`
	NonCoreOff   bool          `json:"non_core_off"` // By an operator.
	HotMerchants []limiter.Hot `json:"hot_merchants"`
	HotUsers     []limiter.Hot `json:"hot_users"`
}

// A CellLoad is how busy a cell is, and how its instances are.
type CellLoad struct {
	Name string `json:"name"`
	limiter.Pressure
	Instances  []InstanceHealth `json:"instances"`
	Partitions []int            `json:"partitions"` // Those whose calls the gateway sends to it.
}

// An InstanceHealth is how one instance is.
type InstanceHealth struct {
	Address   string           `json:"address"`
	Canary    bool             `json:"canary,omitzero"`
	Weight    float64          `json:"weight"`
	Condition router.Condition `json:"condition"`
	Reason    string           `json:"reason,omitempty"`
}

func (s *Server) showLoad(*http.Request, Operator) (any, error) { return s.load(), nil }

func (s *Server) load() LoadView {
	view, table := LoadView{NonCoreOff: CoreOnly(s.process.Controls.Now())}, s.process.Gateway.Table()
	view.HotMerchants, view.HotUsers = s.process.Gateway.Hottest()
	partitions := map[*router.Cell][]int{}
	for partition := range router.Partitions {
		cell := table.Serving(partition, s.process.Cells.Owners.Of(partition))
		partitions[cell] = append(partitions[cell], partition)
	}
	for _, cell := range table.Cells {
		load := CellLoad{Name: cell.Name, Pressure: cell.Limit.Pressure(), Partitions: partitions[cell]}
		for _, i := range table.Instances {
			if condition, reason := i.Condition(); i.Cell == cell {
				load.Instances = append(load.Instances, InstanceHealth{i.Endpoint.String(), i.Canary, i.Weight(), condition, reason})
			}
		}
		view.Cells = append(view.Cells, load)
	}
	return view
}
