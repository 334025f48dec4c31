package reconcile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/store"
	"tollgate/router"
)

// A State is where one day's statement stands.
type State string

// The states.
const (
	Running State = "running"
	Done    State = "done"
	Waiting State = "waiting" // It has not been issued, or uploaded.
	Failed  State = "failed"
)

// A Run is the latest try at one channel's statement for one day. It is a note in home.
type Run struct {
	Channel   string     `json:"channel"`
	Day       string     `json:"day"`
	State     State      `json:"state"`
	Missing   bool       `json:"missing,omitzero"` // It should have been imported by now.
	Source    string     `json:"source,omitzero"`
	Operator  string     `json:"operator,omitzero"`
	Stage     string     `json:"stage,omitzero"` // While it runs.
	Percent   int        `json:"percent,omitzero"`
	Error     string     `json:"error,omitzero"`
	StartedAt clock.Time `json:"started_at,omitzero"`
	EndedAt   clock.Time `json:"ended_at,omitzero"`
	HeldUntil clock.Time `json:"held_until,omitzero"` // With no word by then, its instance has died.
	// Partial is set from when a statement starts to change cases until it has changed them all.
	Partial  bool    `json:"partial,omitzero"`
	Imported *Import `json:"imported,omitzero"` // The statement in force.
}

// An Import is a statement that has been matched in full.
type Import struct {
	Revision int                `json:"revision"` // It rises when the file differs from the one before.
	SHA256   string             `json:"sha256"`
	Until    clock.Time         `json:"until"` // The day's end or, for a day not yet over, when it was fetched.
	Summary  *statement.Summary `json:"summary"`
	Agreed   int                `json:"agreed"`
	Verdicts payments.Verdicts  `json:"verdicts"` // Of the rest, as they stood then.
}

// A desk lets one run at a time change a channel's cases.
type desk struct {
	Since     string     `json:"since"` // The first day that a statement is expected for.
	Holder    string     `json:"holder,omitzero"`
	HeldUntil clock.Time `json:"held_until,omitzero"`
	Turn      int64      `json:"turn,omitzero"`    // The holder's. It follows the clock, so that it rises past a restore too.
	Judging   bool       `json:"judging,omitzero"` // Some run's dockets may still be on their way.
}

const (
	holdFor   = 15 * time.Second
	beatEvery = 250 * time.Millisecond
	// daysKept is how far back statements are caught up with, and remembered by each other. WeChat Pay keeps three months'.
	daysKept = 92
)

func deskNote(channel string) string { return "statements/" + channel }
func runNotes(channel string) string { return "statement/" + channel + "/" }

// stored returns a channel's runs up to a day, the latest first.
func (r *Reconciler) stored(channel, upTo string, limit int) (runs []*Run, err error) {
	notes, err := store.Read(r.books, router.Home, func() ([]*store.Note, error) { return r.books.LastNotes(runNotes(channel), upTo, limit) })
	for _, note := range notes {
		run, badNote := store.Decode[*Run](note)
		if badNote != nil {
			return nil, badNote
		}
		if run.State == Running && run.HeldUntil < r.now() {
			run.State, run.Stage, run.Error = Failed, "", "it was interrupted"
		}
		runs = append(runs, run)
	}
	return runs, err
}

// days returns a channel's latest runs up to a day, with one for each day that has ended and has none.
func (r *Reconciler) days(s source, upTo string) ([]*Run, error) {
	runs, err := r.stored(s.Name, upTo, daysKept)
	if err != nil {
		return nil, err
	}
	note, err := r.books.Note(deskNote(s.Name))
	d, badNote := store.Decode[desk](note)
	if err = cmp.Or(err, badNote); err != nil || d.Since == "" || s.Source == None {
		return runs, err
	}
	last := min(upTo, clock.AddDays(s.zone().Day(r.now()), -1))
	first := max(d.Since, clock.AddDays(last, 1-daysKept))
	if len(runs) == daysKept {
		first = max(first, runs[daysKept-1].Day)
	}
	for day := first; day <= last; day = clock.AddDays(day, 1) {
		i := slices.IndexFunc(runs, func(run *Run) bool { return run.Day == day })
		if i < 0 {
			i, runs = len(runs), append(runs, &Run{Channel: s.Name, Day: day, State: Waiting})
		}
		runs[i].Missing = !s.isComplete(runs[i]) && r.now() >= s.zone().DayEnd(day).Add(s.MissingAfter)
	}
	slices.SortFunc(runs, func(a, b *Run) int { return cmp.Compare(b.Day, a.Day) })
	return runs, nil
}

func (s source) isComplete(run *Run) bool {
	return run.Imported != nil && !run.Partial && run.Imported.Until >= s.zone().DayEnd(run.Day)
}

// Runs lists about three months of one channel's or, with no name, of all. If upTo is not empty, they end on that day.
func (r *Reconciler) Runs(channel, upTo string) (all []*Run, err error) {
	upTo = cmp.Or(upTo, "9999-01-01")
	sources := *r.sources.Load()
	if channel != "" {
		sources = make([]source, 1)
		sources[0], err = r.source(channel)
	}
	if err = cmp.Or(err, payments.CheckDay(upTo)); err != nil {
		return nil, err
	}
	for _, s := range sources {
		runs, err := r.days(s, upTo)
		if err != nil {
			return nil, err
		}
		all = append(all, runs...)
	}
	slices.SortStableFunc(all, func(a, b *Run) int { return cmp.Compare(b.Day, a.Day) })
	return all, nil
}

// Find returns the run of one channel and day.
func (r *Reconciler) Find(channel, day string) (*Run, error) {
	runs, err := r.Runs(cmp.Or(channel, "?"), day)
	if len(runs) == 0 || runs[0].Day != day {
		return nil, cmp.Or(err, error(problem.NotFound.New("no statement has been fetched or uploaded for that day")))
	}
	return runs[0], nil
}

// atDesk changes a channel's desk, and whatever else of home, in one command.
func (r *Reconciler) atDesk(caller *payments.Caller, s source, detail any, change func(*store.Tx, *desk) error) error {
	return r.core.InHome(caller, "reconcile", s.Name, detail, func(tx *store.Tx) error {
		d, err := store.Decode[desk](tx.Notes.Get(deskNote(s.Name)))
		if d.Since = cmp.Or(d.Since, s.zone().Day(r.now())); err == nil {
			err = change(tx, &d)
		}
		return cmp.Or(err, tx.PutNote(deskNote(s.Name), router.Home, d))
	})
}

// claim takes a channel's desk for a new job.
func (r *Reconciler) claim(caller *payments.Caller, s source, day, from string) (*job, error) {
	if err := payments.CheckDay(day); err != nil {
		return nil, err
	} else if today := s.zone().Day(r.now()); day > today {
		return nil, problem.InvalidRequest.New("that day has not begun; in %s it is %s", s.zone(), today)
	}
	j := &job{Reconciler: r, source: s, holder: rand.Text()}
	err := r.atDesk(caller, s, map[string]string{"day": day, "source": from}, func(tx *store.Tx, d *desk) error {
		now := r.now()
		if d.HeldUntil > now {
			return problem.InvalidState.New("another of the channel's statements is being reconciled; try again when it is done")
		}
		last, err := store.Decode[Run](tx.Notes.Get(runNotes(s.Name) + day))
		d.Holder, d.HeldUntil, d.Turn = j.holder, now.Add(holdFor), max(d.Turn+1, int64(now))
		j.turn, j.succeedsJudge = d.Turn, d.Judging
		j.run = Run{
			Channel: s.Name, Day: day, State: Running, Source: from, Operator: caller.Operator, StartedAt: now, HeldUntil: d.HeldUntil,
			Partial: last.Partial, Imported: last.Imported,
		}
		return cmp.Or(err, tx.PutNote(runNotes(s.Name)+day, router.Home, j.run))
	})
	return j, err
}

var errOvertaken = errors.New("another instance has taken the statement over")

// save changes the job's run, and holds the desk for longer or, once the run has ended, frees it.
func (j *job) save(change func(*Run)) error {
	j.saving.Lock()
	defer j.saving.Unlock()
	change(&j.run)
	return j.atDesk(new(payments.Caller), j.source, nil, func(tx *store.Tx, d *desk) error {
		if d.Holder != j.holder {
			return errOvertaken
		}
		if d.HeldUntil = j.now().Add(holdFor); j.run.State != Running {
			d.HeldUntil = 0
		}
		j.run.HeldUntil, d.Judging = d.HeldUntil, j.run.State != Done && (d.Judging || j.run.Stage == judging)
		return tx.PutNote(runNotes(j.Name)+j.run.Day, router.Home, j.run)
	})
}

// beat saves the job's progress until ctx ends. It ends the job before its hold can lapse.
func (j *job) beat(ctx context.Context, abandon context.CancelCauseFunc) {
	held := time.Now()
	for range clock.Ticks(ctx, beatEvery) {
		if err := j.save(j.report); err == nil {
			held = time.Now()
		} else if errors.Is(err, errOvertaken) || store.Elsewhere(err) || time.Since(held) > holdFor/2 {
			abandon(err)
		}
	}
}
