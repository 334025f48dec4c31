package main

import (
	"context"

	"tollgate/bench"
)

type routingCommand struct {
	comparison
	Tuning bool `help:"Use the seeds and parameters that are kept for tuning the scorer."`
}

func (c *routingCommand) Run(ctx context.Context) error {
	return c.run(func(options bench.Options) (bench.Results, error) {
		return (&bench.Routing{Options: options, Tuning: c.Tuning}).Run(ctx)
	})
}
