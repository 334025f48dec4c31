package payments

import (
	"cmp"

	"tollgate/channels"
	"tollgate/payments/store"
)

// Explain says which channel this instance would give a payment to, if the risk checks let it through. It changes nothing.
func (c *Core) Explain(q channels.Question) (channels.Outlook, error) {
	if err := cmp.Or(c.CheckMerchant(q.Merchant), checkUser(q.User), checkMoney(q.Amount, q.Currency)); err != nil {
		return channels.Outlook{}, err
	}
	if q.Method == channels.MethodBalance {
		return c.explainBalance(q)
	}
	return store.Read(c.store, ownerOf(q.Merchant, q.User).partition, func() (channels.Outlook, error) {
		var failure error
		outlook := c.settings.Load().Channels.Explain(c.needOfQuestion(q, &failure))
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

// Methods returns the ways that the caller could pay an amount now.
func (c *Core) Methods(caller *Caller, amount int64, currency string) (methods []string, err error) {
	if err := checkMoney(amount, currency); err != nil {
		return nil, err
	}
	need := c.needOfQuestion(channels.Question{Merchant: caller.Merchant, User: caller.User, Amount: amount, Currency: currency}, &err)
	if methods = c.settings.Load().Channels.Methods(*need); caller.User == "" || err != nil {
		return methods, err
	}
	wallet, err := c.Wallet(caller.Merchant, caller.User)
	if err == nil && wallet.CanSpend(amount, currency) == nil {
		methods = append(methods, channels.MethodBalance)
	}
	return methods, err
}

// needOfQuestion reads the use of caps outside the committer. The first failure to read is left in failure.
func (c *Core) needOfQuestion(q channels.Question, failure *error) *channels.Need {
	return q.Need(func(channel *channels.Channel) (left, whole int64) {
		used, err := c.store.Usage(channel.Name, q.Currency, channel.Zone.Day(c.now()))
		whole, *failure = capShare(channel, q.Currency, c.store.PartitionsOwned()), cmp.Or(*failure, err)
		return whole - used, whole
	})
}
