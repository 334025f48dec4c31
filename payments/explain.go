package payments

import (
	"cmp"

	"tollgate/channels"
	"tollgate/payments/store"
)

// Explain says which channel this instance would give a payment to, if the risk checks let it through. It changes nothing.
func (c *Core) Explain(q channels.Question) (channels.Outlook, error) {
	if err := cmp.Or(c.CheckMerchant(q.Merchant), checkUser(q.User), CheckMoney(q.Amount, q.Currency)); err != nil {
		return channels.Outlook{}, err
	}
	if q.Method == channels.MethodBalance {
		return c.explainBalance(q)
	}
	return store.Read(c.store, ownerOf(q.Merchant, q.User).partition, func() (channels.Outlook, error) {
		var failure error
		outlook := c.settings.Load().Channels.Explain(q.Need(func(channel *channels.Channel) (left, whole int64) {
			used, err := c.store.Usage(channel.Name, q.Currency, channel.Zone.Day(c.now()))
			whole, failure = capShare(channel, q.Currency, c.store.PartitionsOwned()), cmp.Or(failure, err)
			return whole - used, whole
		}))
		return outlook, failure
	})
}

func (c *Core) explainBalance(q channels.Question) (channels.Outlook, error) {
	wallet, err := c.Wallet(q.Merchant, q.User)
	if err != nil {
		return channels.Outlook{}, err
	}
	if refusal := wallet.CanSpend(q.Amount, q.Currency); refusal != nil {
		return channels.Outlook{Why: refusal.Error()}, nil
	}
	return channels.Outlook{Chosen: channels.MethodBalance, Why: "the user's wallet has enough, and needs no channel"}, nil
}
