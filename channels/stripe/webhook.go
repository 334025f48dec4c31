package stripe

import (
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	sdk "github.com/stripe/stripe-go/v85"
	"github.com/stripe/stripe-go/v85/webhook"

	"tollgate/channels"
	"tollgate/internal/clock"
)

// An event has only the fields that every API version gives alike, since the endpoint's version need not be the SDK's.
type event struct {
	Type string `json:"type"`
	Data struct {
		Object struct {
			ID            string            `json:"id"`
			Status        string            `json:"status"`
			PaymentStatus string            `json:"payment_status"`
			PaymentIntent string            `json:"payment_intent"`
			Amount        int64             `json:"amount"`
			AmountTotal   int64             `json:"amount_total"`
			Currency      sdk.Currency      `json:"currency"`
			FailureReason string            `json:"failure_reason"`
			Metadata      map[string]string `json:"metadata"`
		} `json:"object"`
	} `json:"data"`
}

// Callback implements channels.Adapter.
func (a *Adapter) Callback(header http.Header, body []byte, now clock.Time) (channels.Observation, channels.Receipt, error) {
	signature := header.Get("Stripe-Signature")
	if webhook.ValidatePayloadIgnoringTolerance(body, signature, string(a.config.WebhookSecret)) != nil {
		return channels.Observation{}, channels.Receipt{}, errors.New("the signature in Stripe-Signature is missing or wrong")
	}
	var stamp string // The last, which is the one that the SDK has verified. Its own check would not use our clock.
	for part := range strings.SplitSeq(signature, ",") {
		if value, isStamp := strings.CutPrefix(part, "t="); isStamp {
			stamp = value
		}
	}
	if err := channels.CheckFresh(stamp, now.Std()); err != nil {
		return channels.Observation{}, channels.Receipt{}, err
	}

	var e event
	seen := channels.Observation{Outcome: channels.Unrelated} // As is an object that does not fit: it is of another kind.
	if json.Unmarshal(body, &e) == nil && e.Data.Object.Metadata[referenceKey] != "" {
		seen = e.read()
		seen.Reference = e.Data.Object.Metadata[referenceKey]
	}
	seen.Received = a.redact(body)
	return seen, channels.Receipt{ContentType: "application/json", Body: []byte("{}")}, nil
}

// read follows only what is final. An intent whose payment has failed is still payable, and one that is cancelled
// no longer says why, so both are left to the call that cancels it, or to a query.
func (e *event) read() channels.Observation {
	object := &e.Data.Object
	switch e.Type {
	case "payment_intent.succeeded":
		return succeeded(object.ID, object.Amount, object.Currency)
	case "checkout.session.completed", "checkout.session.async_payment_succeeded":
		if object.PaymentStatus == "paid" && object.PaymentIntent != "" {
			return succeeded(object.PaymentIntent, object.AmountTotal, object.Currency)
		}
		return channels.Observation{Outcome: channels.Pending, ChannelID: object.ID}
	case "checkout.session.async_payment_failed":
		return channels.Observation{Outcome: channels.Declined, ChannelID: object.ID, Reason: delayedFailure}
	case "checkout.session.expired":
		return channels.Observation{Outcome: channels.Closed, ChannelID: object.ID}
	case "refund.created", "refund.updated", "refund.failed", "charge.refund.updated":
		return readRefund(&sdk.Refund{
			ID: object.ID, Amount: object.Amount, Currency: object.Currency,
			Status: sdk.RefundStatus(object.Status), FailureReason: sdk.RefundFailureReason(object.FailureReason),
		})
	default:
		return channels.Observation{Outcome: channels.Unrelated}
	}
}
