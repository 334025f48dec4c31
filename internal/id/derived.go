package id

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"tollgate/internal/clock"
)

// The kinds of reconciliation and settlement.
const (
	Case       Kind = "cas_"
	Proposal   Kind = "prp_"
	Settlement Kind = "stl_"
)

// Derive returns the id that some names always have. It has no time, and unlike others can carry the partition home.
func (k Kind) Derive(partition int, names ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", names))
	binary.LittleEndian.PutUint16(sum[partitionAt:], uint16(partition))
	return k.encode([16]byte(sum[:]))
}

// DerivedIn returns the partition that Derive was given, and false if text is no id of this kind.
func (k Kind) DerivedIn(text string) (int, bool) {
	if _, isID := k.Partition(text); !isID {
		return 0, false
	}
	return int(binary.LittleEndian.Uint16(decode(text)[partitionAt:])), true
}

// Time returns when an id was made by New.
func Time(id string) clock.Time { return clock.Time(binary.BigEndian.Uint64(decode(id)) >> 16) }

func decode(id string) []byte {
	raw, _ := encoding.DecodeString(id[kindLength:]) // It is known to be an id.
	return raw
}
