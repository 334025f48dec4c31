package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/money"
	"tollgate/payments/match"
)

// reporting is the flags of the forms of reconcile that call a deployment.
type reporting struct {
	target
	JSON bool `xor:"report" help:"Print JSON, with amounts in minor units."`
	CSV  bool `xor:"report" help:"Print CSV."`

	http        *http.Client
	base, token string
}

// call reads the operator API's answer into result. A payload is JSON, unless it is a reader.
func (r *reporting) call(ctx context.Context, method, path string, payload, result any) error {
	if r.http == nil {
		credentials, _, err := r.credentials("TOLLGATE_ADMIN_TOKEN")
		transport, transportErr := r.transport()
		if err = cmp.Or(err, transportErr); err != nil {
			return err
		}
		r.http, r.base, r.token = &http.Client{Transport: transport}, strings.TrimSuffix(credentials.AdminURL, "/")+admin.Prefix, credentials.AdminToken
	}
	body, isFile := payload.(io.Reader)
	patience := time.Minute
	if isFile {
		patience = time.Hour
	} else if payload != nil {
		text, err := json.Marshal(payload)
		if err != nil {
			return err
		}
		body = bytes.NewReader(text)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, r.base+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
	response, err := r.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, 64<<20))
	if err = cmp.Or(err, (&client.Response{Status: response.StatusCode, Header: response.Header, Body: text}).Err()); err != nil {
		return err
	}
	return json.Unmarshal(text, result)
}

// withQuery adds the names and values whose value is not empty.
func withQuery(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return path + "?" + query.Encode()
}

// listAll follows a list to its end, and fails rather than cut a report short.
func listAll[T any](ctx context.Context, r *reporting, path string, pairs ...string) (all []T, err error) {
	const most = 1_000_000
	for page := (client.Page[T]{}); len(all) < most; {
		address := withQuery(path, append(pairs, "limit", "200", "cursor", page.NextCursor)...)
		if page = (client.Page[T]{}); err == nil {
			err = r.call(ctx, http.MethodGet, address, nil, &page)
		}
		if all = append(all, page.Data...); page.NextCursor == "" {
			return all, err
		}
	}
	return nil, fmt.Errorf("there are over %d; narrow the list", most)
}

// A figure is a cell that is a number of our own making. Any other is text.
type figure string

func major(amount int64, currency string) figure {
	return figure(money.Format(amount, money.Decimals(currency)))
}

var unprintable = regexp.MustCompile(`[\p{Cc}\p{Cf}]`)

// report prints the value as JSON, or else the rows under their columns.
func (r *reporting) report(value any, columns string, rows [][]any) error {
	if r.JSON {
		return printJSON(value)
	}
	table := [][]string{strings.Fields(columns)}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if _, isFigure := cell.(figure); r.CSV && !isFigure {
				cells[i] = match.AsText(fmt.Sprint(cell))
			} else {
				cells[i] = unprintable.ReplaceAllString(fmt.Sprint(cell), "?")
			}
		}
		table = append(table, cells)
	}
	if r.CSV {
		return csv.NewWriter(os.Stdout).WriteAll(table)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	table[0] = strings.Fields(strings.ToUpper(columns))
	for _, cells := range table {
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	return out.Flush()
}
