package match

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
)

// A packed row is its numbers, its status, the lengths of its texts, its kind, and its texts. Nil is no row.
type packed []byte

// The places in a packed row.
const (
	amountAt, feeAt, timeAt, lineAt = 0, 8, 16, 24
	statusAt                        = 28
	lengthsAt                       = 29 // One byte each: reference, channel's id, category, currency, the fee's currency.
	kindAt                          = 34 // With the reference after it, this is the key.
	textsAt                         = 35
	maxPacked                       = textsAt + 5*math.MaxUint8
)

func appendRow(pile []byte, row *statement.Row) ([]byte, error) {
	a, b, c, d, e := len(row.Reference), len(row.ChannelID), len(row.Category), len(row.Currency), len(row.FeeCurrency)
	if a|b|c|d|e > math.MaxUint8 {
		return nil, fmt.Errorf("line %d: an id may have at most %d bytes", row.Line, math.MaxUint8)
	}
	pile = binary.LittleEndian.AppendUint64(pile, uint64(row.Amount))
	pile = binary.LittleEndian.AppendUint64(pile, uint64(row.Fee))
	pile = binary.LittleEndian.AppendUint64(pile, uint64(row.Time))
	pile = binary.LittleEndian.AppendUint32(pile, uint32(row.Line))
	pile = append(pile, byte(row.Status), byte(a), byte(b), byte(c), byte(d), byte(e), byte(row.Kind))
	pile = append(append(append(pile, row.Reference...), row.ChannelID...), row.Category...)
	return append(append(pile, row.Currency...), row.FeeCurrency...), nil
}

// cutRow takes the first row off a pile.
func cutRow(pile []byte) (row packed, rest []byte) {
	n := pile[lengthsAt:kindAt]
	size := textsAt + int(n[0]) + int(n[1]) + int(n[2]) + int(n[3]) + int(n[4])
	return pile[:size], pile[size:]
}

// text is the row's own bytes, as are the strings cut from it: they last only until the pile is overwritten.
func (p packed) text() string { return unsafe.String(&p[0], len(p)) }

func (p packed) failed() bool { return statement.Status(p[statusAt]) == statement.Failed }

// key returns the kind and the reference, or nothing for a row that can have no counterpart.
func (p packed) key() string {
	if p[lengthsAt] == 0 || statement.Kind(p[kindAt]) == statement.Other {
		return ""
	}
	return p.text()[kindAt : textsAt+int(p[lengthsAt])]
}

// unpack fills in row and returns it, or returns nil for no row.
func (p packed) unpack(row *statement.Row) *statement.Row {
	if p == nil {
		return nil
	}
	row.Amount, row.Fee = int64(binary.LittleEndian.Uint64(p[amountAt:])), int64(binary.LittleEndian.Uint64(p[feeAt:]))
	row.Time, row.Line = clock.Time(binary.LittleEndian.Uint64(p[timeAt:])), int(binary.LittleEndian.Uint32(p[lineAt:]))
	row.Status, row.Kind = statement.Status(p[statusAt]), statement.Kind(p[kindAt])
	n, rest := p[lengthsAt:kindAt], p.text()[textsAt:]
	row.Reference, rest = rest[:n[0]], rest[n[0]:]
	row.ChannelID, rest = rest[:n[1]], rest[n[1]:]
	row.Category, rest = rest[:n[2]], rest[n[2]:]
	row.Currency, row.FeeCurrency = rest[:n[3]], rest[n[3]:]
	return row
}
