package stripe

import (
	"context"
	"net/http"
	"strings"
	"time"

	sdk "github.com/stripe/stripe-go/v85"

	"tollgate/channels"
)

// A session must live from 30 minutes to 24 hours, counted from when its create arrives. Ours is counted from
// CreatedAt, so that a replay has the same parameters. A charge that expires sooner is ended by Close.
const (
	shortestSession = 40 * time.Minute
	longestSession  = replayWindow
	longestTitle    = 250
)

func (a *Adapter) createSession(ctx context.Context, c *channels.Charge) (*sdk.CheckoutSession, error) {
	expiry := min(max(c.ExpiresAt, c.CreatedAt.Add(shortestSession)), c.CreatedAt.Add(longestSession))
	return a.api.V1CheckoutSessions.Create(ctx, &sdk.CheckoutSessionCreateParams{
		Params: keyed(c.Reference), Mode: new("payment"), ClientReferenceID: &c.Reference, Metadata: metadata(c),
		ExpiresAt: new(expiry.Std().Unix()), SuccessURL: &c.ReturnURL, CancelURL: &c.ReturnURL,
		AdaptivePricing:   &sdk.CheckoutSessionCreateAdaptivePricingParams{Enabled: new(false)}, // It would charge in another currency.
		PaymentIntentData: &sdk.CheckoutSessionCreatePaymentIntentDataParams{Description: optional(c.Description), Metadata: metadata(c)},
		LineItems: []*sdk.CheckoutSessionCreateLineItemParams{{
			Quantity: new(int64(1)),
			PriceData: &sdk.CheckoutSessionCreateLineItemPriceDataParams{
				UnitAmount: &c.Amount, Currency: new(strings.ToLower(c.Currency)),
				ProductData: &sdk.CheckoutSessionCreateLineItemPriceDataProductDataParams{Name: new(c.Title(longestTitle))},
			},
		}},
	})
}

func (a *Adapter) paySession(ctx context.Context, c *channels.Charge) channels.Observation {
	session, err := a.createSession(ctx, c)
	switch {
	case err != nil:
		return failure(err)
	case replayed(session.LastResponse): // That is how it stood then.
		return a.querySession(ctx, session.ID)
	default:
		return a.readSession(ctx, session)
	}
}

func (a *Adapter) querySession(ctx context.Context, id string) channels.Observation {
	session, err := a.api.V1CheckoutSessions.Retrieve(ctx, id, nil)
	if err != nil {
		return doubt(err)
	}
	return a.readSession(ctx, session)
}

func (a *Adapter) closeSession(ctx context.Context, id string) channels.Observation {
	session, err := a.api.V1CheckoutSessions.Expire(ctx, id, nil)
	switch {
	case objection(err).HTTPStatusCode == http.StatusBadRequest: // It is no longer open.
		return a.querySession(ctx, id)
	case err != nil:
		return doubt(err)
	default:
		return a.readSession(ctx, session)
	}
}

// readSession knows a charge by its session until it is paid, and then by its intent, as refunds and reports do.
func (a *Adapter) readSession(ctx context.Context, session *sdk.CheckoutSession) channels.Observation {
	seen := channels.Observation{Outcome: channels.Pending, ChannelID: session.ID}
	switch {
	case session.Status == sdk.CheckoutSessionStatusOpen && session.URL != "":
		seen.Action = &channels.Action{Type: "redirect", URL: session.URL}
	case session.Status == sdk.CheckoutSessionStatusExpired:
		seen.Outcome = channels.Closed
	case session.Status != sdk.CheckoutSessionStatusComplete || session.PaymentIntent == nil:
		return unknown("unreadable")
	case session.PaymentStatus == sdk.CheckoutSessionPaymentStatusPaid:
		return succeeded(session.PaymentIntent.ID, session.AmountTotal, session.Currency)
	default: // The payer chose a method that takes days, and only the intent says if it has failed.
		intent, err := a.api.V1PaymentIntents.Retrieve(ctx, session.PaymentIntent.ID, nil)
		switch {
		case err != nil:
			return doubt(err)
		case intent.Status == sdk.PaymentIntentStatusSucceeded:
			return readIntent(session.PaymentIntent.ID, intent)
		case intent.Status == sdk.PaymentIntentStatusRequiresPaymentMethod, intent.Status == sdk.PaymentIntentStatusCanceled:
			seen.Outcome, seen.Reason = channels.Declined, delayedFailure // A complete session takes no second try.
		}
	}
	return seen
}

const delayedFailure = "async_payment_failed"
