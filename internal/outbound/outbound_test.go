package outbound

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"tollgate/internal/conf"
)

func TestEachCallIsSentOnce(t *testing.T) {
	var received atomic.Int32
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Key") == "k" {
			received.Add(1)
		}
		switch r.URL.Path {
		case "/crash":
			panic(http.ErrAbortHandler)
		case "/redirect":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case "/huge":
			_, _ = w.Write(make([]byte, maxAnswer+1))
		}
	})
	server, untrusted, down := httptest.NewServer(handler), httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0)
	untrusted.StartTLS()
	defer server.Close()
	defer untrusted.Close()
	down.Close()

	client := New(new(conf.Trust))
	post := func(url, body string) (int, error) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		request.Header.Set("Idempotency-Key", "k")
		answer, err := client.Send(request)
		return answer.Status, err
	}
	for _, row := range []struct{ name, url, body, want string }{
		{"answered", server.URL, "{}", "200, failed false, not sent false, received 1"},
		{"crash after delivery", server.URL + "/crash", "{}", "0, failed true, not sent false, received 1"},
		{"crash after delivery, no body", server.URL + "/crash", "", "0, failed true, not sent false, received 1"},
		{"redirect", server.URL + "/redirect", "{}", "307, failed false, not sent false, received 1"},
		{"answer too large", server.URL + "/huge", "{}", "200, failed true, not sent false, received 1"},
		{"refused", down.URL, "{}", "0, failed true, not sent true, received 0"},
		{"untrusted certificate", untrusted.URL, "{}", "0, failed true, not sent true, received 0"},
	} {
		if _, err := post(server.URL, "{}"); err != nil { // net/http resends only on a connection that has been used.
			t.Fatal(err)
		}
		received.Store(0)
		status, err := post(row.url, row.body)
		if got := fmt.Sprintf("%d, failed %v, not sent %v, received %d", status, err != nil, errors.Is(err, ErrNotSent), received.Load()); got != row.want {
			t.Errorf("%s: got %s; want %s", row.name, got, row.want)
		}
	}
}

func TestCheckURL(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]bool{
		"https://bank.invalid/pay": true, "http://127.0.0.1:1": true, "http://[::1]": true, "http://localhost": true,
		"http://bank.invalid": false, "http://localhost.invalid": false, "https://a:b@bank.invalid": false, "https://": false, "bank": false,
	} {
		if _, err := conf.Load(path, new(struct{}), func(at conf.Place) { CheckURL(at, url) }); (err == nil) != want {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
