package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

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

type upCommand struct {
	Dir         string `default:".tollgate" placeholder:"DIR" help:"Where the config and the data are kept (default: .tollgate)."`
	Listen      string `placeholder:"ADDRESS" help:"The gateway's address (default: 127.0.0.1:8080)."`
	AdminListen string `placeholder:"ADDRESS" help:"The admin listener's address (default: 127.0.0.1:9090)."`
	Cells       int    `placeholder:"N" help:"How many cells a new folder gets (default: 1)."`
	Demo        bool   `help:"Send steady traffic to the simulated channels, and have one hang now and then."`
}

const welcome = `
Tollgate is up.

  gateway   %[1]s
  console   %[2]s/  (also /metrics, /healthz and /readyz)
  config    %[3]s

Sign in to the console with the admin_token that this prints, in another terminal:

  %[4]s credentials%[5]s

Take a first payment:

  %[4]s call POST /v1/payments '{"order_no":"order-%[6]d","amount":1999,"currency":"USD","method":"card"}' --user alice%[5]s

`

func (c *upCommand) Run(ctx context.Context) error {
	options := app.UpOptions{Dir: c.Dir, Listen: c.Listen, AdminListen: c.AdminListen, Cells: c.Cells}
	if c.Demo {
		options.Demo = os.Stdout
	}
	return app.Up(ctx, options, os.Stderr, func(gateway, admin string) {
		dirFlag := ""
		if c.Dir != defaultDir {
			dirFlag = " --dir " + shellWord(c.Dir)
		}
		fmt.Printf(welcome, gateway, admin, filepath.Join(c.Dir, "tollgate.yaml"), shellWord(os.Args[0]), dirFlag, time.Now().Unix())
	})
}

func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

type cellCommand struct {
	configFlag
	Name        string `help:"The cell, if the config has several."`
	Listen      string `placeholder:"ADDRESS" help:"This instance's address (default: that of the cell's only instance)."`
	AdminListen string `placeholder:"ADDRESS" help:"Where to serve health and metrics (default: the cell's admin_listen)."`
}

func (c *cellCommand) Run(ctx context.Context) error {
	return app.RunCell(ctx, c.Config, app.CellOptions{Name: c.Name, Listen: c.Listen, AdminListen: c.AdminListen}, os.Stderr)
}

type simulatorCommand struct{ configFlag }

func (c *simulatorCommand) Run(ctx context.Context) error {
	return app.RunSimulator(ctx, c.Config, os.Stderr)
}
