// Package statement reads the files in which channels and banks list a day's transactions.
//
// Columns are found by name, decimals are exact and trailers are checked. A file that a spreadsheet has saved again
// gives the same rows, or an error with the line and the cause.
package statement

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"tollgate/channels"
)

// A File is an *os.File or the like. Only a zip or a workbook needs more of it than Read.
type File interface {
	io.ReadSeeker
	io.ReaderAt
}

// ErrEmpty is for a file with nothing in it: a failed export, or a download for a day with no activity.
var ErrEmpty = errors.New("the file is empty")

// Read hands a statement's rows to each, in order, and stops at the first error.
//
// The row and the bytes of its strings are overwritten once each returns: Clone the row to keep any part of it.
// Trailers come last, so act on no row until Read has returned nil.
func Read(file File, mapping Mapping, each func(*Row) error) (*Summary, error) {
	return read(file, mapping, channels.MaxStatement, each)
}

// A reading is one pass over a statement.
type reading struct {
	Mapping
	*tally
	each func(*Row) error
	size allowance // For the statement's text, after decompression.

	countsFrom1904 bool // As workbooks from old Macs count days.
}

func read(file File, mapping Mapping, limit int64, each func(*Row) error) (*Summary, error) {
	r := &reading{Mapping: mapping, tally: newTally(), each: each}
	r.size = allowance{left: limit, spent: fmt.Errorf("the statement is over %d MiB, once decompressed", limit>>20)}
	if err := r.unpack(file); err != nil {
		return nil, err
	}
	return r.summary, nil
}

// headSize is how much of a text is looked at to tell its format. The header must lie within it.
const headSize = 64 << 10

func peek(source io.Reader) (*bufio.Reader, []byte, error) {
	buffered := bufio.NewReaderSize(source, headSize)
	head, err := buffered.Peek(headSize)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffered, head, err
}

func (r *reading) unpack(file File) error {
	switch source, head, err := peek(file); {
	case err != nil:
		return err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		text, err := gzip.NewReader(source)
		if err == nil {
			err = r.readText(text)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the gzip is cut short; download it again")
		}
		return err
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return r.readZip(file)
	case bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return errors.New("this is an xls workbook, or has a password; save it as xlsx or CSV, with none")
	default:
		return r.readText(source)
	}
}

func (r *reading) readText(source io.Reader) error {
	r.size.source = source
	text, head, err := peek(&r.size)
	known := r.encodingOf(head)
	if known != nil && err == nil {
		text, head, err = peek(known.NewDecoder().Reader(text))
	}
	if bytes.HasPrefix(head, []byte(byteOrderMark)) {
		head = head[len(byteOrderMark):]
		_, _ = text.Discard(len(byteOrderMark)) // It is in the buffer.
	}
	switch start := bytes.TrimSpace(head); {
	case err != nil:
		return err
	case len(start) == 0 && len(head) < headSize/2:
		return ErrEmpty
	case r.Format == camtFormat || r.detects() && bytes.HasPrefix(start, []byte("<")):
		return r.readCamt(text, known != nil)
	default:
		return r.readCSV(text, head)
	}
}

const byteOrderMark = "\ufeff"

// orderColumnInGBK is in the header of every Alipay bill, and of a WeChat Pay bill that Excel has saved in China.
var orderColumnInGBK, _ = simplifiedchinese.GBK.NewEncoder().Bytes([]byte("商户订单号"))

// encodingOf returns nil for UTF-8.
func (r *reading) encodingOf(head []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(head, []byte(byteOrderMark)):
		return nil
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.Contains(head, orderColumnInGBK):
		return simplifiedchinese.GB18030
	default:
		return r.encoding
	}
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// An allowance is a reader that fails once more than so many bytes have been read.
type allowance struct {
	source io.Reader
	left   int64
	spent  error
}

func (a *allowance) Read(p []byte) (int, error) {
	n, err := a.source.Read(p)
	if a.left -= int64(n); a.left < 0 {
		return 0, a.spent
	}
	return n, err
}
