package match

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"os"
	"slices"

	"tollgate/channels/statement"
)

const (
	pileCount = 256
	handSize  = 16 << 10
	blockSize = 64 << 10 // A pile is written in whole blocks, which the system does fastest. Under 100,000 rows need none.
)

// piles are one side's rows, dealt so that those with one reference are together, and in the order of their coming.
type piles struct {
	dir     string
	seed    maphash.Seed
	hand    []byte // Rows not yet dealt.
	turn    uint64 // Rows with no key go to each pile in turn.
	held    [pileCount][]byte
	written [pileCount][]int64 // Where each pile's blocks are in the file.
	file    *os.File
	size    int64
}

func (p *piles) fill(ctx context.Context, scan Scan) error {
	err := scan(func(row *statement.Row) (err error) {
		if p.hand, err = appendRow(p.hand, row); err == nil && len(p.hand) > handSize {
			err = cmp.Or(ctx.Err(), p.deal())
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.deal()
}

// deal moves the rows in hand to their piles. Done for many at once, the waits for memory overlap.
func (p *piles) deal() error {
	for rest := p.hand; len(rest) > 0; p.turn++ {
		var row packed
		row, rest = cutRow(rest)
		pile := p.turn % pileCount
		if key := row.key(); key != "" {
			pile = maphash.String(p.seed, key) % pileCount
		}
		if p.held[pile] == nil {
			p.held[pile] = make([]byte, 0, blockSize+maxPacked)
		}
		if p.held[pile] = append(p.held[pile], row...); len(p.held[pile]) >= blockSize {
			if err := p.write(pile); err != nil {
				return fmt.Errorf("set rows aside in a temporary file: %w", err)
			}
		}
	}
	p.hand = p.hand[:0]
	return nil
}

func (p *piles) write(pile uint64) (err error) {
	if p.file == nil {
		if p.file, err = os.CreateTemp(p.dir, "tollgate-match-"); err != nil {
			return err
		}
		if err := os.Remove(p.file.Name()); err != nil { // With no name, it goes however the process ends.
			return err
		}
	}
	held := p.held[pile]
	_, err = p.file.Write(held[:blockSize])
	p.written[pile] = append(p.written[pile], p.size)
	p.size, p.held[pile] = p.size+blockSize, append(held[:0], held[blockSize:]...)
	return err
}

// load returns a whole pile, reusing the buffer.
func (p *piles) load(pile int, buffer []byte) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], len(p.written[pile])*blockSize+len(p.held[pile]))
	for _, at := range p.written[pile] {
		buffer = buffer[:len(buffer)+blockSize]
		if _, err := p.file.ReadAt(buffer[len(buffer)-blockSize:], at); err != nil {
			return nil, fmt.Errorf("read rows back from a temporary file: %w", err)
		}
	}
	return append(buffer, p.held[pile]...), nil
}

func (p *piles) close() {
	if p.file != nil {
		_ = p.file.Close() // Nothing in it is wanted.
	}
}
