package statement

import (
	"archive/zip"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// maxWorkbook bounds a workbook once decompressed. It is lower than for text, since part of it is held in memory.
const maxWorkbook = 1 << 30

func (r *reading) readWorkbook(archive *zip.Reader, file io.Reader) error {
	if r.size.left > maxWorkbook {
		r.size = allowance{left: maxWorkbook, spent: fmt.Errorf("it is over %d MiB, once decompressed; save it as CSV", maxWorkbook>>20)}
	}
	overlong := map[string]bool{}
	for _, entry := range archive.File {
		if err := withEntry(entry, func(part io.Reader) error { return r.checkPart(entry.Name, part, overlong) }); err != nil {
			return fmt.Errorf("the workbook cannot be read: %w", err)
		}
	}
	book, err := excelize.OpenReader(file)
	if err != nil {
		return fmt.Errorf("the workbook cannot be read: %w", err)
	}
	defer book.Close()

	names := book.GetSheetList()
	if r.Sheet != "" {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, r.Sheet) }) {
			return fmt.Errorf("there is no sheet %q, only %q", r.Sheet, names)
		}
		names = []string{r.Sheet}
	}
	var (
		best   header
		chosen *worksheet
	)
	for _, name := range names {
		rows, err := book.Rows(name)
		if err != nil {
			return err
		}
		defer rows.Close()
		sheet := &worksheet{name: name, rows: rows, overlong: overlong}
		h := findHeader(sheet, r.layouts())
		if h.isComplete() && chosen != nil {
			return fmt.Errorf("the sheets %q and %q both hold a statement; name one as sheet, in a mapping", chosen.name, name)
		}
		if best = best.orBetter(h); h.isComplete() {
			chosen = sheet
		}
	}
	if chosen == nil {
		return r.noHeader(best)
	}
	properties, err := book.GetWorkbookProps()
	if err != nil {
		return err
	}
	chosen.width, r.countsFrom1904 = len(best.names), properties.Date1904 != nil && *properties.Date1904
	return r.readTable(chosen, best, true)
}

// sheetDigits is how many digits a spreadsheet's number has. Any more in the file are noise from binary.
const sheetDigits = 15

// checkPart reads a part to its end, since the library takes a damaged sheet for a shorter one.
// Nor does the library's stream tell numbers from text, so this notes the values that are stored as overlong numbers.
func (r *reading) checkPart(name string, part io.Reader, overlong map[string]bool) error {
	r.size.source = part
	if !strings.HasPrefix(name, "xl/worksheets/") || !strings.HasSuffix(name, ".xml") {
		_, err := io.Copy(io.Discard, &r.size)
		return err
	}
	for decoder, isNumber := xml.NewDecoder(&r.size), false; ; {
		token, err := decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			if token.Name.Local == "c" {
				isNumber = !slices.ContainsFunc(token.Attr, func(a xml.Attr) bool { return a.Name.Local == "t" && a.Value != "n" })
			}
		case xml.CharData:
			if isNumber && len(token) > sheetDigits {
				overlong[string(token)] = true
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// A worksheet gives values as they are stored, not as they are shown, so no number format rounds an amount.
type worksheet struct {
	name     string
	rows     *excelize.Rows
	overlong map[string]bool
	line     int
	width    int
}

func (w *worksheet) next() ([]string, int, error) {
	if !w.rows.Next() {
		return nil, 0, cmp.Or(w.rows.Error(), io.EOF)
	}
	w.line++
	cells, err := w.rows.Columns(excelize.Options{RawCellValue: true})
	for i, cell := range cells {
		if !w.overlong[cell] {
			continue
		}
		if stored, err := strconv.ParseFloat(cell, 64); err == nil && math.Abs(stored) >= math.Pow10(sheetDigits) {
			cells[i] = strconv.FormatFloat(stored, 'E', -1, 64) // As it is shown, and as no id may be.
		} else if err == nil {
			meant, _ := strconv.ParseFloat(strconv.FormatFloat(stored, 'g', sheetDigits, 64), 64)
			cells[i] = strconv.FormatFloat(meant, 'f', -1, 64)
		}
	}
	return append(cells, make([]string, max(0, w.width-len(cells)))...), w.line, err
}
