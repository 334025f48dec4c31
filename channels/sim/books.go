package sim

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"
)

// maxItems bounds the books, at about 300 bytes of memory each.
const maxItems = 5_000_000

// An Item is a charge or a refund, as the simulator's own books have it.
type Item struct {
	Channel   string `json:"channel"`
	Reference string `json:"reference"`
	Refunds   string `json:"refunds,omitempty"` // For a refund, the reference of its charge.
	Status    string `json:"status"`
	Amount    int64  `json:"amount"`
	Currency  string `json:"currency"`
	Refunded  int64  `json:"refunded,omitzero"`
	OrderNo   string `json:"order_no,omitempty"`
	Sends     int    `json:"sends"` // How often it has been asked for.

	Scenario    string `json:"scenario,omitempty"`
	ExpiresAt   int64  `json:"expires_at,omitzero"`
	CallbackURL string `json:"callback_url,omitempty"`
	RequestID   string `json:"request_id,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`
}

type itemKey struct{ channel, reference string }

// books holds every item, and appends each change to a file before anyone is told of it.
// So, like a real channel, the simulator remembers its charges when Tollgate is killed.
type books struct {
	file  *os.File
	size  int64 // Of the whole lines in the file.
	items map[itemKey]*Item
}

func openBooks(path string) (*books, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	b := &books{file: file, items: map[itemKey]*Item{}}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // A last line with no end was cut off before it was acknowledged.
			return b, file.Truncate(b.size)
		}
		item := new(Item)
		if err = errors.Join(err, json.Unmarshal(line, item)); err != nil {
			return nil, errors.Join(fmt.Errorf("read the simulator's books %s at byte %d: %w", path, b.size, err), file.Close())
		}
		b.items[itemKey{item.Channel, item.Reference}] = item
		b.size += int64(len(line))
	}
}

// find returns a copy of an item.
func (b *books) find(channel, reference string) (Item, bool) {
	if item := b.items[itemKey{channel, reference}]; item != nil {
		return *item, true
	}
	return Item{Channel: channel, Reference: reference, Status: "not_found"}, false
}

// save writes the items together.
func (b *books) save(items ...Item) error {
	if len(b.items) >= maxItems {
		return errors.New("the simulator's books are full; delete their file")
	}
	var lines []byte
	for _, item := range items {
		line, err := json.Marshal(item)
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	if _, err := b.file.WriteAt(lines, b.size); err != nil {
		return errors.Join(err, b.file.Truncate(b.size))
	}
	b.size += int64(len(lines))
	for _, item := range items {
		b.items[itemKey{item.Channel, item.Reference}] = &item
	}
	return nil
}
