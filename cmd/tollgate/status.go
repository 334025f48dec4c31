package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tollgate/internal/admin"
	"tollgate/payments"
)

type statusCommand struct {
	operating
	Urgent bool `help:"Exit 1 only if payments or money are at risk now."`
}

// nextLook is where to go on from a trouble, by its topic.
var nextLook = map[string]string{
	"cells":          "tollgate admin load; tollgate cells status",
	"channels":       "tollgate admin channels; tollgate admin drain CHANNEL --for 30m --reason WHY",
	"payments":       "tollgate admin find --unknown",
	"webhooks":       "tollgate admin backlog; tollgate admin dead-letters MERCHANT",
	"reconciliation": "tollgate reconcile cases; tollgate reconcile runs",
	"config":         "tollgate admin config",
}

func (c *statusCommand) Run(ctx context.Context) error {
	return ask(ctx, &c.operating, reading("/overview"), func(s *screen, o *admin.Overview) {
		var next row
		var urgent int
		for _, t := range o.Troubles {
			if look := (field{t.Topic, nextLook[t.Topic]}); !slices.Contains(next, look) {
				next = append(next, look)
			}
			if t.Urgent {
				urgent++
			}
		}
		table(s, o.Troubles, func(t *admin.Trouble) row {
			return row{{"level", map[bool]string{true: "URGENT", false: "notice"}[t.Urgent]}, {"what is wrong", t.Text}}
		}, "Nothing needs an operator now.")
		if b := o.Backlog; b != nil {
			table(s, unfinished([]namedPile{
				{"payments with no outcome", b.Payments}, {"refunds with no outcome", b.Refunds}, {"transfers between cells", b.Transfers},
				{"webhooks waiting", payments.Sum(b.Webhooks)}, {"dead letters", payments.Sum(b.DeadLetters)},
			}), pileRow, "")
		}
		if next != nil {
			s.card(append(row{{"FOR", "NEXT"}}, next...))
		}
		if notices := len(o.Troubles) - urgent; urgent > 0 || notices > 0 && !c.Urgent {
			s.failure = fmt.Errorf("%d urgent, and %s", urgent, counted(notices, "notice"))
		}
	})
}

type namedPile struct {
	name string
	payments.Pile
}

func unfinished(piles []namedPile) []namedPile {
	return slices.DeleteFunc(piles, func(p namedPile) bool { return p.Count == 0 })
}

func pileRow(p *namedPile) row {
	return row{{"unfinished", p.name}, {"count", p.Count}, {"worth", admin.Worth(p.Value)}, {"oldest", time.Since(p.Oldest.Std())}, {"its id", p.OldestID}}
}

type backlogCommand struct{}

func (*backlogCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading("/backlog"), func(s *screen, b *payments.Backlog) {
		each := func(prefix string, piles map[string]payments.Pile) []namedPile {
			return mapped(slices.Sorted(maps.Keys(piles)), func(name string) namedPile { return namedPile{prefix + name, piles[name]} })
		}
		table(s, unfinished(slices.Concat(
			each("payments at ", b.PaymentsByChannel), []namedPile{{"refunds", b.Refunds}, {"transfers between cells", b.Transfers}},
			each("webhooks for ", b.Webhooks), each("dead letters for ", b.DeadLetters),
		)), pileRow, "No payment, refund, transfer or webhook is unfinished.")
		if len(b.Surplus) > 0 {
			s.sayf("%s of surplus is owed to payers.", admin.Worth(b.Surplus))
		}
	})
}

type trafficCommand struct{}

func (*trafficCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading("/traffic"), func(s *screen, samples *admin.List[admin.Sample]) {
		const shown = 15
		latest, busy := samples.Data[max(0, len(samples.Data)-shown):], map[string]bool{}
		for _, sample := range latest {
			for name, traffic := range sample.Channels {
				if traffic.Sent+traffic.Taken > 0 {
					busy[name] = true
				}
			}
		}
		table(s, latest, func(m *admin.Sample) row {
			r := row{
				{"time", m.At.Std().Format(time.TimeOnly) + "Z"}, {"calls/s", points(m.Requests)}, {"4xx/s", points(m.Refused)}, {"5xx/s", points(m.Failed)},
				{"p50", points(m.P50) + " ms"}, {"p99", points(m.P99) + " ms"},
			}
			for _, name := range slices.Sorted(maps.Keys(busy)) {
				r = append(r, field{name, points(m.Channels[name].Taken) + "/" + points(m.Channels[name].Sent)})
			}
			return r
		}, "There is no sample yet; try again in a few seconds.")
		if len(busy) > 0 {
			s.say("Under each channel: the charges that it took / was sent, a second.")
		}
	})
}

type showConfigCommand struct{}

func (*showConfigCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading("/config"), func(s *screen, configs *admin.List[admin.ConfigStatus]) {
		for _, c := range configs.Data {
			s.card(row{
				{"in force at", c.Parts}, {"no answer", c.Error}, {"process", c.Process}, {"file", c.Path}, {"sha256", c.Digest}, {"since", c.Since},
				{"last refused", c.RefusedAt},
			})
			if c.Refusal != "" {
				s.report(c.Refusal + "\n") // It has lines of its own.
			}
			if c.Stale {
				s.failure = errors.New("the file has changed and was refused, so an older version is in force; mend it, and it is read again")
			} else if c.Error != "" && s.failure == nil {
				s.failure = errSilentCell
			}
		}
	})
}

type whoamiCommand struct{}

func (*whoamiCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading("/me"), func(s *screen, me *admin.Identity) {
		s.card(row{{"admin listener", a.url}, {"operator", me.Name}, {"role", me.Role}, {"may reveal", map[bool]string{true: "yes", false: "no"}[me.MayReveal]}})
	})
}
