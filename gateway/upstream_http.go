package gateway

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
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
			conn, socket, err := sock.Dial(endpoint.Address(), secure, timeout)
			if err != nil {
				return nil, err
			}
			return pooledConn{conn, socket}, nil
		},
		MaxConns:            config.MaxConnections,
		MaxConnWaitTimeout:  50 * time.Millisecond,
		MaxIdleConnDuration: config.IdleTimeout,
		ConnPoolStrategy:    fasthttp.LIFO,
		MaxResponseBodySize: config.MaxResponseBytes,
		ReadBufferSize:      16 << 10,
		WriteBufferSize:     64 << 10,
	}
}

// A pooledConn is a connection, plain or TLS, with the socket beneath it.
type pooledConn struct {
	net.Conn
	socket *sock.Conn
}

// sendOverHTTP takes the client's steps one by one rather than through Do. That way it knows for certain whether
// the request has left, nothing is resent behind its back, and it holds no buffer while it waits.
// If patience is not zero, the answer must begin within it.
func (x *exchange) sendOverHTTP(client *fasthttp.HostClient, deadline time.Time, patience time.Duration) (delivery, error) {
	bunch()
	for { // Each turn after the first has closed one stale connection.
		held, err := client.AcquireConn(x.route.Timeout, false)
		if errors.Is(err, fasthttp.ErrNoFreeConns) {
			return busy, err
		} else if err != nil {
			return unreachable, err
		}
		x.client, x.conn = client, held.Conn().(pooledConn)
		answerBy := deadline
		if patience > 0 && patience < time.Until(deadline) {
			answerBy = time.Now().Add(patience)
		}
		_ = x.conn.socket.SetDeadline(answerBy) // If the socket is closed, Ask says so.

		reusable := false
		if err = x.conn.socket.Ask(x.write); err == nil {
			if patience > 0 {
				_ = x.conn.socket.SetDeadline(deadline)
			}
			reusable, err = x.readResponse()
		}
		if reusable {
			client.ReleaseConn(held)
		} else {
			client.CloseConn(held)
		}
		if err == nil {
			return answered, nil
		}
		if !errors.Is(err, sock.ErrStale) {
			return lost(err)
		}
	}
}

var errUnreadable = errors.New("the response is not well-formed HTTP/1.1")

// lost names the failure of a request that has left. fasthttp's own error may quote the response, so it is not logged.
func lost(err error) (delivery, error) {
	_, fromNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, fasthttp.ErrTimeout) || errors.Is(err, os.ErrDeadlineExceeded):
		return timedOut, fasthttp.ErrTimeout
	case fromNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return cutOff, errors.New("the instance closed the connection")
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		return cutOff, errors.New("the response is larger than gateway.upstream.max_response_bytes")
	default:
		return cutOff, errUnreadable
	}
}

// writeRequest builds the upstream's request afresh, so that nothing crosses that was not chosen.
// No part can hold a line break: each has passed the server's parser, or the check of a token or of the config.
func (x *exchange) writeRequest() error {
	r, writer := &x.call.Request, x.client.AcquireWriter(x.conn.Conn)
	defer x.client.ReleaseWriter(writer)
	head := append(append(append(writer.AvailableBuffer(), r.Method...), ' '), r.Target...)
	head = append(append(head, " HTTP/1.1\r\nHost: "...), x.client.Addr...)
	if len(r.Body) > 0 || !x.reads() {
		head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), int64(len(r.Body)), 10)
	}
	for name, value := range r.Headers.All() {
		head = appendHeader(head, name, value)
	}
	for _, own := range [...]struct {
		name  string
		value *[]byte
	}{
		{sign.HeaderIdempotencyKey, &r.IdempotencyKey}, {headerUser, &r.User}, {headerMerchant, &r.Merchant}, {headerScopes, &r.Scopes},
		{headerRequestID, &r.RequestID}, {headerForwardedFor, &r.ClientIP}, {"traceparent", &r.Traceparent},
	} {
		if len(*own.value) > 0 {
			head = appendHeader(head, own.name, *own.value)
		}
	}
	_, _ = writer.Write(append(head, "\r\n\r\n"...)) // Flush has the error.
	_, _ = writer.Write(r.Body)
	return writer.Flush()
}

func appendHeader[Name string | []byte](head []byte, name Name, value []byte) []byte {
	return append(append(append(append(head, "\r\n"...), name...), ": "...), value...)
}

func (x *exchange) readResponse() (reusable bool, err error) {
	answer, reader := fasthttp.AcquireResponse(), x.client.AcquireReader(x.conn.Conn)
	defer fasthttp.ReleaseResponse(answer)
	defer x.client.ReleaseReader(reader)
	answer.SkipBody = x.ctx.IsHead()
	if err := answer.ReadLimitBody(reader, x.client.MaxResponseBodySize); err != nil {
		return false, err
	}
	if answer.StatusCode() < http.StatusOK {
		return false, errUnreadable
	}
	answer.Header.SetNoDefaultContentType(true)

	response := &x.ctx.Response
	response.SetStatusCode(answer.StatusCode())
	for name, value := range answer.Header.All() {
		if x.route.responseHeaders[string(name)] {
			response.Header.AddBytesKV(name, value)
		}
	}
	if length := answer.Header.ContentLength(); x.ctx.IsHead() && length > 0 {
		response.Header.SetContentLength(length)
	}
	response.SetBody(answer.Body())
	// Bytes left over would be taken for the answer to somebody else's request.
	return !answer.ConnectionClose() && reader.Buffered() == 0 && !sock.Buffered(x.conn.Conn), nil
}
