package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tollgate/channels"
	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/id"
	"tollgate/router"
)

type explainCommand struct {
	operating
	User     string `arg:"" name:"user-or-payment" help:"A user, or an existing payment's id."`
	Amount   string `arg:"" optional:"" help:"Of a payment that the user might make, like 19.99."`
	Currency string `arg:"" optional:"" help:"Like USD."`
	Method   string `default:"card" help:"That payment's method."`
	Merchant string `help:"Its merchant (default: the config's only one)."`
	Path     string `default:"/v1/payments" help:"Where it is posted, which picks the route and may matter to a rollout."`
}

// Help is kong's hook for the longer text.
func (*explainCommand) Help() string {
	return `It asks the running gateway, and changes nothing.

	tollgate explain alice              the partition, cell and instance
	tollgate explain alice 19.99 USD    and every channel's score, or why it has none
	tollgate explain pay_...            where a payment went, and the recorded reason`
}

func (c *explainCommand) Run(ctx context.Context) error {
	query := []string{"user", c.User}
	if strings.HasPrefix(c.User, string(id.Payment)) && c.Amount == "" { // A mistyped id must not pass for a user.
		query[0] = "payment"
	} else if c.Amount != "" {
		sum, err := parseAmount(c.Amount, c.Currency)
		if err != nil {
			return err
		}
		if _, config, _ := c.credentials(adminTokenVariable); config != nil && len(config.Merchants) == 1 { // The call reports any error.
			c.Merchant = cmp.Or(c.Merchant, config.Merchants[0].ID)
		}
		query = append(query, "merchant", c.Merchant, "method", c.Method, "amount", strconv.FormatInt(sum.minor, 10), "currency", sum.currency)
	}
	return ask(ctx, &c.operating, reading("/explain", append(query, "path", c.Path)...), drawExplanation)
}

func drawExplanation(s *screen, e *admin.Explanation) {
	if p := e.Payment; p != nil {
		s.card(row{{"payment", p.ID}, {"status", because(p.Status, p.Reason)}, {"amount", amount{p.Amount, p.Currency}}, {"method", p.Method}})
		table(s, p.Attempts, func(a *client.Attempt) row {
			return row{{"went to", a.Channel}, {"outcome", because(a.Outcome, a.Reason)}, {"recorded reason", a.Chosen}}
		}, "It was paid from the wallet, through no channel.")
		s.say("A call about it would now go this way:")
	}
	if p := e.Placement; p != nil {
		s.card(row{{"user", e.User}, {"partition", p.Partition}, {"cell", cellInWords(p)}, {"canary", p.Canary}})
		table(s, p.Instances, instanceRow, "")
	}
	if e.Error != "" {
		s.failure = exitUnavailable.errorf("%s cannot say which channel it would choose: %s", e.SeenBy, inert(e.Error))
	} else if e.Outlook != nil {
		drawOutlook(s, e.SeenBy, e.Outlook)
	}
}

func cellInWords(p *router.Placement) string {
	switch {
	case p.Epoch == 0:
		return p.Cell + ", as the ring proposes"
	case p.Proposed != p.Cell:
		return fmt.Sprintf("%s, the owner at epoch %d; the ring proposes %s, so a rebalance would move it", p.Cell, p.Epoch, p.Proposed)
	default:
		return fmt.Sprintf("%s, the owner at epoch %d", p.Cell, p.Epoch)
	}
}

func drawOutlook(s *screen, seenBy string, o *channels.Outlook) {
	if o.Chosen == "" {
		s.sayf("%s would refuse the payment: %s", seenBy, o.Why)
	} else {
		s.sayf("%s would choose %s: %s", seenBy, o.Chosen, o.Why)
	}
	slices.SortStableFunc(o.Channels, func(a, b channels.Prospect) int { return cmp.Compare(b.Score, a.Score) })
	table(s, o.Channels, func(p *channels.Prospect) row {
		verdict := "could take it"
		switch {
		case p.Name == o.Chosen:
			verdict = "chosen"
		case p.RuledOut != "":
			verdict = "ruled out: " + p.RuledOut
		case p.PassedOver != "":
			verdict = "passed over: " + p.PassedOver
		}
		return slices.Concat(row{{"channel", p.Name}}, scoreFields(p.Parts), row{{"verdict", verdict}})
	}, "")
}
