package payments

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
	"tollgate/router"
)

// Home adds up every cell's journal an hour at a time. The sums at a day's end are its settlements,
// and those of each hour spare a trial balance all that came before. A payment pays nothing for either.

// Settlement is the settlement section.
type Settlement struct {
	Zone clock.Zone `yaml:"time_zone"` // Of its days.
}

const (
	reckoningNote = "reckoning"
	balancesNotes = "balances/"
	// reckonAfter is longer than any commit takes, and than clocks may differ. So nothing is written into an hour once it is summed.
	reckonAfter = 10 * time.Minute
)

// A reckoning is the journal's balances up to a time, and the takings that have not been settled.
type reckoning struct {
	Until clock.Time `json:"until,omitzero"`
	Day   string     `json:"day"` // That of the takings. It never goes back, even if the zone changes.
	ledger.Tally
}

type spanPart struct {
	store.Span
	Rows int
}

var (
	afterSurvey = Survey[spanPart, clock.Time]{"after", func(books *store.Reader, _ []*store.Partition, p spanPart) (clock.Time, error) {
		return books.After(p.Span, p.Rows)
	}}
	tallySurvey = Survey[store.Span, ledger.Tally]{"tally", func(books *store.Reader, owned []*store.Partition, s store.Span) (ledger.Tally, error) {
		return books.Tally(s, owned)
	}}
	settlementsSurvey = listSurvey("settlements", func(books *store.Reader, l listing) ([]*ledger.Settlement, error) {
		return books.Settlements(l.Merchant, l.Page)
	})
)

func (c *Core) clockSurvey() Survey[cluster.None, clock.Time] {
	return Survey[cluster.None, clock.Time]{"clock", func(*store.Reader, []*store.Partition, cluster.None) (clock.Time, error) { return c.now(), nil }}
}

// Walk surveys a span in parts of about so many rows to a cell. Each part covers every partition once,
// so one that moves between two parts is neither repeated nor skipped, and no read is long.
func Walk[Out any](c *Core, survey Survey[store.Span, Out], span store.Span, rows int, each func(out Out, upTo clock.Time) error) error {
	for part := span; span.From < span.To; span.From = part.To {
		ends, err := afterSurvey.Run(c, spanPart{span, rows})
		if err != nil {
			return err
		}
		part.From, part.To = span.From, max(slices.Min(ends), span.From+1)
		outs, err := survey.Run(c, part)
		for i := 0; i < len(outs) && err == nil; i++ {
			err = each(outs[i], part.To)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Core) tally(ctx context.Context, from, to clock.Time, pause func()) (sum ledger.Tally, err error) {
	const rows = 8192
	err = Walk(c, tallySurvey, store.Span{From: from, To: to}, rows, func(part ledger.Tally, _ clock.Time) error {
		pause()
		return cmp.Or(sum.Add(part), ctx.Err())
	})
	return sum, err
}

// Reckon adds up the next hour, if it is over, and settles the day if that ends it. It returns how far the books
// have been added up, and whether they were taken any further. Only the owner of home can.
func (c *Core) Reckon(ctx context.Context) (until clock.Time, more bool, err error) {
	r, err := readNote[reckoning](c, reckoningNote)
	if err != nil {
		return 0, false, err
	}
	zone, from, ripe := c.settings.Load().Settlement.Zone, r.Until, c.now().Add(-reckonAfter)
	if from == 0 {
		firsts, err := afterSurvey.Run(c, spanPart{Span: store.Span{To: ripe}})
		if err != nil {
			return 0, false, err
		}
		from = slices.Min(firsts)
		r.Day = zone.Day(from)
	}
	to := min(clock.At(from.Std().Truncate(time.Hour).Add(time.Hour)), max(zone.DayEnd(r.Day), from+1))
	if to > ripe {
		return from, false, nil
	}
	clocks, err := c.clockSurvey().Run(c, cluster.None{})
	if err != nil || slices.Min(clocks) < to.Add(reckonAfter/2) { // A cell whose clock is behind ours could still write into the hour.
		return from, false, err
	}
	hour, err := c.tally(ctx, r.Until, to, c.store.Pacer())
	if err = cmp.Or(err, r.Add(hour)); err != nil {
		return from, false, err
	}
	err = c.do(new(Caller), nil, func(w *work) (err error) {
		if stored, err := store.Decode[reckoning](w.Notes.Get(reckoningNote)); err != nil || stored.Until != r.Until {
			return err // Another instance has got there first.
		}
		next := reckoning{to, max(r.Day, zone.Day(to)), r.Tally}
		if next.Day != r.Day {
			err, next.Takings = w.settle(r.Day, r.Takings), nil
		}
		if len(hour.Balances) > 0 {
			err = cmp.Or(err, w.PutNote(balancesNotes+store.Stamp(to), router.Home, reckoning{Until: to, Tally: ledger.Tally{Balances: r.Balances}}))
		}
		return cmp.Or(err, w.PutNote(reckoningNote, router.Home, next))
	}, router.Home)
	if err != nil {
		return from, false, err
	}
	return to, true, nil
}

// settle posts in home. There the merchant's slice goes below zero by what its other slices hold of the day.
func (w *work) settle(day string, takings ledger.Sums[ledger.Takings]) error {
	for _, currency := range slices.Sorted(maps.Keys(takings)) {
		for _, merchant := range slices.Sorted(maps.Keys(takings[currency])) {
			s := &ledger.Settlement{
				ID: id.Settlement.New(router.Home, w.Settlement.Zone.DayEnd(day)), Partition: router.Home,
				Merchant: merchant, Currency: currency, Day: day, Takings: *takings[currency][merchant], CreatedAt: w.now,
			}
			w.Settlements.Put(s)
			if err := w.publish(owner{merchant: merchant, partition: router.Home}, ledger.SettlementEvent, s.ID, "", s, s.Entry()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Settlements lists a merchant's, newest first.
func (c *Core) Settlements(merchant string, page store.Page) ([]*ledger.Settlement, error) {
	return Newest(c, settlementsSurvey, listing{Merchant: merchant, Page: page}, page.Limit, func(s *ledger.Settlement) string { return s.ID })
}

// A TrialBalance is every account of every cell, from the entries before a time.
type TrialBalance struct {
	At       clock.Time  `json:"at"`
	Accounts []TrialLine `json:"accounts"`
	Totals   []TrialLine `json:"totals"` // By currency.
	Balanced bool        `json:"balanced"`
}

// A TrialLine is one account, or a total. What is owed to Tollgate's operator is a debit.
type TrialLine struct {
	Currency string `json:"currency"`
	Account  string `json:"account,omitzero"`
	Debit    int64  `json:"debit"`
	Credit   int64  `json:"credit"`
}

// TrialBalance returns it as of a cut-off, or of now if that is zero. Only the owner of home can.
func (c *Core) TrialBalance(at clock.Time) (*TrialBalance, error) {
	now := c.now() + 1
	if at = cmp.Or(at, now); at < 0 || at > now {
		return nil, problem.InvalidRequest.New("the cut-off must have passed")
	}
	notes, err := store.Read(c.store, router.Home, func() ([]*store.Note, error) { return c.store.LastNotes(balancesNotes, store.Stamp(at), 1) })
	r, badNote := store.Decode[reckoning](cmp.Or(notes...))
	if err = cmp.Or(err, badNote); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	since, err := c.tally(ctx, r.Until, at, func() {})
	if ctx.Err() != nil {
		return nil, problem.Unavailable.New("there are too many entries since %s to add up now; a cut-off at a whole hour needs none", r.Until.Std().Format(time.RFC3339))
	} else if err = cmp.Or(err, r.Add(since)); err != nil {
		return nil, err
	}
	trial := &TrialBalance{At: at, Balanced: true}
	for _, currency := range slices.Sorted(maps.Keys(r.Balances)) {
		total := TrialLine{Currency: currency}
		for _, account := range slices.Sorted(maps.Keys(r.Balances[currency])) {
			balance := *r.Balances[currency][account]
			line := TrialLine{currency, account, max(0, -balance), max(0, balance)}
			trial.Accounts, total.Debit, total.Credit = append(trial.Accounts, line), total.Debit+line.Debit, total.Credit+line.Credit
			if min(total.Debit, total.Credit) < 0 {
				return nil, ledger.ErrOverflow
			}
		}
		trial.Totals, trial.Balanced = append(trial.Totals, total), trial.Balanced && total.Debit == total.Credit
	}
	return trial, nil
}

// CheckDay refuses what is not a date.
func CheckDay(day string) error {
	start, isDate := clock.Zone{}.DayStart(day)
	return require(isDate && start > 0, "write the day like 2027-01-02")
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
