package payments

import (
	"cmp"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/payments/vault"
)

// Views are objects as the API and events show them. docs/openapi.yaml describes each field.

// A PaymentView shows a payment.
type PaymentView struct {
	ID             string            `json:"id"`
	Status         lifecycle.Status  `json:"status"`
	Reason         string            `json:"reason,omitempty"`
	Amount         int64             `json:"amount"`
	Currency       string            `json:"currency"`
	AmountRefunded int64             `json:"amount_refunded"`
	OrderNo        string            `json:"order_no"`
	User           string            `json:"user"`
	Purpose        lifecycle.Purpose `json:"purpose"`
	Method         string            `json:"method"`
	Channel        string            `json:"channel"`
	NextAction     *channels.Action  `json:"next_action"`
	Attempts       []AttemptView     `json:"attempts"`
	Description    string            `json:"description,omitempty"`
	Metadata       map[string]string `json:"metadata,omitempty"`
	Payer          *lifecycle.Payer  `json:"payer,omitempty"`
	Risk           *risk.Decision    `json:"risk,omitempty"` // Set only for operators.
	Version        int64             `json:"version"`
	CreatedAt      clock.Time        `json:"created_at"`
	UpdatedAt      clock.Time        `json:"updated_at"`
	ExpiresAt      clock.Time        `json:"expires_at"`
}

// An AttemptView shows an attempt.
type AttemptView struct {
	Channel   string           `json:"channel"`
	Chosen    string           `json:"chosen"`
	Reference string           `json:"reference"`
	Outcome   channels.Outcome `json:"outcome"`
	ChannelID string           `json:"channel_id,omitempty"`
	Reason    string           `json:"reason,omitempty"`
	Surplus   bool             `json:"surplus,omitzero"`
}

// ViewPayment shows a payment.
func ViewPayment(p *lifecycle.Payment) *PaymentView {
	view := &PaymentView{
		ID: p.ID, Status: p.Status, Reason: p.Reason, Amount: p.Amount, Currency: p.Currency, AmountRefunded: p.Refunded,
		OrderNo: p.OrderNo, User: p.User, Purpose: p.Purpose, Method: p.Method, Channel: p.Channel(), NextAction: p.NextAction,
		Description: p.Description, Metadata: p.Metadata, Payer: p.Payer,
		Version: p.Version, CreatedAt: p.CreatedAt, UpdatedAt: p.UpdatedAt, ExpiresAt: p.ExpiresAt,
	}
	for i, a := range p.Attempts {
		view.Attempts = append(view.Attempts, AttemptView{a.Channel, a.Chosen, id.Reference(p.ID, i+1), a.Outcome, a.ChannelID, a.Reason, a.Surplus})
	}
	return view
}

// ViewPaymentWithRisk shows a payment to an operator.
func ViewPaymentWithRisk(p *lifecycle.Payment) *PaymentView {
	view := ViewPayment(p)
	view.Risk = cmp.Or(p.Risk, &risk.Decision{Outcome: risk.Passed})
	return view
}

// A RefundView shows a refund.
type RefundView struct {
	ID        string           `json:"id"`
	Status    lifecycle.Status `json:"status"`
	Reason    string           `json:"reason,omitempty"`
	PaymentID string           `json:"payment_id"`
	Amount    int64            `json:"amount"`
	Currency  string           `json:"currency"`
	User      string           `json:"user"`
	Surplus   bool             `json:"surplus,omitzero"`
	Version   int64            `json:"version"`
	CreatedAt clock.Time       `json:"created_at"`
	UpdatedAt clock.Time       `json:"updated_at"`
}

// ViewRefund shows a refund.
func ViewRefund(r *lifecycle.Refund) *RefundView {
	return &RefundView{r.ID, r.Status, r.Reason, r.PaymentID, r.Amount, r.Currency, r.User, r.Surplus, r.Version, r.CreatedAt, r.UpdatedAt}
}

// A HoldView shows a hold.
type HoldView struct {
	ID              string            `json:"id"`
	Name            string            `json:"name"`
	Status          ledger.HoldStatus `json:"status"`
	Reason          string            `json:"reason,omitempty"`
	Amount          int64             `json:"amount"`
	Currency        string            `json:"currency,omitempty"`
	AmountConfirmed int64             `json:"amount_confirmed"`
	User            string            `json:"user"`
	Version         int64             `json:"version"`
	CreatedAt       clock.Time        `json:"created_at"`
	ExpiresAt       clock.Time        `json:"expires_at,omitzero"`
}

// ViewHold shows a hold.
func ViewHold(h *ledger.Hold) *HoldView {
	return &HoldView{h.ID, h.Name, h.Status, h.Reason, h.Amount, h.Currency, h.Confirmed, h.User, h.Version, h.CreatedAt, h.ExpiresAt}
}

// A TransferView shows a transfer.
type TransferView struct {
	ID        string                `json:"id"`
	Status    ledger.TransferStatus `json:"status"`
	Reason    string                `json:"reason,omitempty"`
	User      string                `json:"user"`
	ToUser    string                `json:"to_user"`
	Amount    int64                 `json:"amount"`
	Currency  string                `json:"currency"`
	Version   int64                 `json:"version"`
	CreatedAt clock.Time            `json:"created_at"`
}

// ViewTransfer shows a transfer.
func ViewTransfer(t *ledger.Transfer) *TransferView {
	return &TransferView{t.ID, t.Status, t.Reason, t.User, t.ToUser, t.Amount, t.Currency, t.Version, t.CreatedAt}
}

// A WalletView shows a wallet to an operator.
type WalletView struct {
	Merchant string             `json:"merchant"`
	User     string             `json:"user"`
	State    ledger.WalletState `json:"state"`
	Balances []ledger.Balance   `json:"balances"`
}

// ViewWallet shows a wallet.
func ViewWallet(w *ledger.Wallet) WalletView {
	return WalletView{w.Merchant, w.User, w.State, w.Balances}
}

// An ExchangeView shows a message with a channel.
type ExchangeView struct {
	ID        string     `json:"id"`
	At        clock.Time `json:"at"`
	PaymentID string     `json:"payment_id"`
	Channel   string     `json:"channel"`
	Reference string     `json:"reference"`
	Source    string     `json:"source"`
	Outcome   string     `json:"outcome"`
	Mismatch  string     `json:"mismatch"`
	Sent      int        `json:"sent_bytes"` // The messages themselves must be revealed.
	Received  int        `json:"received_bytes"`
}

// ViewExchange shows a message.
func ViewExchange(e *store.Exchange) ExchangeView {
	return ExchangeView{e.ID, e.At, e.PaymentID, e.Channel, e.Reference, e.Source, e.Outcome, e.Mismatch, vault.PlainSize(e.Sent), vault.PlainSize(e.Received)}
}
