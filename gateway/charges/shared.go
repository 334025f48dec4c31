package charges

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/rueidis"

	"tollgate/internal/redis"
)

//go:embed shared.lua
var sharedSource string
var sharedScript = rueidis.NewLuaScript(sharedSource)

// ErrUnsure means that Redis cannot say whether another gateway has sent a charge.
var ErrUnsure = errors.New("other gateways' charges are not known just now")

// shared is a book's part in the fleet's. Redis has a copy of every gateway's book, and each book remembers how far
// all the others had got. So when Redis has lost any charge, that is known, and none is assigned until it is back.
// The book's lock guards it.
type shared struct {
	conn   *redis.Conn
	id     string
	memory time.Duration
	now    func() time.Time
	marks  map[string]int64 // By book: the time of its last charge, in Unix milliseconds.
	saved  string           // The marks, as they are on disk.
	others sync.Map         // By Use.Name: a sighting.
}

// A sighting is how much of a cap the other gateways had taken.
type sighting struct {
	amount int64
	at     time.Time
}

type question struct {
	Book     string           `json:"book"`
	Marks    map[string]int64 `json:"marks"`
	Complete []string         `json:"complete"` // Books of which Redis has all that it will get.
	Memory   int64            `json:"memory"`
	Horizon  int64            `json:"horizon"`
	At       int64            `json:"at,omitzero"` // Given to assign a charge.
	Offered  string           `json:"offered,omitzero"`
	Withdraw bool             `json:"withdraw,omitzero"`
	Suspend  bool             `json:"suspend,omitzero"`
	Resume   bool             `json:"resume,omitzero"`
	// This book's use of the cap: as it is, and with the charge. They are text because Lua would round them.
	Own    *int64 `json:"own,omitzero,string"`
	Wanted int64  `json:"wanted,omitzero,string"`
	Cap    int64  `json:"cap,omitzero,string"`
}

type answer struct {
	Marks     map[string]int64 `json:"marks"`
	Missing   map[string]int64 `json:"missing"` // The books that Redis lacks charges of, and how far it has each.
	Others    int64            `json:"others,string"`
	Earlier   string           `json:"earlier"`
	Suspended bool             `json:"suspended"` // Of the earlier charge.
	Done      bool             `json:"done"`
}

// Share makes the book one of a fleet's, before its first use. Sync must then be called a few times a second.
func (b *Book) Share(conn *redis.Conn, memory time.Duration, now func() time.Time) error {
	s := &shared{conn: conn, memory: memory, now: now}
	var last int64
	_, err := b.db.Exec("INSERT INTO fleet SELECT ?, '{}' WHERE NOT EXISTS (SELECT 1 FROM fleet)", strings.ToLower(rand.Text()[:10]))
	if err == nil {
		err = b.db.QueryRow("SELECT book, marks, (SELECT coalesce(max(at), 0) FROM charges) FROM fleet").Scan(&s.id, &s.saved, &last)
	}
	if err == nil {
		err = json.Unmarshal([]byte(s.saved), &s.marks)
	}
	if err == nil {
		s.marks[s.id], b.shared = max(s.marks[s.id], last), s
	}
	return err
}

// ID returns the name by which the fleet knows a shared book.
func (b *Book) ID() string { return b.shared.id }

// All the keys are on one node of a cluster, so that the marks are lost whenever charges are.
func (s *shared) key(name string) string { return s.conn.Key("{charges}:" + name) }

// ask also tells Redis how much this book has taken of the use's cap.
func (b *Book) ask(tx *sql.Tx, q question, key Key, use Use) (a answer, err error) {
	s := b.shared
	q.Book, q.Marks, q.Memory, q.Horizon = s.id, s.marks, s.memory.Milliseconds(), s.now().Add(-s.memory).UnixMilli()
	if use.Name != "" {
		var own int64
		if err := tx.QueryRow(selectUsage, use.Name).Scan(&own); err != nil {
			return a, err
		}
		b.used.Store(use.Name, own)
		q.Own, q.Wanted, q.Cap = &own, own+use.Amount, use.Cap
	}
	text, err := json.Marshal(q)
	if err != nil {
		return a, err
	}
	keys := []string{s.key("held"), s.key("owed"), s.key(hex.EncodeToString(key)), s.key("cap:" + use.Name)}
	if text, err = redis.Eval(s.conn, sharedScript, rueidis.RedisResult.AsBytes, keys, string(text)); err != nil {
		return a, ErrUnsure
	}
	if err = json.Unmarshal(text, &a); err == nil {
		s.marks = a.Marks
		s.others.Store(use.Name, sighting{a.Others, s.now()})
	}
	return a, err
}

// usedByOthers forgets what is no longer fresh, since they may have given some back. Assign has the last word.
func (s *shared) usedByOthers(name string) int64 {
	if s == nil {
		return 0
	} else if seen, ok := s.others.Load(name); ok && s.now().Sub(seen.(sighting).at) < 5*time.Second {
		return seen.(sighting).amount
	}
	return 0
}

// assignShared answers with the channel that another gateway has sent a charge to, or records the one offered. at is the book's new mark.
func (b *Book) assignShared(tx *sql.Tx, key Key, offered string, use Use) (_ answer, at int64, err error) {
	s := b.shared
	if !s.conn.Settled() {
		return answer{}, 0, ErrUnsure
	}
	at = max(s.now().UnixMilli(), s.marks[s.id]+1)
	switch a, err := b.ask(tx, question{At: at, Offered: offered}, key, use); {
	case err != nil:
		return answer{}, 0, err
	case len(a.Missing) > 0:
		return answer{}, 0, ErrUnsure
	case a.Done:
		s.marks[s.id] = at
		return a, at, nil
	case offered != "":
		return answer{}, 0, ErrOverCap
	}
	return answer{}, 0, nil
}

// release tells Redis that the book has given back part of a cap and, with a key, withdrawn that charge.
func (b *Book) release(key Key, use Use) (withdrawn bool, err error) {
	err = b.change(use, func(tx *sql.Tx) (int64, error) {
		a, err := b.ask(tx, question{Withdraw: key != nil && b.shared.conn.Settled()}, key, use)
		withdrawn = a.Done
		return 0, err
	})
	return withdrawn, err
}

// Sync gives Redis whatever it lacks of this book, and saves the others' marks. It returns the books that are still
// awaited. Those that an operator has given up for lost are not.
func (b *Book) Sync(ctx context.Context, memory time.Duration, lost []string) (awaited []string, err error) {
	s := b.shared
	check := func(complete []string) (answer, error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		s.memory = memory
		a, err := b.ask(nil, question{Complete: complete}, nil, Use{})
		if marks, _ := json.Marshal(s.marks, json.Deterministic(true)); err == nil && string(marks) != s.saved {
			if _, err = b.db.Exec("UPDATE fleet SET marks = ?", string(marks)); err == nil {
				s.saved = string(marks)
			}
		}
		return a, err
	}
	outages := s.conn.Outages()
	a, err := check(slices.DeleteFunc(slices.Clone(lost), func(id string) bool { return id == s.id }))
	if has, behind := a.Missing[s.id]; err == nil && behind {
		if err = b.refill(ctx, has, memory); err == nil && outages == s.conn.Outages() { // Or some may have been lost again.
			a, err = check([]string{s.id})
		}
	}
	return slices.Sorted(maps.Keys(a.Missing)), err
}

// refill copies the charges after a mark, and the caps in use. While Redis is behind, no charge is assigned or withdrawn.
func (b *Book) refill(ctx context.Context, mark int64, memory time.Duration) error {
	s, now := b.shared, b.shared.now()
	type row struct {
		key, value string
		life       time.Duration
	}
	for after := int64(0); ; {
		var page []row
		err := b.each(ctx, func(rows *sql.Rows) error {
			var key []byte
			var value string
			var at int64
			err := rows.Scan(&after, &key, &value, &at)
			page = append(page, row{s.key(hex.EncodeToString(key)), value, max(time.UnixMilli(at).Add(memory).Sub(now), time.Second)})
			return err
		}, "SELECT rowid, digest, iif(suspended, '?', '+') || channel, at FROM charges WHERE rowid > ? AND at > ? ORDER BY rowid LIMIT 1000", after, mark)
		if err != nil {
			return fmt.Errorf("read the book of charges: %w", err)
		} else if len(page) == 0 {
			break
		}
		err = s.conn.Use(func(ctx context.Context, client rueidis.Client) (err error) {
			var sets rueidis.Commands
			for _, r := range page {
				sets = append(sets, client.B().Set().Key(r.key).Value(r.value).Px(r.life).Build())
			}
			for _, result := range client.DoMulti(ctx, sets...) {
				err = cmp.Or(err, result.Error())
			}
			return err
		})
		if err != nil {
			return ErrUnsure
		}
	}
	var uses []Use
	err := b.each(ctx, func(rows *sql.Rows) error {
		uses = append(uses, Use{})
		return rows.Scan(&uses[len(uses)-1].Name)
	}, "SELECT name FROM cap_usage WHERE substr(name, -10) >= ?", now.AddDate(0, 0, -2).Format(time.DateOnly))
	for _, use := range uses {
		if err == nil {
			_, err = b.release(nil, use)
		}
	}
	return err
}

func (b *Book) each(ctx context.Context, read func(*sql.Rows) error, query string, args ...any) error {
	rows, err := b.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		err = read(rows)
	}
	return errors.Join(err, rows.Err())
}
