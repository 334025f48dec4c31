package gateway

import (
	"bytes"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"tollgate/internal/problem"
	"tollgate/internal/sign"
	"tollgate/internal/sock"
)

// presented is the credentials in a request, as yet unchecked. A nil one is absent.
type presented struct {
	authorization, keyID, timestamp, nonce, user, signature, mark []byte
}

const maxIdempotencyKey = 255

var (
	errVersion = problem.InvalidRequest.New("use HTTP/1.1")
	errFraming = problem.InvalidRequest.New("send Content-Length or Transfer-Encoding, not both")
	errPath    = problem.InvalidRequest.New(
		"the path must start with a slash, and have no dot segment, doubled or encoded slash, backslash, semicolon or control character")
	errIdempotencyKey = problem.InvalidRequest.New("Idempotency-Key must be text of up to %d characters", maxIdempotencyKey)
)

// read refuses whatever an upstream might understand differently from the gateway,
// matches the route, and sorts the headers in one pass.
func (x *exchange) read() (refusal *problem.Problem) {
	header, r := &x.ctx.Request.Header, &x.call.Request
	r.Method, r.Target, r.Body = header.Method(), header.RequestURI(), x.ctx.Request.Body()
	x.address = sock.Peer(x.ctx.Conn())
	if !header.IsHTTP11() && string(header.Protocol()) != "HTTP/1.0" {
		return errVersion
	}
	if header.ConnectionClose() && framedTwice(header) { // fasthttp accepts it, but closes afterwards.
		return errFraming
	}
	if !plainPath(r.Target) {
		return errPath
	}
	if x.route, refusal = x.config.match(r.Method, x.ctx.Path()); refusal != nil {
		return refusal
	}

	var traceparent []byte
	forwarders := forwarders{trusted: x.config.TrustedProxies, peer: x.address}
	for name, value := range header.All() {
		var single *[]byte
		switch string(name) {
		case "Authorization":
			single = &x.authorization
		case sign.HeaderKeyID:
			single = &x.keyID
		case sign.HeaderTimestamp:
			single = &x.timestamp
		case sign.HeaderNonce:
			single = &x.nonce
		case sign.HeaderUser:
			single = &x.user
		case sign.HeaderSignature:
			single = &x.signature
		case sign.HeaderIdempotencyKey:
			single = &r.IdempotencyKey
		case HeaderPressureMark:
			single = &x.mark
		case headerTraceparent:
			traceparent = value
		case headerForwardedFor:
			forwarders.read(value)
		}
		if single != nil {
			if *single != nil {
				return problem.InvalidRequest.New("send the %s header once", name)
			}
			if *single = value; value == nil {
				*single = []byte{}
			}
		}
		if (single == nil || len(x.route.RequestHeaders) > 0) && x.route.requestHeaders[string(name)] {
			r.Headers.Add(name, value)
		}
	}
	x.address = forwarders.client()
	r.ClientIP = x.address.AppendTo(x.ipText[:0])
	x.trace.join(traceparent)
	if key := r.IdempotencyKey; !utf8.Valid(key) || len(key) > maxIdempotencyKey && utf8.RuneCount(key) > maxIdempotencyKey {
		return errIdempotencyKey
	}
	return nil
}

func (x *exchange) reads() bool { return x.ctx.IsGet() || x.ctx.IsHead() }

func framedTwice(header *fasthttp.RequestHeader) bool {
	var length, encoding bool
	for name := range header.AllInOrder() {
		length = length || string(name) == fasthttp.HeaderContentLength
		encoding = encoding || string(name) == fasthttp.HeaderTransferEncoding
	}
	return length && encoding
}

// plainPath reports whether a target's path has the same segments however a server decodes and tidies it.
func plainPath(target []byte) bool {
	path, _, _ := bytes.Cut(target, []byte("?"))
	if len(path) == 0 || path[0] != '/' || bytes.IndexByte(target, '#') >= 0 {
		return false
	}
	length, dots := 0, 0 // Of the segment so far.
	for i := 1; i < len(path); i++ {
		c := path[i]
		switch c {
		case '/':
			if length == dots && dots <= 2 {
				return false
			}
			length, dots = 0, 0
			continue
		case ';':
			return false
		case '%':
			if i+2 >= len(path) || hexValue[path[i+1]]|hexValue[path[i+2]] > 0xf {
				return false
			}
			c = hexValue[path[i+1]]<<4 | hexValue[path[i+2]]
			i += 2
		}
		if c == '/' || c == '\\' || c < ' ' || c == 0x7f {
			return false
		}
		if length++; c == '.' {
			dots++
		}
	}
	return length == 0 || length != dots || dots > 2
}

// hexValue is 0xff for what is no hex digit.
var hexValue = func() (values [256]byte) {
	for c := range values {
		values[c] = byte(bytes.IndexByte([]byte("0123456789abcdef"), bytes.ToLower([]byte{byte(c)})[0]))
	}
	return values
}()
