package statement

import "strings"

// A memo works out the meaning of each of a column's few words once.
type memo[T any] struct {
	work   func(word string) (T, error)
	all    map[string]*meaning[T]
	recent [256]*meaning[T] // By a rough hash, which costs a fifth of a map's.
}

type meaning[T any] struct {
	word  string
	value T
}

// maxMemo bounds the words that are kept. Any more are worked out each time.
const maxMemo = 4096

func (m *memo[T]) get(word string) (T, error) {
	slot := &m.recent[0]
	if n := len(word); n > 1 {
		slot = &m.recent[word[0]*31+word[n-2]*11+word[n-1]]
	}
	if *slot == nil || (*slot).word != word {
		known := m.all[word]
		if known == nil {
			word = strings.Clone(word)
			value, err := m.work(word)
			if err != nil || len(m.all) >= maxMemo {
				return value, err
			}
			if m.all == nil {
				m.all = map[string]*meaning[T]{}
			}
			known = &meaning[T]{word, value}
			m.all[word] = known
		}
		*slot = known
	}
	return (*slot).value, nil
}

// of returns the meaning of a cell.
func (m *memo[T]) of(t *table, c column) T {
	value, err := m.get(t.text(c))
	if err != nil {
		t.refuse(c, err)
	}
	return value
}
