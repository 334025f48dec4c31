package payments

import (
	"slices"

	"tollgate/channels"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
	"tollgate/router"
)

func needOf(p *lifecycle.Payment) *channels.Need {
	return &channels.Need{Merchant: p.Merchant, User: p.User, Method: p.Method, Amount: p.Amount, Currency: p.Currency, Tried: p.Tried()}
}

// tryChannel adds an attempt at the best channel not tried yet, and counts it against that channel's daily cap.
func (w *work) tryChannel(p *lifecycle.Payment) error {
	need := needOf(p)
	need.CapLeft = func(channel *channels.Channel) (left, whole int64) {
		whole = capShare(channel, p.Currency, w.PartitionsOwned())
		return whole - w.usage(channel.Name, p.Currency, channel.Zone.Day(w.now)).Amount, whole
	}
	choice, err := w.Channels.Choose(need)
	if err != nil {
		return err
	}
	var day string
	if choice.DailyCap[p.Currency] > 0 {
		day = choice.Zone.Day(w.now)
	}
	p.Try(choice, day, w.now)
	w.countUsage(p, len(p.Attempts), +1)
	return nil
}

// capShare is a cell's part of a cap: as much as it has of the users.
func capShare(channel *channels.Channel, currency string, partitions int) int64 {
	return channel.DailyCap[currency] * int64(partitions) / router.Partitions
}

// withUsage adds the lock that guards the use of caps, if any channel has one. Without a cap it would only cost time.
func (s *Settings) withUsage(partition int) []int {
	if slices.ContainsFunc(s.Channels.All(), func(c *channels.Channel) bool { return len(c.DailyCap) > 0 }) {
		return []int{partition, store.Local}
	}
	return []int{partition}
}

func (w *work) usage(channel, currency, day string) *store.Usage {
	if usage := w.Usage.Get(channel, currency, day); usage != nil {
		return usage
	}
	return &store.Usage{Channel: channel, Currency: currency, Day: day}
}

// countUsage adds an attempt to its day's usage, or takes it out.
func (w *work) countUsage(p *lifecycle.Payment, n int, sign int64) {
	if attempt := p.Attempts[n-1]; attempt.CapDay != "" && w.Names(store.Local) {
		usage := w.usage(attempt.Channel, p.Currency, attempt.CapDay)
		usage.Amount += sign * p.Amount
		w.Usage.Put(usage)
	}
}

// observe applies a word. An attempt counts against a cap until its channel is known to have taken nothing.
func (w *work) observe(p *lifecycle.Payment, n int, word lifecycle.Word) lifecycle.Change {
	before := p.MayHaveCharged(n)
	change := p.Observe(n, word, w.now)
	if after := p.MayHaveCharged(n); after && !before {
		w.countUsage(p, n, +1)
	} else if before && !after {
		w.countUsage(p, n, -1)
	}
	return change
}
