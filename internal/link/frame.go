// Package link is the protocol between gateway and cell, and the only way into a cell.
//
// Many calls share one authenticated connection, and replies come back in any order. So one system call
// carries many requests, and a slow call holds up neither a connection nor its neighbours.
// docs/architecture.md gives the wire format.
package link

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"
)

const (
	// MaxBody is the largest request or reply body that fits a frame.
	MaxBody = 16 << 20

	maxFrame    = MaxBody + 1<<20
	maxInFlight = 16384    // Calls on one connection.
	maxBacklog  = 32 << 20 // Bytes waiting to be written to one connection.
	keptBuffer  = 1 << 20  // A larger buffer is dropped after use.

	heartbeatEvery = 250 * time.Millisecond
	stallLimit     = 1500 * time.Millisecond // A peer that has been silent this long is given no new calls.
	silenceLimit   = 5 * time.Second         // A peer that sends nothing, or takes nothing, for this long is gone.
)

type kind byte

const (
	kindRequest kind = iota + 1 // A public request.
	kindCommand                 // From an operator or another cell. No public request can become one.
	kindReply
	kindPing
	kindGoAway // The server is draining: send no more calls, and close once the others are answered.
)

var errMalformed = errors.New("malformed frame")

// A Request is a call that the gateway has authenticated, or a command.
type Request struct {
	Method, Target []byte
	Merchant, User []byte
	Scopes         []byte // Those that token and key both grant, with spaces between.
	IdempotencyKey []byte
	RequestID      []byte
	Traceparent    []byte
	ClientIP       []byte
	Headers        Headers
	Body           []byte
	KeyID          []byte
	Session        []byte // Of a user's token: a fingerprint, its auth_time and its acr, with spaces between.
}

// AddScope grants the request a scope.
func (r *Request) AddScope(scope string) {
	if len(r.Scopes) > 0 {
		r.Scopes = append(r.Scopes, ' ')
	}
	r.Scopes = append(r.Scopes, scope...)
}

// HasScope reports whether the request has been granted a scope.
func (r *Request) HasScope(scope string) bool {
	for granted := range bytes.SplitSeq(r.Scopes, []byte(" ")) {
		if string(granted) == scope {
			return true
		}
	}
	return false
}

func (r *Request) fields() [13]*[]byte {
	return [...]*[]byte{
		&r.Method, &r.Target, &r.Merchant, &r.User, &r.Scopes, &r.IdempotencyKey,
		&r.RequestID, &r.Traceparent, &r.ClientIP, (*[]byte)(&r.Headers), &r.Body, &r.KeyID, &r.Session,
	}
}

func (r *Request) appendTo(dst []byte) []byte {
	for _, field := range r.fields() {
		dst = appendField(dst, *field)
	}
	return dst
}

// decode points r into payload. Fields that a later version adds at the end are ignored.
func (r *Request) decode(payload []byte) error {
	for _, field := range r.fields() {
		var ok bool
		if *field, payload, ok = cutField(payload); !ok {
			return errMalformed
		}
	}
	return r.Headers.check()
}

// A Reply is the answer to a Request, in the terms of HTTP.
type Reply struct {
	Status  int
	Headers Headers
	Body    []byte
}

func (r *Reply) appendTo(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(r.Status))
	return appendField(appendField(dst, r.Headers), r.Body)
}

// decode points r into payload.
func (r *Reply) decode(payload []byte) error {
	if len(payload) < 2 {
		return errMalformed
	}
	headers, rest, _ := cutField(payload[2:])
	body, _, ok := cutField(rest)
	*r = Reply{int(binary.BigEndian.Uint16(payload)), headers, body}
	if !ok || r.Status < 200 || r.Status > 599 {
		return errMalformed
	}
	return r.Headers.check()
}

// Headers is a list of names and values, kept as it is sent.
type Headers []byte

// Add appends a header.
func (h *Headers) Add(name, value []byte) { *h = appendField(appendField(*h, name), value) }

// AddString appends a header.
func (h *Headers) AddString(name, value string) { *h = appendField(appendField(*h, name), value) }

// All yields each name and value.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		for {
			name, rest, _ := cutField(h)
			value, rest, ok := cutField(rest)
			if !ok || !yield(name, value) {
				return
			}
			h = rest
		}
	}
}

func (h Headers) check() error {
	for len(h) > 0 {
		_, rest, _ := cutField(h)
		_, rest, ok := cutField(rest)
		if !ok {
			return errMalformed
		}
		h = rest
	}
	return nil
}

func appendField[T ~[]byte | ~string](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func cutField(src []byte) (field, rest []byte, ok bool) {
	length, n := binary.Uvarint(src)
	if n <= 0 || length > uint64(len(src)-n) {
		return nil, nil, false
	}
	end := n + int(length)
	return src[n:end:end], src[end:], true
}

// A frame starts with the payload's length (4 bytes), its kind (1) and the call's id (4).
const headerSize = 9

func beginFrame(dst []byte, k kind, id uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0, 0, 0, 0, byte(k)), id)
}

func endFrame(frame []byte) { binary.BigEndian.PutUint32(frame, uint32(len(frame)-headerSize)) }

type frame struct {
	kind    kind
	id      uint32
	payload []byte
}

// readFrame reads the next frame into buffer, which it grows if need be.
func readFrame(r *bufio.Reader, buffer []byte) (frame, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return frame{}, err
	}
	length := binary.BigEndian.Uint32(header)
	if length > maxFrame {
		return frame{}, fmt.Errorf("%w: %d bytes, over the limit of %d", errMalformed, length, maxFrame)
	}
	f := frame{kind(header[4]), binary.BigEndian.Uint32(header[5:]), slices.Grow(recycle(buffer), int(length))[:length]}
	_, _ = r.Discard(headerSize) // Peek has shown that it is there.
	_, err = io.ReadFull(r, f.payload)
	return f, err
}

// recycle empties a buffer for reuse, unless one large message has made it too big to keep.
func recycle(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}
