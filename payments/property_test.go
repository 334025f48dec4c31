package payments_test

import (
	"cmp"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/payments"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
)

var seeds = flag.Uint64("seeds", 4, "how many seeds TestAgainstTheModel tries")

// TestAgainstTheModel takes random steps, with a bank that does something random about each call,
// and holds the core against the model after every one. A seed always gives the same steps.
func TestAgainstTheModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onEachDatabase(t, func(t *testing.T, c *cell) {
				w := newWalk(c, seed)
				defer func() {
					if t.Failed() {
						t.Log("the last steps:\n" + strings.Join(w.log[max(0, len(w.log)-40):], "\n"))
					}
				}()
				steps := []func(){
					w.pay, w.pay, w.pay, w.pay, w.refund, w.refund, w.refund, w.transfer, w.repeat, w.repeat, w.stepHold, w.stepHold, w.stepHold,
					w.close, w.wait, w.wait, w.bankActs, w.bankActs, w.bankActs, w.staleCallback, w.staleCallback, w.wrongCallback,
				}
				for w.step = range 500 {
					oneOf(w, steps...)()
					w.compare()
				}
				w.settle()
				w.auditBank()
			})
		})
	}
}

var (
	users      = []string{"ann", "bob", "cat"}
	currencies = []string{"USD", "USD", "EUR"}
)

// A walk is one seed's steps.
type walk struct {
	*cell
	model   *model
	random  *rand.Rand
	step    int
	log     []string
	calls   []func() // Those with idempotency keys, to be repeated.
	keys    map[[2]string]keyUse
	heard   map[*item]bool
	touched map[*modelPayment]bool
}

type keyUse struct{ content, code, id string }

func newWalk(c *cell, seed uint64) *walk {
	c.bank.pick = func(it *item, moves []move) move { // Polls run at once, so each item has its own dice.
		dice := rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE(fmt.Append(nil, it.label, it.calls)))))
		if dice.IntN(5) == 0 {
			return behaves
		}
		return moves[dice.IntN(len(moves))]
	}
	return &walk{
		cell: c, random: rand.New(rand.NewPCG(seed, 0)), keys: map[[2]string]keyUse{}, heard: map[*item]bool{}, touched: map[*modelPayment]bool{},
		model: &model{now: c.now(), free: map[purse]int64{}, held: map[purse]int64{}, orders: map[[2]string]*modelPayment{}, holds: map[[2]string]*modelHold{}},
	}
}

func oneOf[T any](w *walk, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[w.random.IntN(len(choices))]
	}
	return choice
}

func (w *walk) note(words ...any) {
	w.log = append(w.log, strings.TrimSpace(fmt.Sprintln(append([]any{w.step}, words...)...)))
}

func (w *walk) purse() purse  { return purse{oneOf(w, users...), oneOf(w, currencies...)} }
func (w *walk) amount() int64 { return oneOf[int64](w, 1, 10, 40, 50, 60, 100) }

// payment returns a recent one, so that much happens to each, or nil.
func (w *walk) payment() *modelPayment {
	return oneOf(w, w.model.payments[max(0, len(w.model.payments)-oneOf(w, 3, 8, 30)):]...)
}

// create makes a call under a key, which is now and then that of another, and keeps it to be repeated.
func (w *walk) create(user, content string, call func(*payments.Caller) (string, bool, error), decide func(id string) string) {
	caller := &payments.Caller{Merchant: "shop", User: user, IdempotencyKey: fmt.Sprint(w.step - oneOf(w, 0, 0, 0, 0, 1, 2))}
	send := func() {
		made, replayed, err := call(caller)
		w.note(user, "key", caller.IdempotencyKey, content, "->", made, code(err))
		key := [2]string{user, caller.IdempotencyKey}
		want, used := w.keys[key]
		if !used {
			want = keyUse{content, decide(made), made}
			if want.code == "ok" || want.code == "insufficient_funds" || want.code == "refund_exceeds_payment" {
				w.keys[key] = want
			}
		} else if want.content != content {
			want, used = keyUse{content, "idempotency_key_reused", ""}, false
		}
		equal(w.t, "answer", keyUse{content, code(err), made}, want)
		equal(w.t, "replayed", replayed, used)
	}
	w.calls = append(w.calls, send)
	send()
}

func (w *walk) repeat() {
	if call := oneOf(w, w.calls[max(0, len(w.calls)-20):]...); call != nil {
		call()
	}
}

func (w *walk) pay() {
	from, purpose, method := w.purse(), oneOf(w, lifecycle.ForOrder, lifecycle.ForTopup), "card"
	if purpose == lifecycle.ForOrder {
		method = oneOf(w, "card", "card", "balance")
	}
	r := payments.PayRequest{
		OrderNo: fmt.Sprint(w.step/20, "-", w.random.IntN(4)), Amount: w.amount(), Currency: from.currency, Method: method, Description: fmt.Sprint("step ", w.step),
	}
	w.create(from.user, fmt.Sprint(purpose, r), func(caller *payments.Caller) (string, bool, error) {
		p, replayed, err := w.Pay(caller, purpose, r)
		if err != nil {
			return "", replayed, err
		}
		return p.ID, replayed, nil
	}, func(id string) string {
		return w.model.pay(&modelPayment{purse: from, id: id, amount: r.Amount, topUp: purpose == lifecycle.ForTopup}, r.OrderNo, method == "balance")
	})
}

func (w *walk) refund() {
	p := w.payment()
	if p == nil {
		return
	}
	amount := oneOf(w, 1, (p.amount+2)/3, p.amount/2+1, p.amount)
	w.create(p.user, fmt.Sprint("refund ", amount, " of ", p.id), func(caller *payments.Caller) (string, bool, error) {
		r, replayed, err := w.Refund(caller, p.id, payments.RefundRequest{Amount: amount})
		if w.touched[p] = true; err != nil {
			return "", replayed, err
		}
		return r.ID, replayed, nil
	}, func(id string) string { return w.model.refund(p, &modelRefund{id: id, amount: amount}) })
}

func (w *walk) transfer() {
	from := w.purse()
	r := payments.TransferRequest{ToUser: users[(slices.Index(users, from.user)+oneOf(w, 1, 2))%3], Amount: w.amount(), Currency: from.currency}
	w.create(from.user, fmt.Sprint("transfer ", r), func(caller *payments.Caller) (string, bool, error) {
		t, replayed, err := w.Transfer(caller, r)
		if err != nil {
			return "", replayed, err
		}
		return t.ID, replayed, nil
	}, func(string) string { return w.model.transfer(from, purse{r.ToUser, r.Currency}, r.Amount) })
}

func (w *walk) stepHold() {
	n := w.step/25 + w.random.IntN(2)
	p, name, caller := purse{users[n%3], oneOf(w, "USD", "USD", "USD", "USD", "EUR")}, fmt.Sprint("hold ", n), as(users[n%3])
	var got error
	var want string
	step, amount := oneOf(w, "try", "try", "try", "confirm", "confirm", "cancel"), oneOf[int64](w, 40, 40, 40, 40, 50, 10)
	switch step {
	case "try":
		got, want = errorOf(w.TryHold(caller, name, payments.HoldRequest{Amount: amount, Currency: p.currency})), w.model.try(p, name, amount)
	case "confirm":
		amount = oneOf(w, 0, 10, amount)
		request := payments.ConfirmRequest{Amount: payments.OptionalAmount{Given: amount != 0, Value: amount}}
		got, want = errorOf(w.ConfirmHold(caller, name, request)), w.model.confirm(p.user, name, amount)
	default:
		got, want = errorOf(w.CancelHold(caller, name)), w.model.cancel(p.user, name)
	}
	w.note(step, name, p, amount)
	equal(w.t, "answer", code(got), want)
}

func (w *walk) close() {
	if p := w.payment(); p != nil {
		w.note("close", p.id)
		_, err := w.ClosePayment(as(p.user), p.id)
		p.closing, w.touched[p] = true, true
		w.listen()
		equal(w.t, "answer", code(err), map[bool]string{true: "invalid_state", false: "ok"}[p.status == "succeeded"])
	}
}

func (w *walk) wait() {
	w.pass(oneOf(w, time.Second, 5*time.Second, 20*time.Second, time.Minute, 5*time.Minute, 29*time.Minute), w.random.IntN(5) > 0)
}

func (w *walk) pass(d time.Duration, sweep bool) {
	w.note("wait", d, "sweep:", sweep)
	if w.model.now = w.model.now.Add(d); !sweep {
		w.advance(d)
		return
	}
	w.after(d)
	for _, h := range w.model.holds {
		w.model.expire(h)
	}
}

// item returns one of a recent payment's charges or refunds at the bank, or nil.
func (w *walk) item() *item {
	var items []*item
	for n, p := 1, w.payment(); p != nil && n <= p.attempts; n++ {
		charge := w.bank.items[id.Reference(p.id, n)]
		items = append(append(items, charge), charge.refunds...)
	}
	return oneOf(w, items...)
}

// bankActs ends something pending, perhaps without saying so, or goes back on its word.
func (w *walk) bankActs() {
	it := w.item()
	switch {
	case it == nil:
		return
	case it.state() == channels.Pending:
		if it.become(oneOf(w, channels.Succeeded, channels.Succeeded, channels.Declined)); oneOf(w, true, false) {
			return
		}
	case it.charge == nil && it.state() != channels.Succeeded:
		it.become(channels.Succeeded)
	case it.charge != nil && it.state() == channels.Succeeded:
		it.become(channels.Declined)
	default:
		return
	}
	w.bank.callBack(it, it.state())
}

func (w *walk) staleCallback() {
	if it := w.item(); it != nil && len(it.states) > 0 {
		w.bank.callBack(it, oneOf(w, it.states...))
	}
}

// wrongCallback is news that the model never hears.
func (w *walk) wrongCallback() {
	it := w.item()
	if it == nil {
		return
	}
	channel, seen := it.channel, it.observation(oneOf(w, channels.Succeeded, channels.Succeeded, channels.Declined))
	oneOf(w,
		func() { seen.Amount++ },
		func() { seen.Currency = "JPY" },
		func() { channel = map[string]string{"first": "second", "second": "first"}[channel] },
	)()
	w.note("wrong callback from", channel, seen)
	w.bank.post(channel, seen)
	p, _ := w.paymentOf(it)
	w.touched[p] = true
}

func (w *walk) paymentOf(it *item) (*modelPayment, int) {
	paymentID, attempt, _ := id.FromReference(cmp.Or(it.charge, it).reference)
	return w.model.payments[slices.IndexFunc(w.model.payments, func(p *modelPayment) bool { return p.id == paymentID })], attempt
}

// listen tells the model what the bank has said, and fails if the core made a call that it had no cause for.
func (w *walk) listen() {
	for _, s := range w.bank.said {
		w.note("  bank:", s.label, s.reference, s.how, s.outcome)
		p, attempt := w.paymentOf(s.item)
		firstCall := s.how == "send" && !w.heard[s.item]
		w.heard[s.item], w.touched[p] = true, true
		if s.charge == nil {
			if s.how == "send" && attempt != p.attempts || s.how == "close" && !p.closing && w.model.now.Before(p.expires) {
				w.t.Fatalf("nothing called for the %s of %s", s.how, s.label)
			}
			w.model.hearOfCharge(p, attempt, s.outcome, firstCall, s.action != nil)
			continue
		}
		refundID, _, _ := id.FromReference(s.reference)
		i := slices.IndexFunc(p.refunds, func(r *modelRefund) bool { return r.id == refundID })
		if i < 0 {
			equal(w.t, "surplus, for a refund that nobody asked for", p.surplus[attempt], "due")
			i, p.refunds, p.surplus[attempt] = len(p.refunds), append(p.refunds, &modelRefund{id: refundID, status: "processing", amount: p.amount, surplusOf: attempt}), "sent"
		}
		w.model.hearOfRefund(p, p.refunds[i], s.outcome, s.how == "send")
	}
	w.bank.said = nil
}

func (w *walk) compare() {
	w.listen()
	for _, user := range append([]string{""}, users...) {
		balances, err := w.MerchantBalances("shop")
		if user != "" {
			balances, err = w.Balances(as(user))
		}
		w.ok(err)
		for _, p := range []purse{{user, "USD"}, {user, "EUR"}} {
			got := (&ledger.Wallet{Balances: balances}).In(p.currency)
			equal(w.t, fmt.Sprint("available and held of ", p), [2]int64{got.Available, got.Held}, [2]int64{w.model.free[p], w.model.held[p]})
		}
	}
	for want := range w.touched {
		p := w.reload(&lifecycle.Payment{ID: want.id})
		equal(w.t, "status, attempts, refunded and refunding of "+p.ID,
			[]any{string(p.Status), len(p.Attempts), p.Refunded, p.Refunding},
			[]any{want.status, want.attempts, want.refunded("succeeded"), want.refunded("processing")})
		for _, want := range want.refunds {
			r, err := w.FindRefund(operator, want.id)
			w.ok(err)
			equal(w.t, "status of "+r.ID, string(r.Status), want.status)
		}
	}
	clear(w.touched)
}

// settle lets the bank behave and time pass. Then nothing may be left open.
func (w *walk) settle() {
	w.bank.pick = nil
	for _, it := range w.bank.items {
		if it.charge != nil && it.state() == channels.Pending {
			it.become(channels.Succeeded)
		}
	}
	for range 4 {
		w.pass(time.Hour, true)
		w.listen()
		for _, p := range w.model.payments {
			for attempt, state := range p.surplus {
				if state == "stuck" {
					_, err := w.ReturnSurplus(operator, p.id)
					w.ok(err)
					p.surplus[attempt] = "due"
				}
			}
		}
	}
	for _, p := range w.model.payments {
		w.touched[p] = true
		equal(w.t, p.id+" is open", p.live() || p.refunded("processing") > 0, false)
	}
	w.compare()
	for key, want := range w.model.holds {
		h, err := w.FindHold(as(key[0]), key[1])
		w.ok(err)
		equal(w.t, key[1], []any{string(h.Status), h.Confirmed}, []any{want.status, want.confirmed})
	}
	for p, held := range w.model.held {
		equal(w.t, fmt.Sprint("held at the end for ", p), held, 0)
	}
}

// auditBank leaves the model aside: what the bank has kept of a payer's money is what the core says was paid and not refunded.
func (w *walk) auditBank() {
	for _, it := range w.bank.items {
		if it.charge != nil {
			continue
		}
		var kept, want int64
		if it.state() == channels.Succeeded {
			kept = it.amount
		}
		for _, refund := range it.refunds {
			if refund.state() == channels.Succeeded {
				kept -= refund.amount
			}
		}
		paymentID, attempt, _ := id.FromReference(it.reference)
		if p := w.reload(&lifecycle.Payment{ID: paymentID}); p.Status == lifecycle.Succeeded && attempt == len(p.Attempts) {
			want = max(0, p.Amount-p.Refunded)
		}
		equal(w.t, "kept by the bank of "+it.label, kept, want)
	}
}
