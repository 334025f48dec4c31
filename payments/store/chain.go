package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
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

// Chain calls found with the position, line and hash of each of a partition's records in order, until it returns false.
// The texts are good only during the call. The database joins the columns, which is most of what makes this quick.
func (r *Reader) Chain(ctx context.Context, partition int, found func(seq int64, line, hash []byte) bool) error {
	line := "'\n' || " + strings.Join(journalTable.columns[:ChainedColumns], " || '\n' || ")
	rows, err := r.db.QueryContext(ctx, "SELECT seq, "+line+", hash FROM journal WHERE partition = $1 ORDER BY seq", partition)
	if err != nil {
		return err
	}
	defer rows.Close()
	var seq int64
	var text, hash sql.RawBytes
	for rows.Next() {
		if err := rows.Scan(&seq, &text, &hash); err != nil || !found(seq, text, hash) {
			return err
		}
	}
	return rows.Err()
}

// RecordAt returns the record at a position, or nil.
func (r *Reader) RecordAt(partition int, seq int64) (*Record, error) {
	return one(r, journalTable, "partition = $1 AND seq = $2", partition, seq)
}
