package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const checkpointEvery = 250 * time.Millisecond

var sqliteWords = strings.NewReplacer("{text}", "TEXT", "{blob}", "BLOB", "{keyed}", "WITHOUT ROWID", "{busy}", "")

func sqliteURI(path string, pragmas ...string) string {
	query := url.Values{"mode": {"rw"}, "_pragma": append([]string{"busy_timeout(5000)"}, pragmas...)}
	return "file:" + (&url.URL{Path: path}).EscapedPath() + "?" + query.Encode()
}

// sqliteWriter uses the driver's connection directly, which spares each row database/sql's locking and conversions.
type sqliteWriter struct {
	conn       driver.Conn
	lock       *os.File
	statements map[any]driver.Stmt // By their text, or by what they do to which table.
	args       []driver.NamedValue
	open       bool

	stopCheckpoints func() error
}

// lockSQLite takes the lock that a cell holds on its file while it runs.
func lockSQLite(path string) (*os.File, error) {
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("another process is serving %s; stop it first, since a cell on SQLite has one instance", path), lock.Close())
	}
	return lock, nil
}

func openSQLite(ctx context.Context, path, cell string) (writer, error) {
	lock, err := lockSQLite(path)
	if err != nil {
		return nil, err
	}
	// A larger cache is no faster: until the file passes 1 GB, most commits end with a walk through all of it.
	uri := sqliteURI(path, "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)", "cache_size(-32768)", "wal_autocheckpoint(32000)")
	w := &sqliteWriter{lock: lock, statements: map[any]driver.Stmt{}}
	// SQLite would let anyone read it. Only a new file is opened: closing one drops the process's locks on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	db, err := sql.Open("sqlite", uri)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if err = migrate(ctx, db, goose.DialectSQLite3, sqliteWords); err == nil {
		err = adopt(ctx, db, cell)
	}
	if err == nil {
		w.conn, err = new(sqlite.Driver).Open(uri)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close(), lock.Close())
	}
	w.stopCheckpoints = checkpointAside(db)
	return w, nil
}

// checkpointAside copies the log into the file as it grows, so that the committer's own checkpoint,
// which alone can restart the log under load, finds little left to copy while payments wait for it.
func checkpointAside(db *sql.DB) (stop func() error) {
	stopping, stopped := make(chan struct{}), make(chan error)
	go func() {
		for tick := time.Tick(checkpointEvery); ; {
			select {
			case <-tick:
				_, _ = db.Exec("PRAGMA wal_checkpoint(PASSIVE)") // What it fails to copy stays safe in the log.
			case <-stopping:
				stopped <- db.Close()
				return
			}
		}
	}()
	return func() error {
		close(stopping)
		return <-stopped
	}
}

func (w *sqliteWriter) prepared(key any, text func() string) (stmt driver.Stmt, err error) {
	if stmt = w.statements[key]; stmt == nil {
		if stmt, err = w.conn.Prepare(text()); err == nil {
			w.statements[key] = stmt
		}
	}
	return stmt, err
}

func (w *sqliteWriter) bind(values ...[]any) []driver.NamedValue {
	w.args = w.args[:0]
	for _, part := range values {
		for _, value := range part {
			w.args = append(w.args, driver.NamedValue{Ordinal: len(w.args) + 1, Value: value})
		}
	}
	return w.args
}

func (w *sqliteWriter) exec(text string, args ...any) error {
	stmt, err := w.prepared(text, func() string { return text })
	if err == nil {
		_, err = stmt.(driver.StmtExecContext).ExecContext(context.Background(), w.bind(args))
	}
	return err
}

func (w *sqliteWriter) query(stmt driver.Stmt, args []any, width int, found func([]any) error) error {
	rows, err := stmt.(driver.StmtQueryContext).QueryContext(context.Background(), w.bind(args))
	if err != nil {
		return err
	}
	defer rows.Close()
	for row, values := make([]driver.Value, width), make([]any, width); err == nil; {
		if err = rows.Next(row); err == nil {
			for i := range row {
				values[i] = row[i]
			}
			err = found(values)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// begin needs no lock on the partitions: the one writer has the whole file.
func (w *sqliteWriter) begin(partitions []int, loads []load, found func([]any) error) error {
	if err := w.exec("BEGIN IMMEDIATE"); err != nil {
		return sqliteFailure(err, ErrUnavailable)
	}
	w.open = true
	if err := w.read(loads); err != nil || len(partitions) == 0 {
		return err
	}
	stmt, err := w.prepared("partitions", func() string {
		return "SELECT " + partitionTable.list() + " FROM partitions WHERE partition BETWEEN ? AND ?"
	})
	const worthAQuery = 8 // Reading this many rows that nobody wants costs about as much as starting again.
	for first, i := 0, 0; i < len(partitions) && err == nil; i++ {
		if i+1 == len(partitions) || partitions[i+1]-partitions[i] > worthAQuery {
			err, first = w.query(stmt, []any{int64(partitions[first]), int64(partitions[i])}, len(partitionTable.columns), found), i+1
		}
	}
	return sqliteFailure(err, ErrUnavailable)
}

func (w *sqliteWriter) read(loads []load) error {
	for _, l := range loads {
		s := l.shape
		stmt, err := w.prepared(s, func() string { return "SELECT " + s.list() + " FROM " + s.name + sqliteWhere(s) + s.filter })
		for _, key := range l.keys {
			if err == nil {
				err = w.query(stmt, []any{key[0], key[1], key[2]}[:s.keys], len(s.columns), l.found)
			}
		}
		if err != nil {
			return sqliteFailure(err, errRejected)
		}
	}
	return nil
}

func sqliteWhere(s *shape) string {
	return " WHERE " + strings.Join(s.columns[:s.keys], " = ? AND ") + " = ?"
}

func (w *sqliteWriter) write(writes []write) error {
	for _, write := range writes {
		if err := w.writeRows(write); err != nil {
			return sqliteFailure(err, ErrUnavailable)
		}
	}
	return nil
}

func (w *sqliteWriter) commit(writes []write) error {
	if err := w.write(writes); err != nil {
		return err
	}
	if err := w.exec("COMMIT"); err != nil {
		return sqliteFailure(err, ErrUnknown)
	}
	w.open = false
	return nil
}

func (w *sqliteWriter) writeRows(write write) error {
	s := write.shape
	if s == nil {
		return w.exec(write.statement, write.rows[0]...)
	}
	stmt, err := w.prepared(bulkKey{s, write.verb}, func() string {
		// OR ROLLBACK spares SQLite a journal for each statement.
		text := "INSERT OR ROLLBACK INTO " + s.name + " (" + s.list() + ") VALUES (?" + strings.Repeat(", ?", len(s.columns)-1) + ")"
		switch write.verb {
		case upsert:
			return text + s.onConflict()
		case remove:
			return "DELETE FROM " + s.name + sqliteWhere(s)
		case update:
			return "UPDATE OR ROLLBACK " + s.name + " SET " + strings.Join(s.columns[s.fixed:], " = ?, ") + " = ?" + sqliteWhere(s)
		default:
			return text
		}
	})
	if err != nil {
		return err
	}
	for _, row := range write.rows {
		var key []any
		if write.verb == update {
			key, row = row[:s.keys], row[s.keys:]
		}
		if _, err := stmt.(driver.StmtExecContext).ExecContext(context.Background(), w.bind(row, key)); err != nil {
			return err
		}
	}
	return nil
}

// A bulkKey names one of a table's statements.
type bulkKey struct {
	shape *shape
	verb  verb
}

func (w *sqliteWriter) rollback() {
	if w.open {
		_ = w.exec("ROLLBACK") // After some errors SQLite has done so already.
		w.open = false
	}
}

func (w *sqliteWriter) close() error {
	for _, stmt := range w.statements {
		_ = stmt.Close()
	}
	return errors.Join(w.stopCheckpoints(), w.conn.Close(), w.lock.Close())
}

func sqliteFailure(err, otherwise error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		switch failure.Code() & 0xff {
		case codes.SQLITE_FULL:
			otherwise = ErrFull
		case codes.SQLITE_CONSTRAINT, codes.SQLITE_TOOBIG:
			otherwise = errRejected
		}
	}
	return fmt.Errorf("%w: %w", otherwise, err)
}
