package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"tollgate/bench"
	"tollgate/internal/app"
)

type benchCommand struct {
	Load     loadCommand       `cmd:"" help:"Send signed payments to a gateway, and report rate and latency."`
	Stub     stubCommand       `cmd:"" help:"Answer 200 on every instance address in a config."`
	Edge     edgeCommand       `cmd:"" help:"Measure the gateway beside nginx with LuaJIT and HAProxy."`
	Routing  routingCommand    `cmd:"" help:"Count the payments that the scorer loses in simulated incidents, beside three usual routers."`
	Hang     hangCommand       `cmd:"" help:"Measure what a hung channel does to payments on the others."`
	Ledger   ledgerCommand     `cmd:"" help:"Measure the core on SQLite and PostgreSQL, beside a transaction for each transfer."`
	Calls    callsCommand      `cmd:"" help:"Time every console page, API call and everyday command, with a million payments stored."`
	Cells    benchCellsCommand `cmd:"" help:"Time moves of partitions, lost instances and cells, and database failover, under load."`
	Fleet    fleetCommand      `cmd:"" help:"Measure gateways that share Redis, roll out canaries, shed load and are upgraded."`
	Security securityCommand   `cmd:"" help:"Measure the risk rules, the audit trail and encryption."`
	Drills   drillsCommand     `cmd:"" help:"Break a whole deployment under load, and check that no money is lost or doubled."`

	Reconcile benchReconcileCommand `cmd:"" help:"Measure reconciling 5 million rows a side, from files and from the store, beside DuckDB."`
}

type stubCommand struct {
	configFlag
	Delay time.Duration `help:"Wait this long before each answer."`
}

func (c *stubCommand) Run(ctx context.Context) error {
	config, err := app.Load(c.Config)
	if err != nil {
		return err
	}
	return bench.Stub(ctx, config, c.Delay, slog.Default())
}

// comparison is the flags of the benchmarks that have targets.
type comparison struct {
	output
	Quick bool     `help:"Take under a minute."`
	Only  []string `placeholder:"NAME" help:"Run only these scenarios or databases."`
	Chart string   `placeholder:"FILE" help:"Also draw the figures beside their targets, as SVG."`
}

func (c *comparison) run(benchmark func(bench.Options) (bench.Results, error)) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	results, err := benchmark(bench.Options{Program: program, Quick: c.Quick, Only: c.Only, Progress: os.Stderr})
	if len(results) == 0 {
		return err
	}
	if c.Chart != "" {
		err = errors.Join(err, os.WriteFile(c.Chart, []byte(results.Chart()), 0o600))
	}
	return errors.Join(c.print(results), err)
}

type edgeCommand struct{ comparison }

func (c *edgeCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) { return (&bench.Edge{Options: options}).Run(ctx) })
}

type fleetCommand struct{ comparison }

func (c *fleetCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) { return (&bench.Fleet{Options: options}).Run(ctx) })
}

type ledgerCommand struct{ comparison }

func (c *ledgerCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) { return (&bench.Ledger{Options: options}).Run(ctx) })
}

type callsCommand struct{ comparison }

func (c *callsCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) { return (&bench.Calls{Options: options}).Run(ctx) })
}

type hangCommand struct{ comparison }

func (c *hangCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) { return (&bench.Hang{Options: options}).Run(ctx) })
}

type securityCommand struct {
	comparison
	Without string `placeholder:"PROGRAM" type:"existingfile" help:"A tollgate built without them, to compare with."`
}

func (c *securityCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) {
		return (&bench.Security{Options: options, Without: c.Without}).Run(ctx)
	})
}

type routingCommand struct {
	comparison
	Tuning bool `help:"Use the seeds and parameters that are kept for tuning the scorer."`
}

func (c *routingCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) {
		return (&bench.Routing{Options: options, Tuning: c.Tuning}).Run(ctx)
	})
}

type benchCellsCommand struct{ comparison }

func (c *benchCellsCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) { return (&bench.Cells{Options: options}).Run(ctx) })
}

type benchReconcileCommand struct{ comparison }

func (c *benchReconcileCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) {
		return (&bench.Reconcile{Options: options}).Run(ctx)
	})
}
