package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"tollgate/internal/cluster"
)

// Moving a partition is copying its rows. They travel as images, which are the same from either database.

// rowsAtOnce keeps each command of a copy or a clean-up short, since payments wait behind it.
const rowsAtOnce = 500

const (
	rowsInPage  = 8 * rowsAtOnce
	bytesInPage = 4 << 20
)

// rowsNow grows with the batches. A busy cell commits seldom, and a fixed number each time would fall behind its changes.
func (s *Store) rowsNow() int {
	const perCommand = 16
	return min(rowsAtOnce+perCommand*int(s.lastBatch.Load()), rowsInPage)
}

// appendImage writes a row as the position of its table in partitioned, and then each value.
func appendImage(image []byte, s *shape, values []any) []byte {
	image = append(image, byte(slices.Index(partitioned, s)))
	for _, value := range values {
		switch v := value.(type) {
		case int64:
			image = binary.AppendVarint(image, v)
		case string:
			image = append(binary.AppendUvarint(image, uint64(len(v))), v...)
		default:
			blob, _ := v.([]byte) // SQLite's driver gives an empty one as nil.
			image = append(binary.AppendUvarint(image, uint64(len(blob))), blob...)
		}
	}
	return image
}

var errImage = errors.New("a row's image is malformed")

func cutImage(images []byte) (s *shape, values []any, rest []byte, err error) {
	if int(images[0]) >= len(partitioned) {
		return nil, nil, nil, errImage
	}
	s, rest = partitioned[images[0]], images[1:]
	for _, blank := range s.blank {
		if _, isNumber := blank.(int64); isNumber {
			number, n := binary.Varint(rest)
			if n <= 0 {
				return nil, nil, nil, errImage
			}
			values, rest = append(values, number), rest[n:]
			continue
		}
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			return nil, nil, nil, errImage
		}
		value := rest[n : n+int(length)]
		rest = rest[n+int(length):]
		if _, isText := blank.(string); isText {
			values = append(values, string(value))
		} else {
			values = append(values, value)
		}
	}
	return s, values, rest, nil
}

// Layout names the tables and columns of images. Two programs can move a partition only if theirs are the same.
var Layout = sync.OnceValue(func() string {
	var text strings.Builder
	for _, s := range partitioned {
		text.WriteString(s.name + "(" + s.list() + ")")
	}
	return strconv.FormatUint(xxhash.Sum64String(text.String()), 16)
})

func among(partitions []int) string {
	numbers := []string{"-1"}
	for _, number := range partitions {
		numbers = append(numbers, strconv.Itoa(number))
	}
	return "partition + 0 IN (" + strings.Join(numbers, ", ") + ")" // The sum keeps the journal's scan on its key.
}

// walk gives some columns of the next rows of one table, in order of key, for as long as found wants more.
// No index leads to a partition's rows, since each would slow every payment; so it may read far to fill a page.
func (r *Reader) walk(ctx context.Context, partitions []int, from cluster.Place, keysOnly bool, found func(*shape, []any) bool) (next cluster.Place, err error) {
	if from.Table < 0 || from.Table >= len(partitioned) {
		return from, fmt.Errorf("there is no table %d to walk through", from.Table)
	}
	s := partitioned[from.Table]
	key, args := strings.Join(s.columns[:s.keys], ", "), []any{from.After[0], from.After[1], from.After[2]}[:s.keys]
	columns := s.list()
	if keysOnly {
		columns = key
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE (%s) > (%s) AND %s ORDER BY %[3]s LIMIT %[6]d",
		columns, s.name, key, "$1, $2, $3"[:4*s.keys-2], among(partitions), rowsInPage)
	next, count := from, 0
	err = r.Snapshot(ctx, func(books *Reader) error {
		return books.each(func(values []any) error {
			for i := range s.keys {
				next.After[i] = values[i].(string)
			}
			if count++; !found(s, values) || count == rowsInPage {
				return errStop
			}
			return nil
		}, query, args...)
	})
	if errors.Is(err, errStop) {
		return next, nil
	}
	return cluster.Place{Table: from.Table + 1, Ended: from.Table+1 == len(partitioned)}, err
}

// Page returns the images of the next rows of some partitions. Pages are read at different moments;
// with the changes logged since the first, they come to the books as of one.
func (r *Reader) Page(ctx context.Context, partitions []int, from cluster.Place) (images []byte, next cluster.Place, err error) {
	next, err = r.walk(ctx, partitions, from, false, func(s *shape, values []any) bool {
		images = appendImage(images, s, values)
		return len(images) < bytesInPage
	})
	return images, next, err
}

// Import saves rows of some partitions over any that have their keys. It takes one commit or more, and each alters
// the partitions' own rows, or fails if that does.
func (s *Store) Import(partitions []int, images []byte, alter func(p *Partition, last bool) error) error {
	for last := false; !last; {
		var writes []write
		positions := map[*shape]map[Key]int{}
		for room := s.rowsNow(); room > 0 && len(images) > 0; {
			table, values, rest, err := cutImage(images)
			if err != nil {
				return err
			}
			if !slices.Contains(partitions, int(values[table.partition].(int64))) {
				return errImage
			}
			if images = rest; positions[table] == nil {
				positions[table], writes = map[Key]int{}, append(writes, write{shape: table, verb: upsert})
			}
			// One statement may not write a row twice, so a later image takes an earlier one's place.
			var key Key
			for i := range table.keys {
				key[i] = values[i].(string)
			}
			w := &writes[slices.IndexFunc(writes, func(w write) bool { return w.shape == table })]
			if at, seen := positions[table][key]; seen {
				w.rows[at] = values
			} else {
				positions[table][key], w.rows = len(w.rows), append(w.rows, values)
				room--
			}
		}
		last = len(images) == 0
		if err := s.writeIf(partitions, func(p *Partition) error { return alter(p, last) }, writes...); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) writeIf(partitions []int, check func(*Partition) error, writes ...write) error {
	return s.Alter(partitions, func(tx *Tx, p *Partition) error {
		if p.Number == partitions[0] {
			tx.add(writes...)
		}
		return check(p)
	})
}

// Clear deletes the next rows of some partitions, for as long as each passes the check.
func (s *Store) Clear(ctx context.Context, partitions []int, from cluster.Place, check func(*Partition) error) (next cluster.Place, err error) {
	var keys [][]any
	if next, err = s.walk(ctx, partitions, from, true, func(_ *shape, values []any) bool {
		keys = append(keys, slices.Clone(values))
		return true
	}); err != nil {
		return from, err
	}
	for some := range slices.Chunk(keys, s.rowsNow()) {
		if err := s.writeIf(partitions, check, write{shape: partitioned[from.Table], verb: remove, rows: some}); err != nil {
			return from, err
		}
	}
	return next, nil
}

// A Checksum is all of a partition's rows in two numbers.
type Checksum struct {
	Rows int64  `json:"rows"`
	Sum  uint64 `json:"sum"`
}

// Checksums returns those of some partitions, with the partitions' own rows as of the same moment.
func (r *Reader) Checksums(ctx context.Context, partitions []int) (sums map[int]Checksum, heads []*Partition, err error) {
	sums = map[int]Checksum{}
	err = r.Snapshot(ctx, func(books *Reader) (err error) {
		if heads, err = books.Partitions(); err != nil {
			return err
		}
		var image []byte
		for _, s := range partitioned {
			if err := books.each(func(values []any) error {
				number := int(values[s.partition].(int64))
				image = appendImage(image[:0], s, values)
				sums[number] = Checksum{sums[number].Rows + 1, sums[number].Sum + xxhash.Sum64(image)}
				return nil
			}, "SELECT "+s.list()+" FROM "+s.name+" WHERE "+among(partitions)); err != nil {
				return err
			}
		}
		return nil
	})
	return sums, heads, err
}
