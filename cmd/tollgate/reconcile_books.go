package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tollgate/internal/admin"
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
	return pathOf("books", "statements", a.Channel, a.Day)
}

type fetchCommand struct{ dayArgs }

func (c *fetchCommand) Run(ctx context.Context) error {
	run := new(reconcile.Run)
	return c.follow(ctx, run, c.do(ctx, posting(c.address()+"/fetch", nil), run))
}

type uploadCommand struct {
	dayArgs
	File string `arg:"" help:"The statement, in the channel's format. It supersedes any that the day has."`
}

func (c *uploadCommand) Run(ctx context.Context) error {
	run := new(reconcile.Run)
	file, err := openStatement(ctx, c.File, "")
	if err != nil {
		return exitUsage.because(err)
	}
	defer file.Close()
	stop := showReading(file)
	err = c.do(ctx, adminCall{method: http.MethodPut, path: c.address(), body: struct{ io.Reader }{file}}, run)
	stop()
	return c.follow(ctx, run, err)
}

// follow waits for a run that has been started, and exits as the comparison of two files does.
func (a *dayArgs) follow(ctx context.Context, run *reconcile.Run, err error) error {
	var shown atomic.Pointer[reconcile.Run]
	shown.Store(run)
	stop := showLine(func() string {
		run := shown.Load()
		return bar(int64(run.Percent), 100) + " " + printable(run.Stage)
	})
	for ; err == nil && run.State == reconcile.Running; shown.Store(run) {
		time.Sleep(100 * time.Millisecond)
		run = new(reconcile.Run)
		if err = a.do(ctx, reading(a.address()), run); err != nil {
			err = exitUnknown.errorf("%w\nthe run may be going on; see: tollgate reconcile runs", err)
		}
	}
	if stop(); exitCodeOf(err) == exitRefused {
		return exitUsage.because(err) // Not 1, which a script takes for open cases.
	} else if err != nil {
		return err
	} else if run.State != reconcile.Done {
		return exitUsage.errorf("%s", run.Error)
	}
	return a.show(run, func(s *screen) {
		if table(s, []reconcile.Run{*run}, runRow, ""); run.Imported.Summary.Rows > 0 {
			s.report(run.Imported.Summary.String())
		}
		var open int
		for verdict, count := range run.Imported.Verdicts {
			if !slices.Contains(cases.States, cases.State(verdict)) {
				open += count
			}
		}
		if open > 0 {
			s.failure = fmt.Errorf("open cases: %d; list them with: tollgate reconcile cases --channel %s --day %s", open, run.Channel, run.Day)
		}
	})
}

func runRow(run *reconcile.Run) row {
	var revision, rows, agreed any
	var others []string
	if in := run.Imported; in != nil {
		revision, rows, agreed = in.Revision, in.Summary.Transactions, in.Agreed
		for _, verdict := range slices.Sorted(maps.Keys(in.Verdicts)) {
			others = append(others, fmt.Sprint(in.Verdicts[verdict], " ", verdict))
		}
	}
	state := run.State
	if run.Missing {
		state = "missing"
	}
	return row{
		{"day", run.Day}, {"channel", run.Channel}, {"state", state}, {"source", run.Source},
		{"revision", revision}, {"rows", rows}, {"agreed", agreed}, {"cases", strings.Join(others, ", ")}, {"error", run.Error},
	}
}

type runsCommand struct {
	reporting
	Channel string `help:"Only this channel's."`
	Until   string `placeholder:"DAY" help:"The three months up to this day (default: today)."`
}

func (c *runsCommand) Run(ctx context.Context) error {
	var page admin.List[reconcile.Run]
	if err := c.do(ctx, reading("/books/statements", "channel", c.Channel, "until", c.Until), &page); err != nil {
		return err
	}
	return c.show(page.Data, func(s *screen) { table(s, page.Data, runRow, "No statement has been reconciled, and none is due.") })
}

type settlementsCommand struct {
	reporting
	merchantArg
}

func (c *settlementsCommand) Run(ctx context.Context) error {
	all, err := listAll[ledger.Settlement](ctx, &c.remote, c.path("/settlements"))
	if err != nil {
		return err
	}
	return c.show(all, func(s *screen) { table(s, all, settlementRow, "No day of the merchant's has been settled yet.") })
}

func settlementRow(s *ledger.Settlement) row {
	of := func(minor int64) amount { return amount{minor, s.Currency} }
	return row{
		{"day", s.Day}, {"merchant", s.Merchant}, {"currency", currency(s.Currency)}, {"gross", of(s.Gross)}, {"refunds", of(s.Refunds)},
		{"fees", of(s.Fees)}, {"adjustments", of(s.Adjustments)}, {"net", of(s.Net)}, {"entries", s.Entries}, {"id", s.ID},
	}
}

type trialBalanceCommand struct {
	reporting
	At string `placeholder:"TIME" help:"Count the entries before this time, in RFC 3339 (default: now)."`
}

func (c *trialBalanceCommand) Run(ctx context.Context) error {
	var trial payments.TrialBalance
	if err := c.do(ctx, reading("/books/trial-balance", "at", c.At), &trial); err != nil {
		return err
	}
	lines := slices.Concat(trial.Accounts, trial.Totals)
	slices.SortStableFunc(lines, func(a, b payments.TrialLine) int { return strings.Compare(a.Currency, b.Currency) })
	return c.show(trial, func(s *screen) {
		table(s, lines, func(l *payments.TrialLine) row {
			return row{{"currency", currency(l.Currency)}, {"account", cmp.Or(l.Account, "total")}, {"debit", amount{l.Debit, l.Currency}}, {"credit", amount{l.Credit, l.Currency}}}
		}, "The books have no entries.")
		if !trial.Balanced {
			s.failure = errors.New("debits and credits differ; run: tollgate verify")
		}
	})
}
