// Package outbound makes HTTP calls to channels and merchants: once each, with no redirect followed,
// and knowing afterwards whether the request can have left.
package outbound

import (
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
)

// A Client calls one other party.
type Client struct{ transport *http.Transport }

// New returns a client. Connections that it no longer uses close by themselves.
func New(trust *conf.Trust, connectTimeout time.Duration) *Client {
	return &Client{&http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        trust.ClientTLS(""),
		TLSHandshakeTimeout:    2 * connectTimeout,
		MaxConnsPerHost:        maxConnections,
		MaxIdleConnsPerHost:    maxConnections,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
	}}
}

// Send makes a call, bounded by the request's context. If the answer's body cannot be read, it gives the status too.
func (c *Client) Send(request *http.Request) (status int, body []byte, err error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	request = request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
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
		return 0, nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	} else if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	return response.StatusCode, body, err
}

// CheckURL validates an address that secrets or payments will be sent to.
func CheckURL(at conf.Place, address string) {
	u, err := url.Parse(address)
	safe := err == nil && u.User == nil && (u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && conf.IsLoopback(u.Hostname()))
	at.Require(safe, "write an https:// URL with no password in it; http:// is for loopback only")
}
