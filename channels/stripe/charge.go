package stripe

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/stripe/stripe-go/v85"

	"tollgate/channels"
	"tollgate/internal/clock"
)

var paymentMethodID = regexp.MustCompile(`^pm_\w+$`)

// flaw says why a charge can never be sent, or is empty.
func flaw(c *channels.Charge) string {
	switch {
	case c.PaymentToken == "" && c.ReturnURL == "":
		return "checkout_needs_return_url"
	case c.PaymentToken != "" && !paymentMethodID.MatchString(c.PaymentToken): // It may be a card's number.
		return "payment_token_is_not_a_payment_method"
	default:
		return ""
	}
}

// Pay implements channels.Adapter.
func (a *Adapter) Pay(ctx context.Context, c *channels.Charge) channels.Observation {
	return a.record(ctx, c.Reference, func(ctx context.Context) channels.Observation {
		switch {
		case flaw(c) != "":
			return channels.Observation{Outcome: channels.Refused, Reason: flaw(c), Unfit: true}
		case a.olderThan(replayWindow, c.CreatedAt) || clock.At(a.now()) >= c.ExpiresAt:
			return channels.Observation{Outcome: channels.Refused, Reason: "too_late_to_send", Unfit: true}
		case c.PaymentToken != "":
			return a.payIntent(ctx, c)
		default:
			return a.paySession(ctx, c)
		}
	})
}

// Query implements channels.Adapter.
func (a *Adapter) Query(ctx context.Context, c *channels.Charge) channels.Observation {
	return a.find(ctx, c, a.queryIntent, a.querySession)
}

// Close implements channels.Adapter. If no create has arrived, it makes one and closes that, which stops a late one.
func (a *Adapter) Close(ctx context.Context, c *channels.Charge) channels.Observation {
	return a.find(ctx, c, a.closeIntent, a.closeSession)
}

type byID func(ctx context.Context, id string) channels.Observation

// find learns a charge's id, and passes it on according to its kind.
func (a *Adapter) find(ctx context.Context, c *channels.Charge, intent, session byID) channels.Observation {
	return a.record(ctx, c.Reference, func(ctx context.Context) channels.Observation {
		id, seen := c.ChannelID, channels.Observation{}
		switch {
		case id != "":
		case a.olderThan(replayWindow, c.CreatedAt):
			id, seen = a.search(ctx, c)
		case flaw(c) != "":
			seen.Outcome = channels.Closed // It never was sent, and never will be.
		default:
			id, seen = a.replay(ctx, c)
		}
		switch {
		case id == "":
			return seen
		case strings.HasPrefix(id, "cs_"):
			return session(ctx, id)
		default:
			return intent(ctx, id)
		}
	})
}

// replay gives the id that the create gave, or else what can be said without it.
func (a *Adapter) replay(ctx context.Context, c *channels.Charge) (id string, seen channels.Observation) {
	var err error
	if c.PaymentToken != "" {
		id, err = a.createIntent(ctx, c)
	} else {
		var session *sdk.CheckoutSession
		session, err = a.createSession(ctx, c)
		id = session.ID
	}
	if err == nil {
		return id, unknown("unusable_answer")
	}
	// A stored failure, even a 500, is what every send got and will get. So is a complaint about a parameter.
	// Then no send has had an intent to confirm, or a page to give the payer.
	if said := objection(err); replayed(said.LastResponse) || said.HTTPStatusCode == http.StatusBadRequest && said.Param != "" {
		return "", channels.Observation{Outcome: channels.Declined, Reason: reason(said, ""), Faulty: said.HTTPStatusCode >= http.StatusInternalServerError}
	}
	return "", doubt(err)
}

// search is replay for a charge whose key may be forgotten. Whatever has been paid has an intent, a session too.
func (a *Adapter) search(ctx context.Context, c *channels.Charge) (id string, seen channels.Observation) {
	query := sdk.SearchParams{Query: "metadata['" + referenceKey + "']:'" + c.Reference + "'"}
	found := a.api.V1PaymentIntents.Search(ctx, &sdk.PaymentIntentSearchParams{SearchParams: query})
	switch {
	case found.Err() != nil:
		return "", doubt(found.Err())
	case len(found.Data()) > 0:
		return found.Data()[0].ID, unknown("unusable_answer")
	case found.Meta().URL != "" && a.olderThan(visibleAfter, c.CreatedAt): // Any JSON would pass for an empty result.
		return "", channels.Observation{Outcome: channels.Closed}
	default:
		return "", unknown("not_searchable_yet")
	}
}

// metadata is the reference, and as much of the merchant's as Stripe takes. It is the same on each replay.
func metadata(c *channels.Charge) map[string]string {
	const mostKeys, longestKey, longestValue = 50, 40, 500
	all := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(c.Metadata)) {
		keyLength, valueLength := utf8.RuneCountInString(key), utf8.RuneCountInString(c.Metadata[key])
		if len(all) < mostKeys-1 && keyLength > 0 && keyLength <= longestKey && !strings.ContainsAny(key, "[]") && valueLength > 0 && valueLength <= longestValue {
			all[key] = c.Metadata[key]
		}
	}
	all[referenceKey] = c.Reference
	return all
}

func succeeded(id string, amount int64, currency sdk.Currency) channels.Observation {
	return channels.Observation{Outcome: channels.Succeeded, ChannelID: id, Amount: amount, Currency: strings.ToUpper(string(currency))}
}
