package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A record's hash is SHA-256 of the hash before it and then of each of its other columns, as they are stored,
// each after a line break. No column can hold one.

// ChainedColumns is how many columns go into a hash.
var ChainedColumns = len(journalTable.columns) - 1

// Link returns the hash of a record's line, which starts with a line break, after the hash before it.
func Link(previous string, line []byte) string {
	var sum [sha256.Size]byte
	hash := sha256.New()
	hash.Write([]byte(previous))
	hash.Write(line)
	return base64.RawStdEncoding.EncodeToString(hash.Sum(sum[:0]))
}

// chain gives a record its hash, and returns its columns.
func (tx *Tx) chain(r *Record, previous string) []any {
	values, err := journalTable.encode(r, false)
	if err != nil {
		panic(fmt.Sprintf("BUG: a journal record cannot be encoded: %v", err))
	}
	line := tx.line[:0]
	for _, value := range values[:ChainedColumns] {
		if text, isText := value.(string); !isText {
			line = strconv.AppendInt(append(line, '\n'), value.(int64), 10)
		} else if line = append(append(line, '\n'), text...); strings.IndexByte(text, '\n') >= 0 {
			panic("BUG: a column of a journal record has a line break")
		}
	}
	r.Hash, tx.line = Link(previous, line), line
	values[ChainedColumns] = r.Hash
	return values
}

// A Line is a record as it is hashed. Its texts are good only until the next is read.
type Line struct {
	Partition  int
	Seq        int64
	Text, Hash sql.RawBytes
}

// Chain calls found with each of a partition's records after a position, in order, until it returns false.
func (r *Reader) Chain(ctx context.Context, partition int, after int64, found func(*Line) bool) error {
	return r.lines(ctx, found, "partition = $1 AND seq > $2 ORDER BY seq", partition, after)
}

// Lines is Chain for every nth partition, in the order that the records lie on disk. That is nearly the chains' own,
// and it reads each page once, where following one chain reads a page for each record.
func (r *Reader) Lines(ctx context.Context, first, every int, found func(*Line) bool) error {
	return r.lines(ctx, found, "partition % $1 = $2", every, first)
}

func (r *Reader) lines(ctx context.Context, found func(*Line) bool, condition string, args ...any) error {
	columns := strings.Join(journalTable.columns[:ChainedColumns], ", ")
	rows, err := r.db.QueryContext(ctx, "SELECT partition, seq, concat_ws('\n', '', "+columns+"), hash FROM journal WHERE "+condition, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var partition int64
	for line := new(Line); rows.Next(); {
		err := rows.Scan(&partition, &line.Seq, &line.Text, &line.Hash)
		if line.Partition = int(partition); err != nil || !found(line) {
			return err
		}
	}
	return rows.Err()
}

// Stray returns the id of a record that lies where no chain, or no export, would come upon it; or else "".
func (r *Reader) Stray() (id string, err error) {
	// SQLite takes bytes in a column of text, and sorts them after all text.
	for _, condition := range []string{"partition < 0", "partition >= " + strconv.Itoa(Local), "id > '" + last + "'"} {
		err = errors.Join(err, r.each(func(values []any) error {
			id = fmt.Sprintf("%s", values[0])
			return nil
		}, "SELECT id FROM journal WHERE "+condition+" LIMIT 1"))
	}
	return id, err
}

// RecordAt returns the record at a position, or nil.
func (r *Reader) RecordAt(partition int, seq int64) (*Record, error) {
	return one(r, journalTable, "partition = $1 AND seq = $2", partition, seq)
}
