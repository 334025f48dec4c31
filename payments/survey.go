package payments

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/payments/store"
	"tollgate/router"
)

// A Survey is a question that every cell answers for its own partitions. It has an answer only when the parts
// cover each partition exactly once, so no total is ever short of a cell, or counts a moving partition twice.
type Survey[In, Out any] struct {
	Name string
	// Read answers from one moment of a cell's books, for the partitions that it owned then.
	Read func(books *store.Reader, owned []*store.Partition, in In) (Out, error)
}

type part[Out any] struct {
	Partitions []int `json:"partitions"`
	Out        Out   `json:"out"`
}

func (s Survey[In, Out]) op() cluster.Op[In, part[Out]] {
	return cluster.Op[In, part[Out]]{Name: "survey/" + s.Name, Timeout: 12 * time.Second}
}

// Endpoint returns a cell's side of the survey.
func (s Survey[In, Out]) Endpoint(c *Core) cluster.Endpoint {
	return s.op().Endpoint(func(in In) (part[Out], error) { return s.here(c, in) })
}

func (s Survey[In, Out]) here(c *Core, in In) (p part[Out], err error) {
	err = c.store.ReadAll(func(books *store.Reader, partitions []*store.Partition) (err error) {
		owned := slices.DeleteFunc(partitions, func(p *store.Partition) bool { return p.Owner != books.Cell() })
		for _, row := range owned {
			if p.Partitions = append(p.Partitions, row.Number); row.Doubt != "" {
				return store.ErrInDoubt
			}
		}
		p.Out, err = s.Read(books, owned, in)
		return err
	})
	return p, err
}

// Run returns the answer of each cell that has partitions.
func (s Survey[In, Out]) Run(c *Core, in In) ([]Out, error) {
	if c.store.PartitionsOwned() == router.Partitions {
		if p, err := s.here(c, in); err != nil || len(p.Partitions) == router.Home+1 {
			return []Out{p.Out}, err
		}
	}
	for began := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		var outs []Out
		var covered []int
		var silent []string
		for _, answer := range s.op().AskAll(c.cells, in) {
			if answer.Err != nil {
				silent = append(silent, answer.Cell)
			} else if len(answer.Out.Partitions) > 0 {
				outs, covered = append(outs, answer.Out.Out), append(covered, answer.Out.Partitions...)
			}
		}
		slices.Sort(covered)
		switch {
		case len(covered) == router.Home+1 && len(slices.Compact(covered)) == router.Home+1:
			return outs, nil
		case silent != nil:
			return nil, problem.Unavailable.New("this answer needs every cell, and there is none from %s; calls that name a user of another cell still work", strings.Join(silent, ", "))
		case time.Since(began) > router.Patience:
			return nil, problem.Unavailable.New("this answer needs every partition, and some have no cell just now, or two")
		}
	}
}

// Newest runs a survey whose parts are pages, newest first, and merges them into one.
func Newest[In, Row any](c *Core, s Survey[In, []Row], in In, limit int, id func(Row) string) ([]Row, error) {
	pages, err := s.Run(c, in)
	rows := slices.Concat(pages...)
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(id(b), id(a)) })
	return rows[:min(len(rows), limit)], err
}

type spanPart struct {
	store.Span
	Rows int
}

var afterSurvey = Survey[spanPart, clock.Time]{"after", func(books *store.Reader, _ []*store.Partition, p spanPart) (clock.Time, error) {
	return books.After(p.Span, p.Rows)
}}

// Walk surveys a span in parts of about so many rows to a cell. Each part covers every partition once,
// so one that moves between two parts is neither repeated nor skipped, and no read is long.
func Walk[Out any](c *Core, survey Survey[store.Span, Out], span store.Span, rows int, each func(out Out, upTo clock.Time) error) error {
	for part := span; span.From < span.To; span.From = part.To {
		ends, err := afterSurvey.Run(c, spanPart{span, rows})
		if err != nil {
			return err
		}
		part.From, part.To = span.From, max(slices.Min(ends), span.From+1)
		outs, err := survey.Run(c, part)
		for i := 0; i < len(outs) && err == nil; i++ {
			err = each(outs[i], part.To)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
