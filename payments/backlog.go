package payments

import (
	"cmp"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/payments/store"
)

// A Backlog is all that has begun and not ended. Its maps are shared, and only to be read.
type Backlog struct {
	At clock.Time `json:"at"` // When it was counted.
	// Payments and Refunds are those whose outcome is unknown, which each is for a moment while its channel is called.
	Payments          Pile            `json:"payments"`
	PaymentsByChannel map[string]Pile `json:"payments_by_channel"`
	Refunds           Pile            `json:"refunds"`
	Transfers         Pile            `json:"transfers"`    // Under way between cells.
	Surplus           Amounts         `json:"surplus"`      // Owed to payers.
	Webhooks          map[string]Pile `json:"webhooks"`     // Waiting, by merchant.
	DeadLetters       map[string]Pile `json:"dead_letters"` // By merchant.
}

// A Pile is some unfinished things of one kind.
type Pile struct {
	Count    int        `json:"count"`
	Value    Amounts    `json:"value,omitempty"`
	Oldest   clock.Time `json:"oldest,omitzero"` // When the oldest was made.
	OldestID string     `json:"oldest_id,omitempty"`
}

// Amounts are minor units by currency. A sum that would overflow stops at the greatest int64.
type Amounts map[string]int64

func (a Amounts) with(currency string, amount int64) Amounts {
	if a == nil {
		a = Amounts{}
	}
	sum, fits := money.Add(a[currency], amount)
	if !fits {
		sum = math.MaxInt64
	}
	a[currency] = sum
	return a
}

func (a Amounts) plus(b Amounts) Amounts {
	for currency, amount := range b {
		a = a.with(currency, amount)
	}
	return a
}

// grown returns the pile with more things. Ids sort by age.
func (p Pile) grown(count int, oldestID string) Pile {
	if p.Count += count; count > 0 && (p.OldestID == "" || oldestID < p.OldestID) {
		if _, isID := id.Partition([]byte(oldestID)); isID { // A damaged row must not take the process down at each scrape.
			p.OldestID, p.Oldest = oldestID, id.Time(oldestID)
		}
	}
	return p
}

func (p Pile) with(u *store.Unfinished) Pile {
	p.Value = p.Value.with(u.Currency, u.Amount)
	return p.grown(1, u.ID)
}

func (p Pile) plus(q Pile) Pile {
	p.Value = p.Value.plus(q.Value)
	return p.grown(q.Count, q.OldestID)
}

// Sum puts piles together.
func Sum(piles map[string]Pile) (sum Pile) {
	for _, pile := range piles {
		sum = sum.plus(pile)
	}
	return sum
}

func addPiles(to, from map[string]Pile) {
	for name, pile := range from {
		to[name] = to[name].plus(pile)
	}
}

// Backlog counts what is unfinished in all cells.
func (c *Core) Backlog() (Backlog, error) {
	return c.backlogs.all.get(c.now, func() (Backlog, error) {
		parts, err := backlogSurvey.Run(c, cluster.None{})
		sum := Backlog{PaymentsByChannel: map[string]Pile{}, Webhooks: map[string]Pile{}, DeadLetters: map[string]Pile{}}
		for _, b := range parts {
			sum.Payments, sum.Refunds, sum.Transfers = sum.Payments.plus(b.Payments), sum.Refunds.plus(b.Refunds), sum.Transfers.plus(b.Transfers)
			sum.Surplus = sum.Surplus.plus(b.Surplus)
			addPiles(sum.PaymentsByChannel, b.PaymentsByChannel)
			addPiles(sum.Webhooks, b.Webhooks)
			addPiles(sum.DeadLetters, b.DeadLetters)
		}
		return sum, err
	})
}

// BacklogHere counts what is unfinished in this cell's partitions.
func (c *Core) BacklogHere() (Backlog, error) {
	return c.backlogs.here.get(c.now, func() (Backlog, error) { return readBacklog(c.store.Reader, nil, cluster.None{}) })
}

var backlogSurvey = Survey[cluster.None, Backlog]{Name: "backlog", Read: readBacklog}

func readBacklog(books *store.Reader, _ []*store.Partition, _ cluster.None) (b Backlog, err error) {
	b.PaymentsByChannel = map[string]Pile{}
	pile := func(things iter.Seq2[*store.Unfinished, error]) (p Pile) {
		for u, failure := range things {
			if err = cmp.Or(err, failure); failure != nil {
				break
			}
			if p = p.with(u); len(u.Attempts) > 0 {
				channel := u.Attempts[len(u.Attempts)-1].Channel
				b.PaymentsByChannel[channel] = b.PaymentsByChannel[channel].with(u)
			}
		}
		return p
	}
	byMerchant := func(counts []store.DeliveryCount, failure error) map[string]Pile {
		err = cmp.Or(err, failure)
		piles := map[string]Pile{}
		for _, c := range counts {
			piles[c.Merchant] = Pile{}.grown(c.Count, c.OldestID)
		}
		return piles
	}
	b.Payments, b.Refunds, b.Transfers = pile(books.UnfinishedPayments()), pile(books.UnfinishedRefunds()), pile(books.UnfinishedTransfers())
	b.Webhooks, b.DeadLetters = byMerchant(books.WaitingDeliveries()), byMerchant(books.DeadDeliveries())
	owed, failure := books.Owed()
	for _, slice := range owed {
		b.Surplus = b.Surplus.with(slice.Currency, slice.Balance)
	}
	return b, cmp.Or(err, failure)
}

// Counting takes as long as the backlog is large, and it is largest when the database can least spare the time.
// So a count of at least largeBacklog things stands for reuseForEach times their number: a minute for a million.
const (
	largeBacklog = 10_000
	reuseForEach = 60 * time.Microsecond
)

// A lastBacklog is the latest count.
type lastBacklog struct {
	atomic.Pointer[Backlog]
	scrapes singleflight.Group
}

func (l *lastBacklog) get(now func() clock.Time, count func() (Backlog, error)) (Backlog, error) {
	at, last := now(), cmp.Or(l.Load(), new(Backlog))
	if size := last.size(); size >= largeBacklog && at >= last.At && at < last.At.Add(time.Duration(size)*reuseForEach) {
		return *last, nil
	}
	b, err := count()
	if err != nil {
		return Backlog{}, err
	}
	b.At = at
	l.Store(&b)
	return b, nil
}

func (b *Backlog) size() int {
	return b.Payments.Count + b.Refunds.Count + b.Transfers.Count + Sum(b.Webhooks).Count + Sum(b.DeadLetters).Count
}
