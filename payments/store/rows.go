package store

import (
	"fmt"
	"slices"
)

// Rows is one table as a batch sees it: what has been read, with what has been put on top.
type Rows[T any] struct {
	tx     *Tx
	table  *table[T]
	byKey  map[Key]*slot[T]
	wanted []Key
	dirty  []*slot[T] // In the order of their first change.
}

type slot[T any] struct {
	row    *T    // Nil if there is none. Replaced, never changed in place.
	values []any // In its place, for a row that is only added.
	read   bool
	stored bool // The database has the row.
	dirty  bool
}

// batchRows is Rows of any type.
type batchRows interface {
	loads() []load
	writes(last bool) ([]write, error)
}

func attach[T any](tx *Tx, r *Rows[T], t *table[T]) {
	*r = Rows[T]{tx: tx, table: t}
	tx.tables = append(tx.tables, r)
}

func (r *Rows[T]) slot(key Key) (s *slot[T], isNew bool) {
	if s = r.byKey[key]; s != nil {
		return s, false
	}
	if r.byKey == nil {
		r.byKey = make(map[Key]*slot[T], r.tx.size)
	}
	s = new(slot[T])
	r.byKey[key] = s
	return s, true
}

func keyOf(parts []string) (key Key) {
	copy(key[:], parts)
	return key
}

// Want asks for a row to be read with the batch's others. Once it has been, Want returns it, for reading only.
func (r *Rows[T]) Want(key ...string) *T {
	s, isNew := r.slot(keyOf(key))
	if isNew {
		r.wanted = append(r.wanted, keyOf(key))
	}
	return s.row
}

// Get returns a copy of a row, or nil. If reading fails, it returns nil and the whole batch fails.
func (r *Rows[T]) Get(key ...string) *T {
	s, _ := r.slot(keyOf(key))
	if !s.read {
		r.wanted = append(r.wanted, keyOf(key))
		r.tx.read(r.loads())
	}
	if s.row == nil {
		return nil
	}
	row := *s.row
	return &row
}

// Put saves a copy of a row. One that Get has not found is taken to be new.
func (r *Rows[T]) Put(row *T) {
	s := r.replace(r.table.key(row), row)
	if !s.dirty {
		r.dirty = append(r.dirty, s)
	}
	s.dirty = true
}

// add saves the columns of a row that nothing will read or change, more cheaply than Put.
func (r *Rows[T]) add(values []any) {
	changed := len(r.dirty)
	r.tx.undo = append(r.tx.undo, func() { r.dirty = r.dirty[:changed] })
	r.dirty = append(r.dirty, &slot[T]{values: values})
}

func (r *Rows[T]) replace(key Key, row *T) *slot[T] {
	s, _ := r.slot(key)
	was, changed, saved := *s, len(r.dirty), *row
	r.tx.undo = append(r.tx.undo, func() { *s, r.dirty = was, r.dirty[:changed] })
	s.row, s.read = &saved, true
	return s
}

func (r *Rows[T]) loads() []load {
	keys := slices.DeleteFunc(r.wanted, func(key Key) bool { return r.byKey[key].read })
	if r.wanted = nil; len(keys) == 0 {
		return nil
	}
	for _, key := range keys {
		r.byKey[key].read = true
	}
	return []load{{&r.table.shape, keys, func(values []any) error {
		row, err := r.table.decode(values)
		if err != nil {
			return fmt.Errorf("%w: %w", errRejected, err)
		}
		s := r.byKey[r.table.key(row)]
		s.row, s.stored = row, true
		return nil
	}}}
}

// writes hands over the new rows and, at the last, the changed ones, which may change many times in a batch.
func (r *Rows[T]) writes(last bool) ([]write, error) {
	inserts, updates := write{shape: &r.table.shape}, write{shape: &r.table.shape, verb: update}
	var later []*slot[T]
	for _, s := range r.dirty {
		if s.stored && !last {
			later = append(later, s)
			continue
		}
		values, err := s.values, error(nil)
		if values == nil {
			if values, err = r.table.encode(s.row, s.stored); err != nil {
				return nil, err
			}
		}
		if r.tx.logging && r.table.partition >= 0 {
			whole := values
			if s.stored {
				whole, _ = r.table.encode(s.row, false) // What does not change has been stored before.
			}
			r.tx.log(&r.table.shape, whole)
		}
		if s.stored {
			updates.rows = append(updates.rows, values)
		} else {
			inserts.rows = append(inserts.rows, values)
		}
		s.stored, s.dirty = true, false
	}
	r.dirty = later
	return slices.DeleteFunc([]write{inserts, updates}, func(w write) bool { return len(w.rows) == 0 }), nil
}
