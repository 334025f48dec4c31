package payments

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"tollgate/channels"
	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/payments/cases"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

// What operators do with cases.

type caseListing struct {
	Filter store.CaseFilter
	Page   store.Page
}

var casesSurvey = Survey[caseListing, []*cases.Case]{"cases", func(books *store.Reader, _ []*store.Partition, l caseListing) ([]*cases.Case, error) {
	return books.Cases(l.Filter, l.Page)
}}

// Cases lists those of every cell, by default the open ones.
func (c *Core) Cases(filter store.CaseFilter, page store.Page) ([]*cases.Case, error) {
	filter.State, filter.Priority = cmp.Or(filter.State, cases.Open), strings.ToUpper(filter.Priority)
	if err := cmp.Or(
		require(filter.State == store.Proposed || slices.Contains(cases.States, filter.State), "state must be proposed, or one of %v", cases.States),
		require(filter.Priority == "" || slices.Contains(cases.Priorities, filter.Priority), "priority must be P0 to P3"),
		checkLabel("channel", cmp.Or(filter.Channel, "any")), CheckDay(cmp.Or(filter.Day, "2000-01-01")),
	); err != nil {
		return nil, err
	}
	return Newest(c, casesSurvey, caseListing{filter, page}, page.Limit, func(k *cases.Case) string { return k.Position })
}

// Case returns one.
func (c *Core) Case(caseID string) (*cases.Case, error) {
	partition, err := casePartition(caseID)
	if err != nil {
		return nil, err
	}
	return readExisting(c, partition, errNoCase, func() (*cases.Case, error) { return c.store.Case(caseID) })
}

// changeCase runs an operator's command on a case, saves it, and journals the request.
func (c *Core) changeCase(caller *Caller, caseID, action string, request any, change func(*work, *cases.Case) error) (k *cases.Case, err error) {
	partition, err := casePartition(caseID)
	if err != nil {
		return nil, err
	}
	err = c.do(caller, nil, func(w *work) error {
		if k = w.Cases.Get(caseID); k == nil {
			return errNoCase
		}
		if err := change(w, k); err != nil {
			return err
		}
		w.Cases.Put(k)
		return w.noteAction(owner{merchant: k.Merchant, partition: partition}, action, caseID, request)
	}, c.settings.Load().withUsage(partition)...)
	return k, err
}

func checkRemark(field, text string) error {
	const longest = 2000
	return cmp.Or(require(strings.TrimSpace(text) != "", "%s is required", field), checkText(field, text, longest))
}

// A NoteRequest adds a note to a case, or gives it an owner, or both.
type NoteRequest struct {
	Text  string  `json:"text,omitzero"`
	Owner *string `json:"owner,omitzero"` // Empty for nobody.
}

// NoteCase adds a note or an owner.
func (c *Core) NoteCase(caller *Caller, caseID string, r NoteRequest) (*cases.Case, error) {
	return c.changeCase(caller, caseID, "note_case", r, func(w *work, k *cases.Case) (err error) {
		if r.Owner != nil {
			k.Owner, err = *r.Owner, checkLabel("owner", cmp.Or(*r.Owner, "nobody"))
		}
		if r.Owner == nil || r.Text != "" {
			err = cmp.Or(err, checkRemark("text", r.Text))
			k.Note(caller.Operator, r.Text, w.now)
		}
		return err
	})
}

var errRehearsal = errors.New("it would work")

// Resolve ends a case or, if that needs a second person, proposes to.
func (c *Core) Resolve(caller *Caller, caseID string, request cases.Resolution) (*cases.Case, error) {
	if err := cmp.Or(
		checkRemark("reason", request.Reason),
		require(slices.Contains([]lifecycle.Status{"", lifecycle.Succeeded, lifecycle.Failed}, lifecycle.Status(request.Outcome)), "outcome must be succeeded or failed"),
		require(min(request.Amount, request.Fee) >= -money.MaxAmount && max(request.Amount, request.Fee) <= money.MaxAmount, "amount and fee must be within 10^15 of zero"),
		require(!request.Platform || request.Merchant == "", "give merchant or platform, not both"),
	); err != nil {
		return nil, err
	}
	return c.changeCase(caller, caseID, "resolve_case", request, func(w *work, k *cases.Case) error {
		r := request
		switch {
		case k.State != cases.Open && k.State != cases.Listed && !r.Adjusts():
			return problem.InvalidState.New("the case is %s, so all that it can take is an adjustment", k.State)
		case k.Proposal != nil:
			return problem.InvalidState.New("%s has made a proposal; approve or reject that first", k.Proposal.By)
		case !k.NeedsApproval(&r):
			return w.carryOut(k, &r, caller.Operator)
		case r.Adjusts():
			if r.Currency = cmp.Or(strings.ToUpper(r.Currency), k.Currency()); !money.IsCurrency(r.Currency) {
				return problem.InvalidRequest.New("currency must be an ISO 4217 code")
			}
			if k.Shortfall != nil && (r.Fee != 0 || r.Currency != k.Currency()) {
				return problem.InvalidRequest.New("a shortfall takes an amount in %s, and no fee", k.Currency())
			}
			if !r.Platform {
				r.Merchant = cmp.Or(r.Merchant, k.Merchant)
				if err := cmp.Or(require(r.Merchant != "", "this is no merchant's: give merchant, or platform"), c.CheckMerchant(r.Merchant)); err != nil {
					return err
				}
			}
			if k.Repeats(&r) {
				return problem.InvalidState.New("this very entry has been posted, and has ended the case")
			}
		}
		// What cannot be done is refused now, and not to whoever approves it.
		if err := w.Try(func() error { return cmp.Or(w.carryOut(new(*k), &r, caller.Operator), errRehearsal) }); !errors.Is(err, errRehearsal) {
			return err
		}
		k.Proposal = &cases.Proposal{ID: id.Proposal.New(k.Partition, w.now), By: caller.Operator, At: w.now, Resolution: r}
		return nil
	})
}

// A Decision names the proposal that is approved or rejected.
type Decision struct {
	Proposal string `json:"proposal"`
	Reason   string `json:"reason,omitzero"` // Required to reject.
}

// Approve carries out another operator's proposal.
func (c *Core) Approve(caller *Caller, caseID string, d Decision) (*cases.Case, error) {
	approved := new(cases.Proposal)
	return c.changeCase(caller, caseID, "approve_case", approved, func(w *work, k *cases.Case) error {
		proposal, err := k.Pending(d.Proposal)
		if err != nil {
			return err
		}
		if *approved = *proposal; proposal.By == caller.Operator {
			return problem.Forbidden.New("you made this proposal, so somebody else must approve it")
		}
		err = w.carryOut(k, &proposal.Resolution, proposal.By)
		k.Note(caller.Operator, "approved", w.now)
		return err
	})
}

// Reject drops a proposal. Its author may.
func (c *Core) Reject(caller *Caller, caseID string, d Decision) (*cases.Case, error) {
	return c.changeCase(caller, caseID, "reject_case", d, func(w *work, k *cases.Case) error {
		_, err := k.Pending(d.Proposal)
		k.Proposal = nil
		k.Note(caller.Operator, "rejected: "+d.Reason, w.now)
		return cmp.Or(err, checkRemark("reason", d.Reason))
	})
}

func (w *work) carryOut(k *cases.Case, r *cases.Resolution, by string) error {
	s := w.subjectOf(k)
	switch hasSubject := s.p != nil && !k.Stray; {
	case r.Outcome != "" && !hasSubject:
		return problem.InvalidState.New("the case is about no payment or refund of ours, so it has no outcome")
	case r.Outcome != "":
		if err := w.declare(s, r.Outcome); err != nil {
			return err
		}
	case hasSubject && s.unknown() != nil:
		return problem.InvalidState.New("it is still processing; find out from the channel what became of it, and give the outcome")
	case hasSubject:
		w.stopChecking(s.movement(w.Movements.Get))
	}
	if w.copyOurs(k, s); r.Adjusts() {
		if err := w.adjust(k, cases.Adjustment{Merchant: r.Merchant, Amount: r.Amount, Fee: r.Fee, Currency: r.Currency, Approver: w.caller.Operator}); err != nil {
			return err
		}
	}
	k.Note(by, "resolved: "+r.Reason, w.now)
	k.Accept(w.now)
	return w.review(k, s)
}

// declare hands an operator's word to the ordinary transition.
func (w *work) declare(s subject, outcome string) (err error) {
	ours := s.row()
	word := lifecycle.Word{Channel: s.channel(), Source: lifecycle.FromOperator, Observation: channels.Observation{
		Outcome: channels.Succeeded, Reference: ours.Reference, Amount: ours.Amount, Currency: ours.Currency,
	}}
	if outcome == string(lifecycle.Failed) {
		word.Outcome, word.Reason = channels.Declined, "declared_failed"
	}
	var change lifecycle.Change
	if s.r != nil {
		change = s.r.Observe(s.p, word, w.now)
		err = w.saveRefund(s.p, s.r, change)
	} else {
		change = w.observe(s.p, s.n, word)
		err = w.followUp(s.p, s.n, change)
		w.Payments.Put(s.p)
	}
	if change.Event == "" {
		return problem.InvalidState.New("it is %s, and cannot become %s; post an adjustment instead", ours.Status, outcome)
	}
	if change.Paid {
		w.addMovement(s, word.Source)
	}
	w.keep(s.p.Partition, s.p.ID, word, "")
	return err
}
