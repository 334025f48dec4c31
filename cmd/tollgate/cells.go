package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"tollgate/internal/admin"
	"tollgate/internal/cluster"
	"tollgate/router"
)

type moveFlags struct {
	Only []int `placeholder:"PARTITION" help:"Move only these, if the plan has them."`
}

// cellsCommand reaches the cells over the link, so it needs the config and no gateway.
type cellsCommand struct {
	operating

	Status    cellsStatusCommand `cmd:"" help:"Show what each running cell owns. Exits 1 if anything needs an operator."`
	Init      initCommand        `cmd:"" help:"Give each running cell its partitions, once."`
	Plan      planCommand        `cmd:"" help:"Show what rebalance would move."`
	Rebalance rebalanceCommand   `cmd:"" help:"Move partitions, while they are served, until the cells own what their weights say."`
	Confirm   confirmCommand     `cmd:"" help:"Declare that a restored or disputed cell's books are the true ones, so that it serves them."`
}

func (c *cellsCommand) withCells(use func(*cluster.Cluster) error) error {
	config, err := c.load()
	if err != nil {
		return err
	}
	cells := config.Cluster()
	defer cells.Close()
	return use(cells)
}

// change shows the cells afterwards. What is still wrong with them is no failure of the change.
func (c *cellsCommand) change(act func(*cluster.Cluster) error) error {
	return c.withCells(func(cells *cluster.Cluster) error {
		if err := act(cells); err != nil {
			return err
		}
		summaries := cluster.Summarise(cells.Refresh())
		err := c.print(summaries)
		for _, line := range summaries.Trouble() {
			fmt.Fprintln(os.Stderr, printable(line))
		}
		return err
	})
}

type cellsStatusCommand struct{}

// Run asks a gateway if the operator has a token and no config.
func (*cellsStatusCommand) Run(ctx context.Context, c *cellsCommand) (err error) {
	var page admin.List[cluster.Summary]
	if c.fromEnvironment(adminTokenVariable) {
		err = c.do(ctx, reading("/cells"), &page)
	} else {
		err = c.withCells(func(cells *cluster.Cluster) error {
			page.Data = cluster.Summarise(cells.Refresh())
			return nil
		})
	}
	if err != nil {
		return err
	} else if len(page.Data) == 0 {
		return exitNotFound.errorf("the config has no Tollgate cell; for HTTP cells, see: tollgate admin load")
	}
	summaries := cluster.Summaries(page.Data)
	if err := c.print(summaries); err != nil || summaries.Trouble() == nil {
		return err
	}
	return errors.New(strings.Join(summaries.Trouble(), "\n"))
}

type initCommand struct{}

func (*initCommand) Run(c *cellsCommand) error { return c.change((*cluster.Cluster).Init) }

type planCommand struct{ moveFlags }

func (p *planCommand) Run(c *cellsCommand) error {
	return c.withCells(func(cells *cluster.Cluster) error {
		statuses, err := cells.Statuses()
		if err = cmp.Or(err, cluster.RefuseDoubts(statuses)); err != nil {
			return err
		}
		steps, moved := cluster.Plan(cells.Cells(), statuses, p.Only), 0
		return c.show(steps, func(s *screen) {
			table(s, steps, func(step *cluster.Step) row {
				moved += len(step.Partitions)
				return row{{"from", step.From}, {"to", step.To}, {"count", len(step.Partitions)}, {"partitions", strings.Join(mapped(step.Partitions, strconv.Itoa), ",")}}
			}, "")
			s.sayf("%d of %d partitions would move.", moved, router.Home+1)
		})
	})
}

type rebalanceCommand struct{ moveFlags }

func (r *rebalanceCommand) Run(ctx context.Context, c *cellsCommand) error {
	return c.change(func(cells *cluster.Cluster) error { return cells.Rebalance(ctx, r.Only, showProgress()) })
}

type confirmCommand struct {
	Cell string `arg:"" help:"The cell."`
}

func (f *confirmCommand) Run(c *cellsCommand) error {
	return c.change(func(cells *cluster.Cluster) error {
		account, _ := user.Current() // With none, the journal says only how it was done.
		_, err := cluster.ConfirmOp.Ask(cells, f.Cell, "cli:"+cmp.Or(account, new(user.User)).Username)
		return err
	})
}

// showProgress prints a line whenever there is news.
func showProgress() func(cluster.Progress) {
	var last string
	return func(p cluster.Progress) {
		line := fmt.Sprintf("%d partitions to move, %d being copied, %d being cleared away", p.ToMove, p.Stages[cluster.Arriving], p.Stages[cluster.Left]+p.Stages[cluster.Litter])
		if p.Stages == nil {
			line = "waiting for every cell to answer"
		}
		if p.Setback != nil {
			line += "; will try again after: " + strings.ReplaceAll(p.Setback.Error(), "\n", "; ")
		}
		if line != last {
			fmt.Fprintln(os.Stderr, printable(line))
		}
		last = line
	}
}
