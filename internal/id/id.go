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
	"strings"
	"time"
)

// A Kind is the prefix of an id.
type Kind string

// The kinds of object.
const (
	Payment Kind = "pay_"
	Entry   Kind = "ent_"
	Record  Kind = "evt_"
)

const (
	kindLength  = 4
	bodyLength  = 26
	partitionAt = 6
)

var encoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// New returns a fresh id in a partition.
func (k Kind) New(partition int, now time.Time) string {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], uint64(now.UnixMilli())<<16)
	raw[partitionAt] = byte(partition)
	rand.Read(raw[partitionAt+1:])
	return string(encoding.AppendEncode(append(make([]byte, 0, kindLength+bodyLength), k...), raw[:]))
}

// Partition returns the partition that an id of any kind carries, and false if text is no id.
func Partition(text []byte) (int, bool) {
	if len(text) != kindLength+bodyLength || text[kindLength-1] != '_' {
		return 0, false
	}
	var raw [16]byte
	n, err := encoding.Decode(raw[:], text[kindLength:])
	return int(raw[partitionAt]), err == nil && n == len(raw)
}

// MaxAttempts is how many references one payment can have.
const MaxAttempts = 9

// Reference names a payment's nth attempt, from 1, at its channel. It is 27 letters and digits, which
// Stripe, Alipay and WeChat Pay all accept, and it holds the payment's id and so its partition.
func Reference(payment string, n int) string {
	return strings.TrimPrefix(payment, string(Payment)) + string(rune('0'+n))
}
