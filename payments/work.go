package payments

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/payments/ledger"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/payments/vault"
	"tollgate/router"
)

// A work is one command's turn at the books.
type work struct {
	*store.Tx
	*Settings
	caller *Caller
	now    clock.Time

	origin          string // Sealed under the key of originPartition, the caller's own.
	originPartition int
	decision        *risk.Decision // Of the movement that is being made, if it is notable.
}

// do runs one command, with the rules of store.Command.
func (c *Core) do(caller *Caller, want func(*store.Tx), apply func(*work) error, partitions ...int) error {
	return c.doBeside(caller, want, apply, partitions, nil)
}

func (c *Core) doBeside(caller *Caller, want func(*store.Tx), apply func(*work) error, partitions, beside []int) error {
	var origin string
	if caller.IP != "" { // Sealed here, since the committer's time is every payment's.
		key, err := c.key(partitions[0])
		if err != nil {
			return err
		}
		origin = key.SealText(vault.Origin, caller.IP+" "+caller.Device)
	}
	return c.store.Do(&store.Command{Partitions: partitions, Beside: beside, Want: want, Apply: func(tx *store.Tx) error {
		return apply(&work{Tx: tx, Settings: c.settings.Load(), caller: caller, now: c.now(), origin: origin, originPartition: partitions[0]})
	}})
}

// atOwner does an op here or, if that needs a partition that is another cell's, there.
func atOwner[In, Out any](c *Core, op cluster.Op[In, Out], here func(In) (Out, error), in In) (Out, error) {
	out, err := here(in)
	if referral, elsewhere := errors.AsType[*router.Referral](err); elsewhere {
		return op.AskOwner(c.cells, referral.Partition, in)
	}
	return out, err
}

// wantAccounts names the rows that posting to a user's wallet and to these accounts will need.
func wantAccounts(tx *store.Tx, o owner, currency string, accounts ...ledger.Account) {
	for _, account := range accounts {
		if account.InWallet() {
			tx.Wallets.Want(o.merchant, o.user)
		} else {
			tx.Slices.Want(ledger.SliceKey(account, currency, o.partition))
		}
	}
}

func (w *work) wallet(o owner) *ledger.Wallet {
	if wallet := w.Wallets.Get(o.merchant, o.user); wallet != nil {
		return wallet
	}
	return newWallet(o)
}

func newWallet(o owner) *ledger.Wallet {
	return &ledger.Wallet{Merchant: o.merchant, User: o.user, Partition: o.partition, State: ledger.Open}
}

// publish is the one way that money moves: it posts the entry, journals it with its event, and fills the outbox.
func (w *work) publish(o owner, event, objectID, was string, view any, entry ledger.Entry) error {
	record, err := w.newRecord(o, event, objectID, view)
	if err = cmp.Or(err, entry.Check()); err != nil {
		return fmt.Errorf("publish %s of %s: %w", event, objectID, err)
	}
	record.Entry, record.Was = entry, was
	for _, leg := range entry.Legs {
		if !leg.Account.InWallet() {
			err = cmp.Or(err, w.post(o.partition, entry.Currency, leg))
		}
	}
	var wallet *ledger.Wallet
	if entry.TouchesWallet() {
		wallet = w.wallet(o)
		after, walletErr := wallet.Post(entry)
		record.Available, record.Held, record.Previous, err = after.Available, after.Held, wallet.LastEntry, cmp.Or(err, walletErr)
	}
	if err != nil {
		return fmt.Errorf("post %s of %s: %w", event, objectID, err)
	}
	if w.Append(record); wallet != nil {
		wallet.LastEntry = record.Seq
		w.Wallets.Put(wallet)
	}
	for _, subscription := range w.Subscriptions[o.merchant] {
		if subscription.Wants(event) {
			w.Enqueue(record, subscription.Endpoint, w.now)
		}
	}
	return nil
}

func (w *work) post(partition int, currency string, leg ledger.Leg) error {
	key := ledger.SliceKey(leg.Account, currency, partition)
	slice := w.Slices.Get(key)
	if slice == nil {
		slice = &ledger.Slice{Key: key, Partition: partition, Account: leg.Account, Currency: currency}
	}
	err := slice.Post(leg.Amount)
	w.Slices.Put(slice)
	return err
}

// noteAction journals what is being done, if it is an operator who is doing it.
func (w *work) noteAction(o owner, action, objectID string, detail any) error {
	if w.caller.Operator == "" {
		return nil
	}
	record, err := w.newRecord(o, store.ActionPrefix+action, objectID, detail)
	if err == nil {
		record.Operator = w.caller.Operator
		w.Append(record)
	}
	return err
}

func (w *work) newRecord(o owner, kind, objectID string, object any) (*store.Record, error) {
	text, err := json.Marshal(object, json.Deterministic(true))
	r := &store.Record{
		Partition: o.partition, At: w.now, Type: kind, Merchant: o.merchant, User: o.user, ObjectID: objectID, Object: string(text),
		KeyID: w.caller.KeyID, RequestID: w.caller.RequestID, Risk: w.decision,
	}
	if o.partition == w.originPartition {
		r.Origin = w.origin
	}
	return r, err
}

// InHome runs a command on home's books. If it is an operator's, it is journalled.
func (c *Core) InHome(caller *Caller, action, objectID string, detail any, apply func(*store.Tx) error) error {
	return c.do(caller, nil, func(w *work) error {
		if err := apply(w.Tx); err != nil {
			return err
		}
		return w.noteAction(owner{partition: router.Home}, action, objectID, detail)
	}, router.Home)
}
