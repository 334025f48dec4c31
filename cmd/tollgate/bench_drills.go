package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"tollgate/bench"
	"tollgate/bench/drills"
	"tollgate/internal/app"
)

type drillsCommand struct {
	Faults      drillFaultsCommand      `cmd:"" default:"withargs" help:"Inflict faults under load, and check that no money is lost or doubled."`
	Proof       drillProofCommand       `cmd:"" help:"Build Tollgate without each safeguard in turn, and see the drill catch it."`
	Soak        drillSoakCommand        `cmd:"" help:"Judge memory, goroutines and descriptors under a long, steady load."`
	Connections drillConnectionsCommand `cmd:"" help:"Hold over 10,000 idle and slow connections while others are served."`
	Process     drilledCommand          `cmd:"" hidden:""`
}

// drill is the flags of every drill.
type drill struct {
	output
	Seed uint64 `placeholder:"N" help:"Decides the operations and the faults (default: random)."`
}

func (c *drill) run(d bench.Drills, run func(*bench.Drills) (bench.Results, error)) (err error) {
	if d.Program, err = os.Executable(); err != nil {
		return err
	}
	d.Seed, d.Progress = cmp.Or(c.Seed, rand.Uint64N(1e6)), os.Stderr
	results, err := run(&d)
	if len(results) == 0 {
		return err
	}
	return errors.Join(c.print(results), err)
}

type drillFaultsCommand struct {
	drill
	Quick      bool  `help:"Take about a minute."`
	Operations int64 `placeholder:"N" help:"How many operations (default: 1000000, or up to 30000 with --quick)."`
	Faults     *int  `placeholder:"N" help:"How many faults (default: 500, or 40 with --quick)."`
}

func (c *drillFaultsCommand) Run(ctx context.Context) error {
	size := bench.FullDrill
	if c.Quick {
		size = bench.QuickDrill
	}
	size.Operations, size.Faults = cmp.Or(c.Operations, size.Operations), *cmp.Or(c.Faults, &size.Faults)
	if size.Operations < 100 || size.Operations > 5_000_000 || size.Faults < 0 || int64(size.Faults) > size.Operations/100 {
		return errors.New("--operations goes from 100 to 5000000, and --faults from 0 to a hundredth of that")
	}
	return c.run(size, func(d *bench.Drills) (bench.Results, error) { return d.Run(ctx) })
}

type drillProofCommand struct {
	drill
	Source string   `default:"." type:"existingdir" placeholder:"DIR" help:"Tollgate's source (default: here)."`
	Only   []string `placeholder:"NAME" help:"Take out only these: idempotency, refund-cap, partition-owner, move-copy, payment-owner, nothing."`
}

func (c *drillProofCommand) Run(ctx context.Context) error {
	return c.run(bench.QuickDrill, func(d *bench.Drills) (bench.Results, error) { return d.Prove(ctx, c.Source, c.Only) })
}

type drillSoakCommand struct {
	drill
	Duration time.Duration `default:"30m" help:"How long, from 2m to 3h."`
}

func (c *drillSoakCommand) Run(ctx context.Context) error {
	if c.Duration < 2*time.Minute || c.Duration > 3*time.Hour { // The simulator's books would fill.
		return errors.New("--duration goes from 2m to 3h")
	}
	return c.run(bench.Drills{}, func(d *bench.Drills) (bench.Results, error) { return d.Soak(ctx, c.Duration) })
}

type drillConnectionsCommand struct{ drill }

func (c *drillConnectionsCommand) Run(ctx context.Context) error {
	return c.run(bench.Drills{}, func(d *bench.Drills) (bench.Results, error) { return d.Crowd(ctx) })
}

// drilledCommand runs a part as a drill's child: on a clock that the drill can step, and no longer than the drill.
type drilledCommand struct {
	Clock     string           `required:"" type:"existingfile"`
	Gateway   gatewayCommand   `cmd:""`
	Cell      cellCommand      `cmd:""`
	Simulator simulatorCommand `cmd:""`
}

// AfterApply is kong's hook, which it calls before the part's Run.
func (c *drilledCommand) AfterApply() error {
	go func() {
		for parent := os.Getppid(); os.Getppid() == parent; {
			time.Sleep(time.Second)
		}
		os.Exit(1)
	}()
	clock, err := drills.OpenClock(c.Clock)
	app.Now = clock.Now
	return err
}
