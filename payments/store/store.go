// Package store keeps a cell's books, in SQLite or PostgreSQL.
//
// Every write is a Command. The committer takes all that are waiting, locks their partitions, reads the rows
// they need, runs each in Go, writes in bulk and commits. Only then is any answered. Reads use other
// connections, so they never wait for it, and they see all that it has answered.
//
// Only locking, bulk writes and a few words of DDL differ between the two databases.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/time/rate"

	"tollgate/internal/conf"
)

// A writer is the committer's connection to one kind of database.
type writer interface {
	// begin starts a transaction, locks the partitions and passes their rows to found, then does the loads.
	begin(partitions []int, loads []load, found func([]any) error) error
	read([]load) error
	write([]write) error
	// commit does the last writes, and commits.
	commit([]write) error
	// rollback ends the transaction, if one is still open.
	rollback()
	close() error
}

// A load reads the rows with these keys.
type load struct {
	shape *shape
	keys  []Key
	found func(values []any) error
}

// A verb is what a write does with its rows.
type verb int

const (
	insert verb = iota
	update      // Each row is its key and the columns that change.
	upsert
	remove // Each row is its key.
)

// A write changes rows of one table, or runs a statement with one row of arguments.
type write struct {
	shape     *shape
	verb      verb
	statement string
	rows      [][]any
}

// A Store is one cell's database, open for writing.
type Store struct {
	*Reader
	writer writer
	log    *slog.Logger

	queue   chan *Command
	stopped chan struct{}
	closing sync.RWMutex
	closed  bool

	storage    string                  // Where PostgreSQL keeps the books.
	epochs     [Local + 1]atomic.Int64 // Of each partition when it was last seen to be this cell's; otherwise 0.
	committed  [Local + 1]Partition    // As the committer last left each.
	busySince  atomic.Int64            // When the commit under way began, in Unix milliseconds; otherwise 0.
	lastBatch  atomic.Int64            // How many commands it had.
	failing    atomic.Bool             // The last commit failed.
	complaints rate.Sometimes
	outboxes   sync.Map // The *Outbox of each [merchant, endpoint] that has a sender in this process.
}

var (
	commandsDone   = metrics.NewCounter("tollgate_store_commands_total")
	commitsFailed  = metrics.NewCounter("tollgate_store_failed_commits_total")
	commandsQueued = metrics.NewGauge("tollgate_store_queued_commands", nil)
	commitTime     = metrics.NewPrometheusHistogramExt("tollgate_store_commit_duration_seconds", []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2})
)

// OpenAnyReader is OpenReader for whichever cell a database is.
func OpenAnyReader(ctx context.Context, address string) (*Reader, error) {
	db, err := openReadOnly(address)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var cell string
	if err := db.QueryRowContext(ctx, "SELECT name FROM cell").Scan(&cell); err != nil || !conf.IsName(cell) {
		return nil, errors.Join(errors.New("a database is not Tollgate's, or cannot be reached"), err)
	}
	return OpenReader(ctx, address, cell)
}

// IsPostgres reports whether a database's address is a PostgreSQL URL, not the path of an SQLite file.
func IsPostgres(address string) bool {
	return strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://")
}

// Open opens a cell's database, creating and migrating it as need be.
func Open(ctx context.Context, address, cell string, log *slog.Logger) (*Store, error) {
	open := openSQLite
	if IsPostgres(address) {
		open = openPostgres
	}
	w, err := open(ctx, address, cell)
	if err != nil {
		return nil, fmt.Errorf("open the database of %s: %w", cell, err)
	}
	reader, err := OpenReader(ctx, address, cell)
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	s := &Store{
		Reader: reader, writer: w, log: log, queue: make(chan *Command, maxQueue), stopped: make(chan struct{}),
		complaints: rate.Sometimes{Interval: time.Second},
	}
	go s.commitBatches()
	if err := s.recognise(address); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database of %s: %w", cell, err), s.Close())
	}
	return s, nil
}

// recognise fences a PostgreSQL database that has been loaded from a dump, which gives its tables new ids.
func (s *Store) recognise(address string) error {
	if IsPostgres(address) {
		var known string
		err := s.each(func(values []any) error { return errors.Join(decode(&known, values[0]), decode(&s.storage, values[1])) },
			"SELECT storage, (SELECT system_identifier FROM pg_control_system()) || '/' || CAST(tableoid AS BIGINT) FROM cell")
		if err == nil && known == "" {
			err = s.Do(&Command{Apply: func(tx *Tx) error {
				tx.exec("UPDATE cell SET storage = $1", s.storage)
				return nil
			}})
		} else if err == nil && known != s.storage {
			err = s.Do(s.fence("it is not in the server or the table that it was written in"))
		}
		if err != nil {
			return err
		}
	}
	partitions, err := s.Partitions()
	for _, p := range partitions {
		s.remember(p)
	}
	return err
}

// Close finishes the commands that are waiting, and closes the database.
func (s *Store) Close() error {
	s.closing.Lock()
	again := s.closed
	s.closed = true
	s.closing.Unlock()
	if again {
		return nil
	}
	close(s.queue)
	<-s.stopped
	return errors.Join(s.Reader.Close(), s.writer.close())
}

// Trouble returns why the store cannot commit, or nil. After a failure it tries an empty commit, since
// an instance that is not ready gets no traffic to prove itself with.
func (s *Store) Trouble() error {
	if !s.failing.Load() {
		return nil
	}
	return s.Do(&Command{Apply: func(tx *Tx) error {
		tx.exec("UPDATE cell SET name = name")
		return nil
	}})
}

// Epoch returns that of a partition when it was last seen to be this cell's, or else 0.
func (s *Store) Epoch(partition int) int64 { return s.epochs[partition].Load() }

// exec runs a statement with the batch's writes. Its arguments must be strings.
func (tx *Tx) exec(statement string, args ...any) {
	tx.add(write{statement: statement, rows: [][]any{args}})
}

// add does writes after those of the batch's rows.
func (tx *Tx) add(writes ...write) {
	was := tx.statements
	tx.undo = append(tx.undo, func() { tx.statements = was })
	tx.statements = append(tx.statements, writes...)
}

// adopt checks that a migrated database is this cell's and may be written, and names it if it is new.
func adopt(ctx context.Context, db *sql.DB, cell string) error {
	if _, err := db.ExecContext(ctx, "UPDATE cell SET name = $1, life = $2 WHERE name = ''", cell, rand.Text()); err != nil {
		return err
	}
	return identify(ctx, db, cell)
}

func identify(ctx context.Context, db *sql.DB, cell string) error {
	var name string
	var minWriter int64
	if err := db.QueryRowContext(ctx, "SELECT name, min_writer FROM cell").Scan(&name, &minWriter); err != nil {
		return fmt.Errorf("it is not a Tollgate database, or cannot be reached: %w", err)
	}
	return checkIdentity(name, minWriter, cell)
}

func checkIdentity(name string, minWriter int64, cell string) error {
	if name != cell {
		return fmt.Errorf("it holds the books of the cell %q; a cell keeps its name for life", name)
	}
	return checkVersion(minWriter)
}
