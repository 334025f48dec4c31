package sim

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/money"
)

const (
	maxItems   = 5_000_000 // Bounds the books, at about 700 bytes of memory each. A replay counts as one.
	replayLife = 24 * time.Hour
)

var errFull = errors.New("the simulator's books are full; delete their file")

// The statuses of an Item.
const (
	succeeded = "succeeded"
	declined  = "declined"
	pending   = "pending"
	closed    = "closed"
)

// An Item is a charge or a refund, as the simulator's own books have it. Its times are Unix milliseconds.
type Item struct {
	Channel   string `json:"channel"`
	Protocol  string `json:"protocol"`
	Reference string `json:"reference"`         // Tollgate's. At Stripe, two items can have the same.
	ID        string `json:"id,omitempty"`      // The channel's own.
	Refunds   string `json:"refunds,omitempty"` // For a refund, the reference of its charge.
	Status    string `json:"status"`
	Faulty    bool   `json:"faulty,omitzero"` // It was declined through the channel's fault.
	Unseen    bool   `json:"unseen,omitzero"` // No payer has come to it yet.
	Amount    int64  `json:"amount"`          // As it was received, in the protocol's own units.
	Currency  string `json:"currency"`
	Refunded  int64  `json:"refunded,omitzero"`
	Fee       int64  `json:"fee,omitzero"` // In the units of Amount. Negative where a refund returns some.
	OrderNo   string `json:"order_no,omitempty"`
	Sends     int    `json:"sends"` // How often it has been asked for.

	CreatedAt   int64 `json:"created_at,omitzero"`
	CompletedAt int64 `json:"completed_at,omitzero"`
	ExpiresAt   int64 `json:"expires_at,omitzero"`

	Scenario    string `json:"scenario,omitempty"`
	Description string `json:"description,omitempty"`
	ReturnURL   string `json:"return_url,omitempty"`
	CallbackURL string `json:"callback_url,omitempty"`
	RequestID   string `json:"request_id,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`

	Details *Details `json:"details,omitempty"` // Nil in the generic protocol.
}

// Details is what Stripe, Alipay and WeChat Pay keep besides. It is replaced, never changed.
type Details struct {
	Key     string `json:"key,omitempty"`     // What the item is found by, if not its reference.
	Charge  string `json:"charge,omitempty"`  // For a refund, what its charge is found by.
	Product string `json:"product,omitempty"` // The way to pay, like "checkout" or "NATIVE".
	Hosted  bool   `json:"hosted,omitzero"`   // The payer pays on the channel's page, not in the create call.
	Params  string `json:"params,omitempty"`  // A digest of what a resend must repeat.

	App      string `json:"app,omitempty"`
	Merchant string `json:"merchant,omitempty"` // The seller id or mchid.
	KeyID    string `json:"key_id,omitempty"`   // How callbacks name the channel's key.
	Passback string `json:"passback,omitempty"` // The merchant's own text, returned in callbacks.
	Code     string `json:"code,omitempty"`     // The one link to the payer's page that still works.

	CancelReason    string            `json:"cancel_reason,omitempty"`
	HasCard         bool              `json:"has_card,omitzero"`
	Metadata        map[string]string `json:"metadata,omitempty"`
	SessionMetadata map[string]string `json:"session_metadata,omitempty"`
}

func (i *Item) details() Details {
	if i.Details == nil {
		return Details{}
	}
	return *i.Details
}

func (i *Item) key() string { return cmp.Or(i.details().Key, i.Reference) }

func (i *Item) isRefund() bool { return i.Refunds != "" }

// decimals is how many decimal places one unit of Amount is.
func (i *Item) decimals() int {
	if i.Protocol == stripe {
		decimals, _ := stripeUnit(i.Currency)
		return decimals
	}
	return money.Decimals(i.Currency)
}

// major writes an amount in the item's units as a decimal number of major ones.
func (i *Item) major(amount int64) string { return money.Format(amount, i.decimals()) }

// A replay is the first answer given under an idempotency key.
type replay struct {
	Key    string `json:"key"` // With its channel.
	Params string `json:"params"`
	At     int64  `json:"at"`
	Item   string `json:"item,omitempty"` // The key of what it created.
	Status int    `json:"status"`
	Body   string `json:"body"`

	busyUntil time.Time // Until then, the first call has not been answered.
}

// An account is one channel in one protocol.
type account struct{ channel, protocol string }

// A ledger is an account's items. They are replaced and never changed, so they can be read without the lock.
type ledger struct {
	items  []*Item // Oldest first.
	places map[string]int
}

// books holds every item, and appends each change to a file before anyone is told of it.
// So, like a real channel, the simulator remembers its charges when Tollgate is killed.
type books struct {
	file      *os.File
	size      int64 // Of the whole lines in the file.
	unwritten []byte
	broken    error // Memory is ahead of the file, so nothing more may be answered.

	ledgers map[account]*ledger
	count   int
	replays map[string]*replay
	aging   []*replay // Oldest first.
}

func openBooks(path string) (*books, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	b := &books{file: file, ledgers: map[account]*ledger{}, replays: map[string]*replay{}}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // A last line with no end was cut off before it was acknowledged.
			return b, file.Truncate(b.size)
		}
		var entry struct {
			Item
			Replay *replay `json:"replay"`
		}
		if err = errors.Join(err, json.Unmarshal(line, &entry)); err != nil {
			return nil, errors.Join(fmt.Errorf("read the simulator's books %s at byte %d: %w", path, b.size, err), file.Close())
		}
		if entry.Replay != nil {
			b.holdReplay(entry.Replay)
		} else {
			b.hold(&entry.Item)
		}
		b.size += int64(len(line))
	}
}

// byID is the key that finds an Alipay or WeChat Pay item by the channel's own id.
func byID(id string) string { return "#" + id }

func (b *books) hold(item *Item) {
	at := account{item.Channel, item.Protocol}
	l := b.ledgers[at]
	if l == nil {
		l = &ledger{places: map[string]int{}}
		b.ledgers[at] = l
	}
	if place, known := l.places[item.key()]; known {
		l.items[place] = item
		return
	}
	l.places[item.key()] = len(l.items)
	if item.Protocol == alipay || item.Protocol == wechat {
		l.places[byID(item.ID)] = len(l.items)
	}
	l.items = append(l.items, item)
	b.count++
}

func (b *books) holdReplay(r *replay) {
	for len(b.aging) > 0 && b.aging[0].At <= r.At-replayLife.Milliseconds() {
		if old := b.aging[0]; b.replays[old.Key] == old {
			delete(b.replays, old.Key)
		}
		b.aging[0], b.aging = nil, b.aging[1:]
	}
	b.replays[r.Key], b.aging = r, append(b.aging, r)
}

func (b *books) put(item Item) {
	b.hold(&item)
	b.unwritten = append(append(b.unwritten, encode(&item)...), '\n')
}

func (b *books) putReplay(r *replay) {
	b.holdReplay(r)
	b.unwritten = append(append(b.unwritten, encode(object{"replay": r})...), '\n')
}

func (b *books) isFull() bool { return b.count+len(b.aging) >= maxItems }

// flush writes together all that has been put.
func (b *books) flush() error {
	if len(b.unwritten) > 0 {
		if _, err := b.file.WriteAt(b.unwritten, b.size); err != nil {
			b.broken = errors.Join(err, b.file.Truncate(b.size))
		}
		b.size += int64(len(b.unwritten))
		b.unwritten = b.unwritten[:0]
	}
	return b.broken
}

func (b *books) find(at account, key string) (Item, bool) {
	if l := b.ledgers[at]; l != nil {
		if place, known := l.places[key]; known {
			return *l.items[place], true
		}
	}
	return Item{}, false
}

// newest goes back through an account, from just before the item with the given key, or else from its end.
func (b *books) newest(at account, before string) iter.Seq2[int, *Item] {
	l := cmp.Or(b.ledgers[at], new(ledger))
	if place, known := l.places[before]; known {
		return slices.Backward(l.items[:place])
	}
	return slices.Backward(l.items)
}
