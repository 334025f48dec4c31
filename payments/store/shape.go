package store

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/payments/ledger"
)

// A Key is a row's key: one to three texts.
type Key [3]string

// A shape is what a dialect needs to know of a table to write its SQL.
type shape struct {
	name    string
	columns []string
	blank   []any // A value of each column's type: a string, an int64 or a []byte.
	keys    int   // The first columns are the key.
	fixed   int   // These first columns never change.
	filter  string
	// partition is the position of that column, or -1 if the rows are not a partition's.
	partition int
}

func (s *shape) list() string { return strings.Join(s.columns, ", ") }

// onConflict ends an INSERT, in either dialect, so that it replaces a row that has the key.
func (s *shape) onConflict() string {
	rest := s.columns[s.keys:]
	return fmt.Sprintf(" ON CONFLICT (%s) DO UPDATE SET (%s) = (excluded.%s)",
		strings.Join(s.columns[:s.keys], ", "), strings.Join(rest, ", "), strings.Join(rest, ", excluded."))
}

// A table ties a shape to the type of its rows.
type table[T any] struct {
	shape
	fields func(*T) []any // A pointer for each column.
}

func newTable[T any](name, key, fixed, changing string, fields func(*T) []any) *table[T] {
	t := &table[T]{fields: fields, shape: shape{
		name: name, columns: strings.Fields(key + " " + fixed + " " + changing),
		keys: len(strings.Fields(key)), fixed: len(strings.Fields(key + " " + fixed)),
	}}
	t.partition = slices.Index(t.columns, "partition")
	t.blank, _ = t.encode(new(T), false)
	if len(t.blank) != len(t.columns) {
		panic("BUG: the columns and fields of " + name + " differ in number")
	}
	return t
}

func (t *table[T]) only(filter string) *table[T] {
	t.filter = " AND " + filter
	return t
}

func (t *table[T]) key(row *T) (key Key) {
	for i, field := range t.fields(row)[:t.keys] {
		key[i] = *field.(*string)
	}
	return key
}

// encode returns the values of all columns or, for an update, of the key and the columns that change.
func (t *table[T]) encode(row *T, update bool) (values []any, err error) {
	values = t.fields(row)
	if update {
		values = append(values[:t.keys], values[t.fixed:]...)
	}
	for i := range values {
		if values[i], err = encode(values[i]); err != nil {
			return nil, fmt.Errorf("encode a row of %s: %w", t.name, err)
		}
	}
	return values, nil
}

func (t *table[T]) decode(values []any) (*T, error) {
	row := new(T)
	for i, field := range t.fields(row) {
		if err := decode(field, values[i]); err != nil {
			return nil, fmt.Errorf("read %s.%s of %v: %w", t.name, t.columns[i], values[0], err)
		}
	}
	return row, nil
}

// encode turns a field into a value. Whatever has no case of its own is JSON, and empty if it is nil.
func encode(field any) (any, error) {
	switch f := field.(type) {
	case *string:
		return *f, nil
	case *int64:
		return *f, nil
	case *int:
		return int64(*f), nil
	case *bool:
		if *f {
			return int64(1), nil
		}
		return int64(0), nil
	case *[]byte:
		return append([]byte{}, *f...), nil // Never nil, which would be NULL.
	case *[]ledger.Leg:
		return encodeLegs(*f), nil
	}
	if reflect.ValueOf(field).Elem().IsNil() {
		return "", nil
	}
	text, err := json.Marshal(field, json.Deterministic(true))
	return string(text), err
}

func decode(field, value any) error {
	text, isText := value.(string)
	number, isNumber := value.(int64)
	ok := isNumber
	switch f := field.(type) {
	case *int64:
		*f = number
	case *int:
		*f = int(number)
	case *bool:
		*f = number != 0
	case *string:
		*f, ok = text, isText
	case *[]byte:
		*f, ok = value.([]byte)
		ok = ok || value == nil // SQLite's driver gives an empty blob as nil.
	case *[]ledger.Leg:
		return decodeLegs(f, text)
	default:
		if ok = isText; text != "" {
			return json.Unmarshal([]byte(text), field)
		}
	}
	if !ok {
		return fmt.Errorf("it holds a %T", value)
	}
	return nil
}

// encodeLegs writes {"account": amount, ...}. Accounts are made of config names, which need no escaping.
func encodeLegs(legs []ledger.Leg) string {
	text := append(make([]byte, 0, 128), '{')
	for i, leg := range legs {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(append(append(append(text, '"'), leg.Account...), '"', ':'), leg.Amount, 10)
	}
	return string(append(text, '}'))
}

// decodeLegs reads only what encodeLegs writes, and keeps the order.
func decodeLegs(legs *[]ledger.Leg, text string) error {
	for leg := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(text, `{"`), "}"), `,"`) {
		account, number, _ := strings.Cut(leg, `":`)
		amount, err := strconv.ParseInt(number, 10, 64)
		if err != nil || slices.ContainsFunc(*legs, func(l ledger.Leg) bool { return string(l.Account) == account }) {
			break
		}
		*legs = append(*legs, ledger.Leg{Account: ledger.Account(account), Amount: amount})
	}
	if encodeLegs(*legs) != text {
		return fmt.Errorf("%.100q is not the legs of an entry", text)
	}
	return nil
}
