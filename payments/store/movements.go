package store

import (
	"fmt"
	"strconv"
	"strings"

	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments/ledger"
)

// A Movement is money that a channel has said it moved: an attempt or a refund that succeeded.
// It is what statements are matched against, and it waits here for its second word.
type Movement struct {
	Channel   string
	At        string // A Stamp.
	Reference string
	Partition int
	Amount    int64
	Currency  string
	Fee       int64
	ChannelID string
	HeardBy   string     // How its one word came; empty once it has a second.
	DueAt     clock.Time // When to ask for that.
}

// Stamp writes a time for use in a key.
func Stamp(at clock.Time) string {
	const digits = 1e13
	return strconv.FormatInt(digits+int64(at), 10)[1:]
}

// Unstamp reads a Stamp.
func Unstamp(stamp string) clock.Time {
	at, _ := strconv.ParseInt(stamp, 10, 64)
	return clock.Time(at)
}

var movementTable = newTable("movements", "channel at reference", "partition amount currency fee channel_id", "heard_by due_at", func(m *Movement) []any {
	return []any{&m.Channel, &m.At, &m.Reference, &m.Partition, &m.Amount, &m.Currency, &m.Fee, &m.ChannelID, &m.HeardBy, (*int64)(&m.DueAt)}
})

// DueMovements returns those that their channel is to be asked about.
func (r *Reader) DueMovements(channel string, now clock.Time, limit int) ([]*Movement, error) {
	return list(r, movementTable, r.served("movements")+"channel = $3 AND "+dueFirst, int64(now), limit, channel)
}

// A Span is a stretch of time, up to but not including To: of one channel's movements or, with none, of the journal.
type Span struct {
	Channel  string
	From, To clock.Time
}

const movementsIn = "channel = $1 AND at >= $2 AND at < $3"

// After returns when a span's row after so many was written, or its end if it has no more.
func (r *Reader) After(s Span, rows int) (clock.Time, error) {
	at := s.To
	if s.Channel == "" {
		err := r.each(func(values []any) error {
			at = id.Time(values[0].(string))
			return nil
		}, "SELECT id FROM journal WHERE id >= $1 AND id < $2 ORDER BY id LIMIT 1 OFFSET $3", id.Record.First(s.From), id.Record.First(s.To), rows)
		return at, err
	}
	err := r.each(func(values []any) error {
		at = Unstamp(values[0].(string))
		return nil
	}, "SELECT at FROM movements WHERE "+movementsIn+" ORDER BY at LIMIT 1 OFFSET $4", s.Channel, Stamp(s.From), Stamp(s.To), rows)
	return at, err
}

// oursOf is ours, which a cell that owns every partition is spared.
func (r *Reader) oursOf(table string, owned []*Partition) string {
	if len(owned) == Local {
		return ""
	}
	return r.ours(table)
}

// MovementLines is movements as one text, which the database makes several times faster than it hands over rows.
type MovementLines string

// Movements returns those of a span.
func (r *Reader) Movements(s Span, owned []*Partition) (lines MovementLines, err error) {
	err = r.each(func(values []any) error {
		text, _ := values[0].(string) // NULL if there are none.
		lines = MovementLines(text)
		return nil
	}, "SELECT string_agg(concat_ws(' ', at, reference, currency, amount, fee, channel_id), '\n') FROM movements WHERE "+r.oursOf("movements", owned)+movementsIn,
		s.Channel, Stamp(s.From), Stamp(s.To))
	return lines, err
}

// Scan hands over what a statement has of each movement, in one that it reuses.
func (lines MovementLines) Scan(each func(*Movement) error) error {
	var m Movement
	for rest := string(lines); rest != ""; {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		var cells [5]string
		for i := range cells {
			cells[i], line, _ = strings.Cut(line, " ")
		}
		amount, badAmount := strconv.ParseInt(cells[3], 10, 64)
		fee, badFee := strconv.ParseInt(cells[4], 10, 64)
		if badAmount != nil || badFee != nil {
			return fmt.Errorf("the movement %q is damaged", cells[1])
		}
		m.At, m.Reference, m.Currency, m.Amount, m.Fee, m.ChannelID = cells[0], cells[1], cells[2], amount, fee, line
		if err := each(&m); err != nil {
			return err
		}
	}
	return nil
}

// Tally sums the entries of a span of the journal.
func (r *Reader) Tally(s Span, owned []*Partition) (tally ledger.Tally, err error) {
	err = r.each(func(values []any) error {
		entry := ledger.Entry{Currency: values[2].(string)}
		if err := decode(&entry.Legs, values[3]); err != nil {
			return err
		}
		return tally.Count(values[0].(string), values[1].(string), entry)
	}, "SELECT type, merchant, currency, legs FROM journal WHERE "+r.oursOf("journal", owned)+"id >= $1 AND id < $2 AND currency <> ''",
		id.Record.First(s.From), id.Record.First(s.To))
	return tally, err
}
