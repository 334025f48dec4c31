package conformance

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v85/webhook"

	"tollgate/channels"
	"tollgate/internal/clock"
)

// forbidden fails the test if a call that matches is made.
func (r *rig) forbidden(method, pathEnd string) meddler {
	return func(w http.ResponseWriter, request *http.Request, pass func() *httptest.ResponseRecorder) {
		if request.Method == method && strings.HasSuffix(request.URL.Path, pathEnd) {
			r.t.Errorf("%s %s was sent", method, request.URL.Path)
		}
		relay(w, pass())
	}
}

func TestStripeIsNeverSentACardNumber(t *testing.T) {
	each(t, func(r *rig) {
		r.meddling(r.forbidden(http.MethodPost, ""), func() {
			for _, r.token = range []string{"4242424242424242", "tok_visa", "pm_1 4242424242424242"} {
				c := r.charge("")
				r.judged(r.step(r.Pay, c, refused), channels.Excused)
				r.step(r.Query, c, closed)
			}
		})
	}, "stripe intent")
}

func TestStripeIntentIsChargedOnlyByItsConfirm(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		r.meddling(badGateway, func() { r.step(r.Pay, c, notSent) })
		r.meddling(on("/confirm", dropped), func() { r.step(r.Pay, c, unknown) })
		r.step(r.Query, c, notFound)
		r.moved(c.Reference, 0)
		r.step(r.Pay, c, succeeded)
		r.moved(c.Reference, c.Amount)
	}, "stripe intent")
}

func TestStripesObjectionsToAConfirm(t *testing.T) {
	each(t, func(r *rig) {
		for _, tt := range []struct {
			status int
			said   string
			want   channels.Verdict
		}{
			{400, `"type":"invalid_request_error","code":"resource_missing","param":"payment_method"`, channels.Excused},
			{400, `"type":"invalid_request_error","message":"it has been used before"`, channels.Excused},
			{401, `"type":"invalid_request_error"`, channels.TurnedAway},
			{402, `"type":"card_error","code":"card_declined","decline_code":"try_again_later"`, channels.PayerDeclined},
			{424, `"type":"api_error"`, channels.Lost}, // Whatever failed behind Stripe may have charged.
		} {
			r.meddling(on("/confirm", says(tt.status, `{"error":{`+tt.said+`}}`)), func() { r.judged(r.Pay(r.t.Context(), r.charge("action")), tt.want) })
		}
	}, "stripe intent")
}

func TestStripeDeclineWaitsForItsCancel(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("decline")
		r.meddling(on("/cancel", dropped), func() {
			r.step(r.Pay, c, unknown)
			r.step(r.Query, c, unknown)
		})
		r.step(r.Query, c, declined)
		r.step(r.Query, c, declined) // Now by its cancellation_reason.
	}, "stripe intent")
}

func TestStripeWithoutAReturnURL(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		if c.ReturnURL = ""; r.token != "" {
			r.step(r.Pay, c, succeeded)
			c = r.charge("action")
			c.ReturnURL = ""
			r.step(r.Pay, c, declined)
		} else if seen := r.step(r.Pay, c, refused); seen.Reason != "checkout_needs_return_url" {
			r.t.Errorf("the reason is %s", seen.Reason)
		}
	}, "stripe")
}

func TestStripeStored500(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("charge_500")
		delayed := *c
		r.step(r.Pay, c, unknown)
		r.step(r.Query, c, succeeded)
		r.step(r.Pay, &delayed, succeeded)
		r.moved(c.Reference, c.Amount)

		// This time the 500 came before any charge.
		stored := func(w http.ResponseWriter, _ *http.Request, _ func() *httptest.ResponseRecorder) {
			w.Header().Set("Idempotent-Replayed", "true")
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, `{"error":{"type":"api_error"}}`)
		}
		for path, call := range map[string]func(context.Context, *channels.Charge) channels.Observation{"/confirm": r.Pay, "": r.Query} {
			r.meddling(on(path, stored), func() {
				if !r.step(call, r.charge(""), declined).Faulty {
					r.t.Error("the fault is not the channel's")
				}
			})
		}
	}, "stripe intent")
}

func TestStripeCreatesNothingOnceItsKeyMayBeForgotten(t *testing.T) {
	each(t, func(r *rig) {
		lost, unsent, ctx := r.charge(""), r.charge(""), r.t.Context()
		lost.ExpiresAt, unsent.ExpiresAt = lost.CreatedAt.Add(72*time.Hour), unsent.CreatedAt.Add(72*time.Hour)
		known := *lost
		made, unmade := r.refund(r.pay(&known), 100), r.refund(&known, 100)
		r.want(r.Refund(ctx, made), succeeded)

		r.meddling(r.forbidden(http.MethodPost, ""), func() {
			r.ahead.Store(int64(23*time.Hour + time.Minute))
			r.step(r.Pay, lost, refused)
			r.step(r.Query, lost, succeeded)
			r.step(r.Close, unsent, unknown)
			r.want(r.Refund(ctx, made), refused)
			r.want(r.QueryRefund(ctx, unmade), notFound)
			r.ahead.Store(int64(26 * time.Hour))
			r.step(r.Close, unsent, closed)
			r.want(r.QueryRefund(ctx, made), succeeded)
			r.want(r.QueryRefund(ctx, unmade), declined)
		})
	}, "stripe")
}

func TestStripeTakesAnyExpiryAndMetadata(t *testing.T) {
	each(t, func(r *rig) {
		for _, life := range []time.Duration{5 * time.Minute, 7 * 24 * time.Hour} {
			c := r.charge("")
			c.ExpiresAt, c.Description = c.CreatedAt.Add(life), ""
			c.Metadata = map[string]string{"simulate": "action", strings.Repeat("k", 41): "v", "a[b]": "v", "empty": "", "tollgate_reference": "theirs"}
			for i := range 50 {
				c.Metadata[fmt.Sprint("z", i)] = "v"
			}
			again := *c
			first := r.step(r.Pay, c, pending)
			r.ahead.Add(int64(time.Minute))
			if second := r.step(r.Pay, &again, pending); second.ChannelID != first.ChannelID {
				r.t.Errorf("a repeat made %s beside %s", second.ChannelID, first.ChannelID)
			}
			r.finish(first.Action, "pay")
			r.moved(c.Reference, c.Amount)
		}
	}, "stripe")
}

func TestStripeEvents(t *testing.T) {
	adapter, _, err := load(t, stripeSection, time.Now)
	must(t, err)
	const ours = `"metadata":{"tollgate_reference":"r1"},"currency":"usd",`
	for _, tt := range []struct {
		kind, object string
		want         channels.Outcome
		id           string
	}{
		{"payment_intent.succeeded", ours + `"id":"pi_1","amount":5,"charges":{"data":[]}`, succeeded, "pi_1"},
		{"payment_intent.succeeded", `"id":"pi_1","amount":5,"metadata":{}`, unrelated, ""},
		{"payment_intent.payment_failed", ours + `"id":"pi_1"`, unrelated, ""},
		{"charge.refunded", ours + `"id":"ch_1","status":"succeeded","amount":5`, unrelated, ""},
		{"checkout.session.completed", ours + `"id":"cs_1","payment_status":"unpaid","payment_intent":"pi_1"`, pending, "cs_1"},
		{"checkout.session.async_payment_succeeded", ours + `"id":"cs_1","payment_status":"paid","payment_intent":"pi_1","amount_total":5`, succeeded, "pi_1"},
		{"checkout.session.async_payment_failed", ours + `"id":"cs_1"`, declined, "cs_1"},
		{"checkout.session.expired", ours + `"id":"cs_1","payment_intent":null`, closed, "cs_1"},
		{"charge.refund.updated", ours + `"id":"re_1","status":"failed","amount":5`, declined, "re_1"},
		{"issuing_thing.created", `"amount":{"value":5}`, unrelated, ""},
	} {
		body := fmt.Appendf(nil, `{"object":"event","api_version":"2019-12-03","type":%q,"data":{"object":{%s}}}`, tt.kind, tt.object)
		signed := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: body, Secret: secret})
		seen, _, err := adapter.Callback(http.Header{"Stripe-Signature": {signed.Header}}, body, clock.At(time.Now()))
		if err != nil || seen.Outcome != tt.want || seen.ChannelID != tt.id {
			t.Errorf("%s: got %s under %q, %v; want %s under %q", body, seen.Outcome, seen.ChannelID, err, tt.want, tt.id)
		}
	}
}

func TestStripeSessionPaidByASlowMethod(t *testing.T) {
	each(t, func(r *rig) {
		for status, want := range map[string]channels.Outcome{"processing": pending, "requires_payment_method": declined, "succeeded": succeeded} {
			c := r.charge("")
			c.ChannelID = "cs_1"
			r.meddling(func(w http.ResponseWriter, request *http.Request, pass func() *httptest.ResponseRecorder) {
				object := `{"id":"cs_1","status":"complete","payment_status":"unpaid","payment_intent":"pi_1"}`
				if strings.HasSuffix(request.URL.Path, "pi_1") {
					object = fmt.Sprintf(`{"id":"pi_1","status":%q,"amount":1990,"currency":"cny"}`, status)
				}
				says(http.StatusOK, object)(w, request, pass)
			}, func() { r.step(r.Query, c, want) })
		}
	}, "stripe checkout")
}

func TestStripesKeyFollowsNoStrangeLink(t *testing.T) {
	each(t, func(r *rig) {
		elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { r.t.Error("the link was followed") }))
		defer elsewhere.Close()
		r.meddling(func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
			relay(w, pass(), r.wire.URL, elsewhere.URL)
		}, func() {
			if err := r.Statement(r.t.Context(), r.today().AddDate(0, 0, -3), io.Discard); err == nil || !strings.Contains(err.Error(), "not the channel's") {
				r.t.Errorf("got %v", err)
			}
		})
	}, "stripe intent")
}
