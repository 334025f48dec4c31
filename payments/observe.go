package payments

import (
	"cmp"
	"net/http"
	"slices"

	"tollgate/channels"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
	"tollgate/payments/vault"
	"tollgate/router"
)

// Every answer, poll and callback ends here: it is kept, and handed to its payment or refund.

// Callback takes a channel's notice. It is acknowledged only once it is on disk, whether or not it fits anything.
func (c *Core) Callback(caller *Caller, name string, header http.Header, body []byte) (channels.Receipt, error) {
	channel := c.settings.Load().Channels.Named(name)
	if channel == nil {
		return channels.Receipt{}, problem.NotFound.New("there is no such channel")
	}
	seen, receipt, err := channel.Callback(header, body, c.now())
	if err != nil {
		callbackCounter(name, callbackRefused).Inc()
		return receipt, problem.InvalidSignature.New("%v", err)
	}
	if seen.Outcome == channels.Unrelated {
		callbackCounter(name, callbackUnrelated).Inc()
		return receipt, nil
	}
	h := hearing{Words: []lifecycle.Word{{Observation: seen, Channel: name, Source: lifecycle.FromCallback}}, Caller: *caller}
	if objectID, n, isOurs := id.FromReference(seen.Reference); isOurs {
		h.ID, h.Attempt = objectID, n
	}
	after, err := c.hear(h)
	if err != nil {
		callbackCounter(name, callbackUnsaved).Inc()
	} else {
		after.Worth.count(name)
	}
	return receipt, err
}

// A hearing is some words about a payment's attempt, about a refund, or with no ID about nothing of ours.
type hearing struct {
	ID      string
	Attempt int // 0 for a refund.
	Words   []lifecycle.Word
	Caller  Caller

	known *lifecycle.Payment // What is known of the payment saves a round of reading.
}

// heard is the payment or the refund as a hearing has left it, if there is one.
type heard struct {
	Payment *lifecycle.Payment
	Refund  *lifecycle.Refund
	Worth   callbackWorth
}

var hearOp = cluster.Op[hearing, heard]{Name: "hear"}

// hear applies words wherever their partition is. A callback comes to any cell, and a partition may move while a channel is being called.
func (c *Core) hear(h hearing) (heard, error) {
	result, err := atOwner(c, hearOp, c.hearHere, h)
	if err != nil {
		c.log.Error("a channel's word could not be saved, so the channel will be asked again", "id", h.ID, "error", err)
	}
	return result, err
}

// hearOfPayment applies words about a payment's latest attempt, and returns the payment as it then stands.
// If they cannot be saved, it stays as it was, and a poll will settle it. If a failover has lost it, they become a case.
func (c *Core) hearOfPayment(caller *Caller, p *lifecycle.Payment, words ...lifecycle.Word) *lifecycle.Payment {
	if after, err := c.hear(hearing{p.ID, len(p.Attempts), words, *caller, p}); err == nil && after.Payment != nil {
		return after.Payment
	}
	return p
}

// hearOfRefund is hearOfPayment for a refund.
func (c *Core) hearOfRefund(caller *Caller, r *lifecycle.Refund, words ...lifecycle.Word) *lifecycle.Refund {
	if after, err := c.hear(hearing{ID: r.ID, Words: words, Caller: *caller}); err == nil && after.Refund != nil {
		return after.Refund
	}
	return r
}

func (c *Core) hearHere(h hearing) (result heard, err error) {
	partition, isOurs := id.Partition([]byte(h.ID))
	if !isOurs {
		partition = router.Home
	}
	key, err := c.key(partition)
	if err != nil {
		return result, err
	}
	h.Words = slices.Clone(h.Words)
	for i, word := range h.Words {
		h.Words[i].Sent, h.Words[i].Received = key.Seal(vault.Message, word.Sent), key.Seal(vault.Message, word.Received)
	}

	switch caller := &h.Caller; {
	case h.ID == "":
		err = c.do(caller, nil, func(w *work) error {
			return w.keepWeighed(router.Home, subject{}, h.Words[0], lifecycle.Change{Mismatch: "it has no reference of ours"})
		}, router.Home)
		c.noteMismatch(h.Words[0], err == nil)
	case h.Attempt == 0:
		result, err = c.observeRefund(caller, h.ID, h.Words...)
	default:
		result, err = c.observePayment(caller, cmp.Or(h.known, &lifecycle.Payment{ID: h.ID}), h.Attempt, h.Words...)
	}
	return result, err
}

func (c *Core) observePayment(caller *Caller, known *lifecycle.Payment, n int, words ...lifecycle.Word) (heard, error) {
	partition, _ := id.Payment.Partition(known.ID)
	var p *lifecycle.Payment
	var was lifecycle.Status
	var worth callbackWorth
	var mismatch string
	err := c.do(caller, func(tx *store.Tx) {
		if p := cmp.Or(tx.Payments.Want(known.ID), known); p.Merchant != "" {
			wantChannelAccounts(tx, p, words[0].Channel)
			wantEvidence(tx, subject{p: p, n: n}, words[0])
		}
	}, func(w *work) error {
		if p = w.Payments.Get(known.ID); p == nil {
			mismatch = "there is no such payment"
			return w.keepWeighed(partition, subject{}, words[0], lifecycle.Change{Mismatch: mismatch})
		}
		was = p.Status
		for _, word := range words {
			change := w.observe(p, n, word)
			mismatch, worth = change.Mismatch, w.worthOf(subject{p: p, n: n}, word, change)
			if err := cmp.Or(w.followUp(p, n, change), w.keepWeighed(partition, subject{p: p, n: n}, word, change)); err != nil {
				return err
			}
		}
		w.Payments.Put(p)
		return nil
	}, c.settings.Load().withUsage(partition)...)
	c.noteMismatch(words[0], err == nil && mismatch != "")
	if err == nil && p != nil && was.Live() && !p.Status.Live() {
		countOutcome(p)
	}
	return heard{Payment: p, Worth: worth}, err
}

func wantChannelAccounts(tx *store.Tx, p *lifecycle.Payment, channel string) {
	o := ownerOfPayment(p)
	wantAccounts(tx, o, p.Currency, ledger.Merchant(p.Merchant), ledger.Channel(channel), ledger.Fees(channel))
	if p.Purpose == lifecycle.ForTopup {
		wantAccounts(tx, o, p.Currency, ledger.Available)
	}
}

func (w *work) followUp(p *lifecycle.Payment, n int, change lifecycle.Change) error {
	if change.Failover {
		if n < lifecycle.MaxAttempts && !p.WantsClose(w.now) && w.tryChannel(p) == nil {
			return nil
		}
		change = p.GiveUp(change, w.now)
	}
	if err := w.announce(p, change); err != nil || !change.Surplus {
		return err
	}
	_, err := w.returnSurplus(p, n)
	return err
}

func (c *Core) observeRefund(caller *Caller, refundID string, words ...lifecycle.Word) (heard, error) {
	partition, _ := id.Refund.Partition(refundID)
	var r *lifecycle.Refund
	var was lifecycle.Status
	var worth callbackWorth
	var mismatch string
	err := c.do(caller, func(tx *store.Tx) {
		if r := tx.Refunds.Want(refundID); r != nil {
			if p := tx.Payments.Want(r.PaymentID); p != nil {
				wantChannelAccounts(tx, p, words[0].Channel)
				wantEvidence(tx, subject{p, r, r.Attempt}, words[0])
			}
		}
	}, func(w *work) error {
		if r = w.Refunds.Get(refundID); r == nil {
			mismatch = "there is no such refund"
			return w.keepWeighed(partition, subject{}, words[0], lifecycle.Change{Mismatch: mismatch})
		}
		p := w.Payments.Get(r.PaymentID)
		was = r.Status
		for _, word := range words {
			change := r.Observe(p, word, w.now)
			mismatch, worth = change.Mismatch, w.worthOf(subject{p, r, r.Attempt}, word, change)
			if err := cmp.Or(w.keepWeighed(partition, subject{p, r, r.Attempt}, word, change), w.saveRefund(p, r, change)); err != nil {
				return err
			}
		}
		return nil
	}, partition)
	c.noteMismatch(words[0], err == nil && mismatch != "")
	if err == nil && r != nil && r.Status != was {
		countRefundOutcome(r, words[0].Channel)
	}
	return heard{Refund: r, Worth: worth}, err
}

// keepWeighed takes a word as evidence, and keeps it unless it is only a poll's meeting the same mismatch again.
func (w *work) keepWeighed(partition int, s subject, word lifecycle.Word, change lifecycle.Change) error {
	isNews, err := w.weigh(s, word, change)
	if paymentID := ""; isNews {
		if s.p != nil {
			paymentID = s.p.ID
		}
		w.keep(partition, paymentID, word, change.Mismatch)
	}
	return err
}

func (w *work) keep(partition int, paymentID string, word lifecycle.Word, mismatch string) {
	w.Exchanges.Put(&store.Exchange{
		ID: id.Exchange.New(partition, w.now), Partition: partition, At: w.now, PaymentID: paymentID, Reference: word.Reference,
		Channel: word.Channel, Source: string(word.Source), Outcome: string(word.Outcome), Mismatch: mismatch,
		Sent: word.Sent, Received: word.Received,
	})
}

func (c *Core) noteMismatch(word lifecycle.Word, mismatched bool) {
	if mismatched && (word.Source == lifecycle.FromCallback || word.Source == lifecycle.FromSend) { // A poll would say so every time.
		count(`tollgate_unmatched_messages_total{channel=%q}`, word.Channel)
		c.log.Warn("a channel's message fits none of our records, and has become a case", "channel", word.Channel, "reference", word.Reference)
	}
}
