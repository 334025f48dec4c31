package payments

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"tollgate/internal/id"
	"tollgate/internal/problem"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
	"tollgate/router"
)

// A Found is a payment in an operator's search, which spans merchants.
type Found struct {
	Merchant     string `json:"merchant"`
	*PaymentView `json:",inline"`
}

// A search is for the payments of an order number or a user, at any of these merchants. With no text it is for the latest.
type search struct {
	Text       string
	Merchants  []string
	Processing bool
	Page       store.Page
}

var searchSurvey = Survey[search, []*lifecycle.Payment]{"search", func(books *store.Reader, owned []*store.Partition, s search) (found []*lifecycle.Payment, _ error) {
	if s.Text == "" {
		return books.LatestPayments(s.Processing, s.Page)
	}
	partition := router.Partition([]byte(s.Text))
	mayBeUser := slices.ContainsFunc(owned, func(p *store.Partition) bool { return p.Number == partition })
	for _, merchant := range s.Merchants {
		ofOrder, err := books.Payments(merchant, "", s.Text, s.Page)
		var ofUser []*lifecycle.Payment
		if mayBeUser && err == nil {
			ofUser, err = books.Payments(merchant, s.Text, "", s.Page)
		}
		if err != nil {
			return nil, err
		}
		found = append(append(found, ofOrder...), slices.DeleteFunc(ofUser, func(p *lifecycle.Payment) bool { return p.OrderNo == s.Text })...)
	}
	slices.SortFunc(found, func(a, b *lifecycle.Payment) int { return cmp.Compare(b.ID, a.ID) })
	return found[:min(len(found), s.Page.Limit)], nil
}}

// Search finds payments by an id or a channel's reference, theirs or a refund's, or else by an order number or a user.
// With no text it lists the latest, or the latest whose outcome is unknown.
func (c *Core) Search(caller *Caller, text string, processing bool, page store.Page) ([]*lifecycle.Payment, error) {
	text = strings.TrimSpace(text)
	if err := cmp.Or(checkLabel("q", cmp.Or(text, "any")), require(text == "" || !processing, "give q or status, not both")); err != nil {
		return nil, err
	}
	// This asks one cell alone, so it works while others are down.
	if p, err := c.paymentNamed(caller, id.Meant(text)); p != nil {
		return []*lifecycle.Payment{p}, nil
	} else if !errors.Is(err, problem.NotFound) {
		return nil, err
	}
	s := search{text, slices.Collect(maps.Keys(c.settings.Load().Subscriptions)), processing, page}
	return Newest(c, searchSurvey, s, page.Limit, func(p *lifecycle.Payment) string { return p.ID })
}

func (c *Core) paymentNamed(caller *Caller, objectID string) (*lifecycle.Payment, error) {
	if refund, err := c.FindRefund(caller, objectID); refund != nil {
		objectID = refund.PaymentID
	} else if !errors.Is(err, problem.NotFound) {
		return nil, err
	}
	return c.Payment(caller, objectID)
}
