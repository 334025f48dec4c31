package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

var postgresWords = strings.NewReplacer("{text}", `TEXT COLLATE "C"`, "{blob}", "BYTEA", "{keyed}", "", "{busy}", "WITH (fillfactor = 50)")

const (
	connectTimeout = 3 * time.Second
	roundTimeout   = 10 * time.Second // For one round trip of the committer.
	writerName     = "tollgate committer"
)

var writerSettings = map[string]string{
	"application_name":              writerName,
	"default_transaction_isolation": "read committed", // Each statement must see what was committed before the lock.
	// An instance that is paused between round trips loses its session, and so its locks.
	"idle_in_transaction_session_timeout": "1500ms",
	"lock_timeout":                        "2s",
	// Every statement is a look-up by key. A plan made while a table was small must not scan it for ever after.
	"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "enable_hashjoin": "off", "enable_mergejoin": "off",
	"enable_bitmapscan": "off", "jit": "off",
}

// evictPaused ends the session of a committer that was paused in the middle of a round trip, which no timeout covers.
const evictPaused = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE datname = current_database() AND application_name = '` + writerName + `' AND usename = current_user
	AND wait_event_type = 'Client' AND xact_start < clock_timestamp() - interval '1500ms' AND pid <> pg_backend_pid()`

func postgresConfig(address string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil { // Its text may hold the password.
		return nil, errors.New("the URL is not like postgres://user:password@host:5432/name, or names a file that cannot be read")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary // A standby may be behind what has been answered.
	return config, nil
}

// postgresWriter sends each step's statements together, so a batch takes two or three round trips whatever its size.
type postgresWriter struct {
	cell       string
	config     *pgx.ConnConfig
	conn       *pgx.Conn
	statements map[any]string
}

func openPostgres(ctx context.Context, address, cell string) (writer, error) {
	config, err := postgresConfig(address)
	if err != nil {
		return nil, err
	}
	w := &postgresWriter{cell: cell, config: config.Copy(), statements: map[any]string{}}
	maps.Copy(w.config.RuntimeParams, writerSettings)
	if err := w.connect(ctx); err != nil {
		return nil, err
	}
	db := stdlib.OpenDB(*config)
	defer db.Close()
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err == nil {
		err = migrate(ctx, db, goose.DialectPostgres, postgresWords, goose.WithSessionLocker(locker))
	}
	if err == nil {
		err = adopt(ctx, db, cell)
	}
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

// connect refuses a server that could lose an acknowledged commit.
func (w *postgresWriter) connect(ctx context.Context) error {
	conn, err := pgx.ConnectConfig(ctx, w.config)
	if err != nil {
		return err
	}
	var fsync, encoding string
	err = conn.QueryRow(ctx, `SELECT current_setting('fsync'), current_setting('server_encoding'),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END`).Scan(&fsync, &encoding, nil)
	if err == nil && fsync != "on" {
		err = errors.New("the server has fsync off, so a power cut would lose payments; turn it on")
	} else if err == nil && encoding != "UTF8" {
		err = fmt.Errorf("its encoding is %s; create it with ENCODING 'UTF8'", encoding)
	}
	if err != nil {
		return errors.Join(err, conn.Close(ctx))
	}
	w.conn = conn
	return nil
}

func (w *postgresWriter) distant() bool { return true }

func (w *postgresWriter) send(batch *pgx.Batch) error {
	ctx, cancel := context.WithTimeout(context.Background(), roundTimeout)
	defer cancel()
	if w.conn == nil || w.conn.IsClosed() {
		if batch.QueuedQueries[0].SQL != "BEGIN" {
			return errors.New("the connection was lost")
		}
		if err := w.connect(ctx); err != nil {
			return err
		}
	}
	return w.conn.SendBatch(ctx, batch).Close()
}

func (w *postgresWriter) begin(partitions []int, loads []load, found func([]any) error) error {
	batch := new(pgx.Batch)
	batch.Queue("BEGIN")
	queueQuery(batch, found, "SELECT "+partitionTable.list()+" FROM partitions WHERE partition = ANY($1) ORDER BY partition FOR NO KEY UPDATE", partitions)
	// Since this instance started, a newer one may have migrated the database, or the address may have come to lead elsewhere.
	queueQuery(batch, func(values []any) error {
		return checkIdentity(values[0].(string), values[1].(int64), w.cell)
	}, "SELECT name, min_writer FROM cell")
	w.queueLoads(batch, loads)
	err := w.send(batch)
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == "55P03" { // The wait for a lock timed out.
		w.rollback()
		evict := new(pgx.Batch)
		evict.Queue(evictPaused)
		_ = w.send(evict) // The committer's second try shows whether it helped.
	}
	return postgresFailure(err, ErrUnavailable)
}

func (w *postgresWriter) read(loads []load) error {
	batch := new(pgx.Batch)
	w.queueLoads(batch, loads)
	return postgresFailure(w.send(batch), ErrUnavailable)
}

func (w *postgresWriter) queueLoads(batch *pgx.Batch, loads []load) {
	for _, l := range loads {
		s := l.shape
		if w.statements[s] == "" {
			keys := strings.Join(s.columns[:s.keys], ", ")
			w.statements[s] = fmt.Sprintf("SELECT t.* FROM %s AS k(%s), LATERAL (SELECT %s FROM %s WHERE %s%s LIMIT 1) AS t",
				unnest(s.blank[:s.keys]), keys, s.list(), s.name, sameKey(s), s.filter)
		}
		arrays := make([]any, s.keys)
		for part := range arrays {
			texts := make([]string, len(l.keys))
			for i, key := range l.keys {
				texts[i] = key[part]
			}
			arrays[part] = texts
		}
		queueQuery(batch, l.found, w.statements[s], arrays...)
	}
}

func queueQuery(batch *pgx.Batch, found func([]any) error, text string, args ...any) {
	batch.Queue(text, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			values, err := rows.Values()
			if err == nil {
				err = found(values)
			}
			if err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

func (w *postgresWriter) commit(writes []write) error {
	batch := new(pgx.Batch)
	for _, write := range writes {
		if write.shape == nil {
			batch.Queue(write.statement, write.rows[0]...)
		} else {
			batch.Queue(w.bulkStatement(write), columnsOf(write.rows)...)
		}
	}
	batch.Queue("COMMIT")
	err := w.send(batch)
	// A transaction that the server reports as failed has certainly not committed. Otherwise, nobody can say.
	if err != nil && !w.conn.IsClosed() && w.conn.PgConn().TxStatus() == 'E' {
		return postgresFailure(err, ErrUnavailable)
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return nil
}

func (w *postgresWriter) bulkStatement(write write) string {
	s, key := write.shape, bulkKey{write.shape, write.update}
	switch {
	case w.statements[key] != "":
	case write.update:
		changing := s.columns[s.fixed:]
		w.statements[key] = fmt.Sprintf("UPDATE %s SET (%s) = ROW(k.%s) FROM %s AS k(%s, %[2]s) WHERE %[6]s", s.name, strings.Join(changing, ", "),
			strings.Join(changing, ", k."), unnest(write.rows[0]), strings.Join(s.columns[:s.keys], ", "), sameKey(s))
	default:
		w.statements[key] = fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM %s", s.name, s.list(), unnest(s.blank))
	}
	return w.statements[key]
}

func sameKey(s *shape) string {
	var matches []string
	for _, column := range s.columns[:s.keys] {
		matches = append(matches, fmt.Sprintf("%s.%s = k.%[2]s", s.name, column))
	}
	return strings.Join(matches, " AND ")
}

// unnest returns the SQL that makes rows of one array for each column, of the types in the sample row.
func unnest(sample []any) string {
	var arrays []string
	for i, value := range sample {
		kind := "bytea"
		switch value.(type) {
		case string:
			kind = "text"
		case int64:
			kind = "bigint"
		}
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+1, kind))
	}
	return "unnest(" + strings.Join(arrays, ", ") + ")"
}

func columnsOf(rows [][]any) []any {
	columns := make([]any, len(rows[0]))
	for i, sample := range rows[0] {
		switch sample.(type) {
		case string:
			columns[i] = column[string](rows, i)
		case int64:
			columns[i] = column[int64](rows, i)
		default:
			columns[i] = column[[]byte](rows, i)
		}
	}
	return columns
}

func column[T any](rows [][]any, i int) []T {
	values := make([]T, len(rows))
	for j, row := range rows {
		values[j] = row[i].(T)
	}
	return values
}

func (w *postgresWriter) rollback() {
	if w.conn == nil || w.conn.IsClosed() || w.conn.PgConn().TxStatus() == 'I' {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	if _, err := w.conn.Exec(ctx, "ROLLBACK"); err != nil {
		_ = w.conn.Close(ctx)
	}
}

func (w *postgresWriter) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	return w.conn.Close(ctx)
}

// lostConnection reports whether an error is that of a connection that was made, and has since ended.
func lostConnection(err error) bool {
	if _, neverMade := errors.AsType[*pgconn.ConnectError](err); neverMade {
		return false
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.SeverityUnlocalized == "FATAL"
	}
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, io.ErrUnexpectedEOF)
}

func postgresFailure(err, otherwise error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch class := failure.Code[:2]; {
		case failure.Code == "53100":
			otherwise = ErrFull
		case class == "22" || class == "23" || class == "54": // Bad data, a constraint, a limit.
			otherwise = errRejected
		}
	}
	return fmt.Errorf("%w: %w", otherwise, err)
}
