// Package id makes the ids of payments and other objects.
//
// An id is a kind, an underscore and 26 letters and digits, which encode the time, the partition and
// 72 random bits. Time comes first so that indexes grow at one end. The partition lets any id be
// routed with no directory.
package id

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"slices"
	"strings"

	"tollgate/internal/clock"
)

// A Kind is the prefix of an id.
type Kind string

// The kinds of object.
const (
	Payment  Kind = "pay_"
	Refund   Kind = "ref_"
	Hold     Kind = "hld_"
	Transfer Kind = "trf_"
	Record   Kind = "evt_"
	Delivery Kind = "dlv_"
	Exchange Kind = "exc_"
)

const (
	kindLength  = 4
	bodyLength  = 26
	partitionAt = 6
)

const alphabet = "0123456789abcdefghjkmnpqrstvwxyz"

var encoding = base32.NewEncoding(alphabet).WithPadding(base32.NoPadding)

// New returns a fresh id in a partition.
func (k Kind) New(partition int, now clock.Time) string {
	raw := stamped(now)
	raw[partitionAt] = byte(partition)
	rand.Read(raw[partitionAt+1:])
	return k.encode(raw)
}

// First returns a text that sorts before the ids made at or after a time, and after all earlier ones.
func (k Kind) First(at clock.Time) string { return k.encode(stamped(at)) }

func stamped(at clock.Time) (raw [16]byte) {
	binary.BigEndian.PutUint64(raw[:], uint64(max(at, 0))<<16)
	return raw
}

func (k Kind) encode(raw [16]byte) string {
	return string(encoding.AppendEncode(append(make([]byte, 0, kindLength+bodyLength), k...), raw[:]))
}

// Partition returns the partition of an id of this kind, and false if text is not one.
func (k Kind) Partition(text string) (int, bool) {
	partition, ok := Partition([]byte(text))
	return partition, ok && strings.HasPrefix(text, string(k))
}

// Partition returns the partition that an id of any kind carries, and false if text is no id.
func Partition(text []byte) (int, bool) {
	if len(text) != kindLength+bodyLength || text[kindLength-1] != '_' {
		return 0, false
	}
	if slices.ContainsFunc(text[:kindLength-1], func(c byte) bool { return c < 'a' || c > 'z' }) {
		return 0, false
	}
	var bits uint64 // The first 60: time, partition and 4 more.
	for i, c := range text[kindLength:] {
		digit := strings.IndexByte(alphabet, c)
		if digit < 0 {
			return 0, false
		}
		if i < 12 {
			bits = bits<<5 | uint64(digit)
		}
	}
	return int(byte(bits >> 4)), true
}

// Reference names something at its channel: a payment's nth attempt, from 1 to 9, or a refund, with n 0.
// It is 27 letters and digits, which Stripe, Alipay and WeChat Pay all accept, and it gives back the id.
func Reference(id string, n int) string { return id[kindLength:] + string(rune('0'+n)) }

// FromReference returns what Reference was given, and false if text is no reference.
func FromReference(text string) (id string, n int, ok bool) {
	if len(text) != bodyLength+1 {
		return "", 0, false
	}
	id, n = string(Payment)+text[:bodyLength], int(text[bodyLength]-'0')
	if n == 0 {
		id = string(Refund) + text[:bodyLength]
	}
	_, ok = Partition([]byte(id))
	return id, n, ok && n <= 9
}

// Meant returns the id that someone means by an id or a reference, however it was pasted, and "" for any other text.
func Meant(text string) string {
	text = strings.ToLower(strings.TrimSpace(text))
	if id, _, isReference := FromReference(text); isReference {
		return id
	} else if _, isID := Partition([]byte(text)); isID {
		return text
	}
	return ""
}
