package api

import (
	"errors"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/store"
)

// decode reads the body strictly: a field that is unknown, repeated or in another case is refused.
// No body is the same as an empty object.
func decode[T any](c *call) (request T, err error) {
	body := c.request.Body
	if len(body) == 0 {
		return request, nil
	}
	if err = json.Unmarshal(body, &request, json.RejectUnknownMembers(true)); err == nil && jsontext.Value(body).Kind() == '{' {
		return request, nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return request, problem.InvalidRequest.New("%s is given twice", fieldAt(syntax.JSONPointer))
	} else if ok {
		return request, problem.InvalidRequest.New("the body is not valid JSON in UTF-8, at byte %d", syntax.ByteOffset)
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok || meaning.JSONPointer == "":
		return request, problem.InvalidRequest.New("the body must be a JSON object")
	case errors.Is(err, json.ErrUnknownName):
		return request, problem.InvalidRequest.New("%s is not a field of this call", fieldAt(meaning.JSONPointer))
	default:
		return request, problem.InvalidRequest.New("%s must be %s", fieldAt(meaning.JSONPointer), describe(meaning.GoType))
	}
}

func fieldAt(pointer jsontext.Pointer) string {
	const longest = 100
	field := strings.Join(slices.Collect(pointer.Tokens()), ".")
	return field[:min(len(field), longest)]
}

func describe(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[clock.Time]():
		return "a time like 2027-01-02T15:04:05Z"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Map || t.Kind() == reflect.Struct:
		return "an object of strings"
	default:
		return "a whole number within range, with no quotes, fraction or exponent"
	}
}

// parseQuery refuses a parameter that is unknown, repeated or empty, since a filter that was dropped would list too much.
func (c *call) parseQuery(query, allowed string) (err error) {
	if query == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(query); err != nil {
		return problem.InvalidRequest.New("the query is not properly escaped")
	}
	for name, values := range c.query {
		if !slices.Contains(strings.Fields(allowed), name) {
			return problem.InvalidRequest.New("%.100s is not a parameter of this call, which takes [%s]", name, allowed)
		}
		if len(values) > 1 || values[0] == "" && name != "cursor" {
			return problem.InvalidRequest.New("give %s one value", name)
		}
	}
	return nil
}

const (
	paging       = "cursor limit"
	defaultLimit = 50
	maxLimit     = 200
)

var errCursor = problem.InvalidRequest.New("cursor must be the next_cursor of an earlier answer")

func (c *call) limit() (int, error) {
	if !c.query.Has("limit") {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(c.query.Get("limit"))
	if err != nil || limit < 1 || limit > maxLimit {
		return 0, problem.InvalidRequest.New("limit must be 1 to %d", maxLimit)
	}
	return limit, nil
}

// A list is one page. NextCursor is null on the last.
type list[T any] struct {
	Data       []T     `json:"data"`
	NextCursor *string `json:"next_cursor"`
}

// listPage serves a newest-first list whose cursor is an id. show gives a row's id and its view.
func listPage[Row, View any](c *call, read func(store.Page) ([]Row, error), show func(Row) (string, View)) (page list[View], err error) {
	limit, err := c.limit()
	if err != nil {
		return page, err
	}
	cursor := c.query.Get("cursor")
	if _, isID := id.Partition([]byte(cursor)); cursor != "" && !isID {
		return page, errCursor
	}
	rows, err := read(store.Page{Before: cursor, Limit: limit + 1})
	for _, row := range rows[:min(len(rows), limit)] {
		var view View
		cursor, view = show(row)
		page.Data = append(page.Data, view)
	}
	if len(rows) > limit {
		page.NextCursor = &cursor
	}
	return page, err
}
