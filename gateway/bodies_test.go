package gateway_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"tollgate/internal/testkit"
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
		must(io.WriteString(c, "POST /v1/x HTTP/1.1\r\nHost: a\r\nContent-Length: 16777216\r\n\r\nx"))
	}
	testkit.Eventually(t, "a large body is refused", func() bool { return r.send(r.sign(large)).outcome == "503 overloaded" })
	r.expect(t, "200", call{body: "small"})
	r.advance(21 * time.Second)
	r.expect(t, "200", large)
}
