package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
)

const (
	readConnections = 8
	// readTimeout bounds a read, its wait for a connection included. Those of a Snapshot have no limit.
	readTimeout = 10 * time.Second
)

// A Reader answers questions about one cell's books.
type Reader struct {
	cell       string
	file       string
	db         *sql.DB
	standbys   string // SQL for the names of those that a commit waits for.
	snapshot   *sql.Tx
	statements sync.Map // Prepared, by their text.
}

// OpenReader opens a cell's database to be read, whether or not the cell is running.
func OpenReader(ctx context.Context, address, cell string) (*Reader, error) {
	db, err := openReadOnly(address)
	if err == nil {
		db.SetMaxOpenConns(readConnections)
		db.SetMaxIdleConns(readConnections)
		if err = identify(ctx, db, cell); err == nil {
			r := &Reader{cell: cell, file: address, db: db, standbys: "''"}
			if IsPostgres(address) {
				r.file, r.standbys = "", "current_setting('synchronous_standby_names')"
			}
			return r, nil
		}
		_ = db.Close()
	}
	return nil, fmt.Errorf("open the database of %s: %w", cell, err)
}

func openReadOnly(address string) (*sql.DB, error) {
	if !IsPostgres(address) {
		return openExisting(address, "query_only(1)")
	}
	config, err := postgresConfig(address)
	if err != nil {
		return nil, err
	}
	// Statistics lag behind tables that fill and empty quickly, and each query here has an index made for it.
	config.RuntimeParams["enable_seqscan"], config.RuntimeParams["enable_bitmapscan"], config.RuntimeParams["jit"] = "off", "off", "off"
	config.RuntimeParams["synchronize_seqscans"] = "off" // A scan that joined another midway would read chains out of order, which is slow.
	config.RuntimeParams["application_name"] = "tollgate reader"
	return stdlib.OpenDB(*config), nil
}

// Close closes the reader's connections.
func (r *Reader) Close() error { return r.db.Close() }

// Cell returns the name of the cell whose books these are.
func (r *Reader) Cell() string { return r.cell }

// File returns the path of an SQLite database, or "" on PostgreSQL.
func (r *Reader) File() string { return r.file }

// Snapshot calls read with a reader that sees the books as of one moment, and allows one query at a time.
func (r *Reader) Snapshot(ctx context.Context, read func(*Reader) error) error {
	options := &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}
	tx, err := r.db.BeginTx(ctx, options)
	for spare := readConnections; err != nil && spare > 0 && lostConnection(err); spare-- {
		tx, err = r.db.BeginTx(ctx, options)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	defer func() { _ = tx.Rollback() }()
	return read(&Reader{cell: r.cell, snapshot: tx})
}

func (r *Reader) query(ctx context.Context, text string, args []any) (*sql.Rows, error) {
	if r.snapshot != nil {
		return r.snapshot.QueryContext(ctx, text, args...)
	}
	stmt, known := r.statements.Load(text)
	if !known {
		prepared, err := r.db.PrepareContext(ctx, text)
		if err != nil {
			return nil, err
		}
		if stmt, known = r.statements.LoadOrStore(text, prepared); known {
			_ = prepared.Close()
		}
	}
	return stmt.(*sql.Stmt).QueryContext(ctx, args...)
}

// each calls found with the values of each row, until it fails. The text must be one of a fixed few.
func (r *Reader) each(found func([]any) error, text string, args ...any) error {
	ctx := context.Background()
	if r.snapshot == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, readTimeout)
		defer cancel()
	}
	rows, err := r.query(ctx, text, args)
	// After a server's restart, each idle connection fails once.
	for spare := readConnections; err != nil && spare > 0 && r.snapshot == nil && lostConnection(err); spare-- {
		rows, err = r.query(ctx, text, args)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	defer rows.Close()
	columns, _ := rows.Columns() // It fails only once rows are closed.
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := found(values); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return nil
}

// ErrUnreadable is in the error of a read that the database did not answer.
var ErrUnreadable = errors.New("the database cannot be read")

var errStop = errors.New("stop")

// scan yields a table's rows that fit a condition, or one last error.
func scan[T any](r *Reader, t *table[T], condition string, args ...any) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		err := r.each(func(values []any) error {
			row, err := t.decode(values)
			if err == nil && !yield(row, nil) {
				return errStop
			}
			return err
		}, "SELECT "+t.list()+" FROM "+t.name+" WHERE "+condition, args...)
		if err != nil && !errors.Is(err, errStop) {
			yield(nil, err)
		}
	}
}

func list[T any](r *Reader, t *table[T], condition string, args ...any) (rows []*T, err error) {
	for row, err := range scan(r, t, condition, args...) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// one returns the first row that fits, or nil.
func one[T any](r *Reader, t *table[T], condition string, args ...any) (*T, error) {
	rows, err := list(r, t, condition, args...)
	if len(rows) == 0 {
		return nil, err
	}
	return rows[0], nil
}
