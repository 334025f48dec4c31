package store

import (
	"fmt"

	"tollgate/internal/cluster"
)

// maxLogged is the size at which a batch's changes to a partition go on in another row.
const maxLogged = 1 << 20

// A logged is the rows of a leaving partition that one commit wrote, as they then stood.
type logged struct {
	id     string
	move   string
	images []byte
}

func loggedID(move string, partition int, n int64) string {
	return fmt.Sprintf("%s/%03d/%012d", move, partition, n)
}

// log keeps the image of a row that is being written, if its partition is leaving.
func (tx *Tx) log(s *shape, values []any) {
	p := tx.locked[int(values[s.partition].(int64))]
	if p == nil || p.is.Stage != cluster.Leaving && p.is.Stage != cluster.Fenced {
		return
	}
	if p.images == nil || len(p.images[len(p.images)-1]) > maxLogged {
		p.images = append(p.images, nil)
	}
	last := &p.images[len(p.images)-1]
	*last = appendImage(*last, s, values)
}

// logWrite returns the write that saves the images, and counts them in their partitions' rows.
func (tx *Tx) logWrite() write {
	w := write{shape: &changeTable.shape}
	for _, p := range tx.locked {
		if p.images == nil || p.is.Move == nil {
			continue
		}
		move := *p.is.Move
		for _, images := range p.images {
			move.Changes++
			move.Count(images)
			w.rows = append(w.rows, []any{loggedID(move.ID, p.is.Number, move.Changes), move.ID, images})
		}
		p.is.Move = &move
	}
	return w
}

// Changes returns some of what has been logged for a move of a partition after one count and up to another,
// and the count that they reach.
func (r *Reader) Changes(move string, partition int, after, upTo int64) (images []byte, reached int64, err error) {
	reached = after
	for row, err := range scan(r, changeTable, "id > $1 AND id <= $2 ORDER BY id LIMIT 4096", loggedID(move, partition, after), loggedID(move, partition, upTo)) {
		if err != nil {
			return nil, 0, err
		}
		if reached++; row.id != loggedID(move, partition, reached) {
			return nil, 0, fmt.Errorf("change %d of partition %d is missing", reached, partition)
		}
		if images = append(images, row.images...); len(images) >= maxLogged {
			break
		}
	}
	return images, reached, nil
}

// DropChanges deletes some of the log of moves that have ended, and reports whether it found any.
func (s *Store) DropChanges() (found bool, err error) {
	drop := write{shape: &changeTable.shape, verb: remove}
	err = s.each(func(values []any) error {
		drop.rows = append(drop.rows, []any{values[0]})
		return nil
	}, `SELECT id FROM changes WHERE NOT EXISTS (SELECT 1 FROM partitions WHERE stage IN ('leaving', 'fenced') AND partitions.move LIKE '%' || changes.move || '%')
		ORDER BY id LIMIT $1`, rowsAtOnce)
	if err != nil || drop.rows == nil {
		return false, err
	}
	return true, s.Do(&Command{Partitions: []int{Local}, Apply: func(tx *Tx) error {
		tx.add(drop)
		return nil
	}})
}
