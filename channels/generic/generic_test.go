package generic_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/channels/generic"
	"tollgate/channels/sim"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/testkit"
)

const (
	secret = "a secret that the channel and we share"
	token  = "tok_4242"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, seen channels.Observation, outcome channels.Outcome) {
	t.Helper()
	if seen.Outcome != outcome {
		t.Fatalf("got %s (%s), want %s", seen.Outcome, seen.Reason, outcome)
	}
	if record := string(seen.Sent) + string(seen.Received); strings.Contains(record, token) {
		t.Fatalf("the payment token is in the record: %s", record)
	}
}

func adapter(url string, secret conf.Secret) *generic.Adapter {
	return generic.New(&generic.Config{URL: url, Secret: secret}, time.Now)
}

type simulator struct {
	*sim.Server
	*generic.Adapter
	url, books string
	stop       func()
}

// simulate starts a simulator on the books in a file, or on new ones.
func simulate(t *testing.T, books string) *simulator {
	if books == "" {
		books = filepath.Join(t.TempDir(), "books.jsonl")
	}
	server, err := sim.Open(&sim.Config{Secret: secret, Books: books}, slog.New(slog.DiscardHandler), time.Now)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	url := "http://" + listener.Addr().String() + "/card"
	s := &simulator{server, adapter(url, secret), url, books, sync.OnceFunc(func() { must(t, server.Shutdown(context.Background())) })}
	t.Cleanup(s.stop)
	return s
}

// abandoned returns a context that ends once the simulator has booked a reference, as a timeout would.
func (s *simulator) abandoned(t *testing.T, reference string) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if slices.ContainsFunc(s.Books(), func(item sim.Item) bool { return item.Reference == reference }) {
				return
			}
		}
	}()
	return ctx
}

func charge(scenario string) *channels.Charge {
	return &channels.Charge{
		Reference: rand.Text(), OrderNo: "order", Amount: 100, Currency: "EUR", Method: "card", PaymentToken: token,
		Metadata: map[string]string{"simulate": scenario}, ExpiresAt: clock.At(time.Now().Add(time.Hour)),
	}
}

func refund(c *channels.Charge, amount int64) *channels.Refund {
	return &channels.Refund{Reference: rand.Text(), ChargeReference: c.Reference, Amount: amount, Currency: c.Currency, CallbackURL: c.CallbackURL}
}

func TestCharges(t *testing.T) {
	s := simulate(t, "")
	for _, tt := range []struct {
		name, scenario    string
		pay, query, close channels.Outcome
	}{
		{"card is good", "", channels.Succeeded, channels.Succeeded, channels.Succeeded},
		{"bank says no", "decline", channels.Declined, channels.Declined, channels.Declined},
		{"payer walks away", "action", channels.Pending, channels.Pending, channels.Closed},
		{"channel is not accepting", "refuse", channels.Refused, channels.NotFound, channels.Closed},
		{"channel charges and never answers", "timeout", channels.Unknown, channels.Succeeded, channels.Succeeded},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c, ctx := charge(tt.scenario), t.Context()
			if tt.pay == channels.Unknown {
				ctx = s.abandoned(t, c.Reference)
			}
			seen := s.Pay(ctx, c)
			want(t, seen, tt.pay)
			if seen.Reference != c.Reference || !strings.Contains(string(seen.Sent), c.Reference) || (seen.Action != nil) != (tt.pay == channels.Pending) ||
				tt.pay == channels.Succeeded && (seen.Amount != 100 || seen.Currency != "EUR" || seen.ChannelID == "") {
				t.Errorf("got %+v", seen)
			}
			want(t, s.Query(t.Context(), c), tt.query)
			want(t, s.Close(t.Context(), c), tt.close)
			want(t, s.Pay(t.Context(), c), tt.close) // A send that was delayed changes nothing.
		})
	}
	expired := charge("")
	expired.ExpiresAt = 1
	want(t, s.Pay(t.Context(), expired), channels.Closed)
	want(t, adapter(s.url, "another secret").Pay(t.Context(), charge("")), channels.Refused)
}

func TestRefunds(t *testing.T) {
	s := simulate(t, "")
	for _, tt := range []struct {
		name, scenario      string
		send, query, second channels.Outcome
	}{
		{"money goes back", "", channels.Succeeded, channels.Succeeded, channels.Declined},
		{"bank says no", "refund_decline", channels.Declined, channels.Declined, channels.Declined},
		{"bank takes its time", "refund_pending", channels.Pending, channels.Succeeded, channels.Declined},
		{"channel refunds and never answers", "refund_timeout", channels.Unknown, channels.Succeeded, channels.Declined},
		{"payer's bank sends it back", "refund_fails_late", channels.Succeeded, channels.Declined, channels.Succeeded},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c, ctx := charge(tt.scenario), t.Context()
			r := refund(c, 60)
			want(t, s.Pay(ctx, c), channels.Succeeded)
			want(t, s.QueryRefund(ctx, r), channels.NotFound)
			if tt.send == channels.Unknown {
				ctx = s.abandoned(t, r.Reference)
			}
			want(t, s.Refund(ctx, r), tt.send)
			want(t, s.QueryRefund(t.Context(), r), tt.query)
			want(t, s.Refund(t.Context(), r), tt.query)
			want(t, s.Refund(t.Context(), refund(c, 60)), tt.second)
		})
	}
}

func TestCallbacks(t *testing.T) {
	type notice struct {
		header http.Header
		body   []byte
	}
	s, notices, ctx := simulate(t, ""), make(chan notice, 10), t.Context()
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notices <- notice{r.Header, body}
	}))
	defer receiver.Close()
	pay := func(scenario string) (*channels.Charge, channels.Observation) {
		c := charge(scenario)
		c.CallbackURL = receiver.URL
		return c, s.Pay(ctx, c)
	}
	hear := func(reference string, outcome channels.Outcome) notice {
		t.Helper()
		testkit.Eventually(t, "the channel calls back", func() bool { return len(notices) > 0 })
		n := <-notices
		seen, _, err := s.Callback(n.header, n.body, clock.At(time.Now()))
		if err != nil || seen.Reference != reference || seen.Amount != 100 || seen.Currency != "EUR" {
			t.Fatalf("got %+v, %v", seen, err)
		}
		want(t, seen, outcome)
		return n
	}

	c, _ := pay("duplicate_callback")
	hear(c.Reference, channels.Succeeded)
	hear(c.Reference, channels.Succeeded)

	c, _ = pay("late")
	want(t, s.Close(ctx, c), channels.Closed)
	hear(c.Reference, channels.Succeeded)

	c, _ = pay("refund_fails_late")
	r := refund(c, 100)
	want(t, s.Refund(ctx, r), channels.Succeeded)
	hear(r.Reference, channels.Declined)

	c, seen := pay("action")
	checkout, err := http.PostForm(seen.Action.URL, nil)
	must(t, err)
	must(t, checkout.Body.Close())
	good, now := hear(c.Reference, channels.Succeeded), clock.At(time.Now())

	restamped := http.Header{"Channel-Signature": {strings.Replace(good.header.Get("Channel-Signature"), "t=", "t=0", 1)}}
	for _, tt := range []struct {
		name   string
		secret conf.Secret
		notice
		at clock.Time
	}{
		{"amount was changed", secret, notice{good.header, []byte(strings.Replace(string(good.body), ":100", ":900", 1))}, now},
		{"time was changed", secret, notice{restamped, good.body}, now},
		{"signature is missing", secret, notice{nil, good.body}, now},
		{"another channel signed it", "another secret", good, now},
		{"it is old", secret, good, now.Add(10 * time.Minute)},
		{"it is from the future", secret, good, now.Add(-10 * time.Minute)},
	} {
		if seen, _, err := adapter(s.url, tt.secret).Callback(tt.header, tt.body, tt.at); err == nil {
			t.Errorf("%s: got %+v", tt.name, seen)
		}
	}
}

func TestSimulatorRemembersAcrossARestart(t *testing.T) {
	s, c, ctx := simulate(t, ""), charge(""), t.Context()
	r := refund(c, 60)
	want(t, s.Pay(ctx, c), channels.Succeeded)
	want(t, s.Refund(ctx, r), channels.Succeeded)
	s.stop()
	want(t, adapter(s.url, secret).Pay(ctx, c), channels.NotSent) // The connection is refused.
	file, err := os.OpenFile(s.books, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = file.WriteString(`{"channel":"card","reference":"cut off by a cra`)
	must(t, errors.Join(err, file.Close()))

	for range 2 {
		s = simulate(t, s.books)
		want(t, s.Query(ctx, c), channels.Succeeded)
		want(t, s.QueryRefund(ctx, r), channels.Succeeded)
		want(t, s.Refund(ctx, refund(c, 41)), channels.Declined)
		s.stop()
	}
}

func TestWhatCannotBeBelievedIsUnknown(t *testing.T) {
	c := charge("")
	says := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, strings.ReplaceAll(body, "REF", c.Reference))
		}
	}
	for name, answer := range map[string]http.HandlerFunc{
		"server fails":                     says(500, ""),
		"server fails but claims success":  says(502, `{"reference":"REF","status":"succeeded"}`),
		"server fails but claims refusal":  says(503, `{"status":"refused"}`),
		"proxy answers a bare 404":         says(404, "no such page"),
		"proxy answers a 429 of its own":   says(429, `{"status":429}`),
		"a 4xx claims a decline":           says(402, `{"reference":"REF","status":"declined"}`),
		"a 200 claims a refusal":           says(200, `{"reference":"REF","status":"refused"}`),
		"answer is a web page":             says(200, "<html>"),
		"answer is for another charge":     says(200, `{"reference":"other","status":"succeeded"}`),
		"status is new to us":              says(200, `{"reference":"REF","status":"authorised"}`),
		"status is one only we may decide": says(200, `{"reference":"REF","status":"not_sent"}`),
		"channel redirects":                http.RedirectHandler("/again", http.StatusTemporaryRedirect).ServeHTTP,
		"connection is cut":                func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"error page quotes the request": func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			says(400, "cannot read "+string(body))(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				calls.Add(1)
				answer(w, r)
			}))
			defer server.Close()
			want(t, adapter(server.URL, secret).Pay(t.Context(), c), channels.Unknown)
			if calls.Load() != 1 {
				t.Errorf("it was sent %d times", calls.Load())
			}
		})
	}
}
