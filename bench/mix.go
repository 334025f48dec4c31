package bench

import (
	"crypto/rand"
	"errors"
	"fmt"
	seeded "math/rand/v2"
	"strconv"
	"strings"
	"sync"
)

// A Mix is the percentages of a load's requests that pay, query and refund. The zero Mix only pays.
type Mix [len(kindNames)]int

// UsualMix is the mix of a load that names none.
var UsualMix = Mix{60, 35, 5}

type kind int

const (
	paying kind = iota
	querying
	refunding
)

var kindNames = [...]string{"pay", "query", "refund"}

// UnmarshalText reads a mix.
func (m *Mix) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text)+"\n", "%d/%d/%d\n", &m[paying], &m[querying], &m[refunding])
	if err != nil || min(m[querying], m[refunding]) < 0 || m[paying] < max(1, m[refunding]) || m[paying]+m[querying]+m[refunding] != 100 {
		return errors.New("write the percentages that pay, query and refund, like 60/35/5: 100 in all, and no more refunds than payments")
	}
	return nil
}

// An order is one payment of a mix.
type order struct {
	number string
	user   *User
	amount int64

	answered chan struct{} // Closed once the two below are set.
	id       string        // Empty if the request failed.
	paid     bool
}

// A step is one request of a mix.
type step struct {
	kind   kind
	order  *order
	amount int64
}

// possible waits for the answer to the payment that a step follows up, which an earlier request is fetching.
func (s step) possible() bool {
	if s.kind == paying {
		return true
	}
	<-s.order.answered
	return s.order.paid || s.kind == querying && s.order.id != ""
}

// remembered is how many orders a query or a refund chooses among.
const remembered = 10_000

// A script deals out a mix. The steps follow from the seed alone, never from answers or timing.
type script struct {
	load   *Load
	prefix string // Of its order numbers, so that one seed can be run again on the same books.

	mu                 sync.Mutex
	random             *seeded.Rand
	count              int64
	recent, refundable []*order
	keep               bool
	orders             []*order // All of them, if keep is set.
}

func newRunPrefix() string { return "load-" + strings.ToLower(rand.Text()[:12]) + "-" }

func newScript(l *Load, prefix string) *script {
	return &script{load: l, prefix: prefix, random: seeded.New(seeded.NewPCG(l.Seed, 0))}
}

func (s *script) next() step {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.load
	switch roll := s.random.IntN(100); {
	case roll < l.Mix[querying] && len(s.recent) > 0:
		return step{kind: querying, order: s.recent[s.random.IntN(len(s.recent))]}
	case roll >= 100-l.Mix[refunding] && len(s.refundable) > 0:
		i, last := s.random.IntN(len(s.refundable)), len(s.refundable)-1
		o := s.refundable[i]
		s.refundable[i], s.refundable = s.refundable[last], s.refundable[:last]
		return step{refunding, o, min(o.amount, 1+s.random.Int64N(2*o.amount))} // Half of them are of the whole.
	}
	s.count++
	o := &order{
		number: s.prefix + strconv.FormatInt(s.count, 10), user: &l.Users[s.random.IntN(len(l.Users))],
		amount: (l.Amount+1)/2 + s.random.Int64N(l.Amount+1), answered: make(chan struct{}),
	}
	s.recent, s.refundable = s.remember(s.recent, o), s.remember(s.refundable, o)
	if s.keep {
		s.orders = append(s.orders, o)
	}
	return step{paying, o, o.amount}
}

func (s *script) remember(orders []*order, o *order) []*order {
	if len(orders) < remembered {
		return append(orders, o)
	}
	orders[s.count%remembered] = o
	return orders
}
