package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/sign"
)

const (
	maxAnswer    = 64 << 20
	callPatience = time.Minute // Over the 30 s for which the admin listener waits for a cell, so that its word arrives.
	filePatience = time.Hour
)

// A remote is the operator API, with the flags that say where it is.
type remote struct {
	target

	http       *http.Client
	url, token string
}

// An adminCall is one call of the operator API.
type adminCall struct {
	method, path   string
	body           any // Sent as JSON, unless it is a reader.
	idempotencyKey string
}

// reading returns a GET. The pairs are the query's names and values; one with an empty value is left out.
func reading(path string, pairs ...string) adminCall {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return adminCall{method: http.MethodGet, path: strings.TrimSuffix(path+"?"+query.Encode(), "?")}
}

func posting(path string, body any) adminCall {
	return adminCall{method: http.MethodPost, path: path, body: cmp.Or(body, any(struct{}{}))}
}

func pathOf(segments ...string) string {
	return "/" + strings.Join(mapped(segments, url.PathEscape), "/")
}

func (r *remote) connect() error {
	if r.http != nil {
		return nil
	}
	credentials, _, err := r.credentials(adminTokenVariable)
	transport, transportErr := r.transport()
	if err = cmp.Or(err, transportErr); err != nil {
		return err
	} else if credentials.AdminToken == "" {
		return exitUsage.errorf("the config has no operator with the role admin; in place of it, set TOLLGATE_ADMIN_URL=%s and %s to your own token", credentials.AdminURL, adminTokenVariable)
	} else if !strings.HasPrefix(credentials.AdminURL, "http://") && !strings.HasPrefix(credentials.AdminURL, "https://") {
		return exitUsage.errorf("write TOLLGATE_ADMIN_URL like http://127.0.0.1:9090")
	}
	r.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	r.url, r.token = strings.TrimSuffix(credentials.AdminURL, "/"), credentials.AdminToken
	return nil
}

// do makes a call, and reads its answer into each of the results.
func (r *remote) do(ctx context.Context, call adminCall, results ...any) error {
	if err := r.connect(); err != nil {
		return err
	}
	body, isFile := call.body.(io.Reader)
	patience := callPatience
	if isFile {
		patience = filePatience
	} else if call.body != nil {
		text, err := json.Marshal(call.body)
		if err != nil {
			return exitUsage.because(err)
		}
		body = bytes.NewReader(text)
	}
	var connected atomic.Bool
	ctx, cancel := context.WithTimeout(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, call.method, r.url+admin.Prefix+call.path, body)
	if err != nil {
		return exitUsage.because(err)
	}
	if request.Header.Set("Authorization", "Bearer "+r.token); call.idempotencyKey != "" {
		request.Header.Set(sign.HeaderIdempotencyKey, call.idempotencyKey)
	}
	text, err := r.send(request)
	for _, result := range results {
		if err == nil && json.Unmarshal(text, result) != nil {
			err = errors.New("its answer is not what this version of Tollgate gives")
		}
	}
	return r.advise(err, connected.Load() && call.method != http.MethodGet)
}

func (r *remote) send(request *http.Request) ([]byte, error) {
	response, err := r.http.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // Without the whole URL.
	}
	defer response.Body.Close()
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	return text, cmp.Or(err, (&client.Response{Status: response.StatusCode, Body: text}).Err())
}

// advise adds the next step to a call's error, and its exit code.
func (r *remote) advise(err error, mayHaveActed bool) error {
	const look = "it may have been done; look before you repeat it, with: tollgate admin actions"
	refusal, refused := errors.AsType[*client.Error](err)
	if refused {
		refusal.Detail = inert(refusal.Detail)
		// Something in between, like a proxy, may have lost the answer to a call that was carried out.
		refused, mayHaveActed = !strings.HasPrefix(refusal.Code, "http_"), mayHaveActed && refusal.Status >= http.StatusInternalServerError
	}
	switch code := exitCodeOf(err); {
	case err == nil:
		return nil
	case !refused && mayHaveActed:
		return exitUnknown.errorf("no answer from %s: %w\n%s", r.url, err, look)
	case !refused:
		return exitUnavailable.errorf("cannot reach Tollgate's admin listener at %s: %w\nis it running? For another address, give --config, or set TOLLGATE_ADMIN_URL and %s", r.url, err, adminTokenVariable)
	case refusal.Status == http.StatusUnauthorized:
		return exitNotAllowed.errorf("%s: %s does not know this token\nset %s to that of one of its admin.operators", refusal.Code, r.url, adminTokenVariable)
	case code == exitUnknown && mayHaveActed:
		return fmt.Errorf("%w\n%s", err, look)
	case code == exitUnknown || code == exitUnavailable:
		return exitUnavailable.errorf("%w\nto see what is wrong, run: tollgate status", err)
	default:
		return err
	}
}

// operating is the flags of the commands that call the operator API.
type operating struct {
	remote
	output
}

// ask makes a call and draws its answer. As JSON, the answer is passed on whole.
func ask[T any](ctx context.Context, o *operating, call adminCall, draw func(*screen, *T)) error {
	var whole jsontext.Value
	answer := new(T)
	if err := o.do(ctx, call, &whole, answer); err != nil {
		return err
	}
	return o.show(whole, func(s *screen) { draw(s, answer) })
}

// saying draws an answer that holds no news.
func saying(format string, args ...any) func(*screen, *struct{}) {
	return func(s *screen, _ *struct{}) { s.sayf(format, args...) }
}

// paging is the flags of a list that is shown a page at a time.
type paging struct {
	Limit  int    `default:"20" help:"The size of a page, up to 200."`
	Cursor string `help:"Where the page begins, as the page before says."`
}

func (p paging) reading(path string, pairs ...string) adminCall {
	return reading(path, append(pairs, "limit", strconv.Itoa(p.Limit), "cursor", p.Cursor)...)
}

// paged draws a page of a list, and says how to get the next.
func paged[T any](rowOf func(*T) row, ifNone string) func(*screen, *admin.List[T]) {
	return func(s *screen, page *admin.List[T]) {
		if table(s, page.Data, rowOf, ifNone); page.NextCursor != "" {
			s.sayf("There are older ones. For the next page, repeat the command with: --cursor %s", page.NextCursor)
		}
	}
}

// listAll follows a list to its end, and fails rather than cut a report short.
func listAll[T any](ctx context.Context, r *remote, path string, pairs ...string) (all []T, err error) {
	const most = 1_000_000
	for cursor := ""; len(all) < most; {
		var page admin.List[T]
		err = r.do(ctx, paging{200, cursor}.reading(path, pairs...), &page)
		if all, cursor = append(all, page.Data...), page.NextCursor; cursor == "" || err != nil {
			return all, err
		}
	}
	return nil, fmt.Errorf("there are over %d; narrow the list", most)
}
