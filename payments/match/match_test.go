package match

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"tollgate/channels/statement"
)

type row = statement.Row

var rules = Rules{TimeTolerance: DefaultTimeTolerance}

func paid(changes ...func(*row)) *row {
	r := &row{Reference: "a", ChannelID: "ch", Amount: 100, Currency: "USD", Fee: 3, FeeCurrency: "USD", Time: 1_800_000_000_000}
	for _, change := range changes {
		change(r)
	}
	return r
}

func failed(r *row)     { r.Status = statement.Failed }
func processing(r *row) { r.Status = statement.Processing }
func refund(r *row)     { r.Kind = statement.Refund }
func dispute(r *row)    { r.Kind, r.Category = statement.Other, "dispute" }
func more(r *row)       { r.Amount++ }
func dearer(r *row)     { r.Fee++ }
func renamed(r *row)    { r.ChannelID += "x" }
func unnamed(r *row)    { r.Reference = "" }

func TestJudge(t *testing.T) {
	for i, c := range []struct {
		ours, theirs *row
		want         Class
	}{
		{paid(), paid(), Agreed},
		{nil, paid(), ChannelOnly},
		{nil, paid(refund, processing), ChannelOnly},
		{nil, paid(failed), Agreed},
		{paid(), nil, OursOnly},
		{paid(failed), nil, Agreed},
		{paid(processing), nil, Agreed},
		{paid(failed), paid(failed, more), Agreed},
		{paid(failed), paid(more, dearer), Amount},
		{paid(), paid(func(r *row) { r.Currency = "EUR" }), Amount},
		{paid(processing), paid(dearer), Status},
		{paid(), paid(processing), Status},
		{paid(refund), paid(refund, processing), Agreed},
		{paid(refund, failed), paid(refund, processing), Status},
		{paid(), paid(dearer, renamed), Fee},
		{paid(), paid(func(r *row) { r.FeeCurrency = "EUR" }), Fee},
		{paid(), paid(func(r *row) { r.Fee = 0 }), Fee},
		{paid(), paid(func(r *row) { r.Fee, r.FeeCurrency, r.ChannelID, r.Time = 0, "", "", 0 }), Agreed},
		{paid(), paid(renamed), Details},
		{paid(), paid(func(r *row) { r.Time = r.Time.Add(24 * time.Hour) }), Agreed},
		{paid(), paid(func(r *row) { r.Time = r.Time.Add(-25 * time.Hour) }), Details},
		{nil, paid(dispute), Listed},
	} {
		if got := rules.Judge(c.ours, c.theirs); got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
	for class, want := range map[Class]int{ChannelOnly: 0, OursOnly: 0, Amount: 0, Duplicate: 0, Status: 1, Fee: 2, Details: 3} {
		if class.Priority() != want {
			t.Errorf("%s is P%d", class, class.Priority())
		}
	}
}

// Each story is told under many references, enough to overflow to the file, and in the opposite order on their side.
func TestJoin(t *testing.T) {
	stories := []struct {
		ours, theirs []*row
		want         []Class
	}{
		{[]*row{paid()}, []*row{paid()}, []Class{Agreed}},
		{[]*row{paid()}, []*row{paid(more)}, []Class{Amount}},
		{[]*row{paid()}, []*row{paid(refund)}, []Class{OursOnly, ChannelOnly}},
		{[]*row{paid(), paid(refund)}, []*row{paid(refund), paid(dispute), paid(dispute), paid()}, []Class{Agreed, Agreed, Listed, Listed}},
		{[]*row{paid()}, []*row{paid(), paid(), paid(more)}, []Class{Agreed, Duplicate, Duplicate}},
		{[]*row{paid(), paid()}, nil, []Class{OursOnly, Duplicate}},
		{[]*row{paid(failed), paid(), paid(failed)}, []*row{paid(dearer)}, []Class{Fee}},
		{[]*row{paid(unnamed)}, []*row{paid(unnamed), paid(unnamed)}, []Class{OursOnly, ChannelOnly, ChannelOnly}},
	}
	const count = 48_000
	reference := func(n int) string { return strings.Repeat("r", 200+n%40) + fmt.Sprint(n) }
	side := func(isTheirs bool) Scan {
		return func(each func(*row) error) error {
			for n := range count {
				rows := stories[n%len(stories)].ours
				if isTheirs {
					n = count - 1 - n
					rows = stories[n%len(stories)].theirs
				}
				for _, r := range rows {
					r := *r
					if r.Line = n; r.Reference != "" {
						r.Reference = reference(n)
					}
					if err := each(&r); err != nil {
						return err
					}
				}
			}
			return nil
		}
	}
	got, want, wantAgreed := map[[2]int]int{}, map[[2]int]int{}, 0
	for n := range count {
		for _, class := range stories[n%len(stories)].want {
			if want[[2]int{n, int(class)}]++; class == Agreed {
				wantAgreed++
			}
		}
	}
	var findings []Finding
	join := Join{Rules: rules, Dir: t.TempDir(), WithAgreed: true}
	agreed, err := join.Run(t.Context(), side(false), side(true), func(f Finding) error {
		findings = append(findings, f)
		return nil
	})
	for _, f := range findings {
		r := f.Row()
		if got[[2]int{r.Line, int(f.Class)}]++; r.Reference != "" && r.Reference != reference(r.Line) || r.Time != paid().Time {
			t.Fatalf("a row came back as %+v", r)
		}
	}
	if left, _ := os.ReadDir(join.Dir); err != nil || agreed != wantAgreed || !maps.Equal(got, want) || len(left) > 0 {
		t.Errorf("got %v, %d agreed of %d, %d findings of %d, and files %v", err, agreed, wantAgreed, len(got), len(want), left)
	}

	none := func(Finding) error { return errors.New("there was a finding") }
	badTrailer := errors.New("bad trailer")
	if _, err := join.Run(t.Context(), side(false), func(each func(*row) error) error { return errors.Join(each(paid()), badTrailer) }, none); !errors.Is(err, badTrailer) {
		t.Errorf("after a failed scan: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := join.Run(ended, side(false), side(true), none); !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancel: %v", err)
	}
	join.Dir += "/absent"
	if _, err := join.Run(t.Context(), side(false), side(true), none); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with nowhere to overflow to: %v", err)
	}
}

func TestAsText(t *testing.T) {
	for cell, want := range map[string]string{
		"order-1": "order-1", "a=b": "a=b", "=1+1": "'=1+1", "  @SUM(A1)": "  '@SUM(A1)", "\t-2": "\t'-2", "a;+b": "a;'+b", "＝1": "'＝1",
	} {
		if got := AsText(cell); got != want {
			t.Errorf("%q became %q, want %q", cell, got, want)
		}
	}
}
