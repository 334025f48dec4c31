package api

import (
	"strconv"

	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/ledger"
	"tollgate/payments/reconcile"
	"tollgate/payments/store"
)

// reconcileRoutes is the operators' part in reconciliation and settlement. Only the owner of home serves those under /books.
var reconcileRoutes = []route{
	{method: get, path: "/cases", parameters: "state channel priority day " + paging, serve: (*call).listCases},
	{method: get, path: "/cases/{id}", serve: func(c *call) (any, error) { return c.Core.Case(c.segments[0]) }},
	{method: post, path: "/cases/{id}/notes", serve: withBody((*payments.Core).NoteCase)},
	{method: post, path: "/cases/{id}/resolve", serve: withBody((*payments.Core).Resolve)},
	{method: post, path: "/cases/{id}/approve", serve: withBody((*payments.Core).Approve)},
	{method: post, path: "/cases/{id}/reject", serve: withBody((*payments.Core).Reject)},
	{method: get, path: "/merchants/{merchant}/settlements", parameters: paging, serve: ofMerchant(func(c *call) (any, error) {
		return c.settlementsOf(c.segments[0])
	})},
	{method: get, path: "/books/trial-balance", parameters: "at", serve: (*call).trialBalance},
	{method: get, path: "/books/statements", parameters: "channel until", serve: (*call).listRuns},
	{method: get, path: "/books/statements/{channel}/{day}", serve: func(c *call) (any, error) { return c.Reconciler.Find(c.segments[0], c.segments[1]) }},
	{method: post, path: "/books/statements/{channel}/{day}/fetch", serve: func(c *call) (any, error) {
		return c.Reconciler.Fetch(&c.Caller, c.segments[0], c.segments[1])
	}},
	// The admin listener turns an upload into these two.
	{method: put, path: "/books/uploads/{name}/{offset}", serve: func(c *call) (any, error) {
		offset, _ := strconv.ParseInt(c.segments[1], 10, 64)
		return struct{}{}, c.Reconciler.Receive(c.segments[0], offset, c.request.Body)
	}},
	{method: put, path: "/books/statements/{channel}/{day}", parameters: "upload", serve: func(c *call) (any, error) {
		return c.Reconciler.Import(&c.Caller, c.segments[0], c.segments[1], c.query.Get("upload"))
	}},
}

func (c *call) listCases() (any, error) {
	filter := store.CaseFilter{State: cases.State(c.query.Get("state")), Channel: c.query.Get("channel"), Priority: c.query.Get("priority"), Day: c.query.Get("day")}
	return listPage(c, func(page store.Page) ([]*cases.Case, error) { return c.Core.Cases(filter, page) },
		func(k *cases.Case) (string, *cases.Case) { return k.Position, k })
}

func (c *call) listRuns() (any, error) {
	runs, err := c.Reconciler.Runs(c.query.Get("channel"), c.query.Get("until"))
	return list[*reconcile.Run]{Data: runs}, err
}

func (c *call) trialBalance() (any, error) {
	var at clock.Time
	if c.query.Has("at") {
		if err := at.UnmarshalText([]byte(c.query.Get("at"))); err != nil || at <= 0 {
			return nil, problem.InvalidRequest.New("at must be a time like 2027-01-02T15:04:05Z")
		}
	}
	return c.Core.TrialBalance(at)
}

func (c *call) listSettlements() (any, error) {
	if c.User != "" {
		return nil, problem.Forbidden.New("settlements are the merchant's: use a server key, and name no user")
	}
	return c.settlementsOf(c.Merchant)
}

func (c *call) settlementsOf(merchant string) (any, error) {
	return listPage(c, func(page store.Page) ([]*ledger.Settlement, error) { return c.Core.Settlements(merchant, page) },
		func(s *ledger.Settlement) (string, *ledger.Settlement) { return s.ID, s })
}
