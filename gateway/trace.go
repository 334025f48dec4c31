package gateway

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
)

// A W3C traceparent is "00-", a trace id, "-", a span id, "-" and flags, all in lower-case hex.
const (
	traceAt, spanAt, flagsAt = 3, 36, 53
	traceparentLength        = 55
)

// A trace holds a request's id and its traceparent. The gateway makes both, so a caller can forge neither.
type trace struct {
	requestID   [32]byte
	traceparent [traceparentLength]byte
}

// begin starts a new trace, whose id is the request's.
func (t *trace) begin() (requestID, traceparent []byte) {
	var random [24]byte
	for i := 0; i < len(random); i += 8 {
		binary.LittleEndian.PutUint64(random[i:], rand.Uint64())
	}
	hex.Encode(t.requestID[:], random[:16])
	parent := append(append(t.traceparent[:0], "00-"...), t.requestID[:]...)
	parent = append(hex.AppendEncode(append(parent, '-'), random[16:]), "-00"...)
	return t.requestID[:], parent
}

// join makes the gateway's span part of the caller's trace, if that is well formed.
func (t *trace) join(inbound []byte) {
	if len(inbound) != traceparentLength || string(inbound[:traceAt]) != "00-" ||
		string(inbound[traceAt:spanAt]) == "00000000000000000000000000000000-" {
		return
	}
	for i, c := range inbound {
		if dash := i == traceAt-1 || i == spanAt-1 || i == flagsAt-1; dash != (c == '-') || !dash && (hexValue[c] > 0xf || c >= 'A' && c <= 'F') {
			return
		}
	}
	copy(t.traceparent[:spanAt], inbound)
	copy(t.traceparent[flagsAt:], inbound[flagsAt:])
}
