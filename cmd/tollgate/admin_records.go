package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/payments"
	"tollgate/payments/risk"
)

type actionsCommand struct{ paging }

func (c *actionsCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, c.reading("/actions"), paged(func(o *payments.ActionView) row {
		return row{{"when", o.At}, {"operator", o.Operator}, {"action", o.Action}, {"on", clipped(cmp.Or(o.ObjectID, o.User), 32)}, {"detail", gist(o.Detail)}}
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

// gist puts an action's detail on one line, as names and values. JSON has the whole.
func gist(detail jsontext.Value) string {
	var value any
	_ = json.Unmarshal(detail, &value) // What is not JSON has no gist.
	return clipped(strings.Join(flatten("", value), ", "), 200)
}

// inOtherColumns are the names in a detail that would only say again when it was, and to what.
var inOtherColumns = []string{"at", "created_at", "updated_at", "version", "digest", "payment_id"}

func flatten(name string, value any) (pairs []string) {
	switch v := value.(type) {
	case nil:
		return nil
	case []any:
		for _, item := range v {
			pairs = append(pairs, flatten(name, item)...)
		}
		return pairs
	case map[string]any:
		if code, isMoney := v["currency"].(string); isMoney {
			for _, key := range []string{"amount", "fee"} {
				if minor, has := v[key].(float64); has { // Exact, since no amount is over 10^15.
					v[key], v["currency"] = amount{int64(minor), code}, nil
				}
			}
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if !slices.Contains(inOtherColumns, key) {
				pairs = append(pairs, flatten(strings.TrimPrefix(name+"."+key, "."), v[key])...)
			}
		}
		return pairs
	case float64:
		return []string{name + "=" + strconv.FormatFloat(v, 'f', -1, 64)}
	default:
		return []string{fmt.Sprintf("%s=%v", name, v)}
	}
}
