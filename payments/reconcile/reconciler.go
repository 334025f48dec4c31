// Package reconcile matches each channel's daily statement against the books of all cells, and has days settled.
//
// It runs in the cell that owns home. The join sets aside what agrees, which leaves no trace but a count;
// the rest goes to its own partition, to be judged there and kept as cases.
package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/time/rate"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/store"
	"tollgate/router"
)

const (
	tendEvery  = 5 * time.Second
	retryAfter = 15 * time.Minute
)

// A Reconciler is one instance's part in reconciliation.
type Reconciler struct {
	core    *payments.Core
	books   *store.Store
	log     *slog.Logger
	clock   func() time.Time
	sources atomic.Pointer[[]source]
	gauges  []string // Those that Tend last set.

	life       context.Context // Of its jobs.
	stop       context.CancelFunc
	jobs       sync.WaitGroup
	complaints rate.Sometimes

	mu      sync.Mutex
	uploads map[string]*upload
}

// A source is a channel with its statement section.
type source struct {
	*Config
	Name    string
	channel *channels.Channel
}

func (s source) zone() clock.Zone { return s.channel.Zone }

// New returns a reconciler with no channels. Its schedule begins with Run.
func New(core *payments.Core, books *store.Store, log *slog.Logger, now func() time.Time) *Reconciler {
	r := &Reconciler{core: core, books: books, log: log, clock: now, uploads: map[string]*upload{}, complaints: rate.Sometimes{Interval: time.Minute}}
	r.life, r.stop = context.WithCancel(context.Background())
	r.sources.Store(new([]source))
	return r
}

// Apply puts the channels in force, each with its checked section.
func (r *Reconciler) Apply(pool *channels.Pool, configs map[string]*Config) {
	var sources []source
	for _, channel := range pool.All() {
		if config := configs[channel.Name]; config != nil {
			sources = append(sources, source{config, channel.Name, channel})
		}
	}
	r.sources.Store(&sources)
}

// Endpoints returns what the cell that owns home may ask of this one.
func (r *Reconciler) Endpoints() []cluster.Endpoint {
	return []cluster.Endpoint{movementsSurvey.Endpoint(r.core), casesSurvey.Endpoint(r.core)}
}

func (r *Reconciler) now() clock.Time { return clock.At(r.clock()) }

func (r *Reconciler) source(name string) (source, error) {
	for _, s := range *r.sources.Load() {
		if s.Name == name {
			return s, nil
		}
	}
	return source{}, problem.NotFound.New("there is no such channel")
}

// Run keeps the schedule until ctx ends, and then ends the jobs under way. They are taken up again at the next start.
func (r *Reconciler) Run(ctx context.Context) {
	for range clock.NowAndTicks(ctx, tendEvery) {
		if err := r.Tend(ctx); err != nil && ctx.Err() == nil && !store.Elsewhere(err) {
			r.complaints.Do(func() { r.log.Warn("reconciliation or settlement is held up, and will be tried again", "error", err) })
		}
	}
	r.stop()
	r.Await()
}

// Await waits for the jobs under way.
func (r *Reconciler) Await() { r.jobs.Wait() }

// Tend starts on each channel's oldest statement that is due, settles the days that have ended, and sets the gauges.
func (r *Reconciler) Tend(ctx context.Context) error {
	var gauges []string
	defer func() { // As when home has moved, or a channel has gone.
		for _, name := range r.gauges {
			if !slices.Contains(gauges, name) {
				metrics.UnregisterMetric(name)
			}
		}
		r.gauges = gauges
	}()
	gauge := func(name, labels string, value int64) {
		name = fmt.Sprintf("tollgate_%s{cell=%q%s}", name, r.books.Cell(), labels)
		metrics.GetOrCreateGauge(name, nil).Set(float64(value))
		gauges = append(gauges, name)
	}
	counts, since, err := r.books.OpenCases()
	for _, priority := range cases.Priorities {
		gauge("open_cases", fmt.Sprintf(",priority=%q", priority), counts[priority])
		gauge("oldest_open_case_seconds", fmt.Sprintf(",priority=%q", priority), min(counts[priority], 1)*int64(r.now()-since[priority])/1000)
	}
	if err != nil || r.books.Epoch(router.Home) == 0 {
		return err
	}
	for _, s := range *r.sources.Load() {
		missing, failure := r.schedule(s)
		gauge("missing_statements", fmt.Sprintf(",channel=%q", s.Name), missing)
		err = errors.Join(err, failure)
	}
	for {
		until, more, failure := r.core.Reckon(ctx)
		if !more {
			if until != 0 {
				gauge("settlement_lag_seconds", "", int64(r.now()-until)/1000)
			}
			return errors.Join(err, failure)
		}
	}
}

func (r *Reconciler) schedule(s source) (missing int64, err error) {
	if note, err := r.books.Note(deskNote(s.Name)); err != nil {
		return 0, err
	} else if note == nil { // Its statements are expected from today.
		return 0, r.atDesk(new(payments.Caller), s, nil, func(*store.Tx, *desk) error { return nil })
	}
	now := r.now()
	runs, err := r.days(s, s.zone().Day(now))
	var due *Run
	for _, run := range runs {
		if run.Missing {
			missing++
		}
		// An operator's file that was cut short is not replaced by the channel's.
		isOurs := s.Source == Download && (run.Source != Upload || !run.Partial)
		isReady := now >= s.zone().DayEnd(run.Day).Add(s.ReadyAfter) && now >= run.EndedAt.Add(retryAfter)
		if isOurs && isReady && !s.isComplete(run) && run.Day >= clock.AddDays(s.zone().Day(now), -daysKept) {
			due = run
		}
	}
	if due != nil && !slices.ContainsFunc(runs, func(run *Run) bool { return run.State == Running }) {
		if _, err = r.Fetch(new(payments.Caller), s.Name, due.Day); errors.Is(err, problem.InvalidState) {
			err = nil // Another instance has it.
		}
	}
	return missing, err
}

// Fetch starts to download and reconcile a statement, whether or not that has been done before.
func (r *Reconciler) Fetch(caller *payments.Caller, channel, day string) (*Run, error) {
	return r.start(caller, channel, day, nil)
}

// start takes the file, or downloads one if it is nil.
func (r *Reconciler) start(caller *payments.Caller, channel, day string, file *spool) (*Run, error) {
	s, err := r.source(channel)
	if err != nil {
		return nil, err
	}
	from := Upload
	if file == nil {
		from = Download
	}
	j, err := r.claim(caller, s, day, from)
	if err != nil {
		return nil, err
	}
	started := j.run
	j.file = file
	r.jobs.Go(j.do)
	return &started, nil
}

func countRun(run *Run) {
	metrics.GetOrCreateCounter(fmt.Sprintf(`tollgate_statement_runs_total{channel=%q,result=%q}`, run.Channel, run.State)).Inc()
}
