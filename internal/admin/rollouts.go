package admin

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/clock"
	"tollgate/internal/controls"
	"tollgate/internal/problem"
	"tollgate/router"
)

const rolloutPrefix = "rollout/"

// Rollouts returns those in the controls, by cell.
func Rollouts(d controls.Document) map[string]router.Rollout {
	return controls.Under[router.Rollout](d, rolloutPrefix)
}

// ChangeRollout replaces a cell's rollout with what change makes of it. A zero rollout is none.
// If another process has changed it meanwhile, change is asked again.
func ChangeRollout(board *controls.Board, by controls.Change, cell string, change func(router.Rollout) (router.Rollout, error)) (next router.Rollout, err error) {
	for range 3 {
		if err = board.Refresh(); err != nil {
			return next, err
		}
		now := board.Now()
		if next, err = change(Rollouts(now)[cell]); err != nil {
			return next, err
		}
		by.Key, by.Guarded, by.Was = rolloutPrefix+cell, true, now[rolloutPrefix+cell]
		if by.Value, err = json.Marshal(next); err != nil {
			return next, err
		} else if next.Stage == "" {
			by.Value = nil
		}
		if err = board.Set(by); !errors.Is(err, problem.InvalidState) {
			break
		}
	}
	return next, err
}

// A RolloutView is a rollout, with the calls of its present step as this gateway has seen them.
type RolloutView struct {
	Cell string `json:"cell"`
	router.Rollout
	Canary Figures `json:"canary"`
	Stable Figures `json:"stable"`
	// Set while a rollback holds at this gateway alone.
	OnlyHere bool `json:"only_here,omitzero"`
}

// Figures sum up a tally. The times are upper bounds.
type Figures struct {
	Calls  int64   `json:"calls"`
	Failed int64   `json:"failed"`
	P50    float64 `json:"p50_ms"`
	P99    float64 `json:"p99_ms"`
}

func figuresOf(t router.Tally) Figures {
	in := func(share float64) float64 { return float64(t.Quantile(share)) / float64(time.Millisecond) }
	return Figures{t.Calls(), t.Failed, in(0.5), in(0.99)}
}

func viewOf(cell *router.Cell, rollout router.Rollout) RolloutView {
	view := RolloutView{Cell: cell.Name, Rollout: rollout}
	if trial := cell.Trial(); trial != nil {
		canary, stable := trial.Tallies()
		view.Canary, view.Stable = figuresOf(canary), figuresOf(stable)
		if inForce, halt := trial.InForce(); halt != nil {
			view.Rollout, view.OnlyHere = inForce, true
			view.Reason += " (at this gateway only, until the controls can be reached; roll back at each other gateway, and restart none meanwhile)"
		}
	}
	view.Baseline = nil
	return view
}

func (s *Server) listRollouts(*http.Request, Operator) (any, error) {
	views, rollouts := []RolloutView{}, Rollouts(s.process.Controls.Now())
	for _, cell := range s.process.Gateway.Table().Cells {
		if rollout, has := rollouts[cell.Name]; has && rollout.IsFor(cell.CellConfig) {
			views = append(views, viewOf(cell, rollout))
		}
	}
	return List[RolloutView]{Data: views}, nil
}

func (s *Server) startRollout(r *http.Request, operator Operator) (any, error) {
	plan, err := decode[router.Plan](r)
	if err == nil {
		err = plan.Check()
	}
	if err != nil {
		return nil, err
	}
	return s.changeRollout(r, operator, func(cell *router.Cell, was router.Rollout, now clock.Time) (router.Rollout, error) {
		if was.Stage == router.Running || was.Stage == router.Promoted {
			return was, problem.InvalidState.New("these canaries have a rollout that is %s; roll it back first", was.Stage)
		}
		return plan.Start(cell.CellConfig, now), nil
	})
}

// advanceRollout may be told the percentage that its caller saw, so that a repeat or a stale page skips no step.
func (s *Server) advanceRollout(r *http.Request, operator Operator) (any, error) {
	from, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("from"), "-1"))
	if err != nil {
		return nil, problem.InvalidRequest.New("from must be the rollout's present percentage, like 25")
	}
	return s.changeRollout(r, operator, func(cell *router.Cell, was router.Rollout, now clock.Time) (router.Rollout, error) {
		trial := cell.Trial()
		if was.Stage != router.Running || trial == nil {
			return was, problem.InvalidState.New("this cell has no rollout running")
		} else if from >= 0 && from != was.Percent {
			return was, problem.InvalidState.New("the rollout has gone on to %d%% meanwhile", was.Percent)
		}
		_, stable := trial.Tallies()
		from = was.Percent
		return was.Advanced(stable, now), nil
	})
}

func (s *Server) rollBack(r *http.Request, operator Operator) (any, error) {
	request, err := decodeReason(r)
	if err != nil {
		return nil, err
	}
	cell, err := s.cellWithCanaries(r)
	if err != nil {
		return nil, err
	}
	trial := cell.Trial()
	if trial != nil { // Before the controls are asked, since the canary may be why they do not answer.
		trial.Halt(router.Halt{Reason: request.Reason, Operator: operator.Name, RequestID: r.Header.Get(headerRequestID), IP: addressOf(r), At: clock.At(time.Now())})
	}
	view, err := s.changeRollout(r, operator, func(_ *router.Cell, was router.Rollout, now clock.Time) (router.Rollout, error) {
		switch was.Stage {
		case "":
			return was, problem.InvalidState.New("this cell has no rollout")
		case router.RolledBack: // The first reason stands.
			return was, nil
		default:
			return was.Withdrawn(request.Reason, now), nil
		}
	})
	if err == nil || trial == nil || trial.Stage == router.RolledBack || errors.Is(err, problem.InvalidState) {
		return view, err
	}
	s.log.Warn("an operator has rolled back a canary, at this gateway only so far", "operator", operator.Name, "cell", cell.Name, "error", err)
	return viewOf(cell, trial.Rollout), nil
}

func (s *Server) cellWithCanaries(r *http.Request) (*router.Cell, error) {
	for _, cell := range s.process.Gateway.Table().Cells {
		if cell.Name == r.PathValue("cell") && len(cell.Canaries) > 0 {
			return cell, nil
		}
	}
	return nil, problem.NotFound.New("the config has no cell of this name with canaries")
}

func (s *Server) changeRollout(r *http.Request, operator Operator, change func(*router.Cell, router.Rollout, clock.Time) (router.Rollout, error)) (any, error) {
	cell, err := s.cellWithCanaries(r)
	if err != nil {
		return nil, err
	}
	next, err := ChangeRollout(s.process.Controls, changeBy(r, operator), cell.Name, func(was router.Rollout) (router.Rollout, error) {
		if !was.IsFor(cell.CellConfig) {
			was = router.Rollout{}
		}
		return change(cell, was, clock.At(time.Now()))
	})
	if err != nil {
		return nil, err
	}
	s.log.Info("an operator has changed a rollout", "operator", operator.Name, "cell", cell.Name, "stage", next.Stage, "percent", next.Percent)
	return viewOf(cell, next), nil
}
