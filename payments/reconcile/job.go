package reconcile

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/channels"
	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/match"
	"tollgate/payments/store"
)

const (
	downloadTimeout = 30 * time.Minute
	movementsInPart = 32768 // With the longest ids, a part still fits the link.
	rowsInBreath    = 4096  // Between two chances to yield to payments.
	maxFindings     = 1_000_000
)

var movementsSurvey = payments.Survey[store.Span, store.MovementLines]{
	Name: "movements",
	Read: func(books *store.Reader, owned []*store.Partition, s store.Span) (store.MovementLines, error) {
		return books.Movements(s, owned)
	},
}

// A job is a run being carried out.
type job struct {
	*Reconciler
	source
	holder string
	file   *spool

	turn          int64
	succeedsJudge bool // A run before it began to judge, and never finished.

	saving sync.Mutex
	run    Run
	// How far it has got with our rows, the statement's and the verdicts, each in hundredths.
	ours, theirs, judged atomic.Int64
}

func (j *job) report(run *Run) {
	run.Percent = int(40*j.ours.Load()+40*j.theirs.Load()+20*j.judged.Load()) / 100
}

func (j *job) do() {
	defer func() { j.file.close() }()
	ctx, abandon := context.WithCancelCause(j.life)
	day := j.run.Day
	until := min(j.zone().DayEnd(day), j.run.StartedAt+1)
	var beating sync.WaitGroup
	beating.Go(func() { j.beat(ctx, abandon) })
	imported, err := j.reconcile(ctx, day, until)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	abandon(nil)
	beating.Wait()

	saveErr := j.save(func(run *Run) {
		run.State, run.Stage, run.Percent, run.EndedAt = Failed, "", 0, j.now()
		switch {
		case err == nil:
			last := cmp.Or(run.Imported, new(Import))
			if imported.Revision = last.Revision; imported.SHA256 != last.SHA256 {
				imported.Revision++
			}
			run.State, run.Partial, run.Imported = Done, false, imported
		case errors.Is(err, channels.ErrNoStatementYet):
			run.State, run.Error = Waiting, err.Error()
		case j.life.Err() != nil:
			run.Error, run.EndedAt = "it was interrupted", 0
		default:
			run.Error = strings.ToValidUTF8(err.Error(), "?")
		}
	})
	countRun(&j.run)
	if err = cmp.Or(saveErr, err); err == nil {
		j.log.Info("a statement has been reconciled", "channel", j.Name, "day", day, "agreed", imported.Agreed, "others", imported.Verdicts)
	} else if j.run.State != Waiting && j.life.Err() == nil {
		j.log.Warn("a statement could not be reconciled", "channel", j.Name, "day", day, "error", err)
	}
}

func (j *job) enter(stage string) error {
	return j.save(func(run *Run) { run.Stage, run.Partial = stage, run.Partial || stage == judging })
}

const judging = "judging"

// reconcile changes no case until the whole statement has been read and matched.
func (j *job) reconcile(ctx context.Context, day string, until clock.Time) (*Import, error) {
	start, _ := j.zone().DayStart(day)
	if j.file == nil {
		if err := cmp.Or(j.enter("downloading"), j.download(ctx, start)); err != nil {
			return nil, err
		}
	}
	if err := j.enter("matching"); err != nil {
		return nil, err
	}
	imported := &Import{SHA256: hex.EncodeToString(j.file.hash.Sum(nil)), Until: until, Summary: new(statement.Summary)}
	span := store.Span{Channel: j.Name, From: start, To: until}
	var findings []match.Finding
	var err error
	madeEarlier := func(row *statement.Row) bool {
		objectID, _, isOurs := id.FromReference(row.Reference)
		return isOurs && id.Time(objectID) < start
	}
	imported.Agreed, err = match.Join{Rules: cases.Rules, Pacer: j.books.Pacer, LateFailure: madeEarlier}.Run(ctx,
		func(each func(*statement.Row) error) error { return j.scanOurs(span, each) },
		func(each func(*statement.Row) error) error { return j.scanTheirs(day, imported.Summary, each) },
		func(f match.Finding) error {
			if findings = append(findings, f); len(findings) > maxFindings {
				return fmt.Errorf("over %d rows differ; is this the channel's statement for that day, and is its fee in the config?", maxFindings)
			}
			return nil
		})
	if err == nil {
		err = j.enter(judging)
	}
	if err == nil {
		imported.Verdicts, err = j.judge(ctx, day, until, findings)
	}
	return imported, err
}

func (j *job) download(ctx context.Context, start clock.Time) (err error) {
	if j.file, err = newSpool(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	return j.channel.Adapter.Statement(ctx, start.Std().In(j.zone().Location()), j.file)
}

// paced lets a scan yield to payments.
func (j *job) paced(each func(*statement.Row) error) func(*statement.Row) error {
	pause, rows := j.books.Pacer(), 0
	return func(row *statement.Row) error {
		if rows++; rows%rowsInBreath == 0 {
			pause()
		}
		return each(row)
	}
}

func (j *job) scanOurs(span store.Span, each func(*statement.Row) error) error {
	each = j.paced(each)
	return payments.Walk(j.core, movementsSurvey, span, movementsInPart, func(lines store.MovementLines, upTo clock.Time) error {
		j.ours.Store(int64((upTo - span.From) * 100 / (span.To - span.From)))
		var row statement.Row
		return lines.Scan(func(m *store.Movement) error {
			row = statement.Row{
				Reference: m.Reference, ChannelID: m.ChannelID, Amount: m.Amount, Currency: m.Currency, Fee: m.Fee, FeeCurrency: m.Currency, Time: store.Unstamp(m.At),
			}
			if strings.HasSuffix(m.Reference, "0") { // As id.Reference has it.
				row.Kind = statement.Refund
			}
			return each(&row)
		})
	})
}

func (j *job) scanTheirs(day string, summary *statement.Summary, each func(*statement.Row) error) error {
	if j.file.size == 0 && j.run.Source == Download { // As adapters give a day with no activity.
		return nil
	}
	start, _ := j.zone().DayStart(day)
	from, to, astray := start.Add(-j.CarryOver), j.zone().DayEnd(day).Add(j.CarryOver), 0
	each = j.paced(each)
	read, err := statement.Read(&metered{io.NewSectionReader(j.file.file, 0, j.file.size), j, 0}, j.Mapping, func(row *statement.Row) error {
		if row.Time != 0 && (row.Time < from || row.Time >= to) {
			astray++
		}
		if row.FeeCurrency != row.Currency && row.Kind != statement.Other { // There is no rate to compare it at.
			row.Fee, row.FeeCurrency = 0, ""
		}
		return each(row)
	})
	if err != nil {
		return err
	}
	if *summary = *read; j.run.Source == Upload && astray > read.Transactions/2 {
		return fmt.Errorf("%d of its %d rows are not dated %s in %s; is it another day's?", astray, read.Transactions, day, j.zone())
	}
	return nil
}

// metered tells a job how much of its statement has been read.
type metered struct {
	*io.SectionReader
	job  *job
	done int64
}

func (m *metered) Read(p []byte) (int, error) { return m.count(m.SectionReader.Read(p)) }

func (m *metered) ReadAt(p []byte, at int64) (int, error) {
	return m.count(m.SectionReader.ReadAt(p, at))
}

func (m *metered) count(n int, err error) (int, error) {
	m.done += int64(n)
	m.job.theirs.Store(min(100, m.done*100/max(1, m.Size())))
	return n, err
}
