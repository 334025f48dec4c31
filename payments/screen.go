package payments

import (
	"fmt"
	"strings"

	"tollgate/internal/problem"
	"tollgate/payments/risk"
	"tollgate/payments/store"
	"tollgate/payments/vault"
)

// A screening is one movement's way through the risk checks.
type screening struct {
	risk.Movement
	owner   owner
	key     *vault.Key
	outside *risk.Opinion
	history risk.History
}

var errNoOpinion = problem.Unavailable.New("a check that this call needs did not answer; nothing was changed")

// screen does what must come before the command: the fingerprints, and the outside scorer's opinion.
// That is not asked for a repeat, which the command will not judge.
func (c *Core) screen(caller *Caller, m risk.Movement, isRepeat func() (bool, error)) (*screening, error) {
	s := &screening{Movement: m, owner: caller.owner()}
	s.Merchant, s.User, s.IP, s.Device = caller.Merchant, caller.User, caller.IP, caller.Device
	s.ACR, s.AuthenticatedAt = caller.Session.ACR, caller.Session.AuthenticatedAt
	key, err := c.key(s.owner.partition)
	if err != nil {
		return nil, err
	}
	s.key = key
	prints := key.Prints([3]string{caller.Session.Token, s.IP, s.Device})
	if s.Prints = (risk.Prints{IP: prints[1], Device: prints[2]}); caller.Session.Token != "" {
		s.Prints.Token = prints[0] | 1
	}

	scorer := c.settings.Load().Risk.Scorer
	if scorer == nil {
		return s, nil
	}
	if repeat, err := store.Read(c.store, s.owner.partition, isRepeat); repeat || err != nil {
		return s, err
	}
	if s.outside, err = scorer.Ask(&s.Movement, caller.RequestID); err != nil {
		count("tollgate_risk_scorer_failures_total")
		c.complaints.Do(func() { c.log.Error("the outside scorer gave no opinion, so payments are being refused", "error", err) })
		return nil, errNoOpinion
	}
	return s, nil
}

// checkRisk decides, and journals a refusal. Neither refusal gives a payer any reason.
func (w *work) checkRisk(s *screening) (refusal *problem.Problem, err error) {
	if s.history, err = risk.Decode(w.wallet(s.owner).History); err != nil {
		return nil, err
	}
	decision := w.Risk.Decide(&s.Movement, &s.history, s.outside, w.now)
	if decision.Notable() {
		w.decision = &decision
	}
	if decision.Allows() {
		return nil, nil
	}
	if refusal = errBlocked; decision.Outcome == risk.Challenge {
		refusal = problem.StepUpRequired.New("have the user authenticate again more strongly, and resend with the new token and the same Idempotency-Key")
		refusal.Challenge = fmt.Sprintf(`Bearer error="insufficient_user_authentication", acr_values="%s", max_age="%.0f"`,
			strings.Join(w.Risk.StepUp.ACRValues, " "), w.Risk.StepUp.MaxAge.Seconds())
	}
	count(`tollgate_risk_refusals_total{outcome=%q}`, decision.Outcome)
	record, err := w.newRecord(s.owner, store.RiskRefusal, "", map[string]any{"kind": s.Kind, "amount": s.Amount, "currency": s.Currency, "method": s.Method})
	if err == nil {
		w.Append(record)
	}
	return refusal, err
}

var errBlocked = problem.RiskBlocked.New("this cannot be allowed; the merchant's operator can see why")

// addToHistory adds a movement that has been made to its user's history.
func (w *work) addToHistory(s *screening) {
	s.history.Add(&s.Movement, w.now)
	wallet := w.wallet(s.owner)
	wallet.History = s.history.Encode()
	w.Wallets.Put(wallet)
}
