package main

import (
	"context"
	"fmt"
	"os"

	"tollgate/internal/app"
)

type configFlag struct {
	Config string `required:"" placeholder:"FILE" help:"The config file."`
}

type gatewayCommand struct{ configFlag }

func (c *gatewayCommand) Run(ctx context.Context) error {
	return app.RunGateway(ctx, c.Config, os.Stderr)
}

type checkCommand struct{ configFlag }

func (c *checkCommand) Run() error {
	_, err := app.Load(c.Config)
	if err == nil {
		fmt.Println(c.Config, "is valid")
	}
	return err
}
