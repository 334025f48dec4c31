package main

import (
	"context"
	"errors"
	"fmt"

	"tollgate/internal/app"
	"tollgate/payments/store"
)

// cellBooks is the flags that name one cell's database.
type cellBooks struct {
	deployment
	output
	Name string `help:"The cell, if the config has several."`
}

func (c *cellBooks) cell() (*app.Cell, error) {
	config, err := c.load()
	if err != nil {
		return nil, err
	}
	cell, err := config.Cell(c.Name)
	return cell, exitUsage.because(err)
}

type verifyCommand struct {
	deployment
	output
	Name string `help:"Check only this cell."`
}

func (c *verifyCommand) Run(ctx context.Context) error {
	config, err := c.load()
	if err != nil {
		return err
	}
	verdict, err := config.Verify(ctx, c.Name)
	if err != nil {
		return exitUsage.because(err)
	}
	if err := c.print(verdict); err != nil || verdict.Sound {
		return err
	}
	rolledBack, err := config.RollBackUnsound(verdict)
	for _, cell := range rolledBack {
		err = errors.Join(err, fmt.Errorf("the rollout of %s has been rolled back; stop its canaries, which still share its database", cell))
	}
	return errors.Join(errors.New("the books are not sound"), err)
}

type backupCommand struct {
	cellBooks
	File string `arg:"" help:"The file to make."`
}

func (c *backupCommand) Run(ctx context.Context) error {
	cell, err := c.cell()
	if err == nil {
		err = store.Backup(ctx, string(cell.Database), cell.Name, c.File)
	}
	if err != nil {
		return err
	}
	return c.checkCopy(ctx, c.File, cell.Name)
}

type restoreCommand struct {
	cellBooks
	File string `arg:"" help:"A file made by backup."`
}

func (c *restoreCommand) Run(ctx context.Context) error {
	cell, err := c.cell()
	if err == nil {
		err = store.Restore(ctx, c.File, cell.Name, string(cell.Database))
	}
	if err != nil {
		return err
	}
	return c.checkCopy(ctx, string(cell.Database), cell.Name, "It serves nobody until you have started it and run: tollgate cells confirm "+cell.Name)
}

func (c *cellBooks) checkCopy(ctx context.Context, path, cell string, next ...string) error {
	report, err := app.VerifyDatabase(ctx, path, cell)
	if err != nil {
		return err
	}
	return c.show(report, func(s *screen) {
		if report.FaultCount > 0 {
			s.failure = fmt.Errorf("%s is written, but its books have %s; the first: %s", path, counted(report.FaultCount, "fault"), report.Faults[0])
			return
		}
		sound := fmt.Sprintf("%s holds %s and %s of %s, and its books are sound.", path, counted(report.Payments, "payment"), counted(report.Records, "journal record"), cell)
		s.say(append([]string{sound}, next...)...)
	})
}
