package drills

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/client"
)

const pageSize = 200

// An object is a payment, a refund, a hold or a transfer, as Tollgate shows it.
type object struct {
	ID          string        `json:"id"`
	Status      client.Status `json:"status"`
	Version     int64         `json:"version"`
	User        string        `json:"user"`
	Amount      int64         `json:"amount"`
	Description string        `json:"description"`      // A payment's.
	Refunded    int64         `json:"amount_refunded"`  // Likewise.
	PaymentID   string        `json:"payment_id"`       // A refund's.
	Surplus     bool          `json:"surplus"`          // Likewise.
	Name        string        `json:"name"`             // A hold's.
	Confirmed   int64         `json:"amount_confirmed"` // Likewise.
	ToUser      string        `json:"to_user"`          // A transfer's.
}

func isFinal(status client.Status) bool {
	return status != client.Processing && status != client.RequiresAction && status != client.Held
}

// nameIn returns the name of the operation that a payment's description starts with.
func nameIn(description string) string {
	name, _, _ := strings.Cut(description, " ")
	return name
}

// An event is what is kept of one.
type event struct {
	id, kind, objectID string
	content            uint64
}

// A Feed is the shop's reading of GET /v1/events. It is for one goroutine at a time.
type Feed struct {
	shop     *Shop
	receiver *Receiver
	cursor   string
	events   []event
	objects  map[string]*object // Each at its latest version.

	awaited          map[string]bool // The objects that have not ended, and the events that have not been delivered.
	operationsLooked int
}

// NewFeed returns one at its beginning.
func NewFeed(shop *Shop, receiver *Receiver) *Feed {
	return &Feed{shop: shop, receiver: receiver, objects: map[string]*object{}, awaited: map[string]bool{}}
}

// Follow reads for as long as the shop is open, so that the cursor too goes through the faults.
func (f *Feed) Follow(ctx context.Context, open func() bool) {
	for open() && Sleep(ctx, 2*time.Second) {
		_ = f.catchUp(ctx) // The last reading reports a failure that lasts.
	}
}

func (f *Feed) catchUp(ctx context.Context) error {
	for more := true; more; {
		page, err := insist(ctx, f.shop, func(ctx context.Context, c *client.Client) (*client.EventPage, error) {
			return c.ListEvents(ctx, client.Paging{Cursor: f.cursor, Limit: pageSize})
		})
		if err != nil {
			return fmt.Errorf("read the events: %w", err)
		}
		for _, e := range page.Data {
			o := new(object)
			if err := json.Unmarshal(e.Data, o); err != nil {
				return fmt.Errorf("read the event %s: %w", e.ID, err)
			}
			f.take(event{e.ID, e.Type, o.ID, contentOf(&e)}, o)
		}
		f.cursor, more = page.NextCursor, page.HasMore
	}
	return nil
}

func (f *Feed) take(e event, o *object) {
	if f.events = append(f.events, e); !f.receiver.has(e.id) {
		f.awaited[e.id] = true
	}
	if known := f.objects[o.ID]; o.Status != "" && (known == nil || o.Version > known.Version) { // A settlement has no status.
		if f.objects[o.ID] = o; !isFinal(o.Status) {
			f.awaited[o.ID] = true
		}
	}
}

// Unsettled catches up, and counts the objects that have not ended and the events that have not been delivered.
func (f *Feed) Unsettled(ctx context.Context) (int, error) {
	err := f.catchUp(ctx)
	for _, op := range f.shop.Operations()[f.operationsLooked:] { // A payment has no event while it is processing.
		if told := op.told(); told.ID != "" && !isFinal(told.Status) {
			f.awaited[told.ID] = true
		}
		f.operationsLooked++
	}
	maps.DeleteFunc(f.awaited, func(id string, _ bool) bool {
		o := f.objects[id]
		return o != nil && isFinal(o.Status) || f.receiver.has(id)
	})
	return len(f.awaited), err
}
