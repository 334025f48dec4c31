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

// ReadFeed returns the caller's next events, from the beginning if the cursor is empty.
//
// A cursor is a position in each partition's journal. Positions are handed out under the partition's lock,
// so one becomes visible only after all before it, and no event can ever appear behind a cursor.
func ReadFeed(core *payments.Core, books *store.Reader, caller *payments.Caller, text string, limit int) (page FeedPage, err error) {
	at, err := parseCursor(text)
	if err != nil {
		return page, err
	}
	partitions, err := core.Reach(caller)
	if err != nil {
		return page, err
	}
	restoredAt, err := books.RestoredAt()
	if err != nil {
		return page, err
	}
	if text != "" && at.restoredAt != restoredAt {
		return page, errRestored
	}
	at.restoredAt = restoredAt
	// Starting where the last page stopped keeps a busy partition from starving those after it.
	first := max(0, slices.IndexFunc(partitions, func(p *store.Partition) bool { return p.Number >= at.next }))
	budget := int64(maxScan)
	for _, p := range slices.Concat(partitions[first:], partitions[:first]) {
		position, room := &at.positions[p.Number], limit-len(page.Data)
		if *position > p.Seq {
			return page, errRestored
		}
		if upTo := min(p.Seq, *position+budget); upTo > *position && room > 0 {
			records, err := books.Events(caller.Merchant, caller.User, p.Number, *position, upTo, room)
			if err != nil {
				return page, err
			}
			if len(records) == room {
				upTo = records[room-1].Seq
			}
			for _, record := range records {
				page.Data = append(page.Data, NewEvent(record))
			}
			budget, *position, at.next = budget-(upTo-*position), upTo, (p.Number+1)%router.Partitions
		}
		page.HasMore = page.HasMore || *position < p.Seq
	}
	page.NextCursor = at.String()
	return page, nil
}

type cursor struct {
	restoredAt int64
	next       int // The partition to read first.
	positions  [router.Partitions]int64
}

const (
	cursorFormat = 1
	cursorHead   = 10 // The format, next and restoredAt.
)

// String leaves out partitions at position 0, so a user's cursor is short.
func (c *cursor) String() string {
	raw := binary.BigEndian.AppendUint64([]byte{cursorFormat, byte(c.next)}, uint64(c.restoredAt))
	for partition, position := range &c.positions {
		if position > 0 {
			raw = binary.AppendUvarint(append(raw, byte(partition)), uint64(position))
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
	c.next, c.restoredAt = int(raw[1]), int64(binary.BigEndian.Uint64(raw[2:]))
	for raw = raw[cursorHead:end]; len(raw) > 0; {
		position, n := binary.Uvarint(raw[1:])
		if n <= 0 || position > 1<<62 {
			return nil, bad
		}
		c.positions[raw[0]], raw = int64(position), raw[1+n:]
	}
	return c, nil
}
