package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tollgate/client"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/reconcile"
)

// dayArgs names one statement.
type dayArgs struct {
	reporting
	channelArg
	Day string `arg:"" help:"The day in the channel's zone, like 2027-01-02."`
}

func (a *dayArgs) address() string {
	return "/books/statements/" + url.PathEscape(a.Channel) + "/" + url.PathEscape(a.Day)
}

type fetchCommand struct{ dayArgs }

func (c *fetchCommand) Run(ctx context.Context) error {
	run := new(reconcile.Run)
	return c.follow(ctx, run, c.call(ctx, http.MethodPost, c.address()+"/fetch", nil, run))
}

type uploadCommand struct {
	dayArgs
	File string `arg:"" help:"The statement, in the channel's format. It supersedes any that the day has."`
}

func (c *uploadCommand) Run(ctx context.Context) error {
	run := new(reconcile.Run)
	file, err := openStatement(ctx, c.File, "")
	if err == nil {
		stop := showReading(file)
		err = c.call(ctx, http.MethodPut, c.address(), struct{ io.Reader }{file}, run)
		stop()
		_ = file.Close() // It was only read.
	}
	return c.follow(ctx, run, err)
}

// follow waits for a run that has been started, and exits as the comparison of two files does.
func (a *dayArgs) follow(ctx context.Context, run *reconcile.Run, err error) error {
	var shown atomic.Pointer[reconcile.Run]
	shown.Store(run)
	stop := showLine(func() string {
		run := shown.Load()
		return bar(int64(run.Percent), 100) + " " + run.Stage
	})
	for ; err == nil && run.State == reconcile.Running; shown.Store(run) {
		time.Sleep(100 * time.Millisecond)
		run = new(reconcile.Run)
		if err = a.call(ctx, http.MethodGet, a.address(), nil, run); err != nil {
			err = fmt.Errorf("%w\nthe run may be going on; see: tollgate reconcile runs", err)
		}
	}
	if stop(); err == nil && run.State != reconcile.Done {
		err = errors.New(run.Error)
	}
	if err == nil {
		err = a.reportRuns(run, run)
	}
	exitOnTrouble(err)
	if !a.JSON && !a.CSV && run.Imported.Summary.Rows > 0 {
		fmt.Print("\n", run.Imported.Summary)
	}
	var open int
	for verdict, count := range run.Imported.Verdicts {
		if !slices.Contains(cases.States, cases.State(verdict)) {
			open += count
		}
	}
	if open > 0 {
		return fmt.Errorf("open cases: %d; list them with: tollgate reconcile cases --channel %s --day %s", open, run.Channel, run.Day)
	}
	return nil
}

func (r *reporting) reportRuns(value any, runs ...*reconcile.Run) error {
	var rows [][]any
	for _, run := range runs {
		row := []any{run.Day, run.Channel, run.State, run.Source, "", "", "", "", run.Error}
		if run.Missing {
			row[2] = "missing"
		}
		if in := run.Imported; in != nil {
			var others []string
			for _, verdict := range slices.Sorted(maps.Keys(in.Verdicts)) {
				others = append(others, fmt.Sprint(in.Verdicts[verdict], " ", verdict))
			}
			row[4], row[5], row[6], row[7] = in.Revision, in.Summary.Transactions, in.Agreed, strings.Join(others, ", ")
		}
		rows = append(rows, row)
	}
	return r.report(value, "day channel state source revision rows agreed cases error", rows)
}

type runsCommand struct {
	reporting
	Channel string `help:"Only this channel's."`
	Until   string `placeholder:"DAY" help:"The three months up to this day (default: today)."`
}

func (c *runsCommand) Run(ctx context.Context) error {
	var page client.Page[*reconcile.Run]
	if err := c.call(ctx, http.MethodGet, withQuery("/books/statements", "channel", c.Channel, "until", c.Until), nil, &page); err != nil {
		return err
	}
	return c.reportRuns(page.Data, page.Data...)
}

type settlementsCommand struct {
	reporting
	merchantArg
}

func (c *settlementsCommand) Run(ctx context.Context) error {
	all, err := listAll[ledger.Settlement](ctx, &c.reporting, c.path("/settlements"))
	if err != nil {
		return err
	}
	var rows [][]any
	for _, s := range all {
		row := []any{s.Day, s.Merchant, s.Currency}
		for _, amount := range []int64{s.Gross, s.Refunds, s.Fees, s.Adjustments, s.Net} {
			row = append(row, major(amount, s.Currency))
		}
		rows = append(rows, append(row, s.Entries, s.ID))
	}
	return c.report(all, "day merchant currency gross refunds fees adjustments net entries id", rows)
}

type trialBalanceCommand struct {
	reporting
	At string `placeholder:"TIME" help:"Count the entries before this time, in RFC 3339 (default: now)."`
}

func (c *trialBalanceCommand) Run(ctx context.Context) error {
	var trial payments.TrialBalance
	if err := c.call(ctx, http.MethodGet, withQuery("/books/trial-balance", "at", c.At), nil, &trial); err != nil {
		return err
	}
	lines := slices.Concat(trial.Accounts, trial.Totals)
	slices.SortStableFunc(lines, func(a, b payments.TrialLine) int { return strings.Compare(a.Currency, b.Currency) })
	var rows [][]any
	for _, l := range lines {
		rows = append(rows, []any{l.Currency, cmp.Or(l.Account, "total"), major(l.Debit, l.Currency), major(l.Credit, l.Currency)})
	}
	if err := c.report(trial, "currency account debit credit", rows); err != nil || trial.Balanced {
		return err
	}
	return errors.New("debits and credits differ; run: tollgate verify")
}
