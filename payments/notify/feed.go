package notify

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/store"
	"tollgate/router"
)

// An Event is a journal record as merchants get it, in a webhook or from the feed.
type Event struct {
	ID        string         `json:"id"`
	Type      string         `json:"type"`
	Timestamp clock.Time     `json:"timestamp"`
	User      string         `json:"user"`
	Data      jsontext.Value `json:"data"` // The object as it then stood, with its version.
}

// NewEvent returns a record's event.
func NewEvent(r *store.Record) Event {
	return Event{r.ID, r.Type, r.At, r.User, jsontext.Value(r.Object)}
}

// A FeedPage is the next events after a cursor.
type FeedPage struct {
	Data       []Event `json:"data"`
	NextCursor string  `json:"next_cursor"` // Always given, to ask again with, now or later.
	HasMore    bool    `json:"has_more"`
}

// maxScan bounds how many journal records one page looks through, other merchants' included.
const maxScan = 100_000

var errRestored = problem.InvalidRequest.New("cursor is from before the database was restored from a backup; start again without one")

// A reading asks for the events after a cursor.
type reading struct {
	Merchant, User, Cursor string
	Limit                  int
}

// A stretch is the part of one partition's journal that has been looked through, with the events found in it.
type stretch struct {
	Partition *store.Partition
	UpTo      int64
	Records   []*store.Record
}

// FeedSurvey is a cell's part of a merchant's feed.
var FeedSurvey = payments.Survey[reading, []stretch]{Name: "feed", Read: readStretches}

// ReadFeed returns the caller's next events, from the beginning if the cursor is empty.
//
// A cursor is a position in each partition's journal. Positions are handed out under the partition's lock,
// so one becomes visible only after all before it, and no event can ever appear behind a cursor.
func ReadFeed(core *payments.Core, books *store.Store, caller *payments.Caller, text string, limit int) (page FeedPage, err error) {
	at, err := parseCursor(text)
	if err != nil {
		return page, err
	}
	r, parts := reading{caller.Merchant, caller.User, text, limit}, make([][]stretch, 1)
	if caller.User == "" {
		parts, err = FeedSurvey.Run(core, r)
	} else {
		parts[0], err = store.Read(books, caller.Partition(), func() ([]stretch, error) {
			p, err := books.Partition(caller.Partition())
			if err != nil {
				return nil, err
			}
			return readStretches(books.Reader, []*store.Partition{p}, r)
		})
	}
	if err != nil {
		return page, err
	}

	stretches, before := slices.Concat(parts...), *at
	slices.SortFunc(stretches, func(a, b stretch) int { return before.turn(a.Partition) - before.turn(b.Partition) })
	for _, s := range stretches {
		p, room := s.Partition, limit-len(page.Data)
		position := &at.positions[p.Number]
		if *position > p.Seq || *position > 0 && p.RestoredAt > before.restoredAt {
			return FeedPage{}, errRestored
		}
		if at.restoredAt = max(at.restoredAt, p.RestoredAt); s.UpTo > *position && room > 0 {
			if len(s.Records) > room {
				s.Records, s.UpTo = s.Records[:room], s.Records[room-1].Seq
			}
			for _, record := range s.Records {
				page.Data = append(page.Data, NewEvent(record))
			}
			*position, at.next = s.UpTo, (p.Number+1)%journals
		}
		page.HasMore = page.HasMore || *position < p.Seq
	}
	page.NextCursor = at.String()
	return page, nil
}

func readStretches(books *store.Reader, owned []*store.Partition, r reading) (stretches []stretch, err error) {
	at, err := parseCursor(r.Cursor)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(owned, func(a, b *store.Partition) int { return at.turn(a) - at.turn(b) })
	budget, room := int64(maxScan), r.Limit
	for _, p := range owned {
		s := stretch{Partition: p, UpTo: at.positions[p.Number]}
		if from := s.UpTo; from < p.Seq && budget > 0 && room > 0 {
			s.UpTo = min(p.Seq, from+budget)
			if s.Records, err = books.Events(r.Merchant, r.User, p.Number, from, s.UpTo, room); err != nil {
				return nil, err
			}
			if len(s.Records) == room {
				s.UpTo = s.Records[room-1].Seq
			}
			budget, room = budget-(s.UpTo-from), room-len(s.Records)
		}
		stretches = append(stretches, s)
	}
	return stretches, nil
}

// turn orders partitions from where the last page stopped, which keeps a busy one from starving those after it.
func (c *cursor) turn(p *store.Partition) int {
	return (p.Number - c.next + journals) % journals
}

type cursor struct {
	restoredAt clock.Time // The latest of any partition that it has seen.
	next       int        // The partition to read first.
	positions  [journals]int64
}

const (
	cursorFormat = 1
	cursorHead   = 11              // The format, next and restoredAt.
	journals     = router.Home + 1 // Settlements are in home's.
)

// String leaves out partitions at position 0, so a user's cursor is short.
func (c *cursor) String() string {
	raw := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16([]byte{cursorFormat}, uint16(c.next)), uint64(c.restoredAt))
	for partition, position := range &c.positions {
		if position > 0 {
			raw = binary.AppendUvarint(binary.BigEndian.AppendUint16(raw, uint16(partition)), uint64(position))
		}
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw)))
}

// parseCursor has a checksum to go by, since a cursor that was damaged and still read could skip events.
func parseCursor(text string) (*cursor, error) {
	c, bad := new(cursor), problem.InvalidRequest.New("cursor must be the next_cursor of an earlier answer, whole")
	if text == "" {
		return c, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	end := len(raw) - crc32.Size
	if err != nil || end < cursorHead || raw[0] != cursorFormat || binary.BigEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		return nil, bad
	}
	c.next, c.restoredAt = int(binary.BigEndian.Uint16(raw[1:]))%journals, clock.Time(binary.BigEndian.Uint64(raw[3:]))
	for raw = raw[cursorHead:end]; len(raw) > 0; {
		position, n := binary.Uvarint(raw[min(2, len(raw)):])
		if n <= 0 || position > 1<<62 || binary.BigEndian.Uint16(raw) >= journals {
			return nil, bad
		}
		c.positions[binary.BigEndian.Uint16(raw)], raw = int64(position), raw[2+n:]
	}
	return c, nil
}
