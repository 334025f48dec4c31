package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"tollgate/internal/conf"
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
	"client_min_messages":                 "notice",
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
	if err == nil && isRemote(config) && !statesSSLMode.MatchString(address) && os.Getenv("PGSSLMODE") == "" {
		separator := "?" // The driver's own default believes any certificate, and does without if the server has none.
		if strings.Contains(address, "?") {
			separator = "&"
		}
		config, err = pgx.ParseConfig(address + separator + "sslmode=verify-full")
	}
	if err != nil { // Its text may hold the password.
		return nil, errors.New("the URL is not like postgres://user:password@host:5432/name, or names a file that cannot be read")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary // A standby may be behind what has been answered.
	return config, nil
}

var statesSSLMode = regexp.MustCompile(`[?&]sslmode=`)

// isRemote reports whether any of the hosts is neither loopback nor a socket's folder.
func isRemote(config *pgx.ConnConfig) bool {
	remote := func(host string) bool { return !conf.IsLoopback(host) && !strings.HasPrefix(host, "/") }
	return remote(config.Host) || slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return remote(f.Host) })
}

// postgresWriter sends each step's statements together, so a batch takes only a few round trips.
type postgresWriter struct {
	cell       string
	config     *pgx.ConnConfig
	conn       *pgx.Conn
	statements map[any]string
	warning    string // The server's last.
}

func openPostgres(ctx context.Context, address, cell string) (writer, error) {
	config, err := postgresConfig(address)
	if err != nil {
		return nil, err
	}
	w := &postgresWriter{cell: cell, config: config.Copy(), statements: map[any]string{}}
	maps.Copy(w.config.RuntimeParams, writerSettings)
	w.config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.SeverityUnlocalized == "WARNING" {
			w.warning = notice.Message
		}
	}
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
		CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', false) END`).Scan(&fsync, &encoding, nil)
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

func (w *postgresWriter) begin(partitions []int, loads []load, found func([]any) error) error {
	if w.conn.IsClosed() {
		ctx, cancel := context.WithTimeout(context.Background(), roundTimeout)
		defer cancel()
		if err := w.connect(ctx); err != nil {
			return postgresFailure(err, ErrUnavailable)
		}
	}
	numbers := array(len(partitions), func(i int) any { return int64(partitions[i]) }, int64(0))
	err := w.send(append([]statement{
		{text: "BEGIN"},
		{lockPartitions, [][]byte{numbers}, found},
		// Since this instance started, a newer one may have migrated the database, or the address may have come to lead elsewhere.
		{"SELECT name, min_writer FROM cell", nil, func(values []any) error { return checkIdentity(values[0].(string), values[1].(int64), w.cell) }},
	}, w.loading(loads)...))
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == "55P03" { // The wait for a lock timed out.
		w.rollback()
		_ = w.send([]statement{{text: evictPaused}}) // The committer's second try shows whether it helped.
	}
	return postgresFailure(err, ErrUnavailable)
}

func (w *postgresWriter) read(loads []load) error {
	return postgresFailure(w.send(w.loading(loads)), ErrUnavailable)
}

func (w *postgresWriter) write(writes []write) error {
	return postgresFailure(w.send(w.writing(writes)), ErrUnavailable)
}

func (w *postgresWriter) commit(writes []write) error {
	w.warning = ""
	err := w.send(append(w.writing(writes), statement{text: "COMMIT"}))
	if err == nil && w.warning != "" { // A commit whose wait for the standby is cancelled succeeds, with a warning.
		err = errors.New(w.warning)
	}
	// A transaction that the server reports as failed has certainly not committed. Otherwise, nobody can say.
	if err != nil && !w.conn.IsClosed() && w.conn.PgConn().TxStatus() == 'E' {
		return postgresFailure(err, ErrUnavailable)
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return nil
}

func (w *postgresWriter) rollback() {
	if w.conn.IsClosed() || w.conn.PgConn().TxStatus() == 'I' {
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
