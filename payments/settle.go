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

var (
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
