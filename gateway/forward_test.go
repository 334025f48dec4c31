package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/internal/throwaway"
	"tollgate/router"
)

const touchyBreaker = ", breaker: {min_calls: 2, window: 1h, open_for: 1h}"

func TestForwarding(t *testing.T) {
	onEach(t, schemes, func(t *testing.T, scheme string) {
		r, s := start(t, scheme, oneRoute)
		large := strings.Repeat("0123456789", 200_000)
		s.handle(func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Content-Type", "text/csv")
			if request.Method == http.MethodHead {
				w.Header().Set("Content-Length", "2000000")
			}
			w.WriteHeader(http.StatusCreated)
			w.(http.Flusher).Flush() // Over HTTP, the body is now chunked.
			_, _ = io.WriteString(w, large)
		})
		c := r.dial()
		defer c.Close()
		a := c.ask(r.sign(call{method: "HEAD"}))
		equal(t, "HEAD", a.outcome+" "+a.header.Get("Content-Length"), "201 2000000")
		equal(t, "method", s.takeOne(t).method, "HEAD")

		a = c.ask(r.sign(call{method: "PUT", target: "/v1/a%20b?c=%2F", body: "{}", idempotencyKey: "k", headers: []string{"Content-Type: a/b"}}))
		equal(t, "response", fmt.Sprintln(a.outcome, a.header.Get("Content-Type"), a.body == large), "201 text/csv true\n")
		got := s.takeOne(t)
		equal(t, "request", got.method+got.target+got.body+got.get("Idempotency-Key", "Content-Type"), "PUT/v1/a%20b?c=%2F{}k|a/b")
	})
}

func TestConcurrentCallersGetTheirOwnAnswers(t *testing.T) {
	onEach(t, schemes, func(t *testing.T, scheme string) {
		r, s := start(t, scheme, oneRoute)
		s.handle(func(w http.ResponseWriter, request *http.Request) {
			_, _ = io.WriteString(w, request.Header.Get("X-User-Id"))
		})
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				for j := range 10 {
					user := fmt.Sprint("user-", i, "-", j)
					equal(t, "answer", r.expect(t, "200", call{user: user}).body, user)
				}
			})
		}
		callers.Wait()
	})
}

func TestOnlyAReceiverThatDeduplicatesGetsAResend(t *testing.T) {
	for _, row := range []struct {
		name, scheme string
		call         call
		second       int // The service's answer to a resend; 0 is another crash.
		want         string
		sends        int
	}{
		{"POST", "http", call{idempotencyKey: "k"}, 200, outcomeUnknown, 1},
		{"POST with TLS", "https", call{idempotencyKey: "k"}, 200, outcomeUnknown, 1},
		{"GET", "http", call{method: "GET"}, 200, outcomeUnknown, 1},
		{"idempotent route, no key", "http", call{target: "/safe"}, 200, outcomeUnknown, 1},
		{"idempotent route", "http", call{target: "/safe", idempotencyKey: "k"}, 200, "200", 2},
		{"idempotent route, GET", "http", call{target: "/safe", method: "GET"}, 200, "200", 2},
		{"link", "link", call{idempotencyKey: "k"}, 200, "200", 2},
		{"link, crashes again", "link", call{idempotencyKey: "k"}, 0, outcomeUnknown, 2},
		{"link, resend finds the cell overloaded", "link", call{idempotencyKey: "k"}, 503, outcomeUnknown, 2},
	} {
		t.Run(row.name, func(t *testing.T) {
			r, s := start(t, row.scheme, "routes: [{path: /v1/}, {path: /safe, idempotent: true}]")
			r.expect(t, "200", call{}) // Libraries resend only on a connection that has been used.
			s.take()
			s.handle(func(http.ResponseWriter, *http.Request) {
				if row.second != 0 {
					s.answerWith(row.second)
				}
				s.cut()
			})
			r.expect(t, row.want, row.call)
			equal(t, "sends", len(s.take()), row.sends)
		})
	}
}

func TestSilentServiceTimesOut(t *testing.T) {
	onEach(t, schemes, func(t *testing.T, scheme string) {
		r, s := start(t, scheme, "routes: [{path: /v1/}, {path: /slow, timeout: 50ms, idempotent: true}]")
		r.expect(t, "200", call{})
		late := make(chan struct{})
		s.handle(func(w http.ResponseWriter, request *http.Request) {
			if request.RequestURI == "/slow" {
				<-late
				w.WriteHeader(http.StatusTeapot)
			}
		})
		r.expect(t, "504 outcome_unknown", call{target: "/slow", idempotencyKey: "k"})
		close(late)
		r.expect(t, "200", call{})
		equal(t, "timeouts", r.metric(fmt.Sprintf(`tollgate_upstream_sends_total{cell="cell-0",upstream=%q,result="timed_out"}`, s.url())), "1")
	})
}

func TestUnusableResponses(t *testing.T) {
	r, s := start(t, "http", oneRoute+", upstream: {max_response_bytes: 10}")
	for _, row := range []struct{ name, response, want string }{
		{"not HTTP", "eyJ\r\n\r\n", outcomeUnknown},
		{"too large", "HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n01234567890", outcomeUnknown},
		{"upgrade", "HTTP/1.1 101 Switching Protocols\r\n\r\n", outcomeUnknown},
		{"early hints first", "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n", "204"},
		{"two answers to one request", "HTTP/1.1 204 No Content\r\n\r\nHTTP/1.1 418 Teapot\r\nContent-Length: 0\r\n\r\n", "204"},
	} {
		t.Run(row.name, func(t *testing.T) {
			s.handle(func(w http.ResponseWriter, _ *http.Request) {
				conn, _, _ := w.(http.Hijacker).Hijack()
				_, _ = io.WriteString(conn, row.response)
			})
			r.expect(t, row.want, call{})
			s.answerWith(200)
			r.expect(t, "200", call{})
		})
	}
}

func TestServiceComesBackWithoutErrors(t *testing.T) {
	onEach(t, schemes, func(t *testing.T, scheme string) {
		r, s := start(t, scheme, oneRoute+", breaker: {min_calls: 10, failure_ratio: 0.55, open_for: 1h}")
		for range 3 {
			r.expect(t, "200", call{})
			s.cut()
			r.expect(t, "200", call{})
			s.stop()
			s.start()
		}
		r.expect(t, "200", call{})
		s.stop()
		r.send(r.sign(call{})) // A link may not have noticed yet, so this outcome may be unknown.
		for range 20 {
			equal(t, "Retry-After", r.expect(t, unavailable, call{}).header.Get("Retry-After"), "1")
		}
		s.start()
		r.expect(t, "200", call{})
		equal(t, "requests delivered", len(s.take()), 8)
	})
}

func TestCrashWithCallsInFlightLeavesTheBreakerClosed(t *testing.T) {
	onEach(t, schemes, func(t *testing.T, scheme string) {
		r, s := start(t, scheme, oneRoute+touchyBreaker)
		var arrived, callers sync.WaitGroup
		crashed := make(chan struct{})
		defer close(crashed)
		s.handle(func(http.ResponseWriter, *http.Request) {
			arrived.Done()
			<-crashed
		})
		arrived.Add(5)
		for range 5 {
			callers.Go(func() { r.expect(t, outcomeUnknown, call{}) })
		}
		arrived.Wait()
		s.stop()
		callers.Wait()
		s.answerWith(200)
		s.start()
		r.expect(t, "200", call{})
	})
}

func TestUntrustedCertificateGetsNoRequest(t *testing.T) {
	onEach(t, []string{"https", "links"}, func(t *testing.T, scheme string) {
		r, s := start(t, scheme, oneRoute)
		r.expect(t, "200", call{})
		path := filepath.Join(r.dir, "cert.pem")
		check(t, os.Remove(path))
		must(throwaway.Certificate(path))
		r.reload(oneRoute)
		r.expect(t, unavailable, call{})
		s.takeOne(t)
	})
}

func TestBreakerGuardsEachInstance(t *testing.T) {
	onEach(t, []string{"http", "link"}, func(t *testing.T, scheme string) {
		r := newRig(t)
		sick, down, well := r.service(scheme), r.service(scheme), r.service(scheme)
		sick.answerWith(500)
		well.answerWith(422) // A refusal is a sign of health.
		down.stop()
		r.cells = cell("cell-0", "", sick, down, well)
		r.run(oneRoute + touchyBreaker)
		outcomes := map[string]int{}
		for range 12 {
			outcomes[r.send(r.sign(call{})).outcome]++
		}
		equal(t, "outcomes", fmt.Sprint(outcomes), "map[422:10 500:2]")
		equal(t, "requests to the well instance", len(well.take()), 10)
		equal(t, "state", r.metric(fmt.Sprintf(`tollgate_breaker_state{cell="cell-0",upstream=%q}`, sick.url())), "2")
	})
}

func TestOnlyStatelessCellsStandIn(t *testing.T) {
	for more, want := range map[string]string{"stateless: false": unavailable, "stateless: true": "200"} {
		t.Run(more, func(t *testing.T) {
			r := newRig(t)
			owner, other := r.service("http"), r.service("http")
			r.cells = cell("a", more, owner) + cell("b", more, other)
			r.run(oneRoute)
			for range 4 {
				r.expect(t, "200", call{})
			}
			if len(owner.take()) == 0 {
				owner, other = other, owner
			} else {
				equal(t, "requests to the other cell", len(other.take()), 0)
			}
			owner.handle(func(http.ResponseWriter, *http.Request) { owner.cut() })
			r.expect(t, outcomeUnknown, call{idempotencyKey: "k"})
			equal(t, "requests that may have been delivered, sent elsewhere", len(other.take()), 0)
			owner.stop()
			r.expect(t, want, call{})
		})
	}
}

func TestCallWithNoUserFollowsItsObject(t *testing.T) {
	r := newRig(t)
	up, down := r.service("link"), r.service("link")
	down.stop()
	r.cells = cell("cell-0", "", up) + cell("cell-1", "", down)
	r.run(oneRoute)
	cells := must(r.load(oneRoute)).Cells
	for partition := range 16 {
		target := "/v1/payments/" + id.Payment.New(partition, clock.At(r.now())) + "/close"
		r.expect(t, []string{"200", unavailable}[router.Rank(cells, partition)[0]], call{target: target, key: "server", token: "-", user: "-"})
	}
}
