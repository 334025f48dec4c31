package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/payments/reconcile"
	"tollgate/payments/store"
	"tollgate/router"
)

// uploadsConfig is deploymentConfig with no statement that is downloaded unasked.
var uploadsConfig = strings.Replace(deploymentConfig, "fee: {rate: 2%%},", "fee: {rate: 2%%}, statement: {source: upload},", 1)

// confirmSoon has each payment queried at once, as in a load that has lasted for longer than the usual wait.
const confirmSoon = "payments: {confirmation: {wait: 0s}}\n"

// tollgate runs a command on the deployment, and reads the JSON that it prints.
func (d *deployment) tollgate(result any, args ...string) error {
	var out, errs bytes.Buffer
	cmd := pinned(d.ctx, "", append(append([]string{d.program}, args...), "--dir", d.dir, "--json")...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); out.Len() == 0 { // It exits 1 on finding differences.
		return fmt.Errorf("%v: %w: %s", args, cmp.Or(err, errors.New("it printed nothing")), &errs)
	}
	return json.Unmarshal(out.Bytes(), result)
}

func (d *deployment) sql(use func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", d.database)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// A storedDay is a deployment whose books have a day's movements, with both sides of that day as files.
type storedDay struct {
	*deployment
	rows    int
	files   string
	seconds []float64
}

const benchDay = "2026-01-01"

// storeDay fills in bulk what a run reads of every payment: its movement. A row that differs is judged against its
// payment too, so those are whole. The statement is scattered, and has each class of difference as the files' has.
func (r *Reconcile) storeDay(ctx context.Context, rows int, config string) (s *storedDay, err error) {
	fmt.Fprintf(r.Progress, "store  storing %d rows\n", rows)
	s = &storedDay{rows: rows, files: r.dirOf(rows)}
	if s.deployment, err = deploy(ctx, r.Program, "", config); err != nil {
		return s, err
	}
	return s, inTurn(s.stop, func() error { return os.MkdirAll(s.files, 0o700) }, func() error {
		filled := make(chan error)
		go func() { filled <- s.sql(s.fill) }()
		return errors.Join(s.write("ours.csv", false), s.write("theirs.csv", true), <-filled)
	}, s.serve)
}

// row returns the nth payment as we have it, and the difference planted in it.
func (s *storedDay) row(n int) (row statement.Row, partition int, planted string) {
	start, _ := clock.Zone{}.DayStart(benchDay)
	at, amount := start+clock.Time(int64(n)*(22*time.Hour).Milliseconds()/int64(s.rows)), 100+int64(n)*7919%100_000
	partition = n * 7 % router.Partitions
	paymentID := id.Payment.First(at)[:13] + id.Payment.Derive(partition, strconv.Itoa(n))[13:] // A time, a partition, and the rest.
	row = statement.Row{
		Reference: id.Reference(paymentID, 1), ChannelID: "ch_" + paymentID[6:], Amount: amount, Currency: "USD", Fee: amount / 50, Time: at,
	}
	if n%plantEvery < len(plantedClasses) {
		planted = plantedClasses[n%plantEvery]
	}
	return row, partition, planted
}

func (s *storedDay) fill(db *sql.DB) error {
	const atOnce = 50
	db.SetMaxOpenConns(1)
	if _, err := db.Exec("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN"); err != nil {
		return err
	}
	insert := "INSERT INTO movements (channel, at, reference, partition, amount, currency, fee, channel_id, heard_by, due_at) VALUES "
	var values []string
	for n := range s.rows {
		row, partition, planted := s.row(n)
		if planted != "channel_only" {
			values = append(values, fmt.Sprintf("('sim', '%s', '%s', %d, %d, 'USD', %d, '%s', '', 0)", store.Stamp(row.Time), row.Reference, partition, row.Amount, row.Fee, row.ChannelID))
		}
		if planted != "" && planted != "channel_only" {
			paymentID, _, _ := id.FromReference(row.Reference)
			attempts := fmt.Sprintf(`[{"channel":"sim","fee":%d,"outcome":"succeeded","channel_id":%q,"paid_at":%q}]`, row.Fee, row.ChannelID, row.Time.Std().Format(time.RFC3339Nano))
			if _, err := db.Exec(`INSERT INTO payments VALUES ($1, $2, 'cards', 'ann', $1, 'order', $3, 'USD', 'card', '', '', '', $4, $4, '', '', '', '',
				'succeeded', '', $5, '', '', 0, 0, 0, 2, $4, 0, 0)`, paymentID, partition, row.Amount, int64(row.Time), attempts); err != nil {
				return err
			}
		}
		if len(values) == atOnce || n == s.rows-1 && len(values) > 0 {
			if _, err := db.Exec(insert + strings.Join(values, ", ")); err != nil {
				return err
			}
			values = values[:0]
		}
	}
	_, err := db.Exec("COMMIT; PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL")
	return err
}

func (s *storedDay) write(name string, isTheirs bool) error {
	return writeStatement(filepath.Join(s.files, name), func(add func(statement.Row)) {
		const stride = 2_654_435_761
		for n := range s.rows {
			if isTheirs {
				n = n * stride % s.rows
			}
			if row, _, planted := s.row(n); isTheirs {
				plant(planted, row, add)
			} else if planted != "channel_only" {
				add(row)
			}
		}
	})
}

// plant adds a row as a statement with that difference would have it.
func plant(class string, row statement.Row, add func(statement.Row)) {
	switch class {
	case "ours_only":
		return
	case "amount":
		row.Amount++
	case "duplicate":
		add(row)
	case "status":
		row.Status = statement.Failed
	case "fee":
		row.Fee += 2 // One is within the tolerance.
	case "details":
		row.ChannelID += "x"
	}
	add(row)
}

// writeStatement writes rows in the generic format.
func writeStatement(path string, rows func(add func(statement.Row))) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	_, _ = out.WriteString("type,reference,channel_id,amount,currency,fee,time,status\n") // Flush reports errors.
	rows(func(r statement.Row) {
		decimals := money.Decimals(r.Currency)
		_, _ = out.WriteString(strings.Join([]string{
			cmp.Or(r.Category, r.Kind.String()), r.Reference, r.ChannelID, money.Format(r.Amount, decimals), r.Currency,
			money.Format(r.Fee, decimals), r.Time.Std().Format(time.RFC3339), r.Status.String(),
		}, ",") + "\n")
	})
	return cmp.Or(out.Flush(), file.Sync(), file.Close())
}

// upload times the command from its start to its report. It must find just what was planted.
func (s *storedDay) upload() error {
	var run reconcile.Run
	began := time.Now()
	err := s.tollgate(&run, "reconcile", "upload", "sim", benchDay, filepath.Join(s.files, "theirs.csv"))
	s.seconds = append(s.seconds, time.Since(began).Seconds())
	if err != nil {
		return err
	}
	return checkFound(run.Imported.Verdicts, plantedClasses, s.rows)
}

// forget removes the cases, so that the next run has them all to write.
func (s *storedDay) forget() error {
	return inTurn(s.stop, func() error {
		return s.sql(func(db *sql.DB) error {
			_, err := db.Exec("DELETE FROM cases")
			return err
		})
	}, s.serve)
}

// fromStore measures a statement against a SQLite cell's books, and payments meanwhile.
func (r *Reconcile) fromStore(ctx context.Context) error {
	const fraction = 5
	rows, rounds := reconcileRows, 3
	if r.Quick {
		rows, rounds = reconcileRows/fraction, 1
	}
	small, err := r.storeDay(ctx, rows/fraction, uploadsConfig+confirmSoon)
	defer small.close()
	if err != nil {
		return err
	}
	large, err := r.storeDay(ctx, rows, uploadsConfig)
	defer large.close()
	whole := duckDB("DuckDB", duckEverything, plantedClasses)
	cheaper := duckDB("DuckDB without duplicates", duckNoDuplicates, plantedClasses[:len(plantedClasses)-1])
	for round := 0; round < rounds && err == nil; round++ {
		duck := func(c *contender) func() error {
			return func() error { c.rows = rows; return r.runOnce(ctx, "store", c) }
		}
		if err = inTurn(large.forget, large.upload, duck(whole), small.forget, small.upload, duck(cheaper)); err == nil {
			fmt.Fprintf(r.Progress, "store  ours %.2f s, and %.2f s on a fifth\n", large.seconds[round], small.seconds[round])
		}
	}
	if err != nil {
		return err
	}
	r.results.report("store: seconds, ours", median(large.seconds))
	for _, duck := range []*contender{whole, cheaper} {
		r.results.report("store: seconds, "+duck.name, median(duck.seconds))
		r.results.under("store: time, ours / "+duck.name, medianRatio(large.seconds, duck.seconds), 5)
	}
	r.results.under("store: time for each row, all / a fifth", medianRatio(large.seconds, small.seconds)/fraction, 1.25)
	peak, err := large.up.peakMegabytes()
	r.results.report("store: peak resident MB", peak)
	return cmp.Or(err, r.besidePayments(small, large))
}

// besidePayments sends as many card payments as the cell will take: before a run, throughout it, and after.
// The other cell asks for no second words in so short a time, which shows what they cost.
func (r *Reconcile) besidePayments(s, other *storedDay) error {
	const alone = 4 * time.Second
	var warm, unasked, before, during, after float64
	measure := func(ctx context.Context, on *storedDay, duration time.Duration, rate *float64) func() error {
		return func() error {
			report, err := on.load("cards", "card", duration).Run(ctx)
			*rate = report.PerSecond
			return err
		}
	}
	running, ended := context.WithCancel(s.ctx)
	defer ended()
	uploaded := make(chan error, 1)
	err := inTurn(measure(s.ctx, other, alone/2, &warm), measure(s.ctx, other, alone, &unasked), other.stop,
		s.forget, measure(s.ctx, s, alone/2, &warm), measure(s.ctx, s, alone, &before), func() error {
			go func() {
				uploaded <- s.upload()
				ended()
			}()
			return errors.Join(measure(running, s, 10*time.Minute, &during)(), <-uploaded)
		}, measure(s.ctx, s, alone, &after))
	if err != nil {
		return err
	}
	var waiting float64
	err = s.sql(func(db *sql.DB) error {
		return db.QueryRow("SELECT avg(due_at > 0) FROM movements WHERE at > $1", store.Stamp(clock.Zone{}.DayEnd(benchDay))).Scan(&waiting)
	})
	r.results.report("store: card payments a second, none yet queried", unasked)
	r.results.report("store: card payments a second, with queries, before a run", before)
	r.results.report("store: card payments a second, with queries, during it", during)
	r.results.report("store: card payments a second, with queries, after it", after)
	r.results.report("store: share of them still to be queried", waiting)
	r.results.report("store: seconds of that run, on a fifth", s.seconds[len(s.seconds)-1])
	r.results.atLeast("store: payments during a run / without", 2*during/(before+after), 0.7)
	return err
}
