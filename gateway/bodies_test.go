package gateway_test

import (
	"strings"
	"testing"
	"time"
)

func TestDeclaredBodiesCannotTakeAllMemory(t *testing.T) {
	r, _ := start(t, "http", oneRoute+", max_body_bytes: 16777216, read_timeout: 20s")
	large := call{body: strings.Repeat("x", 100_000)}
	for range 20 {
		r.expect(t, "200", large)
	}
	for range 16 {
		c := r.dial()
		defer c.Close()
		// These fill the budget exactly, so each must have its share before another body asks for one.
		if a := c.ask("POST /v1/x HTTP/1.1\r\nHost: a\r\nContent-Length: 16777216\r\nExpect: 100-continue\r\n\r\n"); a.outcome != "100" {
			t.Fatalf("a declared body got %s", a.outcome)
		}
	}
	r.expect(t, "503 overloaded", large)
	r.expect(t, "200", call{body: "small"})
	r.advance(21 * time.Second)
	r.expect(t, "200", large)
}
