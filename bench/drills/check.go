package drills

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tollgate/client"
	"tollgate/internal/id"
)

// A Rule is a promise, named by how it is broken.
type Rule string

// The rules. docs/drills.md spells them out.
const (
	Lost         Rule = "lost"
	Doubled      Rule = "doubled"
	OverRefunded Rule = "over-refunded"
	Trespassed   Rule = "trespassed"
	Misanswered  Rule = "misanswered"
	Stranded     Rule = "stranded"
	Mischarged   Rule = "mischarged"
	Unbalanced   Rule = "unbalanced"
	Undelivered  Rule = "undelivered"
	Unreconciled Rule = "unreconciled"
	Unsound      Rule = "unsound"
	Crashed      Rule = "crashed"
)

// A Violation is a broken rule.
type Violation struct {
	Rule      Rule
	Operation *Operation // Nil if it cannot be put down to one.
	Detail    string
}

// A check is one pass over the evidence.
type check struct {
	*Evidence
	violations []Violation

	named     map[string]*Operation
	made      map[*Operation]*object // What each payment, refund, hold or transfer that was asked for has become.
	makers    map[string]*Operation  // The reverse, by id.
	refunded  map[string]int64       // By payment, without surplus.
	returned  map[string]int64       // The surplus,
	returning map[string]bool        // and whether that was tried.
	due       map[string]*client.Balance
}

// Check holds Tollgate's state against what clients were told, the simulator's books and the receiver.
func (e *Evidence) Check() []Violation {
	c := &check{
		Evidence: e, named: map[string]*Operation{}, made: map[*Operation]*object{}, makers: map[string]*Operation{},
		refunded: map[string]int64{}, returned: map[string]int64{}, returning: map[string]bool{}, due: map[string]*client.Balance{},
	}
	c.attribute()
	for _, op := range e.operations {
		c.checkAnswers(op)
		c.checkOutcome(op)
	}
	c.checkRefusals()
	c.checkChannel()
	c.checkBalances()
	c.checkEvents()
	return c.violations
}

func (c *check) violate(rule Rule, op *Operation, format string, args ...any) {
	c.violations = append(c.violations, Violation{rule, op, fmt.Sprintf(format, args...)})
}

func (op *Operation) isPayment() bool {
	return op.Kind == CardPayment || op.Kind == WalletPayment || op.Kind == TopUp
}

func (op *Operation) hasKey() bool { return op.subject() == op && op.Kind != Hold }

// subject returns the operation that made the object which this one's answers show.
func (op *Operation) subject() *Operation {
	if op.Kind == Closing || op.Kind == Confirm || op.Kind == Cancel {
		return op.Of
	}
	return op
}

// attribute puts each object down to one operation, and each operation to at most one object.
func (c *check) attribute() {
	likeness := func(user, other string, amount int64) string { return fmt.Sprint(user, " ", other, " ", amount) }
	alike := map[string]*Operation{} // Refunds and transfers carry no name of ours, so a double can only be guessed at.
	for _, op := range c.operations {
		c.named[op.Name] = op
		for _, answer := range op.Answers {
			if answer.ID != "" {
				c.makers[answer.ID] = op.subject()
			}
		}
		switch op.Kind {
		case Refund:
			alike[likeness(op.User, op.Of.told().ID, op.Amount)] = op
		case Transfer:
			alike[likeness(op.User, op.ToUser, op.Amount)] = op
		default:
		}
	}
	claim := func(op *Operation, o *object) {
		switch other := c.made[op]; {
		case op == nil:
			c.violate(Doubled, alike[likeness(o.User, o.PaymentID+o.ToUser, o.Amount)], "%s, for %d, is in no answer that any client got", o.ID, o.Amount)
		case other != nil:
			c.violate(Doubled, op, "it has made both %s and %s", other.ID, o.ID)
		default:
			c.made[op], c.makers[o.ID] = o, op
		}
		if !isFinal(o.Status) {
			c.violate(Stranded, op, "%s is still %s", o.ID, o.Status)
		}
	}
	for _, p := range c.payments {
		claim(c.named[nameIn(p.Description)], p)
	}
	for _, o := range c.objects {
		switch {
		case strings.HasPrefix(o.ID, string(id.Payment)):
		case o.Surplus:
			c.returning[o.PaymentID] = true
			if c.makers[o.ID] = c.makers[o.PaymentID]; o.Status == client.Succeeded {
				c.returned[o.PaymentID] += o.Amount
			} else if !isFinal(o.Status) {
				c.violate(Stranded, c.makers[o.ID], "the refund of its surplus, %s, is still %s", o.ID, o.Status)
			}
		default:
			if claim(cmp.Or(c.named[o.Name], c.makers[o.ID]), o); o.PaymentID != "" && o.Status == client.Succeeded {
				c.refunded[o.PaymentID] += o.Amount
			}
		}
	}
}

// checkAnswers sees that all that a client was told has stayed true.
func (c *check) checkAnswers(op *Operation) {
	o := c.made[op.subject()]
	if op.Failure != nil {
		c.violate(Misanswered, op, "it got no final answer in %v: %v", persistence, op.Failure)
	}
	hasKey := op.hasKey()
	for _, answer := range op.Answers {
		// The payer's bank may send a refund back.
		cameBack := op.Kind == Refund && op.Of.Scenario == "refund_fails_late" && answer.Status == client.Succeeded
		switch first := op.told(); {
		case op.Kind == Trespass && answer.Refusal == "":
			c.violate(Trespassed, op, "it was answered %v, though the payment is %s's", answer, op.Of.User)
		case hasKey && (answer.ID != first.ID || answer.Refusal != first.Refusal):
			c.violate(Doubled, op, "one key was answered both %v and %v", first, answer)
		case answer.Refusal != "" && !slices.Contains(op.May, answer.Refusal):
			c.violate(Misanswered, op, "it was %v", answer)
		case answer.Refusal != "":
			if hasKey && o != nil || op.Kind == Confirm && o != nil && o.Status == client.Confirmed {
				c.violate(Doubled, op, "it was %v, yet %s is %s", answer, o.ID, o.Status)
			}
		case o == nil || o.ID != answer.ID:
			c.violate(Lost, op, "it was answered %v, which is not there", answer)
		case isFinal(answer.Status) && o.Status != answer.Status && !cameBack:
			c.violate(Lost, op, "it was answered %v, which is now %s", answer, o.Status)
		case op.subject() == op && (o.Amount != op.Amount || o.User != op.User || o.ToUser != op.ToUser):
			c.violate(Lost, op, "%s is now for %d, by %s", o.ID, o.Amount, o.User)
		}
	}
}

// Done counts the operations of each kind that had their way, and those that were asked for.
func Done(operations []*Operation) (done, asked map[Kind]int) {
	done, asked = map[Kind]int{}, map[Kind]int{}
	for _, op := range operations {
		asked[op.Kind]++
		if len(op.Answers) > 0 && op.told().Refusal == "" && op.told().Status != client.Failed {
			done[op.Kind]++
		}
	}
	return done, asked
}

// checkRefusals sees that Tollgate has not kept its books sound by refusing whatever it fairly could.
func (c *check) checkRefusals() {
	done, asked := Done(c.operations)
	for kind, count := range asked {
		if kind != Trespass && count >= 50 && done[kind] < count/10 {
			c.violate(Misanswered, nil, "only %d of %d operations of the kind %q were carried out", done[kind], count, kind)
		}
	}
}

func (c *check) balanceDue(user string) *client.Balance {
	if c.due[user] == nil {
		c.due[user] = new(client.Balance)
	}
	return c.due[user]
}

// checkOutcome books an operation once, by the amount that was asked for, and checks a payment's refunds.
func (c *check) checkOutcome(op *Operation) {
	const merchant, channel = "", "the channel"
	move := func(from, to string) {
		c.balanceDue(from).Available -= op.Amount
		c.balanceDue(to).Available += op.Amount
	}
	ends := func(payment *Operation) (payer, payee string) {
		switch payment.Kind {
		case CardPayment:
			return channel, merchant
		case TopUp:
			return channel, payment.User
		default:
			return payment.User, merchant
		}
	}
	o := c.made[op.subject()]
	switch {
	case o == nil:
	case op.Kind == Confirm && o.Status == client.Confirmed:
		move(op.User, merchant)
	case o.Status != client.Succeeded:
	case op.Kind == Transfer:
		move(op.User, op.ToUser)
	case op.Kind == Refund:
		payer, payee := ends(op.Of)
		move(payee, payer)
	case op.isPayment():
		move(ends(op))
		if refunded := c.refunded[o.ID]; refunded > op.Amount {
			c.violate(OverRefunded, op, "its refunds come to %d", refunded)
		} else if refunded != o.Refunded {
			c.violate(Unbalanced, op, "its refunds come to %d, and it shows %d", refunded, o.Refunded)
		}
	}
}

// checkChannel sees that the simulator has moved the money that Tollgate says, and no other.
func (c *check) checkChannel() {
	type totals struct{ charges, charged, refunded int64 }
	moved := map[*Operation]totals{}
	for _, item := range c.items {
		op := c.named[nameIn(item.Description)]
		t := moved[op]
		switch {
		case item.Status != "succeeded":
			continue
		case op == nil:
			c.violate(Mischarged, nil, "the channel has moved %d under %s, which nobody asked for", item.Amount, item.Reference)
		case item.Refunds == "":
			t.charges, t.charged = t.charges+1, t.charged+item.Amount
			c.balanceDue("").Available -= item.Fee
		default:
			t.refunded += item.Amount
		}
		moved[op] = t
	}
	for _, op := range c.operations {
		if op.Kind != CardPayment && op.Kind != TopUp {
			continue
		}
		theirs, p := moved[op], cmp.Or(c.made[op], &object{Status: "missing"})
		ours := totals{refunded: c.refunded[p.ID] + c.returned[p.ID]}
		// Only a channel that breaks its word may charge for a payment that has closed. The money is then returned, or owed.
		surplus := op.Scenario == "late" && p.Status == client.Closed && theirs.charges > 0
		if p.Status == client.Succeeded || surplus {
			ours.charges, ours.charged = 1, op.Amount
		}
		if surplus {
			c.balanceDue("").Held += op.Amount - c.returned[p.ID]
			if !c.returning[p.ID] {
				c.violate(Stranded, op, "it was charged after it had closed, and no refund was begun")
			}
		}
		switch {
		case theirs.charges > 1:
			c.violate(Doubled, op, "the channels have charged it %d times", theirs.charges)
		case theirs != ours:
			c.violate(Mischarged, op, "it is %s with %d refunded, but the channel has charged %d and refunded %d", p.Status, ours.refunded, theirs.charged, theirs.refunded)
		}
	}
}

func (c *check) checkBalances() {
	for n := range userCount + 1 {
		user, whose := "", "the merchant"
		if n < userCount {
			user, whose = userName(n), userName(n)
		}
		switch has, due := c.balances[user], c.balanceDue(user); {
		case user != "" && has.Held != 0:
			c.violate(Stranded, nil, "%s still has %d held", whose, has.Held)
		case has.Available != due.Available || has.Held != due.Held || user != "" && has.Available < 0:
			c.violate(Unbalanced, nil, "%s has %d and %d held, but the operations come to %d and %d", whose, has.Available, has.Held, due.Available, due.Held)
		}
	}
}

func (c *check) checkEvents() {
	inFeed, happened := map[string]bool{}, map[event]bool{}
	for _, e := range c.events {
		op, what := c.makers[e.objectID], event{kind: e.kind, objectID: e.objectID}
		if happened[what] {
			c.violate(Doubled, op, "the feed has %s of %s twice", e.kind, e.objectID)
		}
		inFeed[e.id], happened[what] = true, true
		if content, delivered := c.delivered[e.id]; !delivered {
			c.violate(Undelivered, op, "the receiver never got %s, the %s of %s", e.id, e.kind, e.objectID)
		} else if content != e.content {
			c.violate(Undelivered, op, "the receiver's %s differs from the feed's", e.id)
		}
	}
	for eventID := range c.delivered {
		if !inFeed[eventID] {
			c.violate(Undelivered, nil, "the receiver got %s, which the feed has skipped or lost", eventID)
		}
	}
	for _, p := range c.payments {
		if isFinal(p.Status) && !happened[event{kind: "payment." + string(p.Status), objectID: p.ID}] {
			c.violate(Undelivered, c.makers[p.ID], "no event says that %s is %s", p.ID, p.Status)
		}
	}
}
