package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/payments/match"
)

// A row is one thing's values, by name. A function that makes one declares a table, a CSV file and a card alike.
type row []field

type field struct {
	name  string
	value any
}

// Besides amounts, times, durations and whole numbers, these values have a form of their own. Any other is text.
type (
	figure   string // A number of our own making.
	currency string // Left out for people, who see it beside each amount.
)

func (f field) isNumber() bool {
	switch f.value.(type) {
	case amount, figure, int, int64:
		return true
	default:
		return false
	}
}

func (f field) forPeople() string {
	switch v := f.value.(type) {
	case nil, currency:
		return ""
	case clock.Time:
		if v == 0 {
			return ""
		}
		return v.Std().Format(time.DateTime) + "Z (" + relative(v) + ")"
	case time.Duration:
		return span(v)
	case []string:
		return inert(strings.Join(v, ", "))
	default:
		return inert(fmt.Sprint(v))
	}
}

func (f field) forSpreadsheets() string {
	switch v := f.value.(type) {
	case nil:
		return ""
	case amount:
		return v.number()
	case time.Duration:
		return v.Truncate(time.Second).String()
	case figure, int, int64:
		return fmt.Sprint(v)
	default:
		return printable(match.AsText(fmt.Sprint(v)))
	}
}

// A screen gathers what a command has to say to people. All that is put on it is made safe for a terminal.
type screen struct {
	blocks  []string
	sheet   [][]string // The first table, for CSV.
	failure error      // Set if what is shown should fail the command, in any form.
}

// say adds a paragraph.
func (s *screen) say(lines ...string) {
	var block string
	for _, line := range lines {
		block += inert(line) + "\n"
	}
	s.blocks = append(s.blocks, block)
}

func (s *screen) sayf(format string, args ...any) { s.say(fmt.Sprintf(format, args...)) }

// card adds one thing, with a line for each value that it has.
func (s *screen) card(r row) {
	var lines [][]string
	for _, f := range r {
		if text := f.forPeople(); text != "" {
			lines = append(lines, []string{inert(f.name), text})
		}
	}
	s.align(lines)
}

// table adds a line for each item or, with no items, the words for that. A column with nothing in it is left out.
func table[T any](s *screen, items []T, rowOf func(*T) row, ifNone string) {
	rows := []row{rowOf(new(T))}
	for i, f := range rows[0] {
		rows[0][i].value = f.name
	}
	for i := range items {
		rows = append(rows, rowOf(&items[i]))
	}
	if s.sheet == nil {
		for _, r := range rows {
			s.sheet = append(s.sheet, mapped(r, field.forSpreadsheets))
		}
	}
	if len(items) == 0 {
		if ifNone != "" {
			s.say(ifNone)
		}
		return
	}

	lines := make([][]string, len(rows))
	for i, heading := range rows[0] {
		column := mapped(rows[1:], func(r row) field { return r[i] })
		texts := mapped(column, field.forPeople)
		if slices.Max(texts) == "" {
			continue
		}
		texts, width := slices.Insert(texts, 0, strings.ToUpper(heading.name)), 0
		if slices.ContainsFunc(column, field.isNumber) {
			width = slices.Max(mapped(texts, func(text string) int { return len(text) }))
		}
		for j, text := range texts {
			lines[j] = append(lines[j], fmt.Sprintf("%*s", width, cmp.Or(text, "-")))
		}
	}
	s.align(lines)
}

func (s *screen) align(lines [][]string) {
	var block strings.Builder
	out := tabwriter.NewWriter(&block, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	if _ = out.Flush(); block.Len() > 0 { // A builder takes every write.
		s.blocks = append(s.blocks, block.String())
	}
}

// report adds what another package has laid out.
func (s *screen) report(text string) { s.blocks = append(s.blocks, printableLines(text)) }

func (s *screen) String() string { return strings.Join(s.blocks, "\n") }

func mapped[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = convert(from[i])
	}
	return to
}

// output is the flag of commands whose result is for people or for scripts.
type output struct {
	JSON bool `xor:"form" help:"Print JSON, for scripts."`
}

// show prints the value as JSON, or else what draw makes of it.
func (o output) show(value any, draw func(*screen)) (err error) {
	s := new(screen)
	if draw(s); o.JSON {
		err = printJSON(value)
	} else {
		_, err = fmt.Print(s)
	}
	return cmp.Or(err, s.failure)
}

func (o output) print(result fmt.Stringer) error {
	return o.show(result, func(s *screen) { s.report(result.String()) })
}

// sheetOutput is the flags of commands whose result may go into a spreadsheet too.
type sheetOutput struct {
	output
	CSV bool `xor:"form" help:"Print CSV."`
}

func (o sheetOutput) show(value any, draw func(*screen)) error {
	if !o.CSV {
		return o.output.show(value, draw)
	}
	s := new(screen)
	draw(s)
	return cmp.Or(csv.NewWriter(os.Stdout).WriteAll(s.sheet), s.failure)
}

func printJSON(value any) error {
	text, err := json.Marshal(value, jsontext.WithIndent("  "), json.Deterministic(true))
	if err == nil {
		_, err = fmt.Println(printableJSON(text))
	}
	return err
}
