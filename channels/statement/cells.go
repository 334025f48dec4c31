package statement

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"tollgate/internal/clock"
	"tollgate/internal/money"
)

func trim(text string) string {
	if text == "" || text[0]-'!' <= '~'-'!' && text[len(text)-1]-'!' <= '~'-'!' {
		return text
	}
	return strings.TrimFunc(text, func(c rune) bool { return unicode.IsSpace(c) || c == 0 || c == '\u200b' || c == '\ufeff' })
}

// text returns a cell of the row, or nothing if there is no such column.
func (t *table) text(c column) string {
	if uint(c) >= uint(len(t.cells)) {
		return ""
	}
	return trim(t.cells[c])
}

func (t *table) refuse(c column, err error) {
	if c.exists() {
		t.failf("%s is %.60q: %w", t.names[c], t.text(c), err)
	}
	t.failf("a column that this row needs is missing")
}

// maxID bounds a reference or an id, in bytes.
const maxID = 255

var (
	scientific = regexp.MustCompile(`^\d([.,]\d+[eE]\+?|[eE]\+)\d+$`)

	errRounded = errors.New("a spreadsheet took the id for a number and lost its digits; use the original file, or import the column as text")
)

func checkID(id string) error {
	switch {
	case len(id) > 3 && (id[1] == '.' || id[1] == ',' || id[2] == '+') && scientific.MatchString(id):
		return errRounded
	case len(id) > maxID:
		return errors.New("an id may have at most 255 bytes")
	case !utf8.ValidString(id):
		return errors.New("it is not UTF-8; save the file as that, or name its encoding in a mapping")
	default:
		return nil
	}
}

func (t *table) id(c column) string {
	id := t.text(c)
	if err := checkID(id); err != nil {
		t.refuse(c, err)
	}
	return id
}

func (t *table) category(c column) string {
	category := strings.ToLower(norm.NFC.String(t.id(c)))
	if err := checkID(category); err != nil { // Some letters are longer in lower case.
		t.refuse(c, err)
	}
	return category
}

// A unit is a currency, and its number of decimals.
type unit struct {
	code     string
	decimals int
}

func unitOf(code string) unit { return unit{code, money.Decimals(code)} }

func currencyOf(text string) (unit, error) {
	code := strings.ToUpper(fold(text))
	if !money.IsCurrency(code) {
		return unit{}, errors.New("it is not an ISO 4217 currency code, like USD")
	}
	return unitOf(code), nil
}

func (t *table) currency(c column) unit { return t.currencies.of(t, c) }

func (t *table) amount(c column, in unit) int64 {
	if t.minorUnits {
		in.decimals = 0
	}
	amount, err := t.numbers.parse(t.text(c), in)
	if err != nil {
		t.refuse(c, err)
	}
	return amount
}

func (t *table) amountOrZero(c column, in unit) int64 {
	if t.text(c) == "" {
		return 0
	}
	return t.amount(c, in)
}

func (t *table) time(c column) clock.Time {
	text := t.text(c)
	if text == "" {
		return 0
	}
	at, err := t.times.parse(text)
	if err != nil {
		t.refuse(c, err)
	}
	return at
}
