package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
)

type paymentArg struct {
	Payment string `arg:"" help:"The payment's id."`
}

func (a paymentArg) path(rest string) string { return pathOf("payments", a.Payment) + rest }

// because puts a reason after what it is the reason for.
func because[T ~string](what T, reason string) string {
	if reason == "" {
		return string(what)
	}
	return string(what) + ": " + reason
}

func drawPayment(s *screen, p *payments.PaymentView) { drawPaymentOf(s, "", p) }

func drawPaymentOf(s *screen, merchant string, p *payments.PaymentView) {
	card := row{
		{"payment", p.ID}, {"status", because(p.Status, p.Reason)}, {"amount", amount{p.Amount, p.Currency}},
		{"merchant", merchant}, {"user", p.User}, {"order", p.OrderNo}, {"method", p.Method}, {"description", p.Description}, {"created", p.CreatedAt},
	}
	if p.AmountRefunded > 0 {
		card = slices.Insert(card, 3, field{"refunded", amount{p.AmountRefunded, p.Currency}})
	}
	if p.Status.Live() {
		card = append(card, field{"expires", p.ExpiresAt})
	}
	if p.NextAction != nil {
		card = append(card, field{"next action", because(p.NextAction.Type, p.NextAction.URL)})
	}
	card = append(card, payerFields(p.Payer)...)
	for _, key := range slices.Sorted(maps.Keys(p.Metadata)) {
		card = append(card, field{"metadata", key + "=" + p.Metadata[key]})
	}
	s.card(card)
	table(s, p.Attempts, attemptRow, "")
}

func attemptRow(a *payments.AttemptView) row {
	outcome := because(a.Outcome, a.Reason)
	if a.Surplus {
		outcome += " (surplus)"
	}
	return row{{"channel", a.Channel}, {"outcome", outcome}, {"reference", a.Reference}, {"channel's id", a.ChannelID}, {"chosen as", a.Chosen}}
}

func payerFields(p *lifecycle.Payer) row {
	if p == nil {
		return nil
	}
	return row{{"payer's name", p.Name}, {"payer's email", p.Email}, {"payer's phone", p.Phone}, {"payer's IP", p.IP}}
}

type showPaymentCommand struct{ paymentArg }

func (c *showPaymentCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading(c.path("/timeline")), drawTimeline)
}

func drawTimeline(s *screen, t *payments.Timeline) {
	p := cmp.Or(t.Payment, new(payments.PaymentView))
	if drawPaymentOf(s, t.Merchant, p); t.Refunding > 0 {
		s.sayf("%s is being refunded, with no outcome yet.", amount{t.Refunding, p.Currency})
	}
	var lines row
	for _, step := range t.Steps {
		when := step.At.Std().Format("15:04:05.000Z")
		if day := step.At.Std().Format(time.DateOnly); day != p.CreatedAt.Std().Format(time.DateOnly) {
			when = day + " " + when
		}
		if step.Trouble {
			when += " !"
		}
		text := step.Title
		if step.Detail != "" {
			text += " (" + step.Detail + ")"
		}
		if step.Kind == "case" {
			text += "; see: tollgate reconcile case " + step.ID
		} else if step.Repeats > 0 {
			text += ", and " + counted(step.Repeats, "more time")
		}
		lines = append(lines, field{when, text})
		for _, leg := range step.Entry {
			lines = append(lines, field{"", fmt.Sprintf("entry: %s %s", leg.Account, amount{leg.Amount, p.Currency})})
		}
		for _, d := range step.Webhooks {
			lines = append(lines, field{"", fmt.Sprintf("webhook %s to %s: %s", d.EventID, d.Endpoint, because(d.State, d.Result))})
		}
	}
	if s.card(lines); t.Truncated {
		s.say("Only the latest 200 refunds, messages and records are shown. tollgate admin refunds and exchanges list the rest.")
	}
	if t.OwesSurplus {
		s.sayf("Money came too late, and is owed to the payer. To return it: tollgate admin return-surplus %s", p.ID)
	} else if p.Status == lifecycle.Processing {
		s.sayf("Its outcome is not known, and Tollgate goes on asking. To ask now: tollgate admin query %s", p.ID)
	}
}

type findCommand struct {
	Text    string `arg:"" optional:"" help:"A payment's or a refund's id or reference, an order number, or a user (default: the latest payments)."`
	Unknown bool   `help:"The latest whose outcome is not known."`
	paging
}

func (c *findCommand) Run(ctx context.Context, a *adminCommand) error {
	status := ""
	if c.Unknown {
		status = string(lifecycle.Processing)
	}
	return ask(ctx, &a.operating, c.reading("/find", "q", c.Text, "status", status), func(s *screen, found *admin.List[payments.Found]) {
		if len(found.Data) == 0 && c.Text != "" {
			s.failure = exitNotFound.errorf("no payment has that as its id, reference, order number or user; give the whole of one")
		} else {
			paged(foundRow, "There are no such payments.")(s, found)
		}
	})
}

func foundRow(f *payments.Found) row {
	p := cmp.Or(f.PaymentView, new(payments.PaymentView))
	return row{
		{"payment", p.ID}, {"age", time.Since(p.CreatedAt.Std())}, {"status", p.Status}, {"amount", amount{p.Amount, p.Currency}},
		{"channel", cmp.Or(p.Channel, p.Method)}, {"merchant", f.Merchant}, {"user", clipped(p.User, 40)}, {"order", p.OrderNo},
	}
}

type queryCommand struct{ paymentArg }

func (c *queryCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, posting(c.path("/query"), nil), func(s *screen, p *payments.PaymentView) {
		if drawPayment(s, p); p.Status == lifecycle.Processing {
			s.say("The channel has given no outcome yet. Tollgate goes on asking it.")
		}
	})
}

type closeCommand struct{ paymentArg }

func (c *closeCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, posting(c.path("/close"), nil), func(s *screen, p *payments.PaymentView) {
		if drawPayment(s, p); p.Status.Live() {
			s.failure = exitUnknown.errorf("the channel has not said that it is closed, so it may yet be paid; Tollgate goes on closing it")
		}
	})
}

func refundRow(r *payments.RefundView) row {
	kind := ""
	if r.Surplus {
		kind = "surplus"
	}
	return row{{"refund", r.ID}, {"status", because(r.Status, r.Reason)}, {"amount", amount{r.Amount, r.Currency}}, {"kind", kind}, {"created", r.CreatedAt}}
}

func drawRefund(s *screen, r *payments.RefundView) {
	switch s.card(refundRow(r)); r.Status {
	case lifecycle.Processing:
		s.sayf("It is recorded, and Tollgate will see it through: do not repeat it. To follow it: tollgate admin refunds %s", r.PaymentID)
	case lifecycle.Failed:
		s.failure = errors.New("the refund has failed, and no money was returned")
	default:
	}
}

type refundsCommand struct {
	paymentArg
	paging
}

func (c *refundsCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, c.reading(c.path("/refunds")), paged(refundRow, "The payment has no refunds."))
}

type refundCommand struct {
	paymentArg
	Amount         string `arg:"" help:"Like 19.99."`
	Currency       string `arg:"" help:"The payment's, like USD."`
	IdempotencyKey string `placeholder:"KEY" help:"Repeat an earlier refund (default: a new key)."`
}

func (c *refundCommand) Run(ctx context.Context, a *adminCommand) error {
	sum, err := parseAmount(c.Amount, c.Currency)
	var p payments.PaymentView
	if err == nil {
		err = a.do(ctx, reading(c.path("")), &p)
	}
	if err != nil {
		return err
	} else if p.Currency != sum.currency {
		return exitUsage.errorf("the payment is of %s; give the refund in %s", amount{p.Amount, p.Currency}, p.Currency)
	}
	call := posting(c.path("/refunds"), payments.RefundRequest{Amount: sum.minor})
	call.idempotencyKey = cmp.Or(c.IdempotencyKey, rand.Text())
	if c.IdempotencyKey == "" { // Before the send, since the terminal may be gone after it.
		fmt.Fprintln(os.Stderr, "if this is cut off, repeat it with --idempotency-key", call.idempotencyKey)
	}
	err = ask(ctx, &a.operating, call, drawRefund)
	if code := exitCodeOf(err); code == exitUnknown || code == exitUnavailable {
		return fmt.Errorf("%w\nso as not to refund twice, repeat it only with: --idempotency-key %s", err, shellWord(call.idempotencyKey))
	} else if refusal, is := errors.AsType[*client.Error](err); is && refusal.Code == problem.RefundExceedsPayment.Code {
		return fmt.Errorf("%w\nthat is in minor units: the payment is of %s, and %s has been returned", err, amount{p.Amount, p.Currency}, amount{p.AmountRefunded, p.Currency})
	}
	return err
}

type returnSurplusCommand struct{ paymentArg }

func (c *returnSurplusCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, posting(c.path("/return-surplus"), nil), drawRefund)
}

func exchangeRow(e *payments.ExchangeView) row {
	return row{{"when", e.At}, {"id", e.ID}, {"channel", e.Channel}, {"source", e.Source}, {"outcome", e.Outcome}, {"reference", e.Reference}, {"mismatch", e.Mismatch}}
}

type exchangesCommand struct {
	paymentArg
	paging
}

func (c *exchangesCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, c.reading(c.path("/exchanges")), paged(exchangeRow, "No message with a channel is kept for this payment."))
}
