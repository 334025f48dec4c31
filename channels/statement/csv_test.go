package statement

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// Whatever encoding/csv writes comes back, on the lines where it finds it, however the reads are cut.
func TestCSVAgreesWithTheLibrary(t *testing.T) {
	cell := rapid.StringOfN(rapid.RuneFrom([]rune("aaaaaaaa-#,;\" \t\n\x00é商")), 0, 24, -1)
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 6), 1, 8).Draw(t, "rows")
		var text bytes.Buffer
		writer := csv.NewWriter(&text)
		writer.Comma = rapid.RuneFrom([]rune(",;\t")).Draw(t, "separator")
		writer.UseCRLF = rapid.Bool().Draw(t, "CRLF")
		must(0, writer.WriteAll(rows))
		if rapid.Bool().Draw(t, "no last line break") {
			text.Truncate(len(strings.TrimRight(text.String(), "\r\n")))
		}
		cut := rapid.SampledFrom([]func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader}).Draw(t, "reads")
		ours, library := newCSV(cut(bytes.NewReader(text.Bytes())), byte(writer.Comma)), csv.NewReader(bytes.NewReader(text.Bytes()))
		library.Comma, library.FieldsPerRecord = writer.Comma, -1
		for range rows {
			want := must(library.Read())
			wantLine, _ := library.FieldPos(0)
			got, line, err := ours.next()
			if err != nil || line != wantLine || !slices.EqualFunc(got, want, func(a, b string) bool { return edit(a, "\r\n", "\n") == b }) {
				t.Fatalf("got %q on line %d, %v; want %q on line %d", got, line, err, want, wantLine)
			}
		}
		if _, _, err := ours.next(); !errors.Is(err, io.EOF) {
			t.Fatalf("got %v after the last row", err)
		}
	})
}
