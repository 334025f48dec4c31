// Package stripe speaks Stripe's API through its SDK. A charge with a payment token is a PaymentIntent, and any other
// is a Checkout Session.
//
// Stripe cannot be asked about a charge by our reference, so one whose id was lost is found by replaying its create.
// That is harmless because no create moves money: an intent is confirmed in a second call, and a session needs its payer.
package stripe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	sdk "github.com/stripe/stripe-go/v85"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/outbound"
)

const (
	referenceKey = "tollgate_reference" // In metadata.
	// replayWindow is how long a create is sent. Stripe may forget its idempotency key after 24 hours.
	replayWindow = 23 * time.Hour
	// After this, whatever was sent in that window shows in lists and searches, which may lag by an hour.
	visibleAfter = replayWindow + 2*time.Hour
)

// An Adapter calls Stripe as one account.
type Adapter struct {
	config *Config
	client *outbound.Client
	api    *sdk.Client
	now    func() time.Time
}

// New returns the adapter for a checked config.
func New(config *Config, now func() time.Time) *Adapter {
	a := &Adapter{config: config, client: outbound.New(&config.Trust), now: now}
	a.api = sdk.NewClient(string(config.APIKey), sdk.WithBackends(sdk.NewBackendsWithConfig(&sdk.BackendConfig{
		HTTPClient:        &http.Client{Transport: transport{a}},
		MaxNetworkRetries: new(int64(0)),
		EnableTelemetry:   new(false),
		LeveledLogger:     &sdk.LeveledLogger{Level: sdk.LevelNull},
	})))
	return a
}

func (a *Adapter) olderThan(age time.Duration, createdAt clock.Time) bool {
	return clock.At(a.now()) >= createdAt.Add(age)
}

// A tape records the calls of one operation.
type tape struct{ sent, received []byte }

type tapeKey struct{}

// record runs an operation, and adds its messages to what it saw.
func (a *Adapter) record(ctx context.Context, reference string, operation func(context.Context) channels.Observation) channels.Observation {
	var t tape
	seen := operation(context.WithValue(ctx, tapeKey{}, &t))
	seen.Reference, seen.Sent, seen.Received = reference, a.redact(t.sent), a.redact(t.received)
	return seen
}

// secrets matches payment tokens, and the client secrets with which an intent can be paid.
var secrets = regexp.MustCompile(`pm_\w+|\w+_secret_\w+`)

func (a *Adapter) redact(message []byte) []byte {
	const placeholder = "[secret]"
	return secrets.ReplaceAll(bytes.ReplaceAll(message, []byte(a.config.APIKey), []byte(placeholder)), []byte(placeholder))
}

// transport carries the SDK's calls. It applies the configured address itself, since the SDK rejects one with a path.
type transport struct{ *Adapter }

func (t transport) RoundTrip(made *http.Request) (*http.Response, error) {
	var body []byte
	if made.Body != nil {
		body, _ = io.ReadAll(made.Body) // It is in memory.
	}
	request, err := http.NewRequestWithContext(made.Context(), made.Method, t.config.URL+made.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.Join(outbound.ErrNotSent, err)
	}
	request.Header = made.Header
	answer, err := t.client.Send(request)
	if err != nil {
		answer.Body = []byte(err.Error())
	}
	if tape, recording := made.Context().Value(tapeKey{}).(*tape); recording {
		tape.sent = fmt.Appendf(tape.sent, "%s %s %s\n", made.Method, made.URL.RequestURI(), body)
		tape.received = fmt.Appendf(tape.received, "%d %s\n", answer.Status, answer.Body)
	}
	switch {
	case err != nil:
		return nil, silence{err}
	case answer.Status/100 == 3:
		return nil, errors.New("the call was redirected")
	}
	return &http.Response{StatusCode: answer.Status, Header: answer.Header, Body: io.NopCloser(bytes.NewReader(answer.Body)), Request: made}, nil
}

// A silence is the error of a call that got no answer.
type silence struct{ error }

func (s silence) Unwrap() error { return s.error }

// objection returns Stripe's own error. It is empty if the call failed in some other way.
func objection(err error) *sdk.Error {
	if said, found := errors.AsType[*sdk.Error](err); found && said.Type != "" {
		return said
	}
	return &sdk.Error{}
}

// replayed reports whether an answer is the stored one of an earlier call, which every repeat will get too.
func replayed(answer *sdk.APIResponse) bool {
	return answer != nil && answer.Header.Get("Idempotent-Replayed") == "true"
}

// failure is what can be said of any call that failed.
func failure(err error) channels.Observation {
	if _, silent := errors.AsType[silence](err); silent {
		return channels.Silence(err)
	}
	said := objection(err)
	seen := channels.Observation{Outcome: channels.Unknown, Reason: reason(said, "unusable_answer")}
	// A conflict is with another send of the same key, which may be doing the work. A dependency may have failed after doing it.
	if status := said.HTTPStatusCode; status/100 == 4 && status != http.StatusConflict && status != http.StatusFailedDependency && said.Type != sdk.ErrorTypeIdempotency {
		seen.Outcome = channels.Refused
		// Many complaints about a parameter, like that a payment method has been used before, have no code to know them by.
		seen.Unfit = status == http.StatusBadRequest && !slices.Contains(accountTroubles, said.Code) || said.Code == sdk.ErrorCodeResourceMissing
	}
	return seen
}

// accountTroubles are the codes of a 400 that any payment would get.
var accountTroubles = []sdk.ErrorCode{sdk.ErrorCodeTestmodeChargesOnly, sdk.ErrorCodeAccountInvalid, sdk.ErrorCodeRateLimit}

// doubt is failure for a call that is not the operation's send, and so cannot show that the send did nothing.
func doubt(err error) channels.Observation { return unknown(failure(err).Reason) }

func unknown(reason string) channels.Observation {
	return channels.Observation{Outcome: channels.Unknown, Reason: reason}
}

func reason(said *sdk.Error, otherwise string) string {
	return cmp.Or(string(said.DeclineCode), string(said.Code), string(said.Type), otherwise)
}

func keyed(key string) sdk.Params { return sdk.Params{IdempotencyKey: &key} }

// optional leaves an empty text out of a request. Stripe would take it as a wish to unset something.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
