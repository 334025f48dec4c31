package notify

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
)

// Under a right checksum, a cursor is refused or else is in range and survives being given out again. Any bit that changes has it refused.
func FuzzCursor(f *testing.F) {
	f.Add([]byte("\x01\x00\x07\x00\x00\x01\xa3\x18\x5c\x50\x00\x00\x05\x81\x01\x01\x00\x09"), uint(100))
	f.Fuzz(func(t *testing.T, content []byte, bit uint) {
		raw := binary.BigEndian.AppendUint32(slices.Clone(content), crc32.ChecksumIEEE(content))
		if c, err := parseCursor(base64.RawURLEncoding.EncodeToString(raw)); err == nil {
			if again, err := parseCursor(c.String()); err != nil || *again != *c || c.next < 0 || c.next >= journals || slices.Min(c.positions[:]) < 0 {
				t.Errorf("%v became %v, %v", *c, again, err)
			}
		}
		raw[bit/8%uint(len(raw))] ^= 1 << (bit % 8)
		if c, err := parseCursor(base64.RawURLEncoding.EncodeToString(raw)); err == nil {
			t.Errorf("with a bit changed, it is %v", *c)
		}
	})
}
