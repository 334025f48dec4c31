package store

import (
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
)

// Each table lists its key, then its other columns that never change, then those that do.

var partitionTable = newTable("partitions", "partition", "", "owner epoch doubt stage move restored_at seq head", func(p *Partition) []any {
	return []any{&p.Number, &p.Owner, &p.Epoch, (*string)(&p.Doubt), (*string)(&p.Stage), &p.Move, (*int64)(&p.RestoredAt), &p.Seq, &p.Head}
})

// headTable is the part of a partition's row that each journal record changes.
var headTable = newTable("partitions", "partition", "", "seq head", func(p *Partition) []any { return []any{&p.Number, &p.Seq, &p.Head} })

// partitioned is every table whose rows move with their partition. A test holds it against the schema.
var partitioned = []*shape{
	&journalTable.shape, &receiptTable.shape, &sliceTable.shape, &walletTable.shape, &paymentTable.shape, &refundTable.shape, &holdTable.shape,
	&transferTable.shape, &arrivalTable.shape, &exchangeTable.shape, &deliveryTable.shape, &noteTable.shape,
	&movementTable.shape, &caseTable.shape, &settlementTable.shape,
}

var changeTable = newTable("changes", "id", "move images", "", func(l *logged) []any { return []any{&l.id, &l.move, &l.images} })

var noteTable = newTable("notes", "name", "partition", "body", func(n *Note) []any { return []any{&n.Name, &n.Partition, &n.Body} })

var journalTable = newTable("journal", "id",
	"partition seq at type merchant user_id object_id object operator key_id request_id origin was risk currency legs available held previous hash", "",
	func(r *Record) []any {
		return []any{
			&r.ID, &r.Partition, &r.Seq, (*int64)(&r.At), &r.Type, &r.Merchant, &r.User, &r.ObjectID, &r.Object,
			&r.Operator, &r.KeyID, &r.RequestID, &r.Origin, &r.Was, &r.Risk,
			&r.Entry.Currency, &r.Entry.Legs, &r.Available, &r.Held, &r.Previous, &r.Hash,
		}
	})

var receiptTable = newTable("idempotency_keys", "digest", "partition fingerprint object_id refusal", "", func(r *Receipt) []any {
	return []any{&r.Digest, &r.Partition, &r.Fingerprint, &r.ObjectID, &r.Refusal}
})

var sliceTable = newTable("accounts", "slice", "partition account currency", "balance", func(s *ledger.Slice) []any {
	return []any{&s.Key, &s.Partition, (*string)(&s.Account), &s.Currency, &s.Balance}
})

var usageTable = newTable("cap_usage", "channel currency day", "", "amount", func(u *Usage) []any {
	return []any{&u.Channel, &u.Currency, &u.Day, &u.Amount}
})

var walletTable = newTable("wallets", "merchant user_id", "partition", "state balances last_entry history", func(w *ledger.Wallet) []any {
	return []any{&w.Merchant, &w.User, &w.Partition, (*string)(&w.State), &w.Balances, &w.LastEntry, &w.History}
})

var paymentTable = newTable("payments", "id",
	"partition merchant user_id order_no purpose amount currency method description metadata return_url created_at expires_at payer sealed_payer origin risk",
	"status reason attempts next_action payment_token closing refunded refunding version updated_at due_at polls",
	func(p *lifecycle.Payment) []any {
		return []any{
			&p.ID, &p.Partition, &p.Merchant, &p.User, &p.OrderNo, (*string)(&p.Purpose), &p.Amount, &p.Currency, &p.Method,
			&p.Description, &p.Metadata, &p.ReturnURL, (*int64)(&p.CreatedAt), (*int64)(&p.ExpiresAt),
			&p.Payer, &p.SealedPayer, &p.Origin, &p.Risk,
			(*string)(&p.Status), &p.Reason, &p.Attempts, &p.NextAction, &p.PaymentToken, &p.Closing, &p.Refunded, &p.Refunding,
			&p.Version, (*int64)(&p.UpdatedAt), (*int64)(&p.DueAt), &p.Polls,
		}
	})

// orderTable is a view of payments, which is only read.
var orderTable = newTable("payments", "merchant order_no user_id", "id", "", func(o *order) []any {
	return []any{&o.merchant, &o.orderNo, &o.user, &o.paymentID}
}).only("status NOT IN ('failed', 'closed')")

var refundTable = newTable("refunds", "id",
	"partition payment_id merchant user_id amount currency attempt surplus created_at",
	"status reason channel_id paid_at unsent version updated_at due_at polls",
	func(r *lifecycle.Refund) []any {
		return []any{
			&r.ID, &r.Partition, &r.PaymentID, &r.Merchant, &r.User, &r.Amount, &r.Currency, &r.Attempt, &r.Surplus, (*int64)(&r.CreatedAt),
			(*string)(&r.Status), &r.Reason, &r.ChannelID, (*int64)(&r.PaidAt), &r.Unsent, &r.Version, (*int64)(&r.UpdatedAt), (*int64)(&r.DueAt), &r.Polls,
		}
	})

var holdTable = newTable("holds", "merchant user_id name", "partition id created_at",
	"amount currency expires_at status confirmed reason version",
	func(h *ledger.Hold) []any {
		return []any{
			&h.Merchant, &h.User, &h.Name, &h.Partition, &h.ID, (*int64)(&h.CreatedAt),
			&h.Amount, &h.Currency, (*int64)(&h.ExpiresAt), (*string)(&h.Status), &h.Confirmed, &h.Reason, &h.Version,
		}
	})

var transferTable = newTable("transfers", "id",
	"partition merchant user_id to_user amount currency created_at key_digest fingerprint shortfall", "status reason version due_at",
	func(t *ledger.Transfer) []any {
		return []any{
			&t.ID, &t.Partition, &t.Merchant, &t.User, &t.ToUser, &t.Amount, &t.Currency, (*int64)(&t.CreatedAt), &t.KeyDigest, &t.Fingerprint, &t.Shortfall,
			(*string)(&t.Status), &t.Reason, &t.Version, (*int64)(&t.DueAt),
		}
	})

var arrivalTable = newTable("arrivals", "id", "partition refusal transfer", "", func(a *ledger.Arrival) []any {
	return []any{&a.TransferID, &a.Partition, &a.Refusal, &a.Transfer}
})

var exchangeTable = newTable("exchanges", "id", "partition at payment_id reference channel source outcome mismatch sent received", "",
	func(e *Exchange) []any {
		return []any{
			&e.ID, &e.Partition, (*int64)(&e.At), &e.PaymentID, &e.Reference, &e.Channel,
			&e.Source, &e.Outcome, &e.Mismatch, &e.Sent, &e.Received,
		}
	})

var deliveryTable = newTable("deliveries", "id", "partition event_id merchant endpoint", "state attempts result due_at",
	func(d *Delivery) []any {
		return []any{&d.ID, &d.Partition, &d.EventID, &d.Merchant, &d.Endpoint, (*string)(&d.State), &d.Attempts, &d.Result, (*int64)(&d.DueAt)}
	})
