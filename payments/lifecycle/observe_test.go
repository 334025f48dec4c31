package lifecycle_test

import (
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/payments/lifecycle"
)

// The model in package payments covers the orders of events. These are the edges that it rarely or never reaches.

const expiry clock.Time = 1_000_000

func newPayment() *lifecycle.Payment {
	p := &lifecycle.Payment{Merchant: "shop", Amount: 100, Currency: "EUR", ExpiresAt: expiry}
	p.Try(channels.Choice{Channel: &channels.Channel{Member: channels.Member{Config: &channels.Config{Name: "bank"}}}}, "", 1)
	return p
}

func word(source lifecycle.Source, outcome channels.Outcome, channelID string) lifecycle.Word {
	return lifecycle.Word{Channel: "bank", Source: source, Observation: channels.Observation{Outcome: outcome, ChannelID: channelID, Amount: 100, Currency: "EUR"}}
}

func TestWhatClosesAPayment(t *testing.T) {
	for _, tt := range []struct {
		name    string
		source  lifecycle.Source
		outcome channels.Outcome
		at      clock.Time
		reason  string // Empty if it stays open.
	}{
		{"channel has not seen it yet", lifecycle.FromQuery, channels.NotFound, expiry - 1, ""},
		{"channel has not seen it, but its clock may be slow", lifecycle.FromClose, channels.NotFound, expiry.Add(time.Minute), ""},
		{"channel has not seen it, and would now turn it away", lifecycle.FromClose, channels.NotFound, expiry.Add(time.Hour), "expired"},
		{"a callback says so, which may be old", lifecycle.FromCallback, channels.NotFound, expiry.Add(time.Hour), ""},
		{"channel is down long after the expiry", lifecycle.FromClose, channels.NotSent, expiry.Add(time.Hour), ""},
		{"channel closes it unasked", lifecycle.FromCallback, channels.Closed, expiry - 1, "closed_by_channel"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := newPayment()
			p.Observe(1, word(tt.source, tt.outcome, ""), tt.at)
			if p.Reason != tt.reason || p.Status.Live() != (tt.reason == "") || p.DueAt == 0 {
				t.Errorf("got %s, %q, due at %d", p.Status, p.Reason, p.DueAt)
			}
		})
	}
}

func TestNewsThatFitsNothingMovesNothing(t *testing.T) {
	p := newPayment()
	p.Observe(1, word(lifecycle.FromSend, channels.Succeeded, "ch_1"), 2)
	refused, _, err := p.Refund("ref", 100, nil, 3)
	if err != nil {
		t.Fatal(err)
	}
	refused.Observe(p, word(lifecycle.FromSend, channels.Refused, ""), 4)
	success, noAmount := word(lifecycle.FromCallback, channels.Succeeded, "ch_2"), word(lifecycle.FromCallback, channels.Succeeded, "")
	noAmount.Amount = 0
	for name, change := range map[string]lifecycle.Change{
		"attempt was never made":           p.Observe(2, success, 5),
		"channel charged twice":            p.Observe(1, success, 5),
		"success names no amount":          newPayment().Observe(1, noAmount, 5),
		"refund was made after a refusal":  refused.Observe(p, success, 5),
		"refund never went to any channel": new(lifecycle.Refund).Observe(p, success, 5),
	} {
		if change.Mismatch == "" || change.Event != "" || change.Entry.Legs != nil {
			t.Errorf("%s: got %+v", name, change)
		}
	}
}

func TestPollsBackOff(t *testing.T) {
	p, now := newPayment(), clock.Time(1)
	for _, seconds := range []clock.Time{2, 4, 8, 16, 32, 64, 128, 256, 256} {
		p.Claim(0, now)
		p.Observe(1, word(lifecycle.FromQuery, channels.Unknown, ""), now)
		if p.DueAt-now != seconds*1000 {
			t.Fatalf("poll %d: the next is in %d ms, want %d s", p.Polls, p.DueAt-now, seconds)
		}
		now = p.DueAt
	}
	if p.Observe(1, word(lifecycle.FromQuery, channels.Unknown, ""), now); p.DueAt != expiry {
		t.Errorf("the next is at %d, not at the expiry", p.DueAt)
	}
}
