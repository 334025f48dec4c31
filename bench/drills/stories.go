package drills

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"tollgate/client"
	"tollgate/internal/problem"
)

// A story that takes longer than attention goes on without its clerk, so that one cell's trouble does not rest the other.
const attention, storiesPerClerk = 500 * time.Millisecond, 3

// A Pace is how hard a shop presses.
type Pace struct {
	Clerks  int        // Each plays one story after another.
	Stories rate.Limit // Begun in a second, at most.
}

// Trade plays stories for as long as the shop is open, and then sees them to their ends.
func (s *Shop) Trade(ctx context.Context, at Pace, open func() bool) {
	var playing sync.WaitGroup
	pace, places := rate.NewLimiter(at.Stories, 10), make(chan struct{}, storiesPerClerk*at.Clerks)
	for range at.Clerks {
		playing.Go(func() {
			for places <- struct{}{}; pace.Wait(ctx) == nil && open(); places <- struct{}{} {
				attended, leave := context.WithTimeout(ctx, attention)
				playing.Go(func() {
					s.newStory(ctx).play()
					<-places
					leave()
				})
				<-attended.Done()
			}
			<-places
		})
	}
	playing.Wait()
}

// AskAgain repeats a share of the operations from all through the run. Their keys must have outlived every fault since.
func (s *Shop) AskAgain(ctx context.Context, oneIn int) (asked int) {
	asking, unfailed := errgroup.WithContext(ctx)
	asking.SetLimit(256)
	keyed := slices.DeleteFunc(slices.Clone(s.Operations()), func(op *Operation) bool { return !op.hasKey() })
	for group := range slices.Chunk(keyed, oneIn) {
		if unfailed.Err() != nil { // One is a violation, and each takes minutes to fail.
			break
		}
		asked++
		asking.Go(func() error {
			s.ask(ctx, group[0])
			return group[0].Failure
		})
	}
	_ = asking.Wait() // Each operation keeps its own failure.
	return asked
}

// A story is a few operations that belong together. Its dice follow from the seed and its number.
type story struct {
	*Shop
	ctx          context.Context
	dice         *rand.Rand
	number, step uint64
	user, users  int
}

func (s *Shop) newStory(ctx context.Context) *story {
	number := s.stories.Add(1)
	dice := rand.New(rand.NewPCG(s.Seed, number))
	users := int(min(32+number/32, userCount)) // Few at first, so that a short run too has wallets with money.
	return &story{Shop: s, ctx: ctx, dice: dice, number: number, user: dice.IntN(users), users: users}
}

func (s *story) percent(chance int) bool { return s.dice.IntN(100) < chance }

func (s *story) draft(kind Kind, amount int64, of *Operation, may ...problem.Kind) *Operation {
	s.step++
	op := &Operation{Name: fmt.Sprintf("op-%d-%d", s.number, s.step), Kind: kind, User: userName(s.user), Amount: amount, Of: of}
	for _, refusal := range may {
		op.May = append(op.May, refusal.Code)
	}
	return op
}

// do carries out operations at the same time. Some are asked for twice at once, and some again once answered.
func (s *story) do(operations ...*Operation) {
	var asking sync.WaitGroup
	for _, op := range operations {
		s.Begun.Add(1)
		op.Began = time.Now()
		twice, again := s.percent(3), s.percent(2)
		if twice {
			asking.Go(func() { s.ask(s.ctx, op) })
		}
		asking.Go(func() {
			if s.ask(s.ctx, op); again {
				s.ask(s.ctx, op)
			}
		})
	}
	asking.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, op := range operations {
		op.Ended, s.operations = time.Now(), append(s.operations, op)
	}
}

func (s *story) play() {
	amount := 100 + s.dice.Int64N(4900)
	switch roll := s.dice.IntN(100); {
	case roll < 14:
		s.pay(s.draft(CardPayment, amount, nil, problem.NoChannel))
	case roll < 22: // They bring in a little more than is spent, so some wallets run dry.
		s.pay(s.draft(TopUp, 7*amount, nil, problem.NoChannel))
	case roll < 52:
		s.pay(s.draft(WalletPayment, amount, nil, problem.InsufficientFunds))
	case roll < 74:
		s.hold(amount)
	default:
		transfer := s.draft(Transfer, amount, nil, problem.InsufficientFunds)
		transfer.ToUser = userName((s.user + 1 + s.dice.IntN(s.users-1)) % s.users)
		s.do(transfer)
	}
}

var scenarios = []string{
	"decline", "action", "action", "paid", "late", "refuse:sim-a", "timeout", "charge_502", "charge_500", "garbage",
	"duplicate_callback", "lost_callback", "early_callback", "reordered_callback",
	"refund_decline", "refund_pending", "refund_timeout", "refund_fails_late",
}

func (s *story) pay(payment *Operation) {
	if payment.Kind != WalletPayment && s.percent(15) {
		payment.Scenario, payment.Expiry = scenarios[s.dice.IntN(len(scenarios))], 5+s.dice.Int64N(20)
	}
	s.do(payment)
	switch status := payment.told().Status; {
	case status == client.RequiresAction && s.percent(50):
		s.do(s.draft(Closing, 0, payment, problem.InvalidState))
	case status != client.Succeeded:
	case s.percent(3):
		s.do(s.refunds(payment, 3, payment.Amount*(2+s.dice.Int64N(4))/5)...)
	case s.percent(12) || payment.Scenario != "":
		s.do(s.refunds(payment, 1+s.dice.Int64N(2), payment.Amount/2)...)
	case s.percent(1):
		trespass := s.draft(Trespass, 1, payment, problem.NotFound)
		trespass.User = userName((s.user + 1) % userCount)
		s.do(trespass)
	}
}

func (s *story) refunds(payment *Operation, count, amount int64) (refunds []*Operation) {
	var may []problem.Kind
	if count*amount > payment.Amount {
		may = append(may, problem.RefundExceedsPayment)
	}
	if payment.Kind == TopUp {
		may = append(may, problem.InsufficientFunds)
	}
	for range count {
		refunds = append(refunds, s.draft(Refund, amount, payment, may...))
	}
	return refunds
}

func (s *story) hold(amount int64) {
	// Any step may find that the hold has expired, or has just been ended by another.
	hold := s.draft(Hold, amount, nil, problem.InsufficientFunds, problem.InvalidState)
	confirm, cancel := s.draft(Confirm, amount/(1+s.dice.Int64N(2)), hold, problem.InvalidState), s.draft(Cancel, 0, hold, problem.InvalidState)
	roll := s.dice.IntN(100)
	if roll < 10 {
		s.do(hold, cancel)
		return
	}
	if roll < 25 {
		hold.Expiry = 1 + s.dice.Int64N(10)
	}
	s.do(hold)
	switch {
	case hold.told().Status != client.Held || roll < 20: // It is left to expire.
	case roll < 70:
		s.do(confirm)
	case roll < 85:
		s.do(cancel)
	default:
		s.do(confirm, cancel)
	}
}
