package stripe

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	sdk "github.com/stripe/stripe-go/v85"

	"tollgate/channels"
)

// The reasons that we give for cancelling, by which a cancelled intent still tells a decline from a close.
const (
	afterDecline = "abandoned"
	onRequest    = "requested_by_customer"
)

// faults are the declines that say nothing about the payer. Trouble at the card's issuer is not among them:
// any channel would meet it, and one payer could repeat it until the breaker opened.
var faults = []string{"processing_error", "payment_method_provider_timeout", "payment_method_not_available", "api_error"}

// createIntent leaves the token out, so that the intent cannot charge until it is confirmed.
func (a *Adapter) createIntent(ctx context.Context, c *channels.Charge) (id string, err error) {
	methods := &sdk.PaymentIntentCreateAutomaticPaymentMethodsParams{Enabled: new(true)}
	if c.ReturnURL == "" {
		methods.AllowRedirects = new("never")
	}
	intent, err := a.api.V1PaymentIntents.Create(ctx, &sdk.PaymentIntentCreateParams{
		Params: keyed(c.Reference), Amount: &c.Amount, Currency: new(strings.ToLower(c.Currency)),
		Description: optional(c.Description), Metadata: metadata(c), AutomaticPaymentMethods: methods,
	})
	return intent.ID, err
}

func (a *Adapter) payIntent(ctx context.Context, c *channels.Charge) channels.Observation {
	id, err := a.createIntent(ctx, c)
	if err != nil || id == "" { // However the create went, this send confirms nothing, so another channel may try.
		seen := failure(err)
		if seen.Outcome == channels.Unknown {
			seen.Outcome = channels.NotSent
		}
		return seen
	}
	confirm := &sdk.PaymentIntentConfirmParams{Params: keyed(c.Reference + "-confirm"), PaymentMethod: &c.PaymentToken, ReturnURL: optional(c.ReturnURL)}
	if c.ReturnURL == "" { // Without one, Stripe offers no page on which the payer could authenticate.
		confirm.ErrorOnRequiresAction = new(true)
	}
	intent, err := a.api.V1PaymentIntents.Confirm(ctx, id, confirm)
	switch said := objection(err); {
	case err == nil && !replayed(intent.LastResponse):
		return a.settle(ctx, id, intent)
	case err == nil, said.Code == sdk.ErrorCodePaymentIntentUnexpectedState:
		return a.queryIntent(ctx, id)
	case said.HTTPStatusCode == http.StatusPaymentRequired, replayed(said.LastResponse): // No confirm of ours can succeed now.
		return a.decline(ctx, id, said)
	default:
		return failure(err)
	}
}

func (a *Adapter) queryIntent(ctx context.Context, id string) channels.Observation {
	intent, err := a.api.V1PaymentIntents.Retrieve(ctx, id, nil)
	if err != nil {
		return doubt(err)
	}
	return a.settle(ctx, id, intent)
}

// settle reads an intent, and ends it if it has been declined.
func (a *Adapter) settle(ctx context.Context, id string, intent *sdk.PaymentIntent) channels.Observation {
	if intent.ID == id && intent.Status == sdk.PaymentIntentStatusRequiresPaymentMethod && intent.LastPaymentError != nil {
		return a.decline(ctx, id, intent.LastPaymentError)
	}
	return readIntent(id, intent)
}

// decline makes a decline final. Stripe leaves the intent payable, by a payer who has seen its client secret too.
func (a *Adapter) decline(ctx context.Context, id string, cause *sdk.Error) channels.Observation {
	seen := a.cancel(ctx, id, afterDecline)
	if seen.Outcome == channels.Closed || seen.Outcome == channels.Declined {
		seen.Outcome, seen.Reason = channels.Declined, reason(cause, "declined")
		seen.Faulty = slices.Contains(faults, seen.Reason)
	}
	return seen
}

func (a *Adapter) closeIntent(ctx context.Context, id string) channels.Observation {
	return a.cancel(ctx, id, onRequest)
}

func (a *Adapter) cancel(ctx context.Context, id, why string) channels.Observation {
	intent, err := a.api.V1PaymentIntents.Cancel(ctx, id, &sdk.PaymentIntentCancelParams{CancellationReason: &why})
	if objection(err).HTTPStatusCode == http.StatusBadRequest { // It has ended already, or is being paid.
		intent, err = a.api.V1PaymentIntents.Retrieve(ctx, id, nil)
	}
	if err != nil {
		return doubt(err)
	}
	if seen := readIntent(id, intent); seen.Outcome != channels.NotFound {
		return seen
	}
	return unknown("not_cancelled")
}

func readIntent(id string, intent *sdk.PaymentIntent) channels.Observation {
	if intent.ID != id {
		return unknown("unusable_answer")
	}
	seen := channels.Observation{Outcome: channels.Pending, ChannelID: id}
	switch intent.Status {
	case sdk.PaymentIntentStatusSucceeded:
		return succeeded(id, intent.Amount, intent.Currency)
	case sdk.PaymentIntentStatusCanceled:
		if seen.Outcome = channels.Closed; intent.CancellationReason == afterDecline {
			seen.Outcome = channels.Declined
		}
	case sdk.PaymentIntentStatusRequiresPaymentMethod, sdk.PaymentIntentStatusRequiresConfirmation:
		seen.Outcome = channels.NotFound // No confirm has arrived, and only another send will make one.
	case sdk.PaymentIntentStatusRequiresAction:
		if redirect := cmp.Or(intent.NextAction, &sdk.PaymentIntentNextAction{}).RedirectToURL; redirect != nil {
			seen.Action = &channels.Action{Type: "redirect", URL: redirect.URL}
		}
	case sdk.PaymentIntentStatusProcessing, sdk.PaymentIntentStatusRequiresCapture:
	default:
		return unknown("unreadable")
	}
	return seen
}
