package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// One statement reads or writes any number of a table's rows, which go as one array for each column.

var lockPartitions = "SELECT " + partitionTable.list() + " FROM partitions WHERE partition = ANY($1) ORDER BY partition FOR NO KEY UPDATE"

// A statement has its arguments in PostgreSQL's binary format. With only three types to convert,
// that takes a few lines, and pgx's general encoders took a tenth of the committer's time.
type statement struct {
	text  string
	args  [][]byte
	found func(values []any) error
}

// send runs the statements in one round trip.
func (w *postgresWriter) send(statements []statement) error {
	ctx, cancel := context.WithTimeout(context.Background(), roundTimeout)
	defer cancel()
	batch, inBinary := new(pgconn.Batch), []int16{pgtype.BinaryFormatCode}
	for _, s := range statements {
		prepared, err := w.conn.Prepare(ctx, s.text, s.text) // pgx remembers it.
		if err != nil {
			return err
		}
		batch.ExecPrepared(prepared.Name, s.args, inBinary, inBinary)
	}
	results := w.conn.PgConn().ExecBatch(ctx, batch)
	var err error
	for i := 0; i < len(statements) && results.NextResult(); i++ {
		rows := results.ResultReader()
		for rows.NextRow() {
			if found := statements[i].found; found != nil && err == nil {
				err = found(valuesOf(rows))
			}
		}
		_, _ = rows.Close() // Closing the results gives its error.
	}
	if failure := results.Close(); failure != nil {
		return failure
	}
	return err
}

func valuesOf(rows *pgconn.ResultReader) []any {
	values := make([]any, len(rows.Values()))
	for i, raw := range rows.Values() {
		switch rows.FieldDescriptions()[i].DataTypeOID {
		case pgtype.Int8OID:
			values[i] = int64(binary.BigEndian.Uint64(raw))
		case pgtype.ByteaOID:
			values[i] = append([]byte{}, raw...)
		default:
			values[i] = string(raw)
		}
	}
	return values
}

func typeOf(value any) (name string, oid uint32) {
	switch value.(type) {
	case string:
		return "text", pgtype.TextOID
	case int64:
		return "bigint", pgtype.Int8OID
	default:
		return "bytea", pgtype.ByteaOID
	}
}

// array encodes count values of the sample's type.
func array(count int, value func(i int) any, sample any) []byte {
	_, oid := typeOf(sample)
	out, word := make([]byte, 0, 20+16*count), binary.BigEndian.AppendUint32
	for _, header := range []uint32{1, 0, oid, uint32(count), 1} { // One dimension, no nulls, the type, the length, the first index.
		out = word(out, header)
	}
	for i := range count {
		switch v := value(i).(type) {
		case string:
			out = append(word(out, uint32(len(v))), v...)
		case int64:
			out = binary.BigEndian.AppendUint64(word(out, 8), uint64(v))
		case []byte:
			out = append(word(out, uint32(len(v))), v...)
		}
	}
	return out
}

func (w *postgresWriter) loading(loads []load) (statements []statement) {
	for _, l := range loads {
		s := l.shape
		if w.statements[s] == "" {
			w.statements[s] = fmt.Sprintf("SELECT t.* FROM %s AS k(%s), LATERAL (SELECT %s FROM %s WHERE %s%s LIMIT 1) AS t",
				unnest(s.blank[:s.keys]), strings.Join(s.columns[:s.keys], ", "), s.list(), s.name, sameKey(s), s.filter)
		}
		var args [][]byte
		for part := range s.keys {
			args = append(args, array(len(l.keys), func(i int) any { return l.keys[i][part] }, ""))
		}
		statements = append(statements, statement{w.statements[s], args, l.found})
	}
	return statements
}

func (w *postgresWriter) writing(writes []write) (statements []statement) {
	for _, write := range writes {
		s := statement{text: write.statement}
		for column, sample := range write.rows[0] {
			if write.shape == nil {
				s.args = append(s.args, []byte(sample.(string)))
			} else {
				s.args = append(s.args, array(len(write.rows), func(i int) any { return write.rows[i][column] }, sample))
			}
		}
		if write.shape != nil {
			s.text = w.bulkText(write)
		}
		statements = append(statements, s)
	}
	return statements
}

func (w *postgresWriter) bulkText(write write) string {
	s, key := write.shape, bulkKey{write.shape, write.verb}
	switch {
	case w.statements[key] != "":
	case write.verb == remove:
		w.statements[key] = fmt.Sprintf("DELETE FROM %s USING %s AS k(%s) WHERE %s", s.name, unnest(s.blank[:s.keys]), strings.Join(s.columns[:s.keys], ", "), sameKey(s))
	case write.verb == update:
		changing := s.columns[s.fixed:]
		w.statements[key] = fmt.Sprintf("UPDATE %s SET (%s) = ROW(k.%s) FROM %s AS k(%s, %[2]s) WHERE %[6]s", s.name, strings.Join(changing, ", "),
			strings.Join(changing, ", k."), unnest(write.rows[0]), strings.Join(s.columns[:s.keys], ", "), sameKey(s))
	default:
		w.statements[key] = fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM %s", s.name, s.list(), unnest(s.blank))
		if write.verb == upsert {
			w.statements[key] += s.onConflict()
		}
	}
	return w.statements[key]
}

func sameKey(s *shape) string {
	var matches []string
	for _, column := range s.columns[:s.keys] {
		matches = append(matches, fmt.Sprintf("%s.%s = k.%[2]s", s.name, column))
	}
	return strings.Join(matches, " AND ")
}

// unnest returns the SQL that makes rows of one array for each column, of the types in the sample row.
func unnest(sample []any) string {
	var arrays []string
	for i, value := range sample {
		name, _ := typeOf(value)
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+1, name))
	}
	return "unnest(" + strings.Join(arrays, ", ") + ")"
}
