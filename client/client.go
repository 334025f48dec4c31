// Package client calls Tollgate's API. It signs each send afresh, and retries only with the same
// idempotency key, so that a call takes effect once however often it is sent.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	jitter "math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/problem"
	"tollgate/internal/sign"
)

const (
	defaultAttempts = 5
	maxResponse     = 16 << 20
	longestWait     = 30 * time.Second
)

// A Client holds a merchant's key. It is safe for concurrent use.
type Client struct {
	HTTP     *http.Client
	Attempts int // Sends per call, at most; 5 if zero.

	url, keyID  string
	key         *sign.Key
	user, token string
	forUser     bool
}

// New returns a client of the gateway at url, such as https://pay.example.com.
func New(url, keyID, secret string) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.MaxIdleConns = 512, 512
	return &Client{
		url: strings.TrimSuffix(url, "/"), keyID: keyID, key: sign.NewKey(secret),
		HTTP: &http.Client{
			Transport: transport, Timeout: 30 * time.Second,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// As returns a client that acts for a user. The token is the user's JWT; a server key needs none.
func (c *Client) As(user, token string) *Client {
	scoped := *c
	scoped.user, scoped.token, scoped.forUser = user, token, true
	return &scoped
}

// A Response is an answer of any status.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// An Error is the gateway's or a cell's refusal.
type Error struct {
	Title     string `json:"title"`
	Status    int    `json:"status"`
	Code      string `json:"code"` // Stable. For an answer that is not Tollgate's, "http_" and the status.
	Detail    string `json:"detail"`
	Retryable bool   `json:"retryable"`
	RequestID string `json:"request_id"`
}

const foreignCode = "http_"

func (e *Error) Error() string { return e.Code + ": " + e.Detail }

// Err returns the response's *Error, or nil for a success.
func (r *Response) Err() error {
	if r.Status < http.StatusMultipleChoices {
		return nil
	}
	e := new(Error)
	if json.Unmarshal(r.Body, e) != nil || e.Code == "" || e.Status != r.Status { // From something in between, such as a load balancer.
		e = &Error{Status: r.Status, Code: foreignCode + strconv.Itoa(r.Status), Detail: http.StatusText(r.Status)}
		e.Retryable = problem.Kind{Status: r.Status}.Retryable()
	}
	return e
}

// ErrOutcomeUnknown is in the error of a call that may have taken effect.
// Make the same call again with the same idempotency key to find out.
var ErrOutcomeUnknown = errors.New("the outcome is unknown")

// Do makes a call. The path includes any query, already escaped. It retries while the answer is retryable,
// and returns the last one. If any send may have taken effect and none was answered for good, it
// returns ErrOutcomeUnknown instead: a last "try again" would not mean that nothing happened.
// Once a send may have taken effect, only a read or a call with an idempotency key is sent again.
func (c *Client) Do(ctx context.Context, method, path, idempotencyKey string, body []byte) (*Response, error) {
	repeatable := idempotencyKey != "" || method == http.MethodGet || method == http.MethodHead
	var doubt error
	for attempt := 1; ; attempt++ {
		request, err := c.NewRequest(ctx, method, path, idempotencyKey, body)
		if err != nil {
			return nil, err
		}
		response, sends, err := c.send(request)
		wait, again := 50*time.Millisecond<<min(attempt, 8)+jitter.N(100*time.Millisecond), true
		if err != nil && sends > 0 {
			doubt = err
		} else if err == nil {
			refusal, refused := errors.AsType[*Error](response.Err())
			if !refused || refusal.settles() {
				return response, nil
			}
			// net/http itself resends on a dead connection, with the same nonce, and shows only the last answer.
			replayed := refusal.Code == problem.ReplayedNonce.Code
			if sends > 1 || replayed || refusal.mayHaveActed() {
				doubt = refusal
			}
			seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32)
			wait, again = wait+time.Duration(seconds)*time.Second, refusal.Retryable || replayed
		}
		again = again && (repeatable || doubt == nil) && attempt < cmp.Or(c.Attempts, defaultAttempts)
		if again && wait <= longestWait && sleep(ctx, wait) {
			continue
		}
		if doubt != nil {
			return nil, fmt.Errorf("%w: %w", ErrOutcomeUnknown, doubt)
		}
		return response, err
	}
}

// settles reports whether this is the answer to the call, and not only to one send of it.
// A send that was turned away at the door, say for a token that has just expired, says nothing of earlier ones.
func (e *Error) settles() bool {
	atTheDoor := e.Status == http.StatusUnauthorized || e.Code == problem.Forbidden.Code || e.Code == problem.ReplayedNonce.Code
	return !e.Retryable && !atTheDoor && !e.foreign()
}

// mayHaveActed takes only Tollgate's own 503 to mean that nothing was done: proxies send one for a lost answer too.
func (e *Error) mayHaveActed() bool {
	return e.Status >= http.StatusInternalServerError && (e.Status != http.StatusServiceUnavailable || e.foreign())
}

func (e *Error) foreign() bool { return strings.HasPrefix(e.Code, foreignCode) }

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// NewRequest returns a request signed now, with a new nonce. It can be sent once.
func (c *Client) NewRequest(ctx context.Context, method, path, idempotencyKey string, body []byte) (*http.Request, error) {
	if c.forUser && c.user == "" { // A user lost on the way must not become a call for the whole merchant.
		return nil, errors.New("the user given to As is empty")
	}
	if !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf("the path %q must start with a slash", path)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	timestamp, nonce := strconv.FormatInt(time.Now().UnixMilli(), 10), rand.Text()
	signature := c.key.AppendSignature(nil, &sign.Text{
		Method: []byte(method), Target: []byte(request.URL.RequestURI()), Timestamp: []byte(timestamp), Nonce: []byte(nonce),
		User: []byte(c.user), IdempotencyKey: []byte(idempotencyKey), Body: body,
	})
	for name, value := range map[string]string{
		sign.HeaderKeyID: c.keyID, sign.HeaderTimestamp: timestamp, sign.HeaderNonce: nonce,
		sign.HeaderUser: c.user, sign.HeaderIdempotencyKey: idempotencyKey, sign.HeaderSignature: string(signature),
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if len(body) > 0 {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

// send also returns how many connections the request was given. With none, it never left.
func (c *Client) send(request *http.Request) (_ *Response, sends int32, _ error) {
	var connections atomic.Int32
	var traced atomic.Bool
	response, err := c.HTTP.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { traced.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connections.Add(1) },
	})))
	if sends = connections.Load(); !traced.Load() { // A transport that does not say may have sent it.
		sends = 1
	}
	if err != nil {
		return nil, sends, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxResponse))
	if err != nil {
		return nil, max(sends, 1), err
	}
	return &Response{response.StatusCode, response.Header, body}, sends, nil
}
