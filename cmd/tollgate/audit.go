package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"tollgate/internal/clock"
	"tollgate/payments/audit"
	"tollgate/payments/store"
)

type auditCommand struct {
	Verify    auditVerifyCommand    `cmd:"" help:"Check that no record has been changed, removed, reordered or put in."`
	Export    auditExportCommand    `cmd:"" help:"Print the records of a span of time as JSON Lines."`
	PublicKey auditPublicKeyCommand `cmd:"" help:"Print the key that checks this deployment's checkpoints."`
}

// trail is the flags that name every cell's database, with or without a config.
type trail struct {
	deployment
	Database []string `xor:"source" sep:"none" placeholder:"FILE|URL" help:"A cell's database, in place of a config; repeat it for each cell."`
}

// open also returns what the config says of the audit trail, if there is one.
func (t *trail) open(ctx context.Context, use func([]*store.Reader, audit.Config) error) error {
	var settings audit.Config
	databases := t.Database
	if databases == nil {
		config, err := t.load()
		if err != nil {
			return err
		}
		for _, listed := range config.Cells {
			cell, err := config.Cell(listed.Name)
			if err != nil {
				return exitUsage.because(err)
			}
			databases, settings = append(databases, string(cell.Database)), config.Audit
		}
	}
	var cells []*store.Reader
	for _, address := range databases {
		books, err := store.OpenAnyReader(ctx, address)
		if err != nil {
			return exitUsage.because(err)
		}
		defer books.Close()
		cells = append(cells, books)
	}
	return use(cells, settings)
}

type auditVerifyCommand struct {
	trail
	output
	PublicKey   []audit.PublicKey `placeholder:"KEY" help:"Trust this key, and not the config's; repeat it for each that has signed."`
	Checkpoints []string          `sep:"none" placeholder:"PATH" help:"A file or folder of shipped checkpoints (default: audit.ship_to)."`
}

func (c *auditVerifyCommand) Run(ctx context.Context) error {
	return c.open(ctx, func(cells []*store.Reader, config audit.Config) error {
		if c.PublicKey == nil {
			c.PublicKey = config.Trusted()
		}
		if c.PublicKey == nil {
			return exitUsage.errorf("give --public-key, as tollgate audit public-key prints it")
		}
		if c.Checkpoints == nil && config.ShipTo != "" {
			if _, err := os.Stat(config.ShipTo); err != nil { // Removing the folder must not make a rewritten trail pass.
				return exitUsage.errorf("audit.ship_to: %w; give a copy of the shipped checkpoints with --checkpoints", err)
			}
			c.Checkpoints = []string{config.ShipTo}
		}
		if c.Checkpoints == nil {
			fmt.Fprintln(os.Stderr, "No shipped checkpoints were given, so the databases are held only against their own; see --checkpoints.")
		}
		report, err := audit.Verify(ctx, cells, c.PublicKey, c.Checkpoints)
		if err != nil {
			return exitUsage.because(err)
		}
		if err := c.print(report); err != nil || report.Sound {
			return err
		}
		return errors.New("the audit trail is not whole")
	})
}

type auditExportCommand struct {
	trail
	From clock.Time `placeholder:"TIME" help:"From this time, in RFC 3339 (default: the beginning)."`
	To   clock.Time `placeholder:"TIME" help:"Up to this time, which is not included (default: now)."`
}

func (c *auditExportCommand) Run(ctx context.Context) error {
	if c.To = cmp.Or(c.To, clock.At(time.Now())+1); c.From >= c.To {
		return exitUsage.errorf("--from must be before --to")
	}
	return c.open(ctx, func(cells []*store.Reader, _ audit.Config) error {
		return audit.Export(ctx, cells, c.From, c.To, os.Stdout)
	})
}

type auditPublicKeyCommand struct{ deployment }

func (c *auditPublicKeyCommand) Run() error {
	config, err := c.load()
	if err != nil {
		return err
	}
	if config.Audit.SigningKey == "" {
		return exitUsage.errorf("the config has no audit.signing_key")
	}
	_, err = fmt.Println(config.Audit.Trusted()[0])
	return err
}
