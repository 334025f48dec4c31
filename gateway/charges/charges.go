// Package charges remembers which channel the gateway sent each charge to.
//
// A retry must go where the first send went, or the payer could be charged at two channels. So the choice is on
// disk before the charge leaves, and with it the charge's part of the channel's daily cap. With Redis, it is there too.
package charges

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync"
	"syscall"
	"time"

	_ "modernc.org/sqlite" // The driver.
)

const schema = `
CREATE TABLE IF NOT EXISTS charges (digest BLOB NOT NULL UNIQUE, channel TEXT NOT NULL, repeated INTEGER NOT NULL, at INTEGER NOT NULL, suspended INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS cap_usage (name TEXT NOT NULL PRIMARY KEY, amount INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS fleet (book TEXT NOT NULL, marks TEXT NOT NULL)`

// A Key names a charge: a digest of its merchant, user and idempotency key.
type Key []byte

// NewKey returns a charge's key.
func NewKey(merchant, user, idempotencyKey []byte) Key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", merchant, user, idempotencyKey))
	return sum[:16]
}

// A Use is a charge's part of one day's cap. The zero Use is for a channel with no cap.
type Use struct {
	Name        string // Of the channel, the currency and the day.
	Amount, Cap int64
}

// ErrOverCap means that others have taken what was left of the cap.
var ErrOverCap = errors.New("the daily cap is reached")

// A Book is one gateway's file of charges.
type Book struct {
	db   *sql.DB
	used sync.Map // By Use.Name, as last committed, so that choosing a channel reads no file.
	mu   sync.Mutex
	turn *os.File // Locked by the process that is next to write.

	shared *shared // Nil with no Redis.
}

// Open opens or creates the file.
func Open(path string) (*Book, error) {
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=busy_timeout(5000)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.Exec(schema); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	turn, err := os.OpenFile(path+".turn", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Book{db: db, turn: turn}, nil
}

// Close closes the file.
func (b *Book) Close() error { return errors.Join(b.db.Close(), b.turn.Close()) }

// Used returns how much of a cap is taken.
func (b *Book) Used(name string) (amount int64) {
	known, ok := b.used.Load(name)
	if !ok {
		_ = b.db.QueryRow(selectUsage, name).Scan(&amount) // Assign has the last word.
		known, _ = b.used.LoadOrStore(name, amount)
	}
	return known.(int64) + b.shared.usedByOthers(name)
}

const selectUsage = "SELECT coalesce(sum(amount), 0) FROM cap_usage WHERE name = ?"

// Assign returns the channel that a charge was sent to before. If there is none, it records the one offered,
// unless that is "", and forgets a few charges from before the horizon.
func (b *Book) Assign(key Key, offered string, use Use, now, horizon time.Time) (earlier string, err error) {
	err = b.change(use, func(tx *sql.Tx) (int64, error) {
		err := tx.QueryRow("UPDATE charges SET repeated = 1 WHERE digest = ? RETURNING channel", []byte(key)).Scan(&earlier)
		if !errors.Is(err, sql.ErrNoRows) {
			return 0, err
		}
		at, amount, fleet := now.UnixMilli(), use.Amount, answer{}
		if b.shared != nil {
			if fleet, at, err = b.assignShared(tx, key, offered, use); err != nil {
				return 0, err
			} else if earlier = fleet.Earlier; earlier != "" { // This book has it too from now on, in case Redis loses it.
				offered, amount = earlier, 0
			}
		}
		if offered == "" {
			return 0, nil
		}
		_, err = tx.Exec(`INSERT INTO charges VALUES (?1, ?2, ?3, ?4, ?6);
			DELETE FROM charges WHERE rowid < (SELECT min(rowid) FROM charges) + 2 AND at < ?5`, []byte(key), offered, earlier != "", at, horizon.UnixMilli(), fleet.Suspended)
		return amount, err
	})
	return earlier, err
}

// Withdraw takes back a charge that its channel has certainly not acted on, so that another may have it.
// It reports false, and changes nothing, if a repeat has been sent there meanwhile.
func (b *Book) Withdraw(key Key, use Use) (withdrawn bool, err error) {
	err = b.change(use, func(tx *sql.Tx) (int64, error) {
		result, err := tx.Exec("DELETE FROM charges WHERE digest = ? AND repeated = 0", []byte(key))
		if err != nil {
			return 0, err
		}
		count, err := result.RowsAffected()
		withdrawn = count > 0
		return -count * use.Amount, err
	})
	if withdrawn && err == nil && b.shared != nil { // Second, so that no book has a channel that Redis has let go of.
		return b.release(key, use)
	}
	return withdrawn && err == nil, err
}

// Free gives a declined charge's part of the cap back.
func (b *Book) Free(use Use) error {
	err := b.change(use, func(*sql.Tx) (int64, error) { return -use.Amount, nil })
	if err == nil && b.shared != nil {
		_, err = b.release(nil, use)
	}
	return err
}

var errRepeated = errors.New("a repeat has been sent")

// Suspend gives back the part of a charge that its channel has turned down as a mistake, unless a repeat has been sent
// meanwhile. The charge stays that channel's, since nothing promises that it was not acted on.
func (b *Book) Suspend(key Key, use Use) error {
	err := b.change(use, func(tx *sql.Tx) (int64, error) {
		err := tx.QueryRow("UPDATE charges SET suspended = 1 WHERE digest = ? AND repeated = 0 RETURNING 1", []byte(key)).Scan(new(int))
		if err == nil && b.shared != nil {
			var a answer
			if a, err = b.ask(tx, question{Suspend: true}, key, use); err == nil && !a.Done {
				err = errRepeated
			}
		}
		return -use.Amount, err
	})
	if errors.Is(err, sql.ErrNoRows) || errors.Is(err, errRepeated) {
		return nil
	} else if err == nil && b.shared != nil {
		_, err = b.release(nil, use)
	}
	return err
}

// Resume takes a charge's part of the cap again before it is repeated, if it was suspended.
func (b *Book) Resume(key Key, use Use) error {
	if use.Name == "" {
		return nil
	}
	err := b.change(use, func(tx *sql.Tx) (int64, error) {
		if err := tx.QueryRow("UPDATE charges SET suspended = 0 WHERE digest = ? AND suspended = 1 RETURNING 1", []byte(key)).Scan(new(int)); err != nil {
			return 0, err
		}
		if b.shared != nil { // With Redis down, this book alone decides, as for any repeat that it knows.
			if a, err := b.ask(tx, question{Resume: true}, key, use); err == nil && !a.Done {
				return 0, ErrOverCap
			}
		}
		return use.Amount, nil
	})
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

// begin takes turns with the other process of an upgrade. SQLite alone only polls for its lock, so a busy writer would starve the other.
func (b *Book) begin() (*sql.Tx, error) {
	fd := int(b.turn.Fd())
	_ = syscall.Flock(fd, syscall.LOCK_EX) // Failing costs only the fairness.
	defer func() { _ = syscall.Flock(fd, syscall.LOCK_UN) }()
	return b.db.Begin()
}

// change commits some work together with what it adds to a cap's usage.
func (b *Book) change(use Use, work func(*sql.Tx) (int64, error)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	tx, err := b.begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	added, err := work(tx)
	if err != nil {
		return err
	} else if added == 0 {
		return tx.Commit()
	}
	var used int64
	err = tx.QueryRow("INSERT INTO cap_usage VALUES (?1, ?2) ON CONFLICT DO UPDATE SET amount = amount + ?2 RETURNING amount", use.Name, added).Scan(&used)
	if err == nil && added > 0 && used > use.Cap {
		b.used.Store(use.Name, used-added)
		return ErrOverCap
	} else if err == nil {
		err = tx.Commit()
	}
	if err == nil {
		b.used.Store(use.Name, used)
	}
	return err
}
