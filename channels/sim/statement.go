package sim

import (
	"cmp"
	"crypto/rand"
	"io"
	"slices"
	"time"
)

const (
	maxDownloads = 256 // Past this, the oldest link stops working.
	linkLife     = 30 * time.Second
)

// beijing is the zone in which Alipay and WeChat Pay write times.
var beijing = time.FixedZone("UTC+8", 8*60*60)

func inBeijing(millis int64, layout string) string {
	return time.UnixMilli(millis).In(beijing).Format(layout)
}

// A file is streamed to the caller with the books unlocked. Writing fails only if the caller has gone, so nobody is told.
type file struct {
	contentType string
	write       func(io.Writer)
}

// A download is a file that a link has been given to.
type download struct {
	account
	file
	token   string
	expires time.Time
	run     object // For Stripe, the report run that made it.
}

func (c *call) zone() *time.Location {
	usual := time.UTC
	if c.protocol == alipay || c.protocol == wechat {
		usual = beijing
	}
	return cmp.Or(c.terms[c.channel].Zone, usual)
}

// statedAt is the time by which an item is in statements, or 0 if it is in none.
func (i *Item) statedAt() int64 {
	switch {
	case i.Protocol == wechat && i.isRefund() && i.Status != declined: // From when it is accepted.
		return i.CreatedAt
	case i.Status == succeeded:
		return i.CompletedAt
	}
	return 0
}

// A row is a line of a statement. The charge of a payment's row is the payment.
type row struct {
	*Item
	charge *Item
}

// rows returns what moved money from one time until just before another, in order.
func (c *call) rows(from, until time.Time) ([]row, error) {
	if from.After(c.now()) {
		return nil, errNotReady
	}
	var rows []row
	l := cmp.Or(c.books.ledgers[c.account()], new(ledger))
	first, end := from.UnixMilli(), until.UnixMilli()
	for _, item := range l.items {
		if at := item.statedAt(); at != 0 && first <= at && at < end {
			r := row{item, item}
			if item.isRefund() {
				r.charge = l.items[l.places[cmp.Or(item.details().Charge, item.Refunds)]]
			}
			rows = append(rows, r)
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.statedAt(), b.statedAt()) })
	return rows, nil
}

// day returns the rows of a date, or badDate if it is not written YYYY-MM-DD.
func (c *call) day(date string, badDate error) (time.Time, []row, error) {
	day, err := time.ParseInLocation(time.DateOnly, date, c.zone())
	if err != nil {
		return day, nil, badDate
	}
	rows, err := c.rows(day, day.AddDate(0, 0, 1))
	return day, rows, err
}

// offer keeps a file for download.
func (c *call) offer(f file, life time.Duration) *download {
	if len(c.downloads) == maxDownloads {
		c.downloads = slices.Delete(c.downloads, 0, 1)
	}
	c.downloads = append(c.downloads, download{account: c.account(), file: f, token: rand.Text(), expires: c.now().Add(life)})
	return &c.downloads[len(c.downloads)-1]
}

func (c *call) offered(token string) (download, bool) {
	for _, d := range c.downloads {
		if d.token == token && d.account == c.account() && c.now().Before(d.expires) {
			return d, true
		}
	}
	return download{}, false
}

// totals is what the trailers of Alipay's and WeChat Pay's bills need.
type totals struct {
	refunds              int
	paid, refunded, fees int64
}

func total(rows []row) (t totals) {
	for _, r := range rows {
		t.fees += r.Fee
		if r.isRefund() {
			t.refunds++
			t.refunded += r.Amount
		} else {
			t.paid += r.Amount
		}
	}
	return t
}
