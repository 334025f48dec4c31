package store

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
)

// last sorts after every id.
const last = "~"

// A Page is the part of a newest-first list that comes after an id, or its start if Before is empty.
type Page struct {
	Before string
	Limit  int
}

func (p Page) before() string { return cmp.Or(p.Before, last) }

// The ends of a query for a Page. An index that does not end in the id has its few rows sorted,
// with the id hidden so that the planner does not walk the primary key instead.
const (
	newest = " AND id < $2 ORDER BY id DESC LIMIT $3"
	sorted = " AND id || '' < $2 ORDER BY id || '' DESC LIMIT $3"
)

// Partitions returns all the partitions' rows, in order.
func (r *Reader) Partitions() ([]*Partition, error) {
	return list(r, partitionTable, "partition < $1 ORDER BY partition", Local)
}

// Partition returns one partition's row.
func (r *Reader) Partition(number int) (*Partition, error) {
	p, _, err := r.partitionNow(number)
	return p, err
}

// ours is the condition that a table's row is in a partition that this cell owns. It may hold others,
// which are arriving or have left. A cell's name needs no escaping.
func (r *Reader) ours(table string) string {
	return "(SELECT owner FROM partitions WHERE partition = " + table + ".partition) = '" + r.cell + "' AND "
}

// served is ours for background work, which must also be able to write.
func (r *Reader) served(table string) string {
	return "(SELECT owner FROM partitions WHERE partition = " + table + ".partition AND doubt = '' AND stage <> 'fenced') = '" + r.cell + "' AND "
}

// Note returns a note, or nil.
func (r *Reader) Note(name string) (*Note, error) { return one(r, noteTable, "name = $1", name) }

const noteNamed = "name > $1 AND name < $2"

// Notes returns the notes of this cell's partitions whose names have a prefix.
func (r *Reader) Notes(prefix string) ([]*Note, error) {
	return list(r, noteTable, r.ours("notes")+noteNamed, prefix, prefix+last)
}

// NotesOfCell yields the cell's own notes whose names have a prefix.
func (r *Reader) NotesOfCell(prefix string) iter.Seq2[*Note, error] {
	return scan(r, noteTable, noteNamed+" AND partition = $3", prefix, prefix+last, Local)
}

// KeyIsUsed reports whether something has been done under an idempotency key.
func (r *Reader) KeyIsUsed(digest string) (bool, error) {
	receipt, err := one(r, receiptTable, "digest = $1", digest)
	return receipt != nil, err
}

// Record returns a journal record, or nil.
func (r *Reader) Record(id string) (*Record, error) {
	return one(r, journalTable, r.ours("journal")+"id = $1", id)
}

// Exchange returns a message, or nil.
func (r *Reader) Exchange(id string) (*Exchange, error) {
	return one(r, exchangeTable, r.ours("exchanges")+"id = $1", id)
}

// JournalBetween yields the records from one time up to another, oldest first.
func (r *Reader) JournalBetween(from, to clock.Time) iter.Seq2[*Record, error] {
	return scan(r, journalTable, r.ours("journal")+"id >= $1 AND id < $2 ORDER BY id", id.Record.First(from), id.Record.First(to))
}

// RiskRefusals lists the movements that the risk checks have not allowed.
func (r *Reader) RiskRefusals(page Page) ([]*Record, error) {
	return list(r, journalTable, r.ours("journal")+"type = '"+RiskRefusal+"' AND id < $1 ORDER BY id DESC LIMIT $2", page.before(), page.Limit)
}

// Payment returns a payment, or nil.
func (r *Reader) Payment(id string) (*lifecycle.Payment, error) {
	return one(r, paymentTable, "id = $1", id)
}

// Payments lists a merchant's payments: of one user and of one order number, where those are not empty.
func (r *Reader) Payments(merchant, user, orderNo string, page Page) ([]*lifecycle.Payment, error) {
	args := []any{merchant, page.before(), page.Limit}
	// The conditions that are always true name an index; the schema says why.
	switch {
	case orderNo != "" && user != "":
		return list(r, paymentTable, "merchant = $1 AND order_no = $4 AND user_id = $5"+sorted, append(args, orderNo, user)...)
	case orderNo != "":
		return list(r, paymentTable, r.ours("payments")+"merchant = $1 AND order_no = $4"+sorted, append(args, orderNo)...)
	case user != "":
		return list(r, paymentTable, "amount > 0 AND merchant = $1 AND user_id = $4"+newest, append(args, user)...)
	default:
		return list(r, paymentTable, r.ours("payments")+"partition >= 0 AND merchant = $1"+newest, args...)
	}
}

// LatestPayments lists every merchant's payments, or only those whose outcome is unknown.
func (r *Reader) LatestPayments(processing bool, page Page) ([]*lifecycle.Payment, error) {
	if processing {
		return list(r, paymentTable, r.ours("payments")+"due_at > 0 AND status = $1"+sorted, string(lifecycle.Processing), page.before(), page.Limit)
	}
	return list(r, paymentTable, r.ours("payments")+"id < $1 ORDER BY id DESC LIMIT $2", page.before(), page.Limit)
}

// RecordsOf lists the journal's records of a payment or a refund.
func (r *Reader) RecordsOf(objectID string, page Page) ([]*Record, error) {
	return list(r, journalTable, "object_id >= 'pay_' AND object_id < 'reg' AND object_id = $1"+sorted, objectID, page.before(), page.Limit)
}

// DeliveriesOf lists an event's webhooks.
func (r *Reader) DeliveriesOf(eventID string, page Page) ([]*Delivery, error) {
	return list(r, deliveryTable, "event_id = $1"+sorted, eventID, page.before(), page.Limit)
}

// Refund returns a refund, or nil.
func (r *Reader) Refund(id string) (*lifecycle.Refund, error) {
	return one(r, refundTable, "id = $1", id)
}

// Refunds lists a payment's refunds.
func (r *Reader) Refunds(paymentID string, page Page) ([]*lifecycle.Refund, error) {
	return list(r, refundTable, "payment_id = $1"+sorted, paymentID, page.before(), page.Limit)
}

// Transfer returns a transfer, or nil.
func (r *Reader) Transfer(id string) (*ledger.Transfer, error) {
	return one(r, transferTable, "id = $1", id)
}

// Hold returns a hold, or nil.
func (r *Reader) Hold(merchant, user, name string) (*ledger.Hold, error) {
	return one(r, holdTable, "merchant = $1 AND user_id = $2 AND name = $3", merchant, user, name)
}

// Wallet returns a wallet, or nil if it has never been used.
func (r *Reader) Wallet(merchant, user string) (*ledger.Wallet, error) {
	return one(r, walletTable, "merchant = $1 AND user_id = $2", merchant, user)
}

// Usage returns how much of a day's cap this cell has used.
func (r *Reader) Usage(channel, currency, day string) (int64, error) {
	usage, err := one(r, usageTable, "channel = $1 AND currency = $2 AND day = $3", channel, currency, day)
	return cmp.Or(usage, new(Usage)).Amount, err
}

// Statement returns a wallet's entries, newest first, from the one at a position in the journal.
func (r *Reader) Statement(w *ledger.Wallet, from int64, limit int) ([]*Record, error) {
	// Given a join, or the partition in the outer condition, PostgreSQL may read the partition's whole journal.
	return list(r, journalTable, `merchant = $2 AND user_id = $3 AND id IN (
		WITH RECURSIVE chain(seq, n) AS (
			SELECT CAST($4 AS BIGINT), 1
			UNION ALL
			SELECT (SELECT previous FROM journal WHERE partition = $1 AND seq = chain.seq), n + 1 FROM chain WHERE seq > 0 AND n < $5
		) SELECT (SELECT id FROM journal WHERE partition = $1 AND seq = chain.seq) FROM chain
	) ORDER BY seq DESC`, w.Partition, w.Merchant, w.User, from, limit)
}

// Slices returns every slice of an account.
func (r *Reader) Slices(account ledger.Account) ([]*ledger.Slice, error) {
	return list(r, sliceTable, r.ours("accounts")+"slice > $1 AND slice < $2", string(account)+"/", string(account)+"/"+last)
}

const isEvent = "type NOT LIKE '" + ActionPrefix + "%'"

// Events returns a merchant's events in a stretch of one partition's journal: after one position, up to another.
// If user is not empty, it returns only that user's.
func (r *Reader) Events(merchant, user string, partition int, after, upTo int64, limit int) ([]*Record, error) {
	return list(r, journalTable, "partition = $1 AND seq > $2 AND seq <= $3 AND merchant = $4 AND $5 IN (user_id, '') AND "+
		isEvent+" ORDER BY seq LIMIT $6", partition, after, upTo, merchant, user, limit)
}

// Event returns one of a merchant's events, as a list that may be empty.
func (r *Reader) Event(merchant, id string) ([]*Record, error) {
	return list(r, journalTable, r.ours("journal")+"id = $1 AND merchant = $2 AND "+isEvent, id, merchant)
}

// EventsBetween returns a merchant's events, oldest first, with ids after one text and before another.
func (r *Reader) EventsBetween(merchant, after, before string, limit int) ([]*Record, error) {
	return list(r, journalTable, r.ours("journal")+"id > $1 AND id < $2 AND merchant = $3 AND "+isEvent+" ORDER BY id LIMIT $4", after, before, merchant, limit)
}

// EventsOf returns the events that these deliveries carry, each once, in any order.
func (r *Reader) EventsOf(deliveries []*Delivery) (records []*Record, err error) {
	var ids []string
	for _, delivery := range deliveries {
		ids = append(ids, delivery.EventID)
	}
	slices.Sort(ids)
	for ids = slices.Compact(ids); len(ids) > 0; {
		size := 1 // A few sizes of statement serve every count.
		for size*4 <= min(len(ids), 64) {
			size *= 4
		}
		args, marks := make([]any, size), make([]string, size)
		for i := range size {
			args[i], marks[i] = ids[i], "$"+strconv.Itoa(i+1)
		}
		some, err := list(r, journalTable, "id IN ("+strings.Join(marks, ", ")+")", args...)
		if err != nil {
			return nil, err
		}
		records, ids = append(records, some...), ids[size:]
	}
	return records, nil
}

// Actions lists what operators have done.
func (r *Reader) Actions(page Page) ([]*Record, error) {
	return list(r, journalTable, r.ours("journal")+"operator <> '' AND id < $1 ORDER BY id DESC LIMIT $2", page.before(), page.Limit)
}

// Exchanges lists the messages about a payment and its refunds.
func (r *Reader) Exchanges(paymentID string, page Page) ([]*Exchange, error) {
	return list(r, exchangeTable, "payment_id = $1"+sorted, paymentID, page.before(), page.Limit)
}

// Unmatched lists the messages that fit none of our records.
func (r *Reader) Unmatched(page Page) ([]*Exchange, error) {
	return list(r, exchangeTable, r.ours("exchanges")+"mismatch <> '' AND id < $1 ORDER BY id DESC LIMIT $2", page.before(), page.Limit)
}

// DeadLetters lists a merchant's webhooks whose retries have run out.
func (r *Reader) DeadLetters(merchant string, page Page) ([]*Delivery, error) {
	return list(r, deliveryTable, r.ours("deliveries")+"state = 'dead' AND merchant = $1"+newest, merchant, page.before(), page.Limit)
}

const dueFirst = "due_at > 0 AND due_at <= $1 ORDER BY due_at LIMIT $2"

// DuePayments returns payments whose channel is to be asked about them.
func (r *Reader) DuePayments(now clock.Time, limit int) ([]*lifecycle.Payment, error) {
	return list(r, paymentTable, r.served("payments")+dueFirst, int64(now), limit)
}

// DueRefunds is DuePayments for refunds.
func (r *Reader) DueRefunds(now clock.Time, limit int) ([]*lifecycle.Refund, error) {
	return list(r, refundTable, r.served("refunds")+dueFirst, int64(now), limit)
}

// DueTransfers returns transfers whose receiver's cell is to be asked.
func (r *Reader) DueTransfers(now clock.Time, limit int) ([]*ledger.Transfer, error) {
	return list(r, transferTable, r.served("transfers")+dueFirst, int64(now), limit)
}

// TransfersInTransit returns some transfers that have not ended, in any partition that has rows here.
func (r *Reader) TransfersInTransit(limit int) ([]*ledger.Transfer, error) {
	return list(r, transferTable, "due_at > 0 LIMIT $1", limit)
}

// DueDeliveries returns an endpoint's webhooks that are to be sent.
func (r *Reader) DueDeliveries(merchant, endpoint string, now clock.Time, limit int) ([]*Delivery, error) {
	return list(r, deliveryTable, r.served("deliveries")+"merchant = $3 AND endpoint = $4 AND "+dueFirst, int64(now), limit, merchant, endpoint)
}

// OverdueHolds returns holds that have expired and are still held.
func (r *Reader) OverdueHolds(now clock.Time, limit int) ([]*ledger.Hold, error) {
	return list(r, holdTable, r.served("holds")+"status = 'held' AND expires_at <= $1 ORDER BY expires_at LIMIT $2", int64(now), limit)
}
