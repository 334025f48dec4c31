package client

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Amounts are in minor units. docs/openapi.yaml describes each field.

// A Status is where a payment, a refund, a transfer or a hold stands.
type Status string

// The statuses. The last three are a hold's.
const (
	Processing     Status = "processing" // The outcome is not known yet.
	RequiresAction Status = "requires_action"
	Succeeded      Status = "succeeded"
	Failed         Status = "failed"
	Closed         Status = "closed"
	Held           Status = "held"
	Confirmed      Status = "confirmed"
	Cancelled      Status = "cancelled"
)

// A PaymentRequest asks for a payment or a top-up.
type PaymentRequest struct {
	OrderNo      string            `json:"order_no,omitempty"` // A top-up may leave it out.
	Amount       int64             `json:"amount"`
	Currency     string            `json:"currency"`
	Method       string            `json:"method"`
	Description  string            `json:"description,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	ExpiresIn    int64             `json:"expires_in,omitzero"` // Seconds.
	ReturnURL    string            `json:"return_url,omitempty"`
	PaymentToken string            `json:"payment_token,omitempty"`
	Payer        Payer             `json:"payer,omitzero"`
}

// A Payer is stored encrypted, and comes back masked.
type Payer struct {
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
	Phone string `json:"phone,omitempty"`
	IP    string `json:"ip,omitempty"`
}

// A Payment is one try at paying an order, or a top-up.
type Payment struct {
	ID             string            `json:"id"`
	Status         Status            `json:"status"`
	Reason         string            `json:"reason"`
	Amount         int64             `json:"amount"`
	Currency       string            `json:"currency"`
	AmountRefunded int64             `json:"amount_refunded"`
	OrderNo        string            `json:"order_no"`
	User           string            `json:"user"`
	Purpose        string            `json:"purpose"`
	Method         string            `json:"method"`
	Channel        string            `json:"channel"`
	NextAction     *Action           `json:"next_action"`
	Attempts       []Attempt         `json:"attempts"`
	Description    string            `json:"description"`
	Metadata       map[string]string `json:"metadata"`
	Payer          Payer             `json:"payer,omitzero"`
	Version        int64             `json:"version"`
	CreatedAt      time.Time         `json:"created_at"`
	UpdatedAt      time.Time         `json:"updated_at"`
	ExpiresAt      time.Time         `json:"expires_at"`
}

// An Action is what the payer must do next.
type Action struct {
	Type string `json:"type"`
	URL  string `json:"url"`
}

// An Attempt is a payment at one channel.
type Attempt struct {
	Channel   string `json:"channel"`
	Chosen    string `json:"chosen"`
	Reference string `json:"reference"`
	Outcome   string `json:"outcome"`
	ChannelID string `json:"channel_id"`
	Reason    string `json:"reason"`
	Surplus   bool   `json:"surplus"`
}

// A Refund returns some of a payment.
type Refund struct {
	ID        string    `json:"id"`
	Status    Status    `json:"status"`
	Reason    string    `json:"reason"`
	PaymentID string    `json:"payment_id"`
	Amount    int64     `json:"amount"`
	Currency  string    `json:"currency"`
	User      string    `json:"user"`
	Surplus   bool      `json:"surplus"`
	Version   int64     `json:"version"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// A TransferRequest moves wallet money to another user.
type TransferRequest struct {
	ToUser   string `json:"to_user"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

// A Transfer is wallet money that has moved, or is on its way between cells.
type Transfer struct {
	ID        string    `json:"id"`
	Status    Status    `json:"status"`
	Reason    string    `json:"reason"`
	User      string    `json:"user"`
	ToUser    string    `json:"to_user"`
	Amount    int64     `json:"amount"`
	Currency  string    `json:"currency"`
	Version   int64     `json:"version"`
	CreatedAt time.Time `json:"created_at"`
}

// A HoldRequest sets wallet money aside.
type HoldRequest struct {
	Amount    int64  `json:"amount"`
	Currency  string `json:"currency"`
	ExpiresIn int64  `json:"expires_in,omitzero"` // Seconds.
}

// A Hold is wallet money set aside, until it is confirmed or cancelled.
type Hold struct {
	ID              string    `json:"id"`
	Name            string    `json:"name"`
	Status          Status    `json:"status"`
	Reason          string    `json:"reason"`
	Amount          int64     `json:"amount"`
	Currency        string    `json:"currency"`
	AmountConfirmed int64     `json:"amount_confirmed"`
	User            string    `json:"user"`
	Version         int64     `json:"version"`
	CreatedAt       time.Time `json:"created_at"`
	ExpiresAt       time.Time `json:"expires_at"`
}

// A Balance is a wallet's or a merchant's money in one currency.
type Balance struct {
	Currency  string `json:"currency"`
	Available int64  `json:"available"`
	Held      int64  `json:"held"`
	// A merchant's Available is the sum of these two.
	Pending int64 `json:"pending,omitzero"`
	Payable int64 `json:"payable,omitzero"`
}

// A Settlement is a merchant's day in one currency. Its Net has moved from pending to payable.
type Settlement struct {
	ID          string    `json:"id"`
	Merchant    string    `json:"merchant"`
	Currency    string    `json:"currency"`
	Day         string    `json:"day"`
	Gross       int64     `json:"gross"`
	Refunds     int64     `json:"refunds"`
	Fees        int64     `json:"fees"`
	Adjustments int64     `json:"adjustments"`
	Net         int64     `json:"net"`
	Entries     int64     `json:"entries"`
	CreatedAt   time.Time `json:"created_at"`
}

// An Adjustment brings a merchant's balance into line with a channel. The merchant gains Amount less Fee.
type Adjustment struct {
	CaseID    string `json:"case_id"`
	PaymentID string `json:"payment_id"`
	Channel   string `json:"channel"`
	Amount    int64  `json:"amount"`
	Fee       int64  `json:"fee"`
	Currency  string `json:"currency"`
}

// An Entry is one line of a wallet's statement.
type Entry struct {
	ID         string    `json:"id"`
	Type       string    `json:"type"`
	ObjectID   string    `json:"object_id"`
	Currency   string    `json:"currency"`
	Amount     int64     `json:"amount"`
	AmountHeld int64     `json:"amount_held"`
	Available  int64     `json:"available"`
	Held       int64     `json:"held"`
	CreatedAt  time.Time `json:"created_at"`
}

// An Event is an item of the feed, or the body of a webhook.
type Event struct {
	ID        string         `json:"id"`
	Type      string         `json:"type"`
	Timestamp time.Time      `json:"timestamp"`
	User      string         `json:"user"`
	Data      jsontext.Value `json:"data"` // The JSON of the Payment, Refund, Hold, Transfer, Adjustment or Settlement that Type names.
}

// Paging picks a page. The zero value is the first, of the usual size.
type Paging struct {
	Cursor string // The NextCursor of the page before.
	Limit  int
}

// A Page is part of a list, newest first.
type Page[T any] struct {
	Data       []T    `json:"data"`
	NextCursor string `json:"next_cursor"` // Empty on the last page.
}

// An EventPage is the next events after a cursor.
type EventPage struct {
	Data       []Event `json:"data"`
	NextCursor string  `json:"next_cursor"` // Never empty: ask again with it, now or later.
	HasMore    bool    `json:"has_more"`
}
