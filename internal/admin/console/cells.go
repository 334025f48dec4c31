package console

import (
	"fmt"
	"net/url"
	"slices"

	"tollgate/internal/admin"
	"tollgate/internal/cluster"
	"tollgate/router"
)

type cellsPage struct {
	Load     Part[admin.LoadView] // A cell's own listener has none, and no rollouts.
	Trouble  []string
	Cells    []cellRow
	Map      [router.Partitions]square
	Moves    []move
	Rollouts []admin.RolloutView // One with no stage has canaries, and has not begun.
}

type cellRow struct {
	Name, Colour string
	Partitions   int
	Books        *cluster.Summary // Nil for an HTTP cell.
	Load         *admin.CellLoad
}

// A square is one partition on the map.
type square struct{ Cell, Colour, State, Mark string }

type move struct {
	Partition       int
	From, To, Stage string
}

// marks say how a state is drawn. Those of a move's leftovers are not.
var marks = map[string]string{
	string(cluster.Leaving): "moving", string(cluster.Fenced): "moving", string(cluster.Restored): "down", string(cluster.Disputed): "down",
}

func loadCells(v *visit) any {
	p := &cellsPage{Load: get[admin.LoadView](v, "/load")}
	summaries := cluster.Summaries(get[admin.List[cluster.Summary]](v, "/cells").Value.Data)
	if len(summaries) > 0 {
		p.Trouble = summaries.Trouble()
	}
	for i := range p.Map {
		p.Map[i] = square{Cell: "no cell", Mark: "down"}
	}
	// The gateway remembers what a silent cell had, and a cell that answers has the last word.
	rollouts := get[admin.List[admin.RolloutView]](v, "/rollouts").Value.Data
	for _, load := range p.Load.Value.Cells {
		row := p.row(load.Name)
		row.Load = &load
		if slices.ContainsFunc(load.Instances, func(i admin.InstanceHealth) bool { return i.Weight > 0 }) {
			p.paint(row, load.Partitions, "", "")
		} else {
			p.paint(row, load.Partitions, "not answering", "down")
		}
		if i := slices.IndexFunc(rollouts, func(r admin.RolloutView) bool { return r.Cell == load.Name }); i >= 0 {
			p.Rollouts = append(p.Rollouts, rollouts[i])
		} else if slices.ContainsFunc(load.Instances, func(i admin.InstanceHealth) bool { return i.Canary }) {
			p.Rollouts = append(p.Rollouts, admin.RolloutView{Cell: load.Name})
		}
	}
	for _, s := range summaries {
		row := p.row(s.Cell)
		row.Books = &s
		p.paint(row, s.Partitions, "", "")
		for state, mark := range marks {
			p.paint(row, s.States[state], state, mark)
		}
	}
	for _, s := range p.Map {
		if i := slices.IndexFunc(p.Cells, func(row cellRow) bool { return row.Name == s.Cell }); i >= 0 {
			p.Cells[i].Partitions++
		}
	}
	p.Moves = movesOf(summaries)
	return p
}

func (p *cellsPage) row(name string) *cellRow {
	i := slices.IndexFunc(p.Cells, func(row cellRow) bool { return row.Name == name })
	if i < 0 {
		i, p.Cells = len(p.Cells), append(p.Cells, cellRow{Name: name, Colour: colour(len(p.Cells))})
	}
	return &p.Cells[i]
}

func (p *cellsPage) paint(row *cellRow, partitions []int, state, mark string) {
	for _, partition := range partitions {
		if partition != router.Home {
			p.Map[partition] = square{row.Name, row.Colour, state, mark}
		}
	}
}

var moveStages = []struct {
	stage    cluster.Stage
	atSource bool
	text     string
}{
	{cluster.Arriving, false, "copying"}, {cluster.Leaving, true, "copying"}, {cluster.Fenced, true, "writes paused"},
	{cluster.Ready, false, "switching"}, {cluster.Left, true, "handed over"},
}

// movesOf puts together what each move's two cells say. The later stage wins.
func movesOf(summaries cluster.Summaries) []move {
	var all [router.Home + 1]move
	for _, step := range moveStages {
		for _, s := range summaries {
			for _, partition := range s.States[string(step.stage)] {
				m := &all[partition]
				if m.Partition, m.Stage = partition, step.text; step.atSource {
					m.From = s.Cell
				} else {
					m.To = s.Cell
				}
			}
		}
	}
	return slices.DeleteFunc(all[:], func(m move) bool { return m.Stage == "" })
}

func changeRollout(v *visit, call string, request any) (string, error) {
	r, err := post[admin.RolloutView](v, pathOf("rollouts", v.field("on"))+"/"+call, request)
	return fmt.Sprintf("The rollout on %s is %s, at %d%%.", r.Cell, words(r.Stage), r.Percent), err
}

var cellActions = map[string]action{
	"start": func(v *visit) (string, error) { return changeRollout(v, "start", router.Plan{}) },
	"advance": func(v *visit) (string, error) {
		return changeRollout(v, "advance?from="+url.QueryEscape(v.field("from")), struct{}{})
	},
	"rollback": func(v *visit) (string, error) {
		return changeRollout(v, "rollback", admin.Reason{Reason: v.field("reason")})
	},
	"non-core-off": func(v *visit) (string, error) {
		return "The non-core routes are off.", v.send("/non-core/off", admin.Reason{Reason: v.field("reason")})
	},
	"non-core-on": func(v *visit) (string, error) {
		return "The non-core routes are on.", v.send("/non-core/on", struct{}{})
	},
}
