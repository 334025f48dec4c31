package statement

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
)

// readZip reads a workbook, or else every statement in an archive as parts of one.
func (r *reading) readZip(file File) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return fmt.Errorf("a zip or a workbook must be a file, not a pipe: %w", err)
	}
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return fmt.Errorf("the zip or workbook is damaged or cut short: %w", err)
	}
	if slices.ContainsFunc(archive.File, func(entry *zip.File) bool { return entry.Name == "xl/workbook.xml" }) {
		return r.readWorkbook(archive, io.NewSectionReader(file, 0, size))
	}
	for _, entry := range archive.File {
		name := entry.Name
		if !utf8.ValidString(name) { // Alipay's are.
			name, _ = simplifiedchinese.GB18030.NewDecoder().String(name)
		}
		if entry.FileInfo().IsDir() || strings.HasPrefix(path.Base(name), ".") || strings.Contains(path.Base(name), alipaySummary) {
			continue
		}
		if err := withEntry(entry, r.readText); errors.Is(err, ErrEmpty) {
			return fmt.Errorf("%q in the zip is empty", name) // That is not how a day with no activity looks.
		} else if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	if r.summary.Format == "" {
		return errors.New("the zip holds no statement")
	}
	return nil
}

func withEntry(entry *zip.File, read func(io.Reader) error) error {
	content, err := entry.Open()
	if errors.Is(err, io.EOF) {
		return errors.New("the zip is damaged or cut short; download it again")
	} else if err != nil {
		return err
	}
	return cmp.Or(read(content), content.Close())
}
