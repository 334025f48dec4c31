package store

import (
	"log/slog"
	"maps"
	"path/filepath"
	"testing"
)

// A table or a column that is left out would be lost, silently, by every move.
func TestEveryColumnOfAPartitionsRowsMoves(t *testing.T) {
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "cell.db"), "cell", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	inSchema, moved := map[string]bool{}, map[string]bool{}
	if err := s.each(func(values []any) error {
		inSchema[values[0].(string)] = true
		return nil
	}, `SELECT t.name || '.' || c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
		WHERE t.type = 'table' AND t.name <> 'partitions' AND 'partition' IN (SELECT name FROM pragma_table_info(t.name))`); err != nil {
		t.Fatal(err)
	}
	for _, table := range partitioned {
		for _, column := range table.columns {
			moved[table.name+"."+column] = true
		}
	}
	if !maps.Equal(inSchema, moved) {
		t.Errorf("the schema has\n%v\nbut partitioned has\n%v", inSchema, moved)
	}
}
