package link

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"reflect"
	"testing"
)

// A frame is read if it is all there, and takes its own bytes and no others.
func FuzzFrame(f *testing.F) {
	f.Add(append(bytes.Clone(wellFormed), 0))
	for _, frame := range malformed {
		f.Add(frame)
	}
	var buffer []byte
	f.Fuzz(func(t *testing.T, data []byte) {
		source := bytes.NewReader(data)
		reader := bufio.NewReader(source)
		read, err := readFrame(reader, buffer)
		buffer = read.payload
		if isWhole := len(data) >= headerSize && int(binary.BigEndian.Uint32(data)) <= len(data)-headerSize; isWhole != (err == nil) {
			t.Fatalf("got %v", err)
		} else if isWhole {
			again := append(beginFrame(nil, read.kind, read.id), read.payload...)
			if endFrame(again); !bytes.Equal(again, data[:len(data)-source.Len()-reader.Buffered()]) {
				t.Errorf("it became %x", again)
			}
		}
	})
}

// Whatever decodes survives being sent on, unless it is cut short.
func FuzzMessage(f *testing.F) {
	f.Add(wellFormed[headerSize:])
	f.Add((&Reply{200, Headers("\x01a\x01b"), []byte("{}")}).appendTo(nil))
	type message interface {
		decode([]byte) error
		appendTo([]byte) []byte
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, pair := range [][2]message{{new(Request), new(Request)}, {new(Reply), new(Reply)}} {
			first, second := pair[0], pair[1]
			if first.decode(payload) != nil {
				continue
			}
			sent := first.appendTo(nil)
			if second.decode(sent) != nil || !reflect.DeepEqual(first, second) {
				t.Errorf("%+v became %+v", first, second)
			}
			if second.decode(sent[:len(sent)-1]) == nil {
				t.Errorf("%+v decodes without its last byte", first)
			}
		}
	})
}
