package statement

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
	"slices"
	"strings"
	"unsafe"
)

func (r *reading) readCSV(text io.Reader, head []byte) error {
	var best header
	for _, separator := range []byte(",;\t|") {
		if best = best.orBetter(findHeader(newCSV(bytes.NewReader(head), separator), r.layouts())); best.isComplete() {
			rows := newCSV(text, separator)
			for line := 0; line < best.line; {
				var err error
				if _, line, err = rows.next(); err != nil {
					return err
				}
			}
			return r.readTable(rows, best, separator == ',')
		}
	}
	return r.noHeader(best)
}

// csvRows splits CSV. With encoding/csv, which copies and allocates each row, that took nearly half the time of a
// reconciliation. Here the cells are the buffer's own bytes, and last only until the next row is asked for.
//
// Lines end in LF, CRLF or CR. A quote is special only at the start of a cell, since WeChat Pay and Alipay quote nothing.
type csvRows struct {
	source    io.Reader
	separator byte
	block     []byte
	text      string // What is read and not yet split.
	ended     bool   // There is no more to read.
	line      int    // How many have been split.
	cells     []string
}

// maxRow bounds one row of CSV, in bytes.
const maxRow = 1 << 20

var (
	errNeedMore = errors.New("the row goes on in the next block")
	errLongRow  = errors.New("the row is over 1 MiB; is a quote left open?")
	errQuote    = errors.New("a quote opens a cell in this row, and none closes it")
)

func newCSV(source io.Reader, separator byte) *csvRows {
	return &csvRows{source: source, separator: separator}
}

func (c *csvRows) next() ([]string, int, error) {
	for line := c.line + 1; c.text != "" || !c.ended; {
		err := c.split()
		switch {
		case err == nil:
			return c.cells, line, nil
		case !errors.Is(err, errNeedMore):
			return nil, 0, atLine(line, err)
		case len(c.text) > maxRow:
			return nil, 0, atLine(line, errLongRow)
		}
		if err := c.fill(); err != nil {
			return nil, 0, err
		}
	}
	return nil, 0, io.EOF
}

// fill reads more, over the rows that have been split.
func (c *csvRows) fill() error {
	c.block = slices.Grow(append(c.block[:0], c.text...), 2*headSize)
	n, err := c.source.Read(c.block[len(c.text):cap(c.block)])
	if c.text, c.ended = unsafe.String(unsafe.SliceData(c.block), len(c.text)+n), errors.Is(err, io.EOF); c.ended {
		return nil
	}
	return err
}

// split takes one row off the text.
func (c *csvRows) split() error {
	text, cells, lines := c.text, c.cells[:0], 1
	for at := 0; ; at++ {
		var cell string
		end := -1
		if at < len(text) && text[at] <= '"' {
			var breaks int
			var err error
			if cell, end, breaks, err = c.quoted(text, at); err != nil {
				return err
			}
			lines += breaks
		}
		if end < 0 {
			end = cellEnd(text, at, c.separator)
			cell = text[at:end]
		}
		if cells, at = append(cells, cell), end; at < len(text) && text[at] == c.separator {
			continue
		}
		if at+1 >= len(text) && !c.ended { // Even a CR may have its LF still to come.
			return errNeedMore
		}
		if strings.HasPrefix(text[at:], "\r\n") {
			at++
		}
		c.text, c.cells, c.line = text[min(at+1, len(text)):], cells, c.line+lines
		return nil
	}
}

// quoted reads the cell that starts at a place, and counts its line breaks. Its end is -1 if it is not in quotes.
func (c *csvRows) quoted(text string, at int) (cell string, end, breaks int, err error) {
	if at = c.skipSpaces(text, at); at == len(text) || text[at] != '"' {
		return "", -1, 0, nil
	}
	end, isPlain := at+1, true
	for ; ; end, isPlain = end+1, false {
		if end = cellEnd(text, end, '"'); end == len(text) && c.ended {
			return "", 0, 0, errQuote
		} else if end == len(text) {
			return "", 0, 0, errNeedMore
		}
		if text[end] != '"' {
			if text[end] == '\r' || text[end-1] != '\r' {
				breaks++
			}
		} else if end++; end == len(text) || text[end] != '"' {
			break
		}
	}
	if cell = text[at+1 : end-1]; !isPlain {
		cell = strings.ReplaceAll(cell, `""`, `"`)
	}
	switch end = c.skipSpaces(text, end); {
	case end == len(text) || text[end] == c.separator || text[end] == '\n' || text[end] == '\r':
		return cell, end, breaks, nil
	case breaks == 0: // It only starts with a quoted word.
		return "", -1, 0, nil
	default:
		return "", 0, 0, errQuote
	}
}

func (c *csvRows) skipSpaces(text string, at int) int {
	for at < len(text) && (text[at] == ' ' || text[at] == '\t' && c.separator != '\t') {
		at++
	}
	return at
}

// cellEnd returns the place of the next stop or line break, or the text's length. It looks at eight bytes at a time.
func cellEnd(text string, at int, stop byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for stops := ones * uint64(stop); at < len(text); at++ {
		for ; at+8 < len(text); at += 8 {
			s := text[at:][:8]
			word := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
				uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
			// Subtracting sets the high bit of the first byte that is the stop, or a control character up to CR.
			if marks := (((word ^ stops) - ones) | (word - ones*('\r'+1))) &^ word & highs; marks != 0 {
				at += bits.TrailingZeros64(marks) / 8
				break
			}
		}
		if c := text[at]; c == stop || c == '\n' || c == '\r' {
			break
		}
	}
	return at
}
