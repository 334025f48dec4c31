package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"tollgate/internal/clock"
	"tollgate/payments"
	"tollgate/payments/risk"
)

type actionsCommand struct{ paging }

func (c *actionsCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, c.reading("/actions"), paged(func(o *payments.ActionView) row {
		detail := clipped(strings.Join(o.Gist(), "; "), 200)
		return row{{"when", o.At}, {"operator", o.Operator}, {"action", o.Action}, {"on", clipped(cmp.Or(o.ObjectID, o.User), 32)}, {"detail", detail}}
	}, "No operator has done anything yet."))
}

type riskRefusal struct {
	ID       string         `json:"id"`
	At       clock.Time     `json:"at"`
	Merchant string         `json:"merchant"`
	User     string         `json:"user"`
	Risk     *risk.Decision `json:"risk"`
	Movement struct {
		Kind     string `json:"kind"`
		Amount   int64  `json:"amount"`
		Currency string `json:"currency"`
	} `json:"object"`
}

func riskInWords(d *risk.Decision) string {
	if d == nil {
		return ""
	}
	rules := slices.Concat(d.Rules, d.Failed)
	if d.Outside != nil {
		rules = append(rules, d.Outside.Reasons...)
	}
	return because(fmt.Sprintf("%s at score %d", d.Outcome, d.Score), strings.Join(rules, ", "))
}

type riskRefusalsCommand struct{ paging }

func (c *riskRefusalsCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, c.reading("/risk-refusals"), paged(func(r *riskRefusal) row {
		return row{
			{"when", r.At}, {"id", r.ID}, {"kind", r.Movement.Kind}, {"amount", amount{r.Movement.Amount, r.Movement.Currency}},
			{"merchant", r.Merchant}, {"user", r.User}, {"decision", riskInWords(r.Risk)},
		}
	}, "The risk checks have refused nothing."))
}

type unmatchedCommand struct{ paging }

func (c *unmatchedCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, c.reading("/unmatched"), paged(exchangeRow, "No message from a channel is unmatched."))
}

type revealCommand struct {
	ID string `arg:"" help:"A payment's, a message's or a journal record's id."`
	reasonFlag
}

func (c *revealCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, posting(pathOf("reveal", c.ID), payments.RevealRequest(c.reasonFlag)), func(s *screen, r *payments.Revealed) {
		origin := cmp.Or(r.Origin, new(payments.Origin))
		s.card(append(payerFields(r.Payer), row{{"address", origin.IP}, {"device", origin.Device}, {"sent", r.Sent}, {"received", r.Received}}...))
		if len(s.blocks) == 0 {
			s.say("Nothing is sealed in it.")
		}
	})
}

func clipped(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}
