package gateway

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/internal/sign"
	"tollgate/internal/sock"
	"tollgate/router"
)

func newHTTPClient(endpoint router.Endpoint, secure *tls.Config, config UpstreamConfig) *fasthttp.HostClient {
	if secure != nil {
		secure.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	}
	return &fasthttp.HostClient{
		Addr: endpoint.Authority(),
		// TLS is set up here, so that a failed handshake is known not to have sent the request.
		DialTimeout: func(_ string, left time.Duration) (net.Conn, error) {
			timeout := config.ConnectTimeout
			if left > 0 {
				timeout = min(timeout, left)
			}
			conn, tcp, err := sock.Dial(endpoint.Address(), secure, timeout)
			if err != nil {
				return nil, err
			}
			return &pooledConn{Conn: conn, tcp: tcp}, nil
		},
		MaxIdemponentCallAttempts: 1, // By default it resends GET and PUT after delivering them.

		MaxConns:            config.MaxConnections,
		MaxConnWaitTimeout:  50 * time.Millisecond,
		MaxIdleConnDuration: config.IdleTimeout,
		ConnPoolStrategy:    fasthttp.LIFO,
		MaxResponseBodySize: config.MaxResponseBytes,
		ReadBufferSize:      16 << 10,
		WriteBufferSize:     64 << 10, // Held only while writing.

		DisablePathNormalizing:   true,
		NoDefaultUserAgentHeader: true,
		SecureErrorLogMessage:    true,
	}
}

var (
	errStale      = errors.New("the instance closed this connection while it was idle")
	errUnreadable = errors.New("the response is not well-formed HTTP/1.1")
)

// A pooledConn looks before it writes a request. A write to a connection that the instance has closed would
// succeed, and the failure that followed could not be told from a crash after delivery.
type pooledConn struct {
	net.Conn
	tcp  *sock.Conn
	idle bool
}

func (c *pooledConn) Read(p []byte) (int, error) {
	c.idle = true
	return c.Conn.Read(p)
}

func (c *pooledConn) Write(p []byte) (int, error) {
	if c.idle && !c.tcp.Quiet() {
		return 0, errStale
	}
	c.idle = false
	return c.Conn.Write(p)
}

func (x *exchange) sendOverHTTP(client *fasthttp.HostClient, deadline time.Time) (delivery, error) {
	x.writeRequest(client.Addr)
	defer x.request.Reset()
	defer x.response.Reset()
	x.response.Header.SetNoDefaultContentType(true)

	err := client.DoDeadline(&x.request, &x.response, deadline)
	for err != nil && errors.Is(err, errStale) { // Each turn closes one stale connection.
		x.response.Reset()
		x.response.Header.SetNoDefaultContentType(true)
		err = client.DoDeadline(&x.request, &x.response, deadline)
	}
	if err == nil && x.response.StatusCode() < http.StatusOK {
		err = errUnreadable
	}
	if err != nil {
		// fasthttp notes the address once it has a connection, which is the only sign that it may have sent.
		return failure(err, x.response.RemoteAddr() != nil)
	}
	x.readResponse()
	return answered, nil
}

func failure(err error, connected bool) (delivery, error) {
	_, fromNetwork := errors.AsType[*net.OpError](err)
	switch {
	case !connected && errors.Is(err, fasthttp.ErrNoFreeConns):
		return busy, err
	case !connected:
		return unreachable, err
	case errors.Is(err, fasthttp.ErrTimeout) || errors.Is(err, os.ErrDeadlineExceeded):
		return timedOut, fasthttp.ErrTimeout
	case fromNetwork || errors.Is(err, fasthttp.ErrConnectionClosed):
		return cutOff, fasthttp.ErrConnectionClosed
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		return cutOff, errors.New("the response is larger than gateway.upstream.max_response_bytes")
	default: // The error may quote the response, so it stays out of the log.
		return cutOff, errUnreadable
	}
}

// writeRequest builds the upstream's request afresh, so that nothing crosses that was not chosen.
func (x *exchange) writeRequest(host string) {
	r, header := &x.call.Request, &x.request.Header
	header.DisableNormalizing()
	header.SetNoDefaultContentType(true)
	header.SetMethodBytes(r.Method)
	header.SetRequestURIBytes(r.Target)
	header.SetHost(host)
	for name, value := range r.Headers.All() {
		header.AddBytesKV(name, value)
	}
	for _, own := range [...]struct {
		name  string
		value []byte
	}{
		{sign.HeaderIdempotencyKey, r.IdempotencyKey}, {headerUser, r.User}, {headerMerchant, r.Merchant}, {headerScopes, r.Scopes},
		{headerRequestID, r.RequestID}, {headerForwardedFor, r.ClientIP}, {"traceparent", r.Traceparent},
	} {
		if len(own.value) > 0 {
			header.AddBytesV(own.name, own.value)
		}
	}
	x.request.SetBodyRaw(r.Body)
}

func (x *exchange) readResponse() {
	response := &x.ctx.Response
	response.SetStatusCode(x.response.StatusCode())
	for name, value := range x.response.Header.All() {
		if x.route.responseHeaders[string(name)] {
			response.Header.AddBytesKV(name, value)
		}
	}
	if length := x.response.Header.ContentLength(); x.ctx.IsHead() && length > 0 {
		response.Header.SetContentLength(length)
	}
	response.SetBody(x.response.Body())
}
