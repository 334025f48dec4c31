package main

import (
	"cmp"
	"context"
	"fmt"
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
	all, err := listAll[cases.Case](ctx, &c.remote, "/cases", "state", c.State, "channel", c.Channel, "priority", c.Priority, "day", c.Day)
	if err != nil {
		return err
	}
	slices.SortStableFunc(all, func(a, b cases.Case) int { return strings.Compare(a.Priority, b.Priority) })
	return c.show(all, func(s *screen) { table(s, all, caseRow, "There are no such cases.") })
}

func caseRow(k *cases.Case) row {
	return row{
		{"id", k.ID}, {"state", k.State}, {"priority", k.Priority}, {"class", k.Class}, {"channel", k.Channel}, {"reference", k.Reference},
		{"age", cmp.Or(k.EndedAt, clock.At(time.Now())).Std().Sub(k.OpenedAt.Std())}, {"owner", k.Owner}, {"why", k.Why},
	}
}

type caseCommand struct {
	operating
	ID string `arg:"" help:"The case's id."`
}

// act changes a case, and shows it as it then stands.
func (c *caseCommand) act(ctx context.Context, action string, request any) error {
	return ask(ctx, &c.operating, posting(pathOf("cases", c.ID, action), request), drawCase)
}

func drawCase(s *screen, k *cases.Case) {
	card := caseRow(k)
	add := func(what, format string, args ...any) { card = append(card, field{what, fmt.Sprintf(format, args...)}) }
	addRow := func(what string, r *statement.Row) {
		add(what, "%s %s, %s, fee %s, %q", cmp.Or(r.Category, r.Kind.String()), r.Status,
			amount{r.Amount, r.Currency}, amount{r.Fee, cmp.Or(r.FeeCurrency, r.Currency)}, r.ChannelID)
	}
	addMoney := func(what string, minor, fee int64, currency, merchant string) {
		add(what, "amount %s, fee %s, for %s", amount{minor, currency}, amount{fee, currency}, cmp.Or(merchant, "the platform"))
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
		add("note", "%s, %s: %s", note.By, relative(note.At), note.Text)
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
	s.card(card)
}

type showCaseCommand struct{ caseCommand }

func (c *showCaseCommand) Run(ctx context.Context) error {
	return ask(ctx, &c.operating, reading(pathOf("cases", c.ID)), drawCase)
}

type noteCommand struct {
	caseCommand
	Text  string  `arg:"" optional:"" help:"The note."`
	Owner *string `help:"Who is looking into it; empty for nobody."`
}

func (c *noteCommand) Run(ctx context.Context) error {
	return c.act(ctx, "notes", payments.NoteRequest{Text: c.Text, Owner: c.Owner})
}

type resolveCommand struct {
	caseCommand
	reasonFlag
	Outcome  string `help:"succeeded or failed: what became of the payment or refund."`
	Amount   string `help:"What the channel holds beyond what the books say, like 1.00; for less, write --amount=-1.00."`
	Fee      string `help:"What it kept in fees beyond what they say."`
	Currency string `help:"Of those, like USD."`
	Merchant string `xor:"party" help:"Who gains or bears them (default: the payment's merchant)."`
	Platform bool   `xor:"party" help:"The platform does, and no merchant."`
}

func (c *resolveCommand) Run(ctx context.Context) error {
	resolution := cases.Resolution{Reason: c.Reason, Outcome: c.Outcome, Merchant: c.Merchant, Platform: c.Platform}
	if c.Amount != "" || c.Fee != "" {
		sum, err := parseAmount(cmp.Or(c.Amount, "0"), c.Currency)
		fee, feeErr := parseAmount(cmp.Or(c.Fee, "0"), c.Currency)
		if err = cmp.Or(err, feeErr); err != nil {
			return err
		}
		resolution.Amount, resolution.Fee, resolution.Currency = sum.minor, fee.minor, sum.currency
	}
	return c.act(ctx, "resolve", resolution)
}

type proposalArgs struct {
	caseCommand
	Proposal string `arg:"" help:"The proposal's id, as the case shows it."`
}

type approveCommand struct{ proposalArgs }

func (c *approveCommand) Run(ctx context.Context) error {
	return c.act(ctx, "approve", payments.Decision{Proposal: c.Proposal})
}

type rejectCommand struct {
	proposalArgs
	reasonFlag
}

func (c *rejectCommand) Run(ctx context.Context) error {
	return c.act(ctx, "reject", payments.Decision{Proposal: c.Proposal, Reason: c.Reason})
}
