package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"strconv"
	"testing"

	"tollgate/internal/id"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/store"
)

func requireRefusal(t *testing.T, err error) {
	t.Helper()
	if p, ok := errors.AsType[*problem.Problem](err); !ok || p.Kind != problem.InvalidRequest || len(p.Detail) > 600 || !json.Valid(p.JSON("id")) {
		t.Errorf("got %v, want a short invalid_request", err)
	}
}

// A body is refused as the caller's mistake, or is an object that encoding/json reads the same.
func FuzzBody(f *testing.F) {
	for _, seed := range []string{
		`{"order_no":"o\u00e9","amount":1999,"currency":"USD","expires_in":60,"metadata":{"a":"b"},"payer":{"name":"A"}}`,
		`{"amount":1,"amount":2}`, `{"Amount":1e3}`, `{"amount":null}`, `{"from":"2027-01-02T15:04:05Z","dead":true}`, `null`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		decodesAlike[payments.PayRequest](t, body)
		decodesAlike[payments.ConfirmRequest](t, body)
		decodesAlike[payments.ResendRequest](t, body)
	})
}

func decodesAlike[T any](t *testing.T, body []byte) {
	got, err := decode[T](&call{request: &link.Request{Body: body}})
	if err != nil {
		requireRefusal(t, err)
		return
	}
	var want T
	library := json.NewDecoder(bytes.NewReader(body))
	library.DisallowUnknownFields()
	if err := library.Decode(&want); len(body) > 0 && (err != nil || !json.Valid(body) || bytes.TrimSpace(body)[0] != '{') || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v, %v", got, want, err)
	}
}

// The store is asked only for the page that the query names, and no parameter is dropped.
func FuzzListQuery(f *testing.F) {
	for _, seed := range []string{"limit=200&cursor=pay_06czv1k2m3n4p5q6r7s8t9vwx0", "cursor=", "limit=1&limit=2", "limit=%2B5;a", "order=x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		c := new(call)
		var asked store.Page
		err := c.parseQuery(query, paging)
		if err == nil {
			_, err = listPage(c, func(p store.Page) ([]string, error) { asked = p; return nil, nil }, func(row string) (string, string) { return row, row })
		}
		if err != nil {
			requireRefusal(t, err)
			return
		}
		given, _ := url.ParseQuery(query)
		limit := defaultLimit
		if given.Has("limit") {
			limit, _ = strconv.Atoi(given.Get("limit"))
		}
		_, isID := id.Partition([]byte(asked.Before))
		if asked.Limit != limit+1 || limit < 1 || limit > maxLimit || asked.Before != given.Get("cursor") || asked.Before != "" && !isID ||
			len(given) != len(given["limit"])+len(given["cursor"]) {
			t.Errorf("the store was asked for %+v", asked)
		}
	})
}
