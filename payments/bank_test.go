package payments_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/payments"
)

// A move is one thing that the bank can do about a call.
type move string

const (
	behaves       move = "behaves"
	declines      move = "declines"
	asksPayer     move = "asks the payer"
	takesItsTime  move = "takes its time"
	refuses       move = "refuses"
	isUnreachable move = "is unreachable"
	losesRequest  move = "loses the request"
	losesAnswer   move = "loses the answer"
	callsBackSoon move = "calls back before answering"
	leavesNoMark  move = "closes nothing that it has not seen"
)

// An item is a charge or a refund in the bank's own books.
type item struct {
	channel, reference string
	label              string // The same in every run, unlike the reference.
	amount             int64
	currency           string
	charge             *item              // Of a refund.
	refunds            []*item            // Of a charge.
	states             []channels.Outcome // All that it has been in. With none, the bank has done nothing.
	action             *channels.Action
	calls              int
	payerIP            string
}

func (it *item) state() channels.Outcome {
	if len(it.states) == 0 {
		return channels.NotFound
	}
	return it.states[len(it.states)-1]
}

func (it *item) become(state channels.Outcome) { it.states = append(it.states, state) }

func (it *item) observation(outcome channels.Outcome) channels.Observation {
	return channels.Observation{Outcome: outcome, Reference: it.reference, Amount: it.amount, Currency: it.currency, Action: it.action}
}

// A saying is something true that the bank has told the core, in answer to a "send", "query" or "close", or by "callback".
type saying struct {
	*item
	how     string
	outcome channels.Outcome
}

// A bank stands behind both channels. It guards against nothing but a repeated reference, so the core's mistakes show in its books.
type bank struct {
	cell *cell

	mu     sync.Mutex
	pick   func(*item, []move) move // If nil, it behaves.
	during func()                   // Runs once, between the next call's effect and its answer.
	items  map[string]*item
	said   []saying
}

// always makes the bank take a move whenever it can.
func (b *bank) always(m move) {
	b.pick = func(_ *item, moves []move) move { return moves[max(0, slices.Index(moves, m))] }
}

// callBack tells the core that an item is, or was, in a state.
func (b *bank) callBack(it *item, outcome channels.Outcome) {
	b.mu.Lock()
	b.said = append(b.said, saying{it, "callback", outcome})
	b.mu.Unlock()
	b.post(it.channel, it.observation(outcome))
}

func (b *bank) post(channel string, seen channels.Observation) {
	body, _ := json.Marshal(seen)
	if _, err := b.cell.Callback(new(payments.Caller), channel, nil, body); err != nil {
		b.cell.t.Error("callback:", err)
	}
}

func (b *bank) answer(how string, asked item, chargeReference string) channels.Observation {
	b.mu.Lock()
	it := b.items[asked.reference]
	if it == nil {
		it = &asked
		if b.items[it.reference], it.charge = it, b.items[chargeReference]; it.charge != nil {
			it.charge.refunds = append(it.charge.refunds, it)
			it.label = it.charge.label + " refund " + strconv.Itoa(len(it.charge.refunds))
		}
	}
	moves, isNew := []move{behaves, losesRequest, losesAnswer, isUnreachable}, it.state() == channels.NotFound
	if how == "send" && isNew {
		moves = append(moves, declines, asksPayer, takesItsTime, refuses, callsBackSoon)
	} else if how == "close" {
		moves = append(moves, leavesNoMark)
	}
	m := behaves
	if it.calls++; b.pick != nil {
		m = b.pick(it, moves)
	}
	failure := map[move]channels.Outcome{losesRequest: channels.Unknown, isUnreachable: channels.NotSent, refuses: channels.Refused}[m]
	switch {
	case failure != "":
	case m == losesAnswer:
		failure = channels.Unknown
		fallthrough
	default:
		it.act(how, m)
	}
	state, during := it.state(), b.during
	b.during = nil
	b.mu.Unlock()

	if during != nil {
		during()
	}
	if m == callsBackSoon {
		b.callBack(it, state)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.said = append(b.said, saying{it, how, cmp.Or(failure, state)})
	return it.observation(cmp.Or(failure, state))
}

func (it *item) act(how string, m move) {
	switch isNew := it.state() == channels.NotFound; {
	case m == declines:
		it.become(channels.Declined)
	case m == asksPayer:
		it.action = &channels.Action{Type: "redirect", URL: "https://bank.example/pay"}
		it.become(channels.Pending)
	case m == takesItsTime:
		it.become(channels.Pending)
	case how == "send" && isNew:
		it.become(channels.Succeeded)
	case how == "close" && (it.state() == channels.Pending || isNew && m != leavesNoMark):
		it.become(channels.Closed)
	}
}

// A branch is the bank as one channel's adapter.
type branch struct {
	*bank
	name string
}

func (b *branch) ofCharge(how string, c *channels.Charge) channels.Observation {
	return b.answer(how, item{channel: b.name, reference: c.Reference, label: c.Description + " at " + b.name, amount: c.Amount, currency: c.Currency, payerIP: c.PayerIP}, "")
}

func (b *branch) ofRefund(how string, r *channels.Refund) channels.Observation {
	return b.answer(how, item{channel: b.name, reference: r.Reference, amount: r.Amount, currency: r.Currency}, r.ChargeReference)
}

func (b *branch) Pay(_ context.Context, c *channels.Charge) channels.Observation {
	return b.ofCharge("send", c)
}

func (b *branch) Query(_ context.Context, c *channels.Charge) channels.Observation {
	return b.ofCharge("query", c)
}

func (b *branch) Close(_ context.Context, c *channels.Charge) channels.Observation {
	return b.ofCharge("close", c)
}

func (b *branch) Refund(_ context.Context, r *channels.Refund) channels.Observation {
	return b.ofRefund("send", r)
}

func (b *branch) QueryRefund(_ context.Context, r *channels.Refund) channels.Observation {
	return b.ofRefund("query", r)
}

func (b *branch) Callback(_ http.Header, body []byte, _ clock.Time) (seen channels.Observation, _ channels.Receipt, err error) {
	err = json.Unmarshal(body, &seen)
	return seen, channels.Receipt{}, err
}

func (b *branch) Statement(context.Context, time.Time, io.Writer) error {
	return channels.ErrNoStatementYet
}
