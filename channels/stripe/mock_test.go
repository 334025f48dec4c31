package stripe

import (
	"bufio"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/testkit"
)

// startMock runs Stripe's own mock, which checks each request against its OpenAPI description and answers with fixtures.
func startMock(t *testing.T) *url.URL {
	build := exec.Command("go", "-C", "../../.tools", "tool", "-n", "stripe-mock")
	build.Env = append(os.Environ(), "GOPROXY=off")
	program, err := build.Output()
	if err != nil {
		testkit.Missing(t, "stripe-mock", "go -C .tools mod download")
	}
	mock := exec.CommandContext(t.Context(), strings.TrimSpace(string(program)), "-http-addr", "127.0.0.1:0")
	output, err := mock.StdoutPipe()
	if err == nil {
		err = mock.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = mock.Wait() })
	listening := regexp.MustCompile(`127\.0\.0\.1:\d+`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if address := listening.FindString(lines.Text()); address != "" {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return &url.URL{Scheme: "http", Host: address}
		}
	}
	t.Fatal("stripe-mock did not start")
	return nil
}

func TestRequestsPassStripeMock(t *testing.T) {
	var mu sync.Mutex
	passed, objectID := map[string]bool{}, regexp.MustCompile(`/(pi|cs|re|frr)_\w+`)
	proxy := httputil.NewSingleHostReverseProxy(startMock(t))
	proxy.ModifyResponse = func(answer *http.Response) error {
		mu.Lock()
		defer mu.Unlock()
		call := answer.Request.Method + " " + objectID.ReplaceAllString(answer.Request.URL.Path, "/*")
		if passed[call] = true; answer.StatusCode != http.StatusOK {
			complaint, _ := io.ReadAll(answer.Body)
			t.Errorf("%s: %d %s", call, answer.StatusCode, complaint)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	a, ctx, now := New(&Config{URL: server.URL, APIKey: "sk_test_123"}, time.Now), t.Context(), clock.At(time.Now())

	for _, kind := range []struct{ token, id string }{{"pm_card_visa", "pi_1"}, {"", "cs_1"}} {
		for _, returnURL := range []string{"", "https://shop.example/done"} {
			c := &channels.Charge{
				Reference: "reference1", Amount: 1999, Currency: "USD", Description: "Tea", Metadata: map[string]string{"basket": "7"},
				PaymentToken: kind.token, ReturnURL: returnURL, CreatedAt: now, ExpiresAt: now.Add(time.Hour),
			}
			a.Pay(ctx, c)
			c.ChannelID = kind.id
			a.Query(ctx, c)
			a.Close(ctx, c)
		}
	}
	a.Query(ctx, &channels.Charge{Reference: "reference1", CreatedAt: now.Add(-48 * time.Hour)})
	r := &channels.Refund{Reference: "reference0", ChargeID: "pi_1", Amount: 500, Currency: "USD", CreatedAt: now}
	a.Refund(ctx, r)
	a.QueryRefund(ctx, r)
	r.ChannelID = "re_1"
	a.QueryRefund(ctx, r)
	patient, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// The run alone: the fixture's file is at Stripe, and its data ends long ago.
	if _, err := a.runReport(patient, time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)); err != nil {
		t.Error(err)
	}

	want := []string{
		"GET /v1/checkout/sessions/*", "GET /v1/payment_intents/*", "GET /v1/payment_intents/search", "GET /v1/refunds", "GET /v1/refunds/*",
		"GET /v1/reporting/report_types/" + reportType, "POST /v1/checkout/sessions", "POST /v1/checkout/sessions/*/expire", "POST /v1/payment_intents",
		"POST /v1/payment_intents/*/cancel", "POST /v1/payment_intents/*/confirm", "POST /v1/refunds", "POST /v1/reporting/report_runs",
	}
	mu.Lock()
	defer mu.Unlock()
	if got := slices.Sorted(maps.Keys(passed)); !slices.Equal(got, want) {
		t.Errorf("the mock saw %q, want %q", got, want)
	}
}
