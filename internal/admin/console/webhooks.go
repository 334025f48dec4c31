package console

import (
	"fmt"
	"maps"
	"slices"

	"tollgate/internal/admin"
	"tollgate/payments"
	"tollgate/payments/store"
)

type webhooksPage struct {
	Part[payments.Backlog]
	Merchants []string // Those with webhooks that are waiting or dead.
	Merchant  string   // Whose dead letters are listed.
	Dead      Part[admin.List[store.Delivery]]
}

func loadWebhooks(v *visit) any {
	p := webhooksPage{Part: get[payments.Backlog](v, "/backlog"), Merchant: v.Query.Get("merchant")}
	dead := slices.Sorted(maps.Keys(p.Value.DeadLetters))
	p.Merchants = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(dead), maps.Keys(p.Value.Webhooks)))))
	if p.Merchant == "" && len(dead) > 0 {
		p.Merchant = dead[0]
	}
	if p.Merchant != "" {
		p.Dead = get[admin.List[store.Delivery]](v, v.withQuery(pathOf("merchants", p.Merchant, "dead-letters"), "cursor"))
	}
	return p
}

// resend stops after some thousands, so that the page comes back.
func resend(v *visit, request payments.ResendRequest) (string, error) {
	const mostCalls = 40
	queued := 0
	for range mostCalls {
		result, err := post[payments.ResendResult](v, pathOf("merchants", v.field("merchant"), "resend"), request)
		if queued, request.Cursor = queued+result.Queued, result.NextCursor; err != nil || request.Cursor == "" {
			return fmt.Sprintf("Webhooks queued to be sent again: %d.", queued), err
		}
	}
	return fmt.Sprintf("Webhooks queued to be sent again: %d. There are more; press again.", queued), nil
}

var webhookActions = map[string]action{
	"resend": func(v *visit) (string, error) { return resend(v, payments.ResendRequest{Dead: true}) },
}
