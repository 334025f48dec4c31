package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/sync/errgroup"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/match"
	"tollgate/payments/store"
	"tollgate/router"
)

const (
	casesInDocket = 64 // Payments wait behind each.
	docketsAtOnce = 4
	casesInPage   = 50_000
	maxLines      = 20 // Of one statement in one case.
)

type dayListing struct {
	Channel, Day string
	Page         store.Page
}

var casesSurvey = payments.Survey[dayListing, []string]{
	Name: "cases-of-day",
	Read: func(books *store.Reader, _ []*store.Partition, l dayListing) ([]string, error) {
		return books.CasesOfDay(l.Channel, l.Day, l.Page)
	},
}

// judge puts the findings to their partitions, and with them every case that the day bears on: no finding is evidence too.
func (j *job) judge(ctx context.Context, day string, until clock.Time, findings []match.Finding) (payments.Verdicts, error) {
	if err := j.shutOutEarlierRuns(); err != nil { // First, so that the list of cases has all that they made.
		return nil, err
	}
	evidence := j.gather(day, findings)
	for page := (store.Page{Limit: casesInPage}); ; {
		ids, err := payments.Newest(j.core, casesSurvey, dayListing{j.Name, day, page}, page.Limit, func(caseID string) string { return caseID })
		if err != nil {
			return nil, err
		}
		for _, page.Before = range ids {
			evidence[page.Before] = cmp.Or(evidence[page.Before], &payments.Evidence{CaseID: page.Before})
		}
		if len(ids) < page.Limit {
			break
		}
	}
	runs, err := j.stored(j.Name, clock.AddDays(day, daysKept), 2*daysKept)
	if err != nil {
		return nil, err
	}
	imported := map[string]clock.Time{}
	for _, run := range runs {
		if run.Imported != nil && !run.Partial {
			imported[run.Day] = run.Imported.Until
		}
	}
	imported[day] = until

	byPartition := map[int][]payments.Evidence{}
	for _, caseID := range slices.Sorted(maps.Keys(evidence)) {
		partition, _ := id.Case.DerivedIn(caseID)
		byPartition[partition] = append(byPartition[partition], *evidence[caseID])
	}
	var counting sync.Mutex
	verdicts, done := payments.Verdicts{}, 0
	judges, ctx := errgroup.WithContext(ctx)
	judges.SetLimit(docketsAtOnce)
	for partition, items := range byPartition {
		for some := range slices.Chunk(items, casesInDocket) {
			judges.Go(func() error {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				part, err := j.core.Judge(payments.Docket{
					Channel: j.Name, Day: day, Partition: partition, Turn: j.turn, Imported: imported, Items: some,
					CarryOver: j.CarryOver.Milliseconds(), FeeTolerance: j.FeeTolerance.Amount, FeeRate: uint32(j.FeeTolerance.Rate),
				})
				counting.Lock()
				defer counting.Unlock()
				for verdict, count := range part {
					verdicts[verdict] += count
				}
				done += len(some)
				j.judged.Store(int64(done * 100 / len(evidence)))
				return err
			})
		}
	}
	return verdicts, judges.Wait()
}

// shutOutEarlierRuns has every partition refuse their dockets. Losing the desk does not stop those that are under way.
func (j *job) shutOutEarlierRuns() error {
	if !j.succeedsJudge {
		return nil
	}
	var partitions errgroup.Group
	for partition := range router.Home + 1 {
		partitions.Go(func() error {
			_, err := j.core.Judge(payments.Docket{Channel: j.Name, Partition: partition, Turn: j.turn})
			return err
		})
	}
	return partitions.Wait()
}

// gather sorts findings into cases. The same statement gives the same ids, and so does one with other rows added or corrected.
func (j *job) gather(day string, findings []match.Finding) map[string]*payments.Evidence {
	slices.SortFunc(findings, func(a, b match.Finding) int { return a.Row().Line - b.Row().Line })
	evidence, alike := map[string]*payments.Evidence{}, map[string]int{}
	for _, f := range findings {
		row := f.Row()
		for _, text := range []*string{&row.Reference, &row.ChannelID, &row.Category} {
			*text = strings.Map(printable, *text)
		}
		var names []string
		switch _, n, isOurs := id.FromReference(row.Reference); {
		case row.Kind == statement.Other || row.Reference == "":
			if names = []string{row.Kind.String(), row.Category, row.ChannelID}; row.ChannelID == "" && !isOurs {
				names = append(names, day) // Nothing tells it from the like on other days. Any other has one case, whichever list it.
			}
			key := payments.CaseID(j.Name, row.Reference, names...)
			alike[key]++
			names = append(names, strconv.Itoa(alike[key]))
		case (row.Kind == statement.Refund) != (isOurs && n == 0):
			names = []string{row.Kind.String()}
		}
		caseID := payments.CaseID(j.Name, row.Reference, names...)
		e := cmp.Or(evidence[caseID], &payments.Evidence{CaseID: caseID, Reference: row.Reference, Stray: names != nil})
		if evidence[caseID] = e; f.Theirs == nil {
			e.Absent = true
		} else if len(e.Lines) < maxLines {
			e.Lines = append(e.Lines, cases.Line{Day: day, Row: *row, Repeat: f.Class == match.Duplicate})
		}
	}
	return evidence
}

// printable makes a statement's text fit to store and to show.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return unicode.ReplacementChar
	}
	return r
}
