package payments

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/internal/id"
	"tollgate/payments/cases"
	"tollgate/payments/lifecycle"
	"tollgate/payments/match"
	"tollgate/payments/store"
)

// Each success needs a second word from its channel. A callback is one; failing that, the channel is asked.

// Confirmation is the times of that, from the first word.
type Confirmation struct {
	Wait      time.Duration `yaml:"wait"`       // For a callback, before asking.
	CaseAfter time.Duration `yaml:"case_after"` // Then what is unconfirmed, or still has no outcome, becomes a case.
	Window    time.Duration `yaml:"window"`     // Then the asking stops.
}

func (c *Confirmation) check(at conf.Place) {
	conf.Between(at.At("case_after"), c.CaseAfter, time.Second, day)
	conf.Between(at.At("wait"), c.Wait, 0, c.CaseAfter)
	conf.Between(at.At("window"), c.Window, c.CaseAfter, 7*day)
}

const (
	checkEvery   = time.Minute
	checksAtOnce = 64
)

// wantEvidence names the rows that weigh will need.
func wantEvidence(tx *store.Tx, s subject, word lifecycle.Word) {
	if s = s.at(word.Channel); s.p != nil && (word.Source != lifecycle.FromSend || s.paidAt() != 0) {
		s.movement(tx.Movements.Want)
		tx.Cases.Want(CaseID(word.Channel, word.Reference))
	}
}

// weigh takes a word that its subject has just observed as evidence: a first word, a second, or a doubt.
func (w *work) weigh(s subject, word lifecycle.Word, change lifecycle.Change) (isNews bool, err error) {
	if s = s.at(word.Channel); change.Mismatch != "" {
		return w.doubt(s, word, change.Mismatch)
	}
	if change.Paid {
		w.addMovement(s, word.Source)
	}
	follow, deadline := s.unknown(), s.createdAt().Add(w.Confirmation.CaseAfter)
	if follow != nil && word.Source.Claimed() && w.now < deadline {
		follow.DueAt = min(follow.DueAt, deadline)
	}
	if word.Source == lifecycle.FromSend && (change.Paid || s.paidAt() == 0) && w.now < deadline {
		return true, nil // Nearly every payment. If there is a case, the next word will find it.
	}
	k := w.caseOf(CaseID(word.Channel, word.Reference), word.Channel, word.Reference)
	switch m := s.movement(w.Movements.Get); {
	case follow != nil && word.Outcome != channels.Pending:
		if w.now >= deadline {
			k.Raise(cases.Doubt{Finding: cases.Unconfirmed("its outcome is still unknown")})
		}
	case m == nil && s.r != nil && word.Source == lifecycle.FromCheck && word.Outcome == channels.Declined:
		k.Confirm()
	case m == nil, change.Paid:
		k.Answer()
	default:
		w.weighSecond(k, s, m, word)
	}
	if k.State == "" && k.Doubt == nil {
		return true, nil
	}
	return true, w.review(k, s)
}

func (w *work) addMovement(s subject, source lifecycle.Source) {
	row := s.row()
	m := &store.Movement{
		Channel: s.channel(), At: store.Stamp(row.Time), Reference: row.Reference, Partition: s.p.Partition,
		Amount: row.Amount, Currency: row.Currency, Fee: row.Fee, ChannelID: row.ChannelID,
	}
	if source != lifecycle.FromOperator {
		m.HeardBy, m.DueAt = string(source), w.now.Add(w.Confirmation.Wait)
	}
	w.Movements.Put(m)
}

func (w *work) weighSecond(k *cases.Case, s subject, m *store.Movement, word lifecycle.Word) {
	asked := word.Source == lifecycle.FromCheck || word.Source == lifecycle.FromQuery
	switch cameBack := s.r != nil && s.r.Status == lifecycle.Failed; {
	case cameBack, word.Outcome == channels.Succeeded && asked:
		k.Confirm()
		w.stopChecking(m)
	case word.Outcome == channels.Succeeded && string(word.Source) != m.HeardBy:
		if k.Answer(); k.Doubt == nil { // Only an answer to a question settles a contradiction.
			w.stopChecking(m)
		}
	case !asked || m.HeardBy == "" || w.now < s.paidAt().Add(w.Confirmation.CaseAfter):
	case word.Outcome == channels.NotFound || word.Outcome == channels.Pending || word.Outcome == channels.Closed:
		k.Raise(cases.Doubt{Finding: cases.Found(match.Status, "the channel had said that it succeeded, and now says %s", word.Outcome)})
	default:
		k.Raise(cases.Doubt{Finding: cases.Unconfirmed("the channel has not confirmed it")})
	}
}

func (w *work) stopChecking(m *store.Movement) {
	if m != nil && m.HeardBy != "" {
		m.HeardBy, m.DueAt = "", 0
		w.Movements.Put(m)
	}
}

// doubt raises a case for a word that fits none of our records.
func (w *work) doubt(s subject, word lifecycle.Word, mismatch string) (isNews bool, err error) {
	class, caseID := match.Status, CaseID(word.Channel, word.Reference)
	switch {
	case s.p == nil && word.Outcome == channels.Succeeded:
		class = match.ChannelOnly
	case s.p == nil:
		class = match.Details
	case (word.Outcome == channels.Succeeded || word.Amount != 0) && (word.Amount != s.row().Amount || word.Currency != s.p.Currency):
		class = match.Amount
	case word.Outcome == channels.Succeeded && s.r == nil:
		class = match.Duplicate
	}
	if word.Reference == "" {
		caseID = CaseID(word.Channel, "", word.ChannelID)
	}
	k := w.caseOf(caseID, word.Channel, word.Reference)
	found := cases.Found(class, "the channel says %s of %q, for %d %s, but %s", word.Outcome, word.ChannelID, word.Amount, word.Currency, mismatch)
	if !k.Raise(cases.Doubt{Finding: found, Amount: word.Amount, Currency: word.Currency}) {
		return word.Source == lifecycle.FromCallback, nil
	}
	if m := s.movement(w.Movements.Get); m != nil && m.DueAt == 0 {
		m.HeardBy, m.DueAt = string(word.Source), w.now.Add(checkEvery)
		w.Movements.Put(m)
	}
	return true, w.review(k, s)
}

// Confirm starts asking each channel about the successes that are due. AwaitPolls waits for that.
func (c *Core) Confirm(ctx context.Context) {
	for _, channel := range c.settings.Load().Channels.All() {
		if underWay := c.underWay(lane{channel: channel.Name, checks: true}); underWay.CompareAndSwap(0, 1) {
			c.polls.Go(func() {
				defer underWay.Store(0)
				for more := true; more && ctx.Err() == nil; {
					var err error
					if more, err = c.confirmSome(ctx, channel); err != nil && !store.Elsewhere(err) {
						c.complaints.Do(func() { c.log.Error("confirming payments failed, and will be tried again", "error", err) })
					}
				}
			})
		}
	}
}

// spareCalls returns how many calls that can wait a channel may be sent at once.
func spareCalls(channel *channels.Channel) int {
	switch burst := channel.Limits.Rate.Burst; {
	case !channel.HasRoom():
		return 0
	case burst > 0:
		return min(max(1, burst/4), sweepSize)
	default:
		return sweepSize
	}
}

func (c *Core) confirmSome(ctx context.Context, channel *channels.Channel) (more bool, err error) {
	times, spare := c.settings.Load().Confirmation, spareCalls(channel)
	// Those that have waited too long for room become cases unasked.
	due, err := c.store.DueMovements(channel.Name, c.now().Add(min(times.Wait-times.CaseAfter, -time.Second)), sweepSize)
	if len(due) <= spare && spare > 0 && err == nil {
		due, err = c.store.DueMovements(channel.Name, c.now(), spare)
	}
	if more = len(due) == sweepSize; len(due) == 0 {
		return false, err
	}
	if due, err = c.changeMovements(due, false, (*work).claimCheck); err != nil {
		return false, err
	}

	words, agreed := make([]lifecycle.Word, len(due)), make([]*store.Movement, 0, len(due))
	asking := errgroup.Group{}
	asking.SetLimit(min(checksAtOnce, max(1, channel.Limits.Concurrency/4)))
	for i, m := range due {
		words[i] = lifecycle.Word{Observation: channels.Observation{Outcome: channels.NotSent, Reference: m.Reference}, Channel: m.Channel, Source: lifecycle.FromCheck}
		if i < spare && ctx.Err() == nil {
			asking.Go(func() (err error) {
				words[i], err = c.askOfReference(m.Channel, m.Reference)
				return err
			})
		}
	}
	if err := asking.Wait(); err != nil {
		return false, err
	}
	for i, m := range due {
		if word := &words[i]; word.Outcome == channels.Succeeded && word.Amount == m.Amount && word.Currency == m.Currency && word.ChannelID == m.ChannelID {
			agreed = append(agreed, m)
		}
	}
	// The usual answer changes one narrow row, and is not kept. Any other is heard like every word.
	agreed, err = c.changeMovements(agreed, true, func(w *work, m *store.Movement) bool {
		quiet := w.Cases.Get(CaseID(m.Channel, m.Reference)) == nil
		if quiet {
			w.stopChecking(m)
		}
		return quiet
	})
	for _, word := range words {
		if len(agreed) > 0 && agreed[0].Reference == word.Reference {
			agreed = agreed[1:]
		} else {
			asking.Go(func() error { return c.hearOfReference(word) })
		}
	}
	return more, errors.Join(err, asking.Wait())
}

// claimCheck takes a movement's next check, if it is still due.
func (w *work) claimCheck(m *store.Movement) bool {
	if m.DueAt == 0 || m.DueAt > w.now {
		return false
	}
	at := store.Unstamp(m.At)
	if m.DueAt = w.now.Add(checkEvery); w.now >= at.Add(w.Confirmation.Window) {
		m.DueAt = 0
	} else if deadline := at.Add(w.Confirmation.CaseAfter); w.now < deadline {
		m.DueAt = min(m.DueAt, deadline)
	}
	w.Movements.Put(m)
	return true
}

// changeMovements offers each to change in one command, and returns those that it took, in order.
func (c *Core) changeMovements(movements []*store.Movement, withCases bool, change func(*work, *store.Movement) bool) (taken []*store.Movement, err error) {
	if len(movements) == 0 {
		return nil, nil
	}
	var partitions []int
	var caseIDs []string
	for _, m := range movements {
		if partitions = append(partitions, m.Partition); withCases {
			caseIDs = append(caseIDs, CaseID(m.Channel, m.Reference))
		}
	}
	if err := c.do(new(Caller), func(tx *store.Tx) {
		for _, m := range movements {
			tx.Movements.Want(m.Channel, m.At, m.Reference)
		}
		for _, caseID := range caseIDs {
			tx.Cases.Want(caseID)
		}
	}, func(w *work) error {
		taken = nil
		for _, m := range movements {
			if m = w.Movements.Get(m.Channel, m.At, m.Reference); change(w, m) {
				taken = append(taken, m)
			}
		}
		return nil
	}, partitions...); err != nil {
		return nil, err
	}
	return taken, nil
}

// askOfReference asks a channel about one of our references, apart from any polling of it.
func (c *Core) askOfReference(channel, reference string) (lifecycle.Word, error) {
	switch s, err := c.readSubject(channel, reference); {
	case s.p == nil:
		return lifecycle.Word{}, errors.Join(err, errNoObject)
	case s.r != nil:
		return c.askOfRefund(new(Caller), s.p, s.r, lifecycle.FromCheck), nil
	default:
		return c.askOfAttempt(new(Caller), s.p, s.n, lifecycle.FromCheck), nil
	}
}

func (c *Core) hearOfReference(word lifecycle.Word) error {
	objectID, n, _ := id.FromReference(word.Reference)
	_, err := c.hear(hearing{ID: objectID, Attempt: n, Words: []lifecycle.Word{word}})
	return err
}
