package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/payments"
	"tollgate/payments/cases"
)

type casesCommand struct {
	reporting
	State    string `default:"open" help:"open, proposed, resolved, closed, listed, carried or agreed."`
	Channel  string `help:"Only this channel's."`
	Priority string `help:"Only those of P0, P1, P2 or P3."`
	Day      string `help:"Only those that this day's statement bears on."`
}

func (c *casesCommand) Run(ctx context.Context) error {
	all, err := listAll[*cases.Case](ctx, &c.reporting, "/cases", "state", c.State, "channel", c.Channel, "priority", c.Priority, "day", c.Day)
	if err != nil {
		return err
	}
	slices.SortStableFunc(all, func(a, b *cases.Case) int { return strings.Compare(a.Priority, b.Priority) })
	return c.reportCases(all, all...)
}

func (r *reporting) reportCases(value any, all ...*cases.Case) error {
	var rows [][]any
	for _, k := range all {
		age := cmp.Or(k.EndedAt, clock.At(time.Now())).Std().Sub(k.OpenedAt.Std()).Truncate(time.Second)
		rows = append(rows, []any{k.ID, k.State, k.Priority, k.Class, k.Channel, k.Reference, age, k.Owner, k.Why})
	}
	return r.report(value, "id state priority class channel reference age owner why", rows)
}

type caseCommand struct {
	reporting
	ID string `arg:"" help:"The case's id."`
}

// act calls a case, and prints it as it then stands.
func (c *caseCommand) act(ctx context.Context, method, path string, request any) error {
	k := new(cases.Case)
	if err := c.call(ctx, method, "/cases/"+url.PathEscape(c.ID)+path, request, k); err != nil {
		return err
	}
	if err := c.reportCases(k, k); err != nil || c.JSON || c.CSV {
		return err
	}
	var rows [][]any
	add := func(what, format string, args ...any) { rows = append(rows, []any{what, fmt.Sprintf(format, args...)}) }
	addRow := func(what string, row *statement.Row) {
		add(what, "%s %s, %s %s, fee %s, %q", cmp.Or(row.Category, row.Kind.String()), row.Status,
			major(row.Amount, row.Currency), row.Currency, major(row.Fee, cmp.Or(row.FeeCurrency, row.Currency)), row.ChannelID)
	}
	addMoney := func(what string, amount, fee int64, currency, merchant string) {
		add(what, "amount %s, fee %s %s, for %s", major(amount, currency), major(fee, currency), currency, cmp.Or(merchant, "the platform"))
	}
	if k.PaymentID != "" {
		add("payment", "%s of %s", k.PaymentID, k.Merchant)
	}
	if k.Ours != nil {
		addRow("ours", k.Ours)
	}
	for _, line := range k.Statements.Lines {
		addRow(fmt.Sprintf("%s line %d", line.Day, line.Line), &line.Row)
	}
	for _, a := range k.Adjustments {
		addMoney("adjusted", a.Amount, a.Fee, a.Currency, a.Merchant)
	}
	for _, note := range k.Notes {
		add("note", "%s %s: %s", note.At.Std().Format(time.RFC3339), note.By, note.Text)
	}
	if p := k.Proposal; p != nil {
		if add("proposed", "%s: %s", p.By, p.Reason); p.Outcome != "" {
			add("", "it has %s", p.Outcome)
		}
		if p.Adjusts() {
			addMoney("", p.Amount, p.Fee, p.Currency, p.Merchant)
		}
		add("", "a second person runs: tollgate reconcile approve %s %s", k.ID, p.ID)
	}
	if len(rows) == 0 {
		return nil
	}
	return c.report(nil, "", rows)
}

type showCaseCommand struct{ caseCommand }

func (c *showCaseCommand) Run(ctx context.Context) error { return c.act(ctx, http.MethodGet, "", nil) }

type noteCommand struct {
	caseCommand
	Text  string  `arg:"" optional:"" help:"The note."`
	Owner *string `help:"Who is looking into it; empty for nobody."`
}

func (c *noteCommand) Run(ctx context.Context) error {
	return c.act(ctx, http.MethodPost, "/notes", payments.NoteRequest{Text: c.Text, Owner: c.Owner})
}

type resolveCommand struct {
	caseCommand
	Reason   string `required:"" help:"Why, for the journal."`
	Outcome  string `help:"succeeded or failed: what became of the payment or refund."`
	Amount   int64  `help:"Minor units that the channel holds beyond what the books say; for less, write --amount=-100."`
	Fee      int64  `help:"Minor units of fee that it kept beyond what they say."`
	Currency string `help:"Of those (default: the case's)."`
	Merchant string `xor:"party" help:"Who gains or bears them (default: the payment's merchant)."`
	Platform bool   `xor:"party" help:"The platform does, and no merchant."`
}

func (c *resolveCommand) Run(ctx context.Context) error {
	return c.act(ctx, http.MethodPost, "/resolve", cases.Resolution{
		Reason: c.Reason, Outcome: c.Outcome, Amount: c.Amount, Fee: c.Fee, Currency: c.Currency, Merchant: c.Merchant, Platform: c.Platform,
	})
}

type proposalArgs struct {
	caseCommand
	Proposal string `arg:"" help:"The proposal's id, as the case shows it."`
}

type approveCommand struct{ proposalArgs }

func (c *approveCommand) Run(ctx context.Context) error {
	return c.act(ctx, http.MethodPost, "/approve", payments.Decision{Proposal: c.Proposal})
}

type rejectCommand struct {
	proposalArgs
	Reason string `required:"" help:"Why, for the journal."`
}

func (c *rejectCommand) Run(ctx context.Context) error {
	return c.act(ctx, http.MethodPost, "/reject", payments.Decision{Proposal: c.Proposal, Reason: c.Reason})
}
