// Package sign makes and checks request signatures, for the gateway and its clients alike.
package sign

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"sync"
)

// The headers of a signed request, in canonical case.
const (
	HeaderKeyID          = "X-Key-Id"
	HeaderTimestamp      = "X-Timestamp"
	HeaderNonce          = "X-Nonce"
	HeaderDevice         = "X-Device-Id"
	HeaderUser           = "X-User"
	HeaderIdempotencyKey = "Idempotency-Key"
	HeaderSignature      = "X-Signature"
)

// Text is what a signature covers: these fields in order, joined by newlines.
// None but the body may hold a newline, so the joined text reads only one way.
type Text struct {
	Method, Target, Timestamp, Nonce, User, IdempotencyKey, Body []byte
}

// A Key signs with one secret. It is safe for concurrent use and does not allocate.
type Key struct{ signers sync.Pool }

type signer struct {
	mac  hash.Hash
	head []byte
	sum  [sha256.Size]byte
}

// NewKey returns the key whose HMAC is keyed with the secret's bytes.
func NewKey(secret string) *Key {
	return &Key{sync.Pool{New: func() any { return &signer{mac: hmac.New(sha256.New, []byte(secret))} }}}
}

// AppendSignature appends the hex signature of text.
func (k *Key) AppendSignature(dst []byte, text *Text) []byte {
	sum := k.sum(text)
	return hex.AppendEncode(dst, sum[:])
}

// Verify reports, in constant time, whether signature is that of text. Hex of either case is accepted.
func (k *Key) Verify(text *Text, signature []byte) bool {
	var claimed [sha256.Size]byte
	if len(signature) != 2*len(claimed) {
		return false
	}
	if _, err := hex.Decode(claimed[:], signature); err != nil {
		return false
	}
	sum := k.sum(text)
	return hmac.Equal(sum[:], claimed[:])
}

func (k *Key) sum(t *Text) [sha256.Size]byte {
	s := k.signers.Get().(*signer)
	s.head = s.head[:0]
	for _, field := range [...][]byte{t.Method, t.Target, t.Timestamp, t.Nonce, t.User, t.IdempotencyKey} {
		s.head = append(append(s.head, field...), '\n')
	}
	s.mac.Reset()
	s.mac.Write(s.head)
	s.mac.Write(t.Body)
	sum := [sha256.Size]byte(s.mac.Sum(s.sum[:0]))
	k.signers.Put(s)
	return sum
}
