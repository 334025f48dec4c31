// Package outbound makes HTTP calls to channels and merchants: once each, with no redirect followed,
// and knowing afterwards whether the request can have left.
package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"tollgate/internal/conf"
)

// ErrNotSent is in the error of a call that the other side cannot have seen.
var ErrNotSent = errors.New("not sent")

const (
	maxAnswer      = 1 << 20
	maxConnections = 4096
	longestDial    = 10 * time.Second // A dial outlives a call that gives up on it, and serves the next.
)

// A Client calls one other party.
type Client struct{ transport *http.Transport }

// New returns a client. Connections that it no longer uses close by themselves.
func New(trust *conf.Trust) *Client {
	return &Client{&http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: longestDial}).DialContext,
		TLSClientConfig:        trust.ClientTLS(""),
		TLSHandshakeTimeout:    longestDial,
		MaxConnsPerHost:        maxConnections,
		MaxIdleConnsPerHost:    maxConnections,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
	}}
}

// An Answer is a response, read whole.
type Answer struct {
	Status int // 0 if none came.
	Header http.Header
	Body   []byte
}

// Send makes a call and reads its answer. If the body cannot be read, it gives the status too.
func (c *Client) Send(request *http.Request) (Answer, error) {
	response, err := c.RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	return Answer{response.StatusCode, response.Header, body}, err
}

// RoundTrip makes a call, bounded by the request's context and any Timeouts in it. The caller bounds the body.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	ctx, onConnect := request.Context(), func() {}
	if timeouts, staged := ctx.Value(timeoutsKey{}).(Timeouts); staged {
		var giveUp context.CancelCauseFunc
		ctx, giveUp = context.WithCancelCause(ctx) // Freed with the context that Bound made.
		timer := time.AfterFunc(timeouts.Connect, func() { giveUp(errSlow) })
		defer timer.Stop()
		onConnect = func() { timer.Reset(timeouts.Read) }
	}
	request = request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		connected.Store(true)
		onConnect()
	}}))
	request.GetBody = nil // With it, net/http may resend a POST when a reused connection dies.
	request.Header = request.Header.Clone()
	request.Header.Set("User-Agent", "Tollgate")
	// It resends one with no body too, if it finds this header under its canonical name.
	if key, keyed := request.Header["Idempotency-Key"]; keyed {
		delete(request.Header, "Idempotency-Key")
		request.Header["idempotency-key"] = key
	}

	response, err := c.transport.RoundTrip(request)
	if err != nil && !connected.Load() {
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return response, err
}

// CheckURL validates an address that secrets or payments will be sent to.
func CheckURL(at conf.Place, address string) {
	u, err := url.Parse(address)
	safe := err == nil && u.User == nil && (u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && conf.IsLoopback(u.Hostname()))
	at.Require(safe, "write an https:// URL with no password in it; http:// is for loopback only")
}
