package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tollgate/internal/clock"
)

// ship adds a checkpoint to its cell's file for the day.
func ship(folder string, checkpoint *Checkpoint, line []byte) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	name := checkpoint.Cell + "-" + clock.Zone{}.Day(checkpoint.At) + ".jsonl"
	file, err := os.OpenFile(filepath.Join(folder, name), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	last := []byte{'\n'}
	if size, err := file.Seek(0, io.SeekEnd); err == nil && size > 0 {
		_, _ = file.ReadAt(last, size-1) // If that fails, so will the write.
	}
	if last[0] != '\n' { // A crash or a full disk has cut the one before short.
		line = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Sync(), file.Close())
}

// readShipped calls found with each line of a file, or of the .jsonl files under a folder, and where it is.
// It passes over a line that was cut short, which hides no more than a line that is not there.
func readShipped(root string, found func(where string, line []byte)) (count int, err error) {
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return 0, err
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path != root && filepath.Ext(path) != ".jsonl" {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
		for n := 1; lines.Scan(); n++ {
			if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 && !cutShort(line) {
				count++
				found(fmt.Sprintf("%s:%d", path, n), line)
			}
		}
		return lines.Err()
	})
	return count, err
}

func cutShort(line []byte) bool {
	return errors.Is(jsontext.NewDecoder(bytes.NewBuffer(line)).SkipValue(), io.ErrUnexpectedEOF)
}
