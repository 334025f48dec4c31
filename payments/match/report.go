package match

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/channels/statement"
	"tollgate/internal/money"
)

// A Report is the result of comparing two sides.
type Report struct {
	Ours        *statement.Summary `json:"ours"`
	Theirs      *statement.Summary `json:"theirs"`
	Agreed      int                `json:"agreed"`
	Differences int                `json:"differences"`
	Counts      map[Class]int      `json:"counts"`
	Findings    []Finding          `json:"findings"`
}

// NewReport counts the findings, and sorts them by class and then by line.
func NewReport(ours, theirs *statement.Summary, agreed int, findings []Finding) *Report {
	r := &Report{Ours: ours, Theirs: theirs, Agreed: agreed, Counts: map[Class]int{}, Findings: findings}
	for class := range Agreed {
		r.Counts[class] = 0
	}
	for _, f := range findings {
		if r.Counts[f.Class]++; f.Class.IsDifference() {
			r.Differences++
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		if order := cmp.Or(int(a.Class)-int(b.Class), lineOf(a.Theirs)-lineOf(b.Theirs), lineOf(a.Ours)-lineOf(b.Ours)); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.Row().Reference, b.Row().Reference), cmp.Compare(a.Row().Amount, b.Row().Amount))
	})
	return r
}

func lineOf(row *statement.Row) int {
	if row == nil {
		return 0
	}
	return row.Line
}

// Row returns their row, or ours if they have none.
func (f Finding) Row() *statement.Row { return cmp.Or(f.Theirs, f.Ours) }

func priorityOf(c Class) string {
	if !c.IsDifference() {
		return ""
	}
	return "P" + strconv.Itoa(c.Priority())
}

// MarshalJSONTo adds the priority and the reference.
func (f Finding) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return json.MarshalEncode(encoder, struct {
		Class     Class          `json:"class"`
		Priority  string         `json:"priority,omitzero"`
		Reference string         `json:"reference"`
		Ours      *statement.Row `json:"ours"`
		Theirs    *statement.Row `json:"theirs"`
	}{f.Class, priorityOf(f.Class), f.Row().Reference, f.Ours, f.Theirs})
}

// WriteJSON writes all of the report, with amounts in minor units.
func (r *Report) WriteJSON(to io.Writer) error {
	return json.MarshalEncode(jsontext.NewEncoder(to, jsontext.WithIndent("  ")), r, json.Deterministic(true))
}

var sideColumns = []string{"line", "channel_id", "status", "amount", "currency", "fee", "fee_currency", "time"}

// WriteCSV writes a row for each finding, with amounts in major units.
func (r *Report) WriteCSV(to io.Writer) error {
	cells := []string{"priority", "class", "type", "reference"}
	for _, side := range []string{"ours_", "theirs_"} {
		for _, name := range sideColumns {
			cells = append(cells, side+name)
		}
	}
	table := csv.NewWriter(to)
	_ = table.Write(cells) // An error stays with the writer.
	for _, f := range r.Findings {
		cells = append(cells[:0], priorityOf(f.Class), f.Class.String(), AsText(typeOf(f.Row())), AsText(f.Row().Reference))
		_ = table.Write(appendSide(appendSide(cells, f.Ours), f.Theirs))
	}
	table.Flush()
	return table.Error()
}

func appendSide(cells []string, row *statement.Row) []string {
	if row == nil {
		return append(cells, make([]string, len(sideColumns))...)
	}
	return append(cells, strconv.Itoa(row.Line), AsText(row.ChannelID), row.Status.String(),
		major(row.Amount, row.Currency), row.Currency, major(row.Fee, row.FeeCurrency), row.FeeCurrency, timeOf(row))
}

// AsText returns a CSV cell that no spreadsheet takes for a formula, even one that splits at semicolons or tabs.
func AsText(cell string) string {
	var text strings.Builder
	starts := true
	for _, c := range cell {
		if starts && strings.ContainsRune("=+-@＝＋－＠", c) {
			text.WriteByte('\'')
		}
		text.WriteRune(c)
		starts = c == ';' || unicode.IsControl(c) || starts && (unicode.IsSpace(c) || c == '"')
	}
	return text.String()
}

func typeOf(row *statement.Row) string { return cmp.Or(row.Category, row.Kind.String()) }

func major(amount int64, currency string) string {
	if currency == "" {
		return ""
	}
	return money.Format(amount, money.Decimals(currency))
}

func timeOf(row *statement.Row) string {
	if row.Time == 0 {
		return ""
	}
	text, _ := row.Time.MarshalText() // It cannot fail.
	return string(text)
}

// shownOfEach is how many findings of a class the text shows.
const shownOfEach = 20

func (r *Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Ours: %s\nTheirs: %s\nAgreed: %d. Differences: %d.\n", r.Ours, r.Theirs, r.Agreed, r.Differences)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for rest := r.Findings; len(rest) > 0; rest = rest[r.Counts[rest[0].Class]:] {
		class := rest[0].Class
		count := r.Counts[class]
		fmt.Fprintf(table, "\n%s: %d\n", strings.TrimSpace(priorityOf(class)+" "+class.String()), count)
		for _, f := range rest[:min(count, shownOfEach)] {
			fmt.Fprintf(table, "  %s\t%s\tours: %s\ttheirs: %s\n",
				printable(typeOf(f.Row())), printable(f.Row().Reference), describe(f.Ours, class), describe(f.Theirs, class))
		}
		if count > shownOfEach {
			fmt.Fprintf(table, "  and %d more, which the JSON and CSV reports list\n", count-shownOfEach)
		}
	}
	_ = table.Flush() // Writing to memory cannot fail.
	return text.String()
}

// describe gives the part of a row that its class is about.
func describe(row *statement.Row, class Class) string {
	if row == nil {
		return "none"
	}
	what := major(row.Amount, row.Currency) + " " + row.Currency
	switch class {
	case Status:
		what = row.Status.String()
	case Fee:
		what = major(row.Fee, row.FeeCurrency) + " " + row.FeeCurrency
	case Details:
		what = printable(row.ChannelID) + " " + timeOf(row)
	default:
	}
	return fmt.Sprintf("%s (line %d)", what, row.Line)
}

// printable quotes text that is empty, or could steer a terminal.
func printable(text string) string {
	if text == "" || strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return text
}
