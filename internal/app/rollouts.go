package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tollgate/internal/admin"
	"tollgate/internal/clock"
	"tollgate/internal/controls"
	"tollgate/payments/verify"
	"tollgate/router"
)

const judgeEvery = 250 * time.Millisecond

// errOvertaken means that a rollout is no longer what was judged.
var errOvertaken = errors.New("the rollout has moved on")

// steerGateway has the gateway follow the controls, check its instances and judge its canaries.
func (p *process) steerGateway() {
	p.board.Watch(func(d controls.Document) {
		p.gateway.SetCoreOnly(admin.CoreOnly(d))
		p.gateway.SetRollouts(admin.Rollouts(d))
	})
	p.background(p.gateway.Watch)
	p.background(func(ctx context.Context) {
		for range clock.Ticks(ctx, judgeEvery) {
			p.judgeCanaries()
		}
	})
}

// judgeCanaries acts on what this gateway has seen. Every gateway does, and the first to change a step wins.
func (p *process) judgeCanaries() {
	trials, now := map[string]*router.Trial{}, clock.At(Now())
	for _, cell := range p.gateway.Table().Cells {
		trials[cell.Name] = cell.Trial()
	}
	for cell, judged := range admin.Rollouts(p.board.Now()) {
		trial, by := trials[cell], controls.Change{Operator: "(gateway)"}
		next, changed := judged.CallRoll(trial != nil, now)
		if trial != nil && trial.Started == judged.Started && trial.Stage == judged.Stage && trial.Percent == judged.Percent {
			if verdict, reached := trial.Next(now); reached {
				next, changed = verdict, true
			}
			if _, halt := trial.InForce(); halt != nil && halt.Operator != "" {
				by.Operator, by.RequestID, by.IP = halt.Operator, halt.RequestID, halt.IP
			}
		}
		if _, busy := p.recording.Load(cell); !changed || busy {
			continue
		}
		p.recording.Store(cell, true)
		go func() { // The controls may hang, and judging must not.
			defer p.recording.Delete(cell)
			p.record(cell, by, judged, next)
		}()
	}
}

func (p *process) record(cell string, by controls.Change, judged, next router.Rollout) {
	_, err := admin.ChangeRollout(p.board, by, cell, func(now router.Rollout) (router.Rollout, error) {
		if !now.Is(judged) {
			return now, errOvertaken
		}
		return next, nil
	})
	switch {
	case errors.Is(err, errOvertaken):
	case err != nil:
		p.log.Warn("cannot record a rollout's change yet; a rollback holds at this gateway meanwhile", "cell", cell, "stage", next.Stage, "error", err)
		time.Sleep(time.Second)
	case next.Stage == "":
		p.log.Info("a promoted rollout has ended, since no gateway lists its canaries", "cell", cell)
		return
	case next.Stage == router.Promoted && judged.Stage == router.Promoted: // A roll call decides nothing.
		return
	case next.Stage == router.RolledBack:
		p.log.Error("a canary has been rolled back", "cell", cell, "reason", next.Reason)
	default:
		p.log.Info("a canary has passed a step", "cell", cell, "stage", next.Stage, "percent", next.Percent)
	}
	if err == nil {
		p.metrics.GetOrCreateCounter(fmt.Sprintf("tollgate_rollout_decisions_total{cell=%q,to=%q}", cell, next.Stage)).Inc()
	}
}

// RollBackUnsound rolls back the rollouts, running or promoted, of the cells whose books are at fault, and returns their names.
// A fault that lies between cells could be any canary's.
func (c *Config) RollBackUnsound(verdict *Verdict) (names []string, err error) {
	cells := c.Cluster()
	defer cells.Close()
	board := controls.NewBoard(nil, func(controls.Document) error { return nil }, controls.AtHome(cells))
	for _, cell := range c.Cells {
		faulty := slices.ContainsFunc(verdict.Cells, func(r *verify.Report) bool { return r.Cell == cell.Name && r.FaultCount > 0 })
		if len(cell.Canaries) == 0 || !faulty && len(verdict.Faults) == 0 {
			continue
		}
		cells.Refresh()
		_, failure := admin.ChangeRollout(board, controls.Change{Operator: "(verify)"}, cell.Name, func(now router.Rollout) (router.Rollout, error) {
			if now.Stage != router.Running && (now.Stage != router.Promoted || !now.IsFor(&cell.CellConfig)) {
				return now, errOvertaken
			}
			return now.Withdrawn("tollgate verify found faults in the books", clock.At(Now())), nil
		})
		if failure == nil {
			names = append(names, cell.Name)
		} else if !errors.Is(failure, errOvertaken) {
			err = errors.Join(err, fmt.Errorf("cannot roll back any rollout of %s, so stop its canaries: %w", cell.Name, failure))
		}
	}
	return names, err
}
