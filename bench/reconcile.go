package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	reconcileRows = 5_000_000
	installDuckDB = "micromamba create -p ~/duckdb -c conda-forge duckdb-cli, and put ~/duckdb/bin on PATH"
)

// DuckDB is told the files' types, so that it sniffs nothing, and may give rows in any order.
const (
	duckSetup = `
SET preserve_insertion_order = false;
CREATE MACRO side(path) AS TABLE FROM read_csv(path, auto_detect = false, header = true, columns = {
  type: 'VARCHAR', reference: 'VARCHAR', channel_id: 'VARCHAR', amount: 'DECIMAL(18,2)',
  currency: 'VARCHAR', fee: 'DECIMAL(18,2)', time: 'TIMESTAMP', status: 'VARCHAR'});`

	duckPairs = `(
  SELECT reference, CASE
    WHEN o.reference IS NULL THEN 'channel_only'
    WHEN t.reference IS NULL THEN 'ours_only'
    WHEN o.amount <> t.amount OR o.currency <> t.currency THEN 'amount'
    WHEN o.status <> t.status THEN 'status'
    WHEN o.fee <> t.fee THEN 'fee'
    WHEN o.channel_id <> t.channel_id OR abs(epoch_ms(o.time) - epoch_ms(t.time)) > 86400000 THEN 'details'
  END AS class, type
  FROM side('ours.csv') o FULL JOIN side('theirs.csv') t USING (type, reference))`

	// Grouping the pairs is faster than reading each file again for its duplicates.
	duckEverything = `FROM (SELECT reference, if(count(*) > 1, 'duplicate', any_value(class)) AS class FROM ` + duckPairs + `
  GROUP BY type, reference) WHERE class IS NOT NULL`
	duckNoDuplicates = `FROM ` + duckPairs + ` WHERE class IS NOT NULL`
	duckAmountsOnly  = `SELECT reference, CASE WHEN o.amount IS NULL THEN 'channel_only' WHEN t.amount IS NULL THEN 'ours_only' ELSE 'amount' END
  FROM side('ours.csv') o FULL JOIN side('theirs.csv') t USING (reference) WHERE o.amount IS DISTINCT FROM t.amount`
)

// Reconcile measures file against file and a statement against the store, beside the DuckDB command line, and checks the cases
// of a simulated day. With Quick, it takes only the plain files and a short day.
type Reconcile struct {
	Options

	dir     string
	results Results
}

// Run runs the benchmark. It needs duckdb, 4 GB of temporary space, and nothing else running.
func (r *Reconcile) Run(ctx context.Context) (_ Results, err error) {
	names := []string{"store", "day"}
	for _, s := range shapes {
		names = append(names, s.name)
	}
	if err := checkOnly(r.Only, names); err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("duckdb"); err != nil && !slices.Equal(r.Only, []string{"day"}) {
		return nil, errors.New("this needs duckdb; run: " + installDuckDB)
	}
	if r.dir, err = os.MkdirTemp("", "tollgate-bench-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.dir)
	for i, s := range shapes {
		if slices.Contains(r.Only, s.name) || len(r.Only) == 0 && (i == 0 || !r.Quick) {
			if err := r.compare(ctx, s); err != nil {
				return r.results, fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	if slices.Contains(r.Only, "store") || len(r.Only) == 0 && !r.Quick {
		err = r.fromStore(ctx)
	}
	if err == nil && r.wants("day") {
		err = r.simulatedDay(ctx)
	}
	return r.results, err
}

// A contender is a command that prints differences as CSV, with the class second, and what its runs took.
type contender struct {
	name               string
	rows               int
	command, finds     []string
	seconds, megabytes []float64
	written            float64 // MB, to any file.
}

func (r *Reconcile) ours(name string, rows int) *contender {
	command := []string{r.Program, "reconcile", "--ours", "ours.csv", "--theirs", "theirs.csv", "--csv"}
	return &contender{name: name, rows: rows, finds: plantedClasses, command: command}
}

func duckDB(name, query string, finds []string) *contender {
	return &contender{name: name, rows: reconcileRows, finds: finds, command: []string{"duckdb", "-no-init", "-csv", "-c", duckSetup + query}}
}

// compare holds us to the query that finds the same differences, and to a cheaper one that misses duplicates.
// The third query, which reads two columns of the eight, is for scale.
func (r *Reconcile) compare(ctx context.Context, s shape) error {
	const fraction = 5
	var (
		ours, small = r.ours("ours", reconcileRows), r.ours("ours on a fifth", reconcileRows/fraction)
		whole       = duckDB("DuckDB", duckEverything, plantedClasses)
		cheaper     = duckDB("DuckDB without duplicates", duckNoDuplicates, plantedClasses[:len(plantedClasses)-1])
		least       = duckDB("DuckDB on amounts alone", duckAmountsOnly, plantedClasses[:3])
	)
	// Neither of ours follows the other: in a virtual machine, it would gain from the pages that the other has just freed.
	all := []*contender{ours, whole, small, cheaper, least}
	err := inTurn(
		func() error { return r.write(s, small.rows) },
		func() error { return r.write(s, ours.rows) },
		func() error { return r.race(ctx, s, all) },
	)
	if err != nil {
		return err
	}
	for _, c := range all {
		r.results.report(s.name+": seconds, "+c.name, median(c.seconds))
		r.results.report(s.name+": peak resident MB, "+c.name, median(c.megabytes))
	}
	for _, duck := range []*contender{whole, cheaper} {
		r.results.atLeast(s.name+": time, "+duck.name+" / ours", medianRatio(duck.seconds, ours.seconds), 1)
		r.results.atLeast(s.name+": memory, "+duck.name+" / ours", medianRatio(duck.megabytes, ours.megabytes), 2)
	}
	r.results.report(s.name+": MB that ours wrote to temporary files", ours.written)
	r.results.under(s.name+": time for each row, 5 million / 1 million", medianRatio(ours.seconds, small.seconds)/fraction, 1.25)
	return nil
}

func (r *Reconcile) dirOf(rows int) string { return filepath.Join(r.dir, strconv.Itoa(rows)) }

func (r *Reconcile) write(s shape, rows int) error {
	fmt.Fprintf(r.Progress, "%-6s writing %d rows a side\n", s.name, rows)
	dir, written := r.dirOf(rows), make(chan error)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	go func() { written <- s.write(filepath.Join(dir, "ours.csv"), rows, false) }()
	return cmp.Or(s.write(filepath.Join(dir, "theirs.csv"), rows, true), <-written)
}

// race runs the contenders in turn, several times.
func (r *Reconcile) race(ctx context.Context, s shape, contenders []*contender) error {
	const rounds = 3
	for range rounds {
		for _, c := range contenders {
			if err := r.runOnce(ctx, s.name, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// runOnce fails unless the contender finds just what was planted.
func (r *Reconcile) runOnce(ctx context.Context, scenario string, c *contender) error {
	found, err := c.run(ctx, r.dirOf(c.rows))
	if err = cmp.Or(err, checkFound(found, c.finds, c.rows)); err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	last := len(c.seconds) - 1
	fmt.Fprintf(r.Progress, "%-6s %d  %-25s %5.2f s %5.0f MB\n", scenario, last+1, c.name, c.seconds[last], c.megabytes[last])
	return nil
}

func checkFound(found map[string]int, classes []string, rows int) error {
	planted := map[string]int{}
	for _, class := range classes {
		planted[class] = rows / plantEvery
	}
	if !maps.Equal(found, planted) {
		return fmt.Errorf("it found %v, where %v were planted", found, planted)
	}
	return nil
}

func (c *contender) run(ctx context.Context, dir string) (found map[string]int, err error) {
	var out, errs bytes.Buffer
	cmd := pinned(ctx, "", c.command...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &errs
	began := time.Now()
	err = cmd.Run()
	c.seconds = append(c.seconds, time.Since(began).Seconds())
	rows, _ := csv.NewReader(&out).ReadAll()
	if len(rows) == 0 { // Ours exits 1 on finding differences.
		return nil, fmt.Errorf("%w: %s", cmp.Or(err, errors.New("it printed nothing")), &errs)
	}
	usage := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	peak := float64(usage.Maxrss)
	if runtime.GOOS != "darwin" { // There it is in bytes.
		peak *= 1024
	}
	c.megabytes, c.written = append(c.megabytes, peak/1e6), float64(usage.Oublock)*512/1e6
	found = map[string]int{}
	for _, row := range rows[1:] {
		found[row[1]]++
	}
	return found, nil
}
