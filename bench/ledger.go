package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"tollgate/internal/app"
	"tollgate/internal/heap"
	"tollgate/internal/sign"
	"tollgate/internal/throwaway"
)

const (
	ledgerUsers = 10_000
	inFlight    = 512
	// The large books are filled to about ten times what the small ones hold while they are measured.
	smallFill, largeFill = 100_000, 2_000_000
)

// Ledger measures the core on each database, beside a transaction for each transfer on PostgreSQL.
// With Quick, it leaves out the large books.
type Ledger struct {
	Options

	rounds   int
	each     time.Duration
	baseline *baseline
	results  Results
}

var databases = []string{"sqlite", "postgres"}

// Run runs the benchmark. It needs Linux, PostgreSQL's programs, and nothing else running.
func (l *Ledger) Run(ctx context.Context) (Results, error) {
	if slices.ContainsFunc(l.Only, func(name string) bool { return !slices.Contains(databases, name) }) {
		return nil, fmt.Errorf("the databases are %v", databases)
	}
	if l.rounds, l.each = 3, 3*time.Second; l.Quick {
		l.rounds, l.each = 1, 2*time.Second
	}
	heap.Tune() // As a cell does, for the work that is done in this process.
	server, err := throwaway.StartPostgres("shared_buffers=2GB", "max_wal_size=8GB")
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	url, err := server.NewDatabase()
	if err == nil {
		l.baseline, err = newBaseline(ctx, url, l.each/3)
	}
	if err != nil {
		return nil, fmt.Errorf("baseline: %w", err)
	}
	l.results.report("baseline: best number of connections", float64(l.baseline.connections))
	for _, name := range databases {
		if l.wants(name) {
			if err := l.runOn(ctx, name, server); err != nil {
				return l.results, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return l.results, nil
}

func (l *Ledger) runOn(ctx context.Context, name string, server *throwaway.Postgres) error {
	fills := []int64{smallFill, largeFill}
	if l.Quick {
		fills = []int64{ledgerUsers}
	}
	var books []*deployment
	for _, payments := range fills {
		var url string
		var err error
		if name == "postgres" {
			if url, err = server.NewDatabase(); err != nil {
				return err
			}
		}
		fmt.Fprintf(l.Progress, "%-8s storing %d payments\n", name, payments)
		d, err := newDeployment(ctx, l.Program, url)
		defer d.close()
		if err := inTurn(func() error { return err }, d.open, func() error { return d.fill(payments) }); err != nil {
			return err
		}
		books = append(books, d)
	}
	small := books[0]
	return inTurn(
		func() error { return l.compare(ctx, name, "transfers", 10, books, (*deployment).transfers) },
		func() error { return l.throughGateway(ctx, name, books) },
		func() error { return l.measureIdle(name, small) },
		func() error { // Speed counts for nothing if the money is wrong.
			report, err := app.VerifyDatabase(ctx, small.database, "cell-0")
			if err == nil {
				l.results.under(name+": faults in the books afterwards", float64(report.FaultCount), 1)
			}
			return err
		},
	)
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) throughGateway(ctx context.Context, name string, books []*deployment) error {
	for _, d := range books {
		if err := d.serve(); err != nil {
			return err
		}
	}
	for _, work := range []struct {
		name   string
		target float64
		pay    func(*deployment, time.Duration) (float64, int64, error)
	}{{"wallet payments", 4, (*deployment).walletPayments}, {"card payments", 2, (*deployment).cardPayments}} {
		before, sizeErr := books[0].bytes()
		var stored int64
		err := l.compare(ctx, name, work.name, work.target, books, func(d *deployment, duration time.Duration) (float64, error) {
			rate, count, err := work.pay(d, duration)
			if d == books[0] {
				stored += count
			}
			return rate, err
		})
		after, afterErr := books[0].bytes()
		if err = cmp.Or(err, sizeErr, afterErr); err != nil {
			return err
		}
		l.results.report(name+": "+work.name+", bytes stored for each", float64(after-before)/float64(stored))
	}
	var peaks []float64
	for _, d := range books {
		peak, err := d.up.peakMegabytes()
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	l.results.report(name+": peak resident MB", peaks[0])
	if len(peaks) > 1 {
		l.results.under(name+": peak memory, large books / small", peaks[1]/peaks[0], 1.5)
	}
	return nil
}

// compare runs the baseline and the work on each set of books in turn, several times, after warming each up.
func (l *Ledger) compare(ctx context.Context, name, work string, target float64, books []*deployment, run func(*deployment, time.Duration) (float64, error)) error {
	for _, d := range books {
		if _, err := run(d, l.each/3); err != nil {
			return err
		}
	}
	var base []float64
	rates := make([][]float64, len(books))
	for round := 1; round <= l.rounds; round++ {
		rate, err := l.baseline.run(ctx, l.each)
		base = append(base, rate)
		fmt.Fprintf(l.Progress, "%-8s %-15s %d/%d  baseline %5.0f/s", name, work, round, l.rounds, rate)
		for i := 0; i < len(books) && err == nil; i++ {
			rate, err = run(books[i], l.each)
			rates[i] = append(rates[i], rate)
			fmt.Fprintf(l.Progress, "   ours %6.0f/s", rate)
		}
		if fmt.Fprintln(l.Progress); err != nil {
			return err
		}
	}
	label := name + ": " + work
	l.results.report(label+", per second", median(rates[0]))
	l.results.report(label+", baseline per second", median(base))
	l.results.atLeast(label+" / baseline", medianRatio(rates[0], base), target)
	if len(books) > 1 {
		l.results.atLeast(label+", large books / small", medianRatio(rates[1], rates[0]), 0.7)
	}
	return nil
}

// measureIdle times single card payments with pauses between them, and takes off the channel's own time.
func (l *Ledger) measureIdle(name string, d *deployment) error {
	const payments, series = 200, `tollgate_channel_call_duration_seconds_sum{channel="sim"}`
	load := d.load("cards", "card", 0)
	s := newSender(load, sign.NewKey(load.Secret))
	defer s.disconnect()
	before, beforeErr := scrape(d.config.Admin.Listen, series)
	var total time.Duration
	for n := range int64(payments) {
		time.Sleep(10 * time.Millisecond)
		began := time.Now()
		if failure := s.send(n, began); failure != "" {
			return fmt.Errorf("a payment on an idle system failed: %s", failure)
		}
		total += time.Since(began)
	}
	after, err := scrape(d.config.Admin.Listen, series)
	l.results.under(name+": ms added to the channel's time when idle, mean", (total.Seconds()-(after-before))*1000/payments, 3)
	return cmp.Or(beforeErr, err)
}
