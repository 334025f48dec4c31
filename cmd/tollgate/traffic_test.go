package main

import (
	"crypto/rand"
	"errors"
	pick "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/channels/sim"
	"tollgate/client"
	"tollgate/internal/testkit"
)

const (
	openingBalance = 1_000_000
	maxCalls       = 20_000 // By each user.
	betweenCalls   = 50 * time.Millisecond
)

// A traffic is every kind of call from some users, with its own account of what they have done.
type traffic struct {
	*site
	patient   bool // It sends a call again until it is answered. Otherwise any failure fails the test.
	receivers []string
	workers   sync.WaitGroup
	stopping  atomic.Bool

	shoppers map[string]*shopper
	cursor   string
	events   map[string]bool // Those that the merchant has read from its feed.
}

type shopper struct {
	*client.Client
	calls atomic.Int64

	topUp     *client.Payment
	cards     []*client.Payment
	refunds   int
	spent     int64 // From the wallet, to the merchant.
	hold      string
	transfers []*client.Transfer
}

// A deed is one call. With the same key it is the same call.
type deed func(l *traffic, u *shopper, key string, random *pick.Rand) func() error

var (
	transfersOnly = []deed{transferSome}
	everyDeed     = []deed{payByCard, payFromWallet, holdOrConfirm, transferSome, refundSome}
)

// startTraffic has each user do the deeds in turn, while the merchant follows its feed and reads its views.
func (s *site) startTraffic(patient bool, deeds []deed, users []string, otherReceivers ...string) *traffic {
	l := &traffic{site: s, patient: patient, receivers: slices.Concat(users, otherReceivers), shoppers: map[string]*shopper{}, events: map[string]bool{}}
	s.t.Cleanup(l.stop)
	for _, user := range users {
		u := &shopper{Client: s.as(user)}
		l.shoppers[user], u.Attempts = u, 1
		u.topUp = must(u.TopUp(s.t.Context(), "top-up", client.PaymentRequest{Amount: openingBalance, Currency: "USD", Method: "card"}))
		equal(s.t, "the top-up", u.topUp.Status, client.Succeeded)
	}
	for i, user := range users {
		u, random := l.shoppers[user], pick.New(pick.NewPCG(1, uint64(i)))
		l.repeat(func(n int) {
			l.call(deeds[n%len(deeds)](l, u, rand.Text(), random))
			u.calls.Add(1)
		})
	}
	merchant := s.as("")
	merchant.Attempts = 1
	l.repeat(func(int) {
		l.call(func() error { return l.readFeed(merchant) })
		l.call(func() error {
			_, err := merchant.Balances(s.t.Context())
			return err
		})
		l.call(func() error {
			page, err := merchant.ListPayments(s.t.Context(), "", client.Paging{Limit: len(users)})
			if err == nil && len(slices.CompactFunc(page.Data, func(a, b client.Payment) bool { return a.ID == b.ID })) != len(users) {
				s.t.Error("the merchant's list is short, or has a payment twice")
			}
			return err
		})
	})
	return l
}

func (l *traffic) repeat(work func(n int)) {
	l.workers.Go(func() {
		for n := 0; n < maxCalls && !l.stopping.Load(); n++ {
			began := time.Now()
			work(n)
			time.Sleep(min(betweenCalls+3*time.Since(began), time.Second)) // A slow machine is left time for the moves.
		}
	})
}

func (l *traffic) call(send func() error) {
	for began := time.Now(); l.t.Context().Err() == nil; time.Sleep(2 * betweenCalls) {
		err := send()
		refusal, refused := errors.AsType[*client.Error](err)
		if err == nil {
			return
		} else if !l.patient || refused && !refusal.Retryable || time.Since(began) > time.Minute {
			l.t.Errorf("a call failed: %v", err)
			l.stopping.Store(true)
			return
		}
	}
}

func payByCard(l *traffic, u *shopper, key string, _ *pick.Rand) func() error {
	r := order(map[bool]string{true: "quick", false: "card"}[l.patient], "")
	return func() error {
		p, err := u.Pay(l.t.Context(), key, r)
		if err == nil {
			u.cards = append(u.cards, p)
		}
		return err
	}
}

func payFromWallet(l *traffic, u *shopper, key string, _ *pick.Rand) func() error {
	u.spent += 7
	return func() error {
		_, err := u.Pay(l.t.Context(), key, client.PaymentRequest{OrderNo: key, Amount: 7, Currency: "USD", Method: "balance"})
		return err
	}
}

const holdAmount, refundAmount = 5, 100

func holdOrConfirm(l *traffic, u *shopper, key string, _ *pick.Rand) func() error {
	open := u.hold
	if u.hold = key; open != "" {
		u.hold, u.spent = "", u.spent+holdAmount
	}
	return func() (err error) {
		if open != "" {
			_, err = u.ConfirmHold(l.t.Context(), open)
		} else {
			_, err = u.TryHold(l.t.Context(), key, client.HoldRequest{Amount: holdAmount, Currency: "USD"})
		}
		return err
	}
}

func transferSome(l *traffic, u *shopper, key string, random *pick.Rand) func() error {
	others := slices.DeleteFunc(slices.Clone(l.receivers), func(user string) bool { return l.shoppers[user] == u })
	r := client.TransferRequest{ToUser: others[random.IntN(len(others))], Amount: 1 + random.Int64N(40), Currency: "USD"}
	return func() error {
		t, err := u.Transfer(l.t.Context(), key, r)
		if err == nil {
			u.transfers = append(u.transfers, t)
		} else if refusal, refused := errors.AsType[*client.Error](err); refused && refusal.Code == "invalid_state" && l.shoppers[r.ToUser] == nil {
			return nil // A closed wallet in the sender's own cell.
		}
		return err
	}
}

func refundSome(l *traffic, u *shopper, key string, _ *pick.Rand) func() error {
	if len(u.cards) == 0 || u.cards[len(u.cards)-1].Status != client.Succeeded {
		return func() error { return nil }
	}
	u.refunds++
	return func() error {
		_, err := u.Refund(l.t.Context(), key, u.cards[len(u.cards)-1].ID, refundAmount)
		return err
	}
}

func (l *traffic) readFeed(merchant *client.Client) error {
	for more := true; more; {
		page, err := merchant.ListEvents(l.t.Context(), client.Paging{Cursor: l.cursor, Limit: 200})
		if err != nil {
			return err
		}
		for _, event := range page.Data {
			if l.events[event.ID] {
				l.t.Errorf("the feed gave %s twice", event.ID)
			}
			l.events[event.ID] = true
		}
		l.cursor, more = page.NextCursor, page.HasMore
	}
	return nil
}

// await waits until each of these users has had so many more calls answered.
func (l *traffic) await(calls int64, users ...string) {
	l.t.Helper()
	counts := map[*shopper]int64{}
	for _, user := range users {
		counts[l.shoppers[user]] = l.shoppers[user].calls.Load() + calls
	}
	for u, want := range counts {
		testkit.Eventually(l.t, "more calls are answered", func() bool { return u.calls.Load() >= want || l.stopping.Load() })
	}
}

func (l *traffic) stop() {
	l.stopping.Store(true)
	l.workers.Wait()
}

func feeOf(p *client.Payment) int64 {
	return p.Amount * map[string]int64{"sim-a": 2, "sim-b": 3}[p.Channel] / 100
}

// audit stops, and holds every wallet, the merchant's balance, the simulator's books, the feed and the webhooks
// against what the users were told.
func (l *traffic) audit() {
	t := l.t
	t.Helper()
	if l.stop(); t.Failed() {
		t.FailNow()
	}
	moved, earned := map[string]int64{}, int64(0)
	paid, refunds := map[string]bool{}, 0
	for user, u := range l.shoppers {
		u.Attempts = 0
		for _, transfer := range u.transfers {
			leisurely(t, "the transfer ends", func() bool {
				if transfer.Status == client.Processing {
					transfer = must(u.GetTransfer(t.Context(), transfer.ID))
				}
				return transfer.Status != client.Processing
			})
			if open := l.shoppers[transfer.ToUser] != nil; open != (transfer.Status == client.Succeeded) {
				t.Errorf("a transfer to %s has %s: %s", transfer.ToUser, transfer.Status, transfer.Reason)
			} else if open {
				moved[user] -= transfer.Amount
				moved[transfer.ToUser] += transfer.Amount
			}
		}
		for _, p := range u.cards {
			if p.Status != client.Succeeded {
				awaitPayment(t, u.Client, p.ID, client.Succeeded)
				p = must(u.GetPayment(t.Context(), p.ID))
			}
			paid[p.OrderNo], earned = true, earned+p.Amount-feeOf(p)
		}
		refunds, earned = refunds+u.refunds, earned+u.spent-feeOf(u.topUp)
	}
	for user, u := range l.shoppers {
		held := map[bool]int64{true: holdAmount}[u.hold != ""]
		hasBalance(t, u.Client, openingBalance+moved[user]-u.spent-held, held)
	}

	merchant := l.as("")
	var events []client.Event
	leisurely(t, "every refund has succeeded", func() bool {
		events = allEvents(t, merchant)
		return len(slices.DeleteFunc(slices.Clone(events), func(e client.Event) bool { return e.Type != "refund.succeeded" })) >= refunds
	})
	hasBalance(t, merchant, earned-int64(refunds)*refundAmount, 0)
	charges, refunded := l.charges(t), int64(0)
	for orderNo := range paid {
		equal(t, "charges for an order", len(charges[orderNo]), 1)
	}
	for _, item := range parse[[]sim.Item](t, get(l.at.Load().Simulator, "/books")) {
		if item.Refunds != "" && item.Status == "succeeded" {
			refunded += item.Amount
		}
	}
	equal(t, "orders charged", len(charges), len(paid)+len(l.shoppers))
	equal(t, "refunded by the channels", refunded, int64(refunds)*refundAmount)
	succeed(t, l.readFeed(merchant))
	equal(t, "events read along the way", len(l.events), len(events))
	l.awaitWebhooks(events)
	contains(t, l.run(0, "verify"), "The books are sound")
}
