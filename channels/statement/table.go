package statement

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"tollgate/internal/clock"
)

// A layout is a format that is a table, whether it comes as CSV or as a worksheet.
type layout struct {
	name  string
	needs [][]string // The columns that it must have, each by any of its names.
	zone  clock.Zone
	read  func(*table)
}

// A grid is the rows of a CSV text or a worksheet.
type grid interface {
	// next returns a row and its line, or io.EOF. Asking for the next may overwrite the cells' very bytes.
	next() (cells []string, line int, err error)
}

// maxTitleRows is how many rows may stand above the header.
const maxTitleRows = 100

// A header is the row that comes nearest to having a layout's columns.
type header struct {
	layout
	names   []string
	line    int
	found   int
	missing []string
}

func (h header) isComplete() bool { return h.found > 0 && h.missing == nil }

func (h header) orBetter(other header) header {
	if !h.isComplete() && (other.isComplete() || other.found > h.found) {
		return other
	}
	return h
}

// findHeader reads up to the header, and if there is none returns the nearest miss.
func findHeader(rows grid, layouts []layout) (best header) {
	for range maxTitleRows {
		cells, line, err := rows.next()
		if err != nil {
			break
		}
		names := foldAll(cells)
		for _, l := range layouts {
			h := header{layout: l, line: line}
			for _, column := range l.needs {
				if slices.ContainsFunc(column, func(name string) bool { return slices.Contains(names, fold(name)) }) {
					h.found++
				} else {
					h.missing = append(h.missing, column[0])
				}
			}
			if best = best.orBetter(h); best.isComplete() {
				best.names = keep(cells)
				return best
			}
		}
	}
	return best
}

// noHeader explains the nearest miss.
func (r *reading) noHeader(h header) error {
	switch {
	case h.found > 0 && !r.detects() || h.found > len(h.missing):
		return fmt.Errorf("line %d: as a header of the %s format, this lacks the columns: %s", h.line, h.name, strings.Join(h.missing, ", "))
	case r.detects():
		return fmt.Errorf("none of the first %d rows is the header of a known format (%s); for other columns, give a mapping",
			maxTitleRows, strings.Join(Formats, ", "))
	default:
		return fmt.Errorf("none of the first %d rows is a header with the columns %v; check the format, and the encoding", maxTitleRows, r.layouts()[0].needs)
	}
}

// fold drops what differs between spellings of a name or keyword: case, width, spaces and punctuation.
func fold(text string) string {
	return cmp.Or(strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return unicode.ToLower(c)
		}
		return -1
	}, norm.NFKC.String(text)), trim(text))
}

func foldAll(texts []string) []string {
	folded := make([]string, len(texts))
	for i, text := range texts {
		folded[i] = fold(text)
	}
	return folded
}

// A table is the rows under a header. Its first error sticks and ends the rows, so a layout reads cells without checking each.
type table struct {
	*reading
	rows  grid
	names []string // The header.
	width int      // Up to its last name.
	spare int      // How many cells a row may have, if the rest are empty.

	cells []string
	line  int
	err   error

	numbers    numbers
	times      *times
	currencies memo[unit]
	minorUnits bool
}

func (r *reading) readTable(rows grid, h header, pointIsUsual bool) error {
	t := &table{
		reading: r, rows: rows, line: h.line, currencies: memo[unit]{work: currencyOf},
		numbers: numbers{mark: decimalMarks[r.Decimal], pointIsUsual: pointIsUsual},
		times:   r.newTimes(h.zone),
	}
	r.summary.Format = h.name
	t.setHeader(h.names)
	h.read(t)
	return t.err
}

// keep returns trimmed copies of cells.
func keep(cells []string) []string {
	kept := make([]string, len(cells))
	for i, cell := range cells {
		kept[i] = strings.Clone(trim(cell))
	}
	return kept
}

func (t *table) setHeader(names []string) {
	t.names, t.width, t.spare = names, len(names), 0
	for t.width > 0 && names[t.width-1] == "" {
		t.width--
	}
}

// A column is a position in the header, or -1.
type column int

func (c column) exists() bool { return c >= 0 }

// column returns the first of these that the header has. An exact name goes before another spelling.
func (t *table) column(names ...string) column {
	for _, name := range names {
		among := t.names
		if !slices.Contains(among, name) {
			name, among = fold(name), foldAll(among)
		}
		if at := slices.Index(among, name); at >= 0 && name != "" {
			if slices.Contains(among[at+1:], name) {
				t.failf("two columns are named %q; rename or remove one", t.names[at])
			}
			return column(at)
		}
	}
	return -1
}

// next moves to the next row that is not blank.
func (t *table) next() bool {
	for t.err == nil {
		cells, line, err := t.rows.next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				t.err = err
			}
			break
		}
		if t.cells, t.line = cells, line; !isBlank(cells) {
			return true
		}
	}
	return false
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return trim(cell) != "" })
}

// isWhole checks that the row's cells are under their names.
func (t *table) isWhole() bool {
	if t.spare == 0 { // Some writers end every row but the header with a separator.
		t.spare = max(len(t.names), len(t.cells))
	}
	if len(t.cells) < t.width {
		t.failf("the header has %d cells, and this row, %.40q, only %d; is it cut short, or no part of the table?", t.width, t.cells[0], len(t.cells))
	} else if len(t.cells) > t.spare || !isBlank(t.cells[t.width:]) {
		t.failf("the header has %d cells, and this row %d; a cell that holds the separator needs quotes", t.width, len(t.cells))
	}
	return t.err == nil
}

func (t *table) emit(row *Row) {
	if row.Kind != Other && row.Amount < 0 {
		t.failf("the amount of this %s has the wrong sign", row.Kind)
	}
	if t.err != nil {
		return
	}
	t.summary.Rows++
	if err := t.add(row); err != nil {
		t.failf("%w", err)
		return
	}
	row.Line = t.line
	t.err = t.each(row)
}

func (t *table) failf(format string, args ...any) {
	if t.err == nil {
		t.err = atLine(t.line, fmt.Errorf(format, args...))
	}
}

// requireTrailer compares a figure of the trailer with what the rows come to.
func (t *table) requireTrailer(what string, stated, counted int64, in unit) {
	if stated != counted {
		t.failf("the trailer gives %s as %s, but the rows come to %s: the file is cut short or edited", what, major(stated, in.code), major(counted, in.code))
	}
}

var totalLabel = regexp.MustCompile(`^(?i:(grand |sub[- ]?)?totals?|sum|(gesamt|zwischen)?summe|gesamt(ergebnis)?|[合总小]计|[合小]計)( \(?[A-Z]{3}\)?)? ?[:：]?$`)

// isTotal knows a row of sums that somebody has added, by its label and by its having no time.
func (t *table) isTotal(at column) bool {
	label := t.text(0) // Its first byte spares most rows the pattern.
	return (at == 0 || t.text(at) == "") && label != "" && strings.IndexByte("GgSsTtZz\xe5\xe6", label[0]) >= 0 && totalLabel.MatchString(label)
}

// requireTotal checks such a row against the ways to add up those above it.
func (t *table) requireTotal(amount column, in unit, sums ...int64) {
	if stated := t.amount(amount, in); !slices.Contains(sums, stated) {
		t.failf("the total is %s, but the rows above come to %s", major(stated, in.code), major(sums[0], in.code))
	}
}
