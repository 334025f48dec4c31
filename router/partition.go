// Package router says which cell, and which instance of it, serves a user.
//
// A user belongs for ever to one partition. Consistent hashing proposes a cell for each partition. For HTTP
// cells that is the answer; a Tollgate cell has the last word, and refuses a partition that it does not own.
package router

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

const (
	// Partitions is how many partitions hold users. It can never change.
	Partitions = 256
	// Home is one more partition, for what belongs to the whole deployment.
	Home = Partitions
)

// Partition returns a user's partition.
func Partition(user []byte) int { return int(xxhash.Sum64(user) % Partitions) }

// UserRule says in words what ValidUser accepts.
const UserRule = "1 to 255 bytes of text, with no control character and no space at either end"

// ValidUser reports whether a user's name stays the same in a header, a signed text and a database.
func ValidUser(user []byte) bool {
	if len(user) == 0 || len(user) > 255 || user[0] == ' ' || user[len(user)-1] == ' ' {
		return false
	}
	return utf8.Valid(user) && !slices.ContainsFunc(user, func(b byte) bool { return b < ' ' || b == 0x7f })
}

// Rank returns the positions of cells, best for the partition first, by weighted rendezvous hashing.
// It depends on names and weights alone, and a change to one cell moves only partitions to or from it.
// Cells of weight 0 are left out.
func Rank(cells []CellConfig, partition int) []int {
	scores := make([]float64, len(cells))
	var ranked []int
	for i, cell := range cells {
		if cell.Weight > 0 {
			hash := xxhash.Sum64String(strconv.Itoa(partition) + "/" + cell.Name)
			draw := (float64(hash>>12) + 0.5) / (1 << 52) // Uniform, strictly between 0 and 1.
			scores[i] = float64(cell.Weight) / -math.Log(draw)
			ranked = append(ranked, i)
		}
	}
	slices.SortFunc(ranked, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return ranked
}
