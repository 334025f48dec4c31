package payments

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/lifecycle"
	"tollgate/payments/risk"
	"tollgate/payments/store"
)

// A Timeline is all that has happened to one payment, for an operator.
type Timeline struct {
	Payment     *PaymentView `json:"payment"`
	Merchant    string       `json:"merchant"`
	Refundable  int64        `json:"refundable"`
	Refunding   int64        `json:"refunding"`    // In refunds with no outcome yet.
	OwesSurplus bool         `json:"owes_surplus"` // And no refund of it is under way.
	Steps       []Step       `json:"steps"`        // The oldest first.
	Truncated   bool         `json:"truncated"`    // Only the latest 200 refunds, messages and records are there.
}

// A Step is one thing that happened. Its text may quote a merchant, a channel or an operator.
type Step struct {
	At       clock.Time        `json:"at"`
	Kind     string            `json:"kind"`         // created, risk, route, message, event, operator or case.
	ID       string            `json:"id,omitempty"` // Of the message, the journal record or the case.
	Title    string            `json:"title"`
	Detail   string            `json:"detail,omitempty"`
	Trouble  bool              `json:"trouble,omitzero"`
	Repeats  int               `json:"repeats,omitzero"` // How often the same message came again, with nothing between.
	Entry    []Posting         `json:"entry,omitempty"`
	Webhooks []*store.Delivery `json:"webhooks,omitempty"`
}

// A Posting is a leg of an entry, in the payment's currency.
type Posting struct {
	Account ledger.Account `json:"account"`
	Amount  int64          `json:"amount"`
}

// rank puts causes before their effects, within one millisecond.
func (s Step) rank() int {
	if s.Title == "refund.processing" {
		return -1
	}
	return map[string]int{"created": -4, "risk": -3, "operator": -2}[s.Kind]
}

var timelinePage = store.Page{Limit: 200}

// Timeline gathers a payment's.
func (c *Core) Timeline(caller *Caller, paymentID string) (*Timeline, error) {
	p, err := c.Payment(caller, paymentID)
	if err != nil {
		return nil, err
	}
	return store.Read(c.store, p.Partition, func() (*Timeline, error) { return readTimeline(c.store.Reader, p) })
}

func readTimeline(books *store.Reader, p *lifecycle.Payment) (*Timeline, error) {
	refunds, refundsErr := books.Refunds(p.ID, timelinePage)
	exchanges, err := books.Exchanges(p.ID, timelinePage)
	if err = cmp.Or(err, refundsErr); err != nil {
		return nil, err
	}
	slices.Reverse(exchanges)
	t := &Timeline{Payment: ViewPaymentWithRisk(p), Merchant: p.Merchant, Truncated: max(len(refunds), len(exchanges)) == timelinePage.Limit}
	if p.Status == lifecycle.Succeeded {
		t.Refundable, t.Refunding = p.Amount-p.Refunded-p.Refunding, p.Refunding
	}
	t.OwesSurplus = slices.ContainsFunc(p.Attempts, func(a lifecycle.Attempt) bool { return a.Surplus && !a.Returned })
	t.Steps = []Step{
		{At: p.CreatedAt, Kind: "created", Title: fmt.Sprintf("Payment of %s by %s", money.Text(p.Amount, p.Currency), p.Method)},
		riskStep(p.CreatedAt, t.Payment.Risk),
	}
	t.addMessages(p, exchanges)

	objects, caseIDs := []string{p.ID}, []string(nil)
	for _, a := range t.Payment.Attempts {
		caseIDs = append(caseIDs, CaseID(a.Channel, a.Reference))
	}
	for _, r := range refunds {
		if objects = append(objects, r.ID); r.Attempt > 0 {
			caseIDs = append(caseIDs, CaseID(p.Attempts[r.Attempt-1].Channel, id.Reference(r.ID, 0)))
		}
	}
	if err := cmp.Or(t.addRecords(books, objects), t.addCases(books, caseIDs)); err != nil {
		return nil, err
	}
	slices.SortStableFunc(t.Steps, func(a, b Step) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.rank(), b.rank())) })
	t.foldRepeats()
	return t, nil
}

func riskStep(at clock.Time, d *risk.Decision) Step {
	details := []string{fmt.Sprint("score ", d.Score)}
	add := func(label string, names []string) {
		if len(names) > 0 {
			details = append(details, label+": "+strings.Join(names, ", "))
		}
	}
	add("rules", d.Rules)
	add("only observed", d.Observed)
	add("could not be worked out", d.Failed)
	if d.Outside != nil {
		add("outside scorer", append([]string{fmt.Sprint(d.Outside.Score)}, d.Outside.Reasons...))
	}
	return Step{At: at, Kind: "risk", Title: "Risk check: " + words(d.Outcome), Detail: strings.Join(details, "; ")}
}

// addMessages puts each attempt's route before its messages. An attempt begins in the commit that ends the one before.
func (t *Timeline) addMessages(p *lifecycle.Payment, exchanges []*store.Exchange) {
	began := p.CreatedAt
	for _, a := range t.Payment.Attempts {
		t.Steps = append(t.Steps, Step{At: began, Kind: "route", Title: "Routed to " + a.Channel, Detail: a.Chosen})
		exchanges = slices.DeleteFunc(exchanges, func(e *store.Exchange) bool {
			if e.Reference != a.Reference {
				return false
			}
			step := messageStep(e)
			if e.Outcome == string(a.Outcome) {
				step.Detail = cmp.Or(step.Detail, words(a.Reason))
			}
			if t.Steps = append(t.Steps, step); e.Source == string(lifecycle.FromSend) {
				began = e.At
			}
			return true
		})
	}
	for _, e := range exchanges {
		step := messageStep(e)
		step.Title = strings.Replace(step.Title, ":", ", about a refund:", 1)
		t.Steps = append(t.Steps, step)
	}
}

var messageTitles = map[lifecycle.Source]string{
	lifecycle.FromSend: "Sent to", lifecycle.FromQuery: "Asked", lifecycle.FromClose: "Asked to close at",
	lifecycle.FromCallback: "Callback from", lifecycle.FromCheck: "Checked with", lifecycle.FromOperator: "An operator's word for",
}

func messageStep(e *store.Exchange) Step {
	fine := slices.Contains([]channels.Outcome{channels.Succeeded, channels.Pending, channels.Closed}, channels.Outcome(e.Outcome))
	return Step{
		At: e.At, Kind: "message", ID: e.ID, Detail: e.Mismatch, Trouble: !fine || e.Mismatch != "",
		Title: fmt.Sprintf("%s %s: %s", cmp.Or(messageTitles[lifecycle.Source(e.Source)], "Message from"), e.Channel, words(e.Outcome)),
	}
}

func (t *Timeline) addRecords(books *store.Reader, objectIDs []string) error {
	var records []*store.Record
	for _, objectID := range objectIDs {
		some, err := books.RecordsOf(objectID, timelinePage)
		if err != nil {
			return err
		}
		records, t.Truncated = append(records, some...), t.Truncated || len(some) == timelinePage.Limit
	}
	slices.SortFunc(records, func(a, b *store.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, r := range records {
		var object struct {
			Amount int64  `json:"amount"`
			Reason string `json:"reason"`
		}
		err := json.Unmarshal([]byte(r.Object), &object)
		step := Step{At: r.At, Kind: "event", ID: r.ID, Title: r.Type, Detail: object.Reason, Trouble: strings.HasSuffix(r.Type, ".failed")}
		if action, isAction := strings.CutPrefix(r.Type, store.ActionPrefix); isAction {
			step.Kind, step.Title = "operator", r.Operator+": "+words(action)
		} else if err == nil {
			step.Webhooks, err = books.DeliveriesOf(r.ID, timelinePage)
			slices.Reverse(step.Webhooks)
		}
		if err != nil {
			return err
		}
		if r.ObjectID != t.Payment.ID {
			step.Detail = strings.TrimSuffix(fmt.Sprintf("%s of %s: %s", r.ObjectID, money.Text(object.Amount, t.Payment.Currency), object.Reason), ": ")
		}
		for _, leg := range r.Entry.Legs {
			step.Entry = append(step.Entry, Posting(leg))
		}
		slices.SortFunc(step.Entry, func(a, b Posting) int {
			return cmp.Or(cmp.Compare(a.Amount, b.Amount), cmp.Compare(a.Account, b.Account))
		})
		t.Steps = append(t.Steps, step)
	}
	return nil
}

func (t *Timeline) addCases(books *store.Reader, caseIDs []string) error {
	for _, caseID := range caseIDs {
		k, err := books.Case(caseID)
		if err != nil {
			return err
		} else if k != nil {
			t.Steps = append(t.Steps, Step{
				At: k.OpenedAt, Kind: "case", ID: k.ID, Title: "Reconciliation case, now " + string(k.State), Detail: k.Why, Trouble: k.State == cases.Open,
			})
		}
	}
	return nil
}

// foldRepeats keeps hours of polling from burying the rest.
func (t *Timeline) foldRepeats() {
	folded := t.Steps[:1]
	for _, step := range t.Steps[1:] {
		if last := &folded[len(folded)-1]; step.Kind == "message" && step.Title == last.Title && step.Detail == last.Detail {
			last.Repeats++
		} else {
			folded = append(folded, step)
		}
	}
	t.Steps = folded
}

func words[Name ~string](name Name) string { return strings.ReplaceAll(string(name), "_", " ") }
