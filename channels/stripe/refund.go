package stripe

import (
	"cmp"
	"context"

	sdk "github.com/stripe/stripe-go/v85"

	"tollgate/channels"
)

// Refund implements channels.Adapter.
func (a *Adapter) Refund(ctx context.Context, r *channels.Refund) channels.Observation {
	return a.record(ctx, r.Reference, func(ctx context.Context) channels.Observation {
		if a.olderThan(replayWindow, r.CreatedAt) {
			return channels.Observation{Outcome: channels.Refused, Reason: "too_late_to_send"}
		}
		refund, err := a.api.V1Refunds.Create(ctx, &sdk.RefundCreateParams{
			Params: keyed(r.Reference), PaymentIntent: &r.ChargeID, Amount: &r.Amount, Metadata: map[string]string{referenceKey: r.Reference},
		})
		if err != nil {
			seen := failure(err)
			if seen.Outcome == channels.Refused && replayed(objection(err).LastResponse) { // So was every send.
				seen.Outcome = channels.Declined
			}
			return seen
		}
		if replayed(refund.LastResponse) { // That is how it stood then.
			return a.queryRefund(ctx, refund.ID)
		}
		return readRefund(refund)
	})
}

// QueryRefund implements channels.Adapter.
func (a *Adapter) QueryRefund(ctx context.Context, r *channels.Refund) channels.Observation {
	return a.record(ctx, r.Reference, func(ctx context.Context) channels.Observation {
		if r.ChannelID != "" {
			return a.queryRefund(ctx, r.ChannelID)
		}
		const pageSize = 100
		list := a.api.V1Refunds.List(ctx, &sdk.RefundListParams{PaymentIntent: &r.ChargeID, ListParams: sdk.ListParams{Limit: new(int64(pageSize))}})
		for refund, err := range list.All(ctx) {
			if err != nil {
				return doubt(err)
			}
			if refund.Metadata[referenceKey] == r.Reference {
				return readRefund(refund)
			}
		}
		switch {
		case list.Meta().URL == "": // Any JSON would pass for an empty list.
			return unknown("unusable_answer")
		case a.olderThan(visibleAfter, r.CreatedAt): // No send has made it, and there will be no more.
			return channels.Observation{Outcome: channels.Declined, Reason: "never_made", Faulty: true}
		default:
			return channels.Observation{Outcome: channels.NotFound}
		}
	})
}

func (a *Adapter) queryRefund(ctx context.Context, id string) channels.Observation {
	refund, err := a.api.V1Refunds.Retrieve(ctx, id, nil)
	if err != nil {
		return doubt(err)
	}
	return readRefund(refund)
}

func readRefund(refund *sdk.Refund) channels.Observation {
	seen := succeeded(refund.ID, refund.Amount, refund.Currency)
	switch refund.Status {
	case sdk.RefundStatusSucceeded:
	case sdk.RefundStatusPending, sdk.RefundStatusRequiresAction:
		seen.Outcome = channels.Pending
	case sdk.RefundStatusFailed, sdk.RefundStatusCanceled:
		seen.Outcome, seen.Reason = channels.Declined, cmp.Or(string(refund.FailureReason), string(refund.Status))
	default:
		return unknown("unreadable")
	}
	return seen
}
