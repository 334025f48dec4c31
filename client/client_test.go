package client_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"tollgate/client"
	"tollgate/internal/problem"
)

func created(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, `{"id":"pay_1","status":"succeeded","a_later_field":1}`)
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func refuse(kind problem.Kind, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(kind.Status)
		_, _ = w.Write(kind.New("no").JSON("id"))
	}
}

func proxy(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "1")
		w.Header().Set("Location", "/elsewhere")
		http.Error(w, "<html>", status)
	}
}

// scripted returns a client of a server that gives these answers, each once, to well signed sends of one call.
func scripted(t *testing.T, key string, answers []http.HandlerFunc) *client.Client {
	var mu sync.Mutex
	var nonces []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		mac, nonce := hmac.New(sha256.New, []byte("secret")), r.Header.Get("X-Nonce")
		_, _ = io.WriteString(mac, strings.Join([]string{r.Method, r.RequestURI, r.Header.Get("X-Timestamp"), nonce, "alice", key, string(body)}, "\n"))
		if r.Header.Get("X-Signature") != hex.EncodeToString(mac.Sum(nil)) || r.Header.Get("Idempotency-Key") != key {
			t.Errorf("send %d has the wrong key or signature: %v", len(nonces), r.Header)
		}
		if nonces = append(nonces, nonce); len(nonces) <= len(answers) {
			answers[len(nonces)-1](w, r)
		}
	}))
	t.Cleanup(func() {
		server.Close()
		distinct := map[string]bool{}
		for _, nonce := range nonces {
			distinct[nonce] = true
		}
		if len(nonces) != len(answers) || len(distinct) != len(answers) {
			t.Errorf("sent the nonces %q, want %d different ones", nonces, len(answers))
		}
	})
	c := client.New(server.URL, "key", "secret").As("alice", "")
	c.Attempts = 2
	return c
}

func outcome(err error) string {
	refusal, refused := errors.AsType[*client.Error](err)
	switch {
	case err == nil:
		return "done"
	case errors.Is(err, client.ErrOutcomeUnknown):
		return "unknown"
	case refused:
		return refusal.Code
	default:
		return "not sent"
	}
}

func TestRetriesOnlySafely(t *testing.T) {
	t.Parallel()
	type answers = []http.HandlerFunc
	lost, busy := refuse(problem.OutcomeUnknown, ""), refuse(problem.Overloaded, "")
	for name, test := range map[string]struct {
		key     string
		answers answers
		want    string
	}{
		"a refusal is final":            {"k", answers{refuse(problem.InsufficientFunds, "")}, "insufficient_funds"},
		"so is a bad token":             {"k", answers{refuse(problem.InvalidToken, "")}, "invalid_token"},
		"a redirect is not followed":    {"k", answers{proxy(307)}, "http_307"},
		"a limit is waited out":         {"k", answers{refuse(problem.RateLimited, "1"), created}, "done"},
		"a long wait is the caller's":   {"k", answers{refuse(problem.RateLimited, "3600")}, "rate_limited"},
		"busy throughout did nothing":   {"k", answers{busy, busy}, "overloaded"},
		"a lost answer is asked again":  {"k", answers{hangUp, created}, "done"},
		"and may turn out refused":      {"k", answers{lost, refuse(problem.NoChannel, "")}, "no_channel"},
		"busy does not clear a doubt":   {"k", answers{lost, busy}, "unknown"},
		"nor does an expired token":     {"k", answers{hangUp, refuse(problem.InvalidToken, "")}, "unknown"},
		"nor a proxy's refusal":         {"k", answers{lost, proxy(404)}, "unknown"},
		"a proxy's 502 may have acted":  {"k", answers{proxy(502), busy}, "unknown"},
		"so may its 503":                {"k", answers{proxy(503), busy}, "unknown"},
		"so may a replay's original":    {"k", answers{refuse(problem.ReplayedNonce, ""), busy}, "unknown"},
		"an unreadable success":         {"k", answers{proxy(200)}, "unknown"},
		"no key, no resend in doubt":    {"", answers{lost}, "unknown"},
		"no key, but nothing was begun": {"", answers{busy, created}, "done"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, err := scripted(t, test.key, test.answers).Pay(t.Context(), test.key, client.PaymentRequest{Amount: 1})
			if outcome(err) != test.want || err == nil && p.Status != client.Succeeded {
				t.Errorf("got %+v, %v; want %s", p, err, test.want)
			}
		})
	}
}

func TestNoConnectionIsNoDoubt(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(created)) // Its certificate is not trusted.
	defer server.Close()
	c := client.New(server.URL, "key", "secret")
	c.Attempts = 1
	if _, err := c.Pay(t.Context(), "k", client.PaymentRequest{}); outcome(err) != "not sent" {
		t.Errorf("got %v", err)
	}
}

func TestAResendByTheTransportIsADoubt(t *testing.T) {
	t.Parallel()
	answers := make(chan http.HandlerFunc, 3)
	answers <- created
	answers <- hangUp
	answers <- refuse(problem.RateLimited, "3600")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (<-answers)(w, r) }))
	defer server.Close()
	c := client.New(server.URL, "key", "secret")
	for _, want := range []string{"done", "unknown"} {
		if _, err := c.Pay(t.Context(), want, client.PaymentRequest{}); outcome(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEmptyUserIsNotTheWholeMerchant(t *testing.T) {
	if _, err := client.New("http://127.0.0.1:1", "key", "secret").As("", "").NewRequest(t.Context(), "GET", "/v1/payments", "", nil); err == nil {
		t.Error("a request was signed for no user")
	}
}
