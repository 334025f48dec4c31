package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/alecthomas/kong"

	"tollgate/bench"
	"tollgate/internal/cluster"
	"tollgate/router"
)

type moveFlags struct {
	Only []int `placeholder:"PARTITION" help:"Move only these, if the plan has them."`
}

// cellsCommand reaches the cells over the link, so it needs the config and no gateway.
type cellsCommand struct {
	deployment
	output

	Status    struct{}  `cmd:"" help:"Show what each running cell owns. Exits 1 if anything needs an operator."`
	Init      struct{}  `cmd:"" help:"Give each running cell its partitions, once."`
	Plan      moveFlags `cmd:"" help:"Show what rebalance would move."`
	Rebalance moveFlags `cmd:"" help:"Move partitions, while they are served, until the cells own what their weights say."`
	Confirm   struct {
		Cell string `arg:"" help:"The cell."`
	} `cmd:"" help:"Declare that a restored or disputed cell's books are the true ones, so that it serves them."`
}

func (c *cellsCommand) Run(ctx context.Context, parsed *kong.Context) error {
	config, err := c.load()
	if err != nil {
		return err
	}
	cells := config.Cluster()
	defer cells.Close()

	switch parsed.Selected().Name {
	case "init":
		err = cells.Init()
	case "plan":
		statuses, err := cells.Statuses()
		if err == nil {
			err = cluster.RefuseDoubts(statuses)
		}
		if err != nil {
			return err
		}
		return c.print(plan(cluster.Plan(cells.Cells(), statuses, c.Plan.Only)))
	case "rebalance":
		err = cells.Rebalance(ctx, c.Rebalance.Only, showProgress())
	case "confirm":
		account, _ := user.Current() // With none, the journal says only how it was done.
		_, err = cluster.ConfirmOp.Ask(cells, c.Confirm.Cell, "cli:"+cmp.Or(account, new(user.User)).Username)
	default:
		if len(cells.Cells()) == 0 {
			_, err = cells.Statuses()
		}
	}
	if err != nil {
		return err
	}
	summaries := cluster.Summarise(cells.Refresh())
	if err := c.print(summaries); err != nil || summaries.Trouble() == nil {
		return err
	}
	trouble := strings.Join(summaries.Trouble(), "\n")
	if parsed.Selected().Name == "status" {
		return errors.New(trouble)
	}
	_, err = fmt.Fprintln(os.Stderr, trouble)
	return err
}

type benchCellsCommand struct{ comparison }

func (c *benchCellsCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) { return (&bench.Cells{Options: options}).Run(ctx) })
}

type plan []cluster.Step

func (p plan) String() string {
	var text strings.Builder
	moved := 0
	for _, step := range p {
		moved += len(step.Partitions)
		fmt.Fprintf(&text, "%s → %s: %d partitions %v\n", step.From, step.To, len(step.Partitions), step.Partitions)
	}
	fmt.Fprintf(&text, "%d of %d partitions would move.\n", moved, router.Home+1)
	return text.String()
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
			line += "; will try again after: " + p.Setback.Error()
		}
		if line != last {
			fmt.Fprintln(os.Stderr, line)
		}
		last = line
	}
}
