// Package drills is the outside world of a fault drill: a shop whose clients retry and remember what they are told,
// links and clocks that can be made to fail, and the checker. It reaches Tollgate only through its APIs.
package drills

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/client"
	"tollgate/internal/problem"
)

const (
	currency  = "USD"
	userCount = 1000
	// patience is how long a client waits for its first try. It is short, so that a retry often meets that one.
	// Each later try waits as long again, or a slow machine would do nothing but begin them.
	patience = 3 * time.Second
	// persistence is how long it goes on trying. No fault lasts a tenth as long.
	persistence = 2 * time.Minute
)

// A Kind is what an operation asks for.
type Kind string

// The kinds.
const (
	CardPayment   Kind = "card payment"
	WalletPayment Kind = "wallet payment"
	TopUp         Kind = "top-up"
	Closing       Kind = "close"
	Refund        Kind = "refund"
	Trespass      Kind = "refund by a stranger"
	Hold          Kind = "hold"
	Confirm       Kind = "confirm"
	Cancel        Kind = "cancel"
	Transfer      Kind = "transfer"
)

// An Operation is one thing that the shop wants done once, however often it has to ask.
type Operation struct {
	Name     string // Also its idempotency key, its order's number or its hold's name.
	Kind     Kind
	User     string
	Amount   int64
	ToUser   string
	Scenario string     // Of the simulator's.
	Expiry   int64      // In seconds, if not the usual.
	Of       *Operation // The payment or hold that it acts on.
	May      []string   // The refusals that would be fair.

	Began, Ended time.Time
	Answers      []Answer // One for each time that it was asked until answered.
	Failure      error    // The last try's, if the shop gave up.
}

// An Answer is a final one: an object, or a refusal.
type Answer struct {
	ID      string
	Status  client.Status
	Refusal string
}

func (a Answer) String() string {
	if a.Refusal != "" {
		return "refused with " + a.Refusal
	}
	return a.ID + " " + string(a.Status)
}

func (op *Operation) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s, a %s of %d by %s %s", op.Name, op.Kind, op.Amount, op.User, op.Scenario))
}

// told returns the first answer.
func (op *Operation) told() Answer {
	if len(op.Answers) == 0 {
		return Answer{}
	}
	return op.Answers[0]
}

// A Shop is the merchant.
type Shop struct {
	Seed           uint64
	Begun, Retries atomic.Int64 // Operations, and tries after the first.

	gateways []*client.Client
	turn     atomic.Uint64
	stories  atomic.Uint64

	mu         sync.Mutex
	operations []*Operation
}

// NewShop returns a shop that calls the gateways at these addresses in turn.
func NewShop(seed uint64, keyID, secret string, addresses ...string) *Shop {
	s := &Shop{Seed: seed}
	for _, address := range addresses {
		c := client.New("http://"+address, keyID, secret)
		c.Attempts = 1
		s.gateways = append(s.gateways, c)
	}
	return s
}

// Operations returns those that have ended.
func (s *Shop) Operations() []*Operation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.operations
}

func userName(n int) string { return "user-" + strconv.Itoa(n) }

// insist makes a call until it succeeds or is refused for good, or the shop gives up.
func insist[T any](ctx context.Context, s *Shop, call func(context.Context, *client.Client) (T, error)) (result T, err error) {
	turn, deadline := int(s.turn.Add(1)), time.Now().Add(persistence)
	for try := 1; ; try++ {
		trying, giveUp := context.WithTimeout(ctx, time.Duration(try)*patience)
		result, err = call(trying, s.gateways[(turn+try)%len(s.gateways)])
		if giveUp(); err == nil || refusalIn(err) != "" || time.Now().After(deadline) || !Sleep(ctx, 20*time.Millisecond<<min(try, 5)) {
			return result, err
		}
		s.Retries.Add(1)
	}
}

// refusalIn returns the code of a final refusal, or "" if the call should be made again.
func refusalIn(err error) string {
	refusal, refused := errors.AsType[*client.Error](err)
	if !refused || refusal.Retryable || errors.Is(err, client.ErrOutcomeUnknown) || refusal.Code == problem.StaleTimestamp.Code {
		return ""
	}
	return refusal.Code
}

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// ask gets one more answer for an operation.
func (s *Shop) ask(ctx context.Context, op *Operation) {
	answer, err := insist(ctx, s, func(ctx context.Context, c *client.Client) (Answer, error) { return op.send(ctx, c.As(op.User, "")) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer.Refusal = refusalIn(err); err == nil || answer.Refusal != "" {
		op.Answers = append(op.Answers, answer)
	} else {
		op.Failure = err
	}
}

func (op *Operation) send(ctx context.Context, c *client.Client) (Answer, error) {
	// The description reaches the simulator's books, and so ties a charge to its operation without Tollgate's help.
	payment := client.PaymentRequest{Amount: op.Amount, Currency: currency, Method: "card", Description: op.Name, ExpiresIn: op.Expiry}
	if op.Scenario != "" {
		payment.Description += " simulate:" + op.Scenario
	}
	switch op.Kind {
	case TopUp: // With no order number, only its key stands between it and a second charge.
		return op.answerOfPayment(c.TopUp(ctx, op.Name, payment))
	case WalletPayment:
		payment.Method = "balance"
		fallthrough
	case CardPayment:
		payment.OrderNo = op.Name
		return op.answerOfPayment(c.Pay(ctx, op.Name, payment))
	case Closing:
		return op.answerOfPayment(c.ClosePayment(ctx, op.Of.told().ID))
	case Hold:
		return answerOfHold(c.TryHold(ctx, op.Name, client.HoldRequest{Amount: op.Amount, Currency: currency, ExpiresIn: op.Expiry}))
	case Confirm:
		return answerOfHold(c.ConfirmPartOfHold(ctx, op.Of.Name, op.Amount))
	case Cancel:
		return answerOfHold(c.CancelHold(ctx, op.Of.Name))
	case Transfer:
		t, err := c.Transfer(ctx, op.Name, client.TransferRequest{ToUser: op.ToUser, Amount: op.Amount, Currency: currency})
		if err != nil {
			return Answer{}, err
		}
		return Answer{ID: t.ID, Status: t.Status}, nil
	default:
		r, err := c.Refund(ctx, op.Name, op.Of.told().ID, op.Amount)
		if err != nil {
			return Answer{}, err
		}
		return Answer{ID: r.ID, Status: r.Status}, nil
	}
}

var browser = &http.Client{Timeout: patience}

// answerOfPayment also plays the payer, who pays the even amounts. That may race with a close, or with the expiry.
func (op *Operation) answerOfPayment(p *client.Payment, err error) (Answer, error) {
	if err != nil {
		return Answer{}, err
	}
	if op.Scenario == "action" && p.NextAction != nil && op.Amount%2 == 0 {
		go func() {
			if response, err := browser.PostForm(p.NextAction.URL, nil); err == nil {
				_ = response.Body.Close()
			}
		}()
	}
	return Answer{ID: p.ID, Status: p.Status}, nil
}

func answerOfHold(h *client.Hold, err error) (Answer, error) {
	if err != nil {
		return Answer{}, err
	}
	return Answer{ID: h.ID, Status: h.Status}, nil
}
