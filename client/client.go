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
	"strconv"
	"strings"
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
	scoped.user, scoped.token = user, token
	return &scoped
}

// A Response is an answer of any status.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// An Error is the gateway's or a cell's refusal.
type Error problem.Body

func (e *Error) Error() string { return e.Code + ": " + e.Detail }

// Err returns the response's *Error, or nil for a success.
func (r *Response) Err() error {
	if r.Status < http.StatusMultipleChoices {
		return nil
	}
	e := new(Error)
	if json.Unmarshal(r.Body, e) != nil || e.Code == "" { // From something in between, such as a load balancer.
		e = &Error{Status: r.Status, Code: "http_" + strconv.Itoa(r.Status), Detail: http.StatusText(r.Status)}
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
func (c *Client) Do(ctx context.Context, method, path, idempotencyKey string, body []byte) (*Response, error) {
	var doubt error
	for attempt := 1; ; attempt++ {
		request, err := c.NewRequest(ctx, method, path, idempotencyKey, body)
		if err != nil {
			return nil, err
		}
		response, err := c.send(request)
		wait := 50*time.Millisecond<<min(attempt, 8) + jitter.N(100*time.Millisecond)
		if err == nil {
			refusal, refused := errors.AsType[*Error](response.Err())
			// net/http itself resends on a dead connection, with the same nonce.
			replayed := refused && refusal.Code == problem.ReplayedNonce.Code
			if !refused || !refusal.Retryable && !replayed {
				return response, nil
			}
			if seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")); seconds > 0 {
				wait += time.Duration(seconds) * time.Second
			} else if refusal.Status != http.StatusRequestTimeout {
				err = refusal
			}
		}
		doubt = cmp.Or(err, doubt)
		if attempt < cmp.Or(c.Attempts, defaultAttempts) && wait <= longestWait && sleep(ctx, wait) {
			continue
		}
		if doubt != nil {
			return nil, fmt.Errorf("%w: %w", ErrOutcomeUnknown, doubt)
		}
		return response, nil
	}
}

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

func (c *Client) send(request *http.Request) (*Response, error) {
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxResponse))
	return &Response{response.StatusCode, response.Header, body}, err
}
