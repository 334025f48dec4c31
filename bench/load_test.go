package bench

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"

	"tollgate/internal/sign"
)

func loadOn(t *testing.T, handler http.HandlerFunc) *Load {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	l := &Load{
		KeyID: "key", Secret: "secret", Users: []User{{Name: "ann"}, {Name: "bob"}}, Path: "/v1/payments", Method: "card", Amount: 5,
		BodyBytes: 300, Connections: 4, Duration: time.Minute, Timeout: time.Minute,
	}
	if err := l.Target.UnmarshalText([]byte(server.URL)); err != nil {
		t.Fatal(err)
	}
	return l
}

func TestLoadSignsDistinctPayments(t *testing.T) {
	var nonces sync.Map
	l := loadOn(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		h := r.Header.Get
		mac := hmac.New(sha256.New, []byte("secret"))
		mac.Write([]byte(strings.Join([]string{"POST", "/v1/payments", h("X-Timestamp"), h("X-Nonce"), h("X-User"), h("Idempotency-Key"), string(body)}, "\n")))
		_, replayed := nonces.LoadOrStore(h("X-Nonce"), true)
		if replayed || h("X-Signature") != hex.EncodeToString(mac.Sum(nil)) || len(body) != 300 || !jsontext.Value(body).IsValid() {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	l.Requests = 500
	if report, err := l.Run(t.Context()); err != nil || report.Requests != 500 || report.Failed != 0 {
		t.Errorf("got %v, %v; want 500 good requests", report, err)
	}
}

func TestASlowLoadLeavesConnectionsThatTheTargetMayHaveClosed(t *testing.T) {
	l := loadOn(t, func(http.ResponseWriter, *http.Request) {})
	s, due := newSender(l, sign.NewKey(l.Secret)), time.Now()
	defer s.disconnect()
	if err := s.connect(); err != nil {
		t.Fatal(err)
	}
	for _, next := range []struct {
		after time.Duration
		kept  bool
	}{{10 * time.Second, false}, {30 * time.Second, true}, {75 * time.Second, false}} {
		before := s.conn
		due = due.Add(next.after)
		if failure := s.send(0, due); failure != "" || (s.conn == before) != next.kept {
			t.Errorf("after %v: failure %q, and the connection was kept: %v", next.after, failure, s.conn == before)
		}
	}
}

func TestLoadStopsPastItsErrorRate(t *testing.T) {
	var served atomic.Int64
	l := loadOn(t, func(w http.ResponseWriter, _ *http.Request) {
		if served.Add(1) > 200 {
			http.Error(w, `{"code":"overloaded"}`, http.StatusServiceUnavailable)
		}
	})
	l.MaxErrorRate, l.Requests = 0.1, 100_000
	report, err := l.Run(t.Context())
	if !errors.Is(err, ErrTooManyFailures) || report.Failed < 20 || report.Requests == l.Requests || report.Failures["503 overloaded"] != report.Failed {
		t.Errorf("got %v, %v; want an early stop after about 23 failures", report, err)
	}
}

func TestOpenLoopKeepsItsScheduleThroughAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		next := (&Load{Rate: 100, Duration: 2 * time.Second, Connections: 1}).openLoop(context.Background(), began)
		count := 0
		for due, more := next(); more; due, more = next() {
			if want := began.Add(time.Duration(count) * 10 * time.Millisecond); due.Sub(want).Abs() > time.Microsecond || time.Now().Before(due) {
				t.Errorf("request %d is due at %v, and handed out at %v", count, due.Sub(began), time.Since(began))
			}
			if count++; count == 50 {
				time.Sleep(time.Second)
			}
		}
		if count != 200 {
			t.Errorf("%d requests were offered; want 200, those held up included", count)
		}
	})
}

func TestReadUsers(t *testing.T) {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": 12345678901234567}).SignedString([]byte("key"))
	if err != nil {
		t.Fatal(err)
	}
	read := func(text string) ([]User, error) {
		path := filepath.Join(t.TempDir(), "tokens.txt")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadUsers(path, "sub")
	}
	if users, err := read("\ufeff" + token + " \r\n\r\n" + token); err != nil || len(users) != 2 || users[0] != (User{"12345678901234567", token}) {
		t.Errorf("as Windows saves it: got %v, %v", users, err)
	}
	if _, err := read(token + "\nnonsense\n"); err == nil || !strings.Contains(err.Error(), "tokens.txt:2:") {
		t.Errorf("got %v; want an error at line 2", err)
	}
}

func TestRatiosPairRunsOfOneRound(t *testing.T) {
	var results Results
	results.atLeast("paired", medianRatio([]float64{30, 2, 9}, []float64{10, 1, 9}), 2)
	results.under("missed", 3, 3)
	if results[0].Value != 2 || !results[0].Met || results[1].Met || !strings.Contains(results.String(), "under 3: MISSED") {
		t.Errorf("got\n%s", results)
	}
}
