package problem

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestBodyFollowsTheContract(t *testing.T) {
	p := InvalidRequest.New("mend %s", "\"a\xff\"")
	const want = `{"title":"Bad Request","status":400,"code":"invalid_request","detail":"mend \"a` + "\ufffd" + `\"","retryable":false,"request_id":"r1"}`
	if got := string(p.JSON("r1")); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if wrapped := fmt.Errorf("create: %w", p); !errors.Is(wrapped, InvalidRequest) || errors.Is(wrapped, IdempotencyKeyRequired) {
		t.Error("a wrapped problem does not match its own kind alone")
	}
}

func TestAdviceOnRetrying(t *testing.T) {
	for _, row := range []struct {
		kind       Kind
		wait       time.Duration
		retryable  bool
		retryAfter int
	}{
		{RateLimited, 2 * time.Second, true, 2},
		{RateLimited, 2*time.Second + 1, true, 3},
		{Unavailable, 0, true, 1},
		{Overloaded, -time.Minute, true, 1},
		{OutcomeUnknown, time.Second, true, 0},
		{RequestTimeout, 0, true, 0},
		{InsufficientFunds, 0, false, 0},
	} {
		if p := (Problem{Kind: row.kind, Wait: row.wait}); p.Retryable() != row.retryable || p.RetryAfter() != row.retryAfter {
			t.Errorf("%+v: got %v, %d", row, p.Retryable(), p.RetryAfter())
		}
	}
}
