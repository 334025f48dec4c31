package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tollgate/internal/sock"
	"tollgate/internal/testkit"
)

const secret = "0123456789abcdefghijklmnopqrstuvwxyz"

func soon() time.Time { return time.Now().Add(30 * time.Second) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a server that echoes, and a client of it. A call whose body is "hold" waits for release.
type rig struct {
	*Server
	client  *Client
	peer    Peer
	held    chan struct{}
	release func()
	handled atomic.Int32
}

func newRig(t *testing.T) *rig {
	listener, err := sock.Listen("127.0.0.1:0")
	check(t, err)
	released := make(chan struct{})
	r := &rig{held: make(chan struct{}, 16), release: sync.OnceFunc(func() { close(released) })}
	r.peer = Peer{Cell: "cell-0", Address: listener.Addr().String(), Secrets: Secrets{Secret: secret}, ConnectTimeout: 10 * time.Second}
	r.client = NewClient(r.peer, 1)
	r.Server = &Server{Cell: "cell-0", Secrets: func() Secrets { return Secrets{Secret: secret} }, Log: slog.New(slog.DiscardHandler)}
	r.Commands = func(_ *Request, reply *Reply) { reply.Status = 202 }
	r.Requests = func(request *Request, reply *Reply) {
		r.handled.Add(1)
		switch string(request.Body) {
		case "hold":
			r.held <- struct{}{}
			<-released
		case "panic":
			panic("a bug")
		}
		reply.Status, reply.Body = 200, request.Body
	}
	go func() { _ = r.Serve(listener) }()
	t.Cleanup(func() {
		r.release()
		r.client.Close()
		check(t, r.Shutdown(context.Background()))
	})
	return r
}

func echo(c *Client, body string, deadline time.Time) error {
	call := Call{Request: Request{Body: []byte(body)}}
	if err := c.Do(&call, deadline); err != nil || string(call.Reply.Body) == body {
		return err
	}
	return fmt.Errorf("the reply was %d %.200s", call.Reply.Status, call.Reply.Body)
}

// hold returns once a call is in its handler.
func (r *rig) hold(deadline time.Time) <-chan error {
	result := make(chan error, 1)
	go func() { result <- echo(r.client, "hold", deadline) }()
	<-r.held
	return result
}

func TestSlowCallHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	slow := r.hold(soon())
	check(t, echo(r.client, "quick", soon()))
	check(t, echo(r.client, strings.Repeat("x", MaxBody), soon()))
	r.release()
	check(t, <-slow)
}

func TestLateReplyGoesToNobody(t *testing.T) {
	r := newRig(t)
	check(t, echo(r.client, "connect", soon()))
	if err := <-r.hold(time.Now()); !errors.Is(err, ErrTimeout) || errors.Is(err, ErrNotSent) {
		t.Errorf("got %v, want a timeout", err)
	}
	r.release()
	check(t, echo(r.client, "next", soon()))
}

func TestCommandsHaveTheirOwnHandler(t *testing.T) {
	r, call := newRig(t), new(Call)
	check(t, r.client.Command(call, soon()))
	if call.Reply.Status != 202 || r.handled.Load() != 0 {
		t.Errorf("got %d, and %d public requests", call.Reply.Status, r.handled.Load())
	}
}

func TestPanicIsAnUnknownOutcome(t *testing.T) {
	r := newRig(t)
	if err := echo(r.client, "panic", soon()); !strings.Contains(fmt.Sprint(err), `"status":502,"code":"outcome_unknown"`) {
		t.Errorf("got %v", err)
	}
	check(t, echo(r.client, "next", soon()))
}

func TestWrongSecretOrCellSendsNothing(t *testing.T) {
	r := newRig(t)
	otherSecret, otherCell := r.peer, r.peer
	otherSecret.Secrets.Secret, otherCell.Cell = "x"+secret, "cell-1"
	for _, peer := range []Peer{otherSecret, otherCell} {
		if err := echo(NewClient(peer, 1), "", soon()); !errors.Is(err, ErrNotSent) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want not sent", err)
		}
	}
}

func framed(k kind, payload []byte) []byte {
	frame := append(beginFrame(nil, k, 1), payload...)
	endFrame(frame)
	return frame
}

var (
	wellFormed = framed(kindRequest, (&Request{Method: []byte("POST"), Headers: Headers("\x01a\x01b"), Body: []byte("{}")}).appendTo(nil))
	malformed  = map[string][]byte{
		"length over the limit":  {0xff, 0xff, 0xff, 0xff, 1, 0, 0, 0, 1},
		"unknown kind":           framed(99, nil),
		"reply from a client":    framed(kindReply, (&Reply{Status: 200}).appendTo(nil)),
		"too few fields":         framed(kindRequest, []byte{0, 0}),
		"field beyond its frame": framed(kindRequest, []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1}),
		"header with no value":   framed(kindRequest, (&Request{Headers: Headers("\x01a")}).appendTo(nil)),
	}
)

func expectDropped(t *testing.T, conn net.Conn, sent []byte) {
	t.Helper()
	defer conn.Close()
	check(t, conn.SetDeadline(soon()))
	_, err := conn.Write(sent)
	check(t, err)
	if _, err := io.Copy(io.Discard, conn); err != nil && !strings.Contains(err.Error(), "reset") {
		t.Errorf("the connection was not dropped: %v", err)
	}
}

func TestBadPeerLosesOnlyItsOwnConnection(t *testing.T) {
	r := newRig(t)
	neighbour := r.hold(soon())
	for name, frame := range malformed {
		t.Run(name, func(t *testing.T) {
			conn, err := r.peer.dial()
			check(t, err)
			expectDropped(t, conn, slices.Concat(frame, wellFormed))
		})
	}
	t.Run("no proof of the secret", func(t *testing.T) {
		conn, err := net.Dial("tcp", r.peer.Address)
		check(t, err)
		expectDropped(t, conn, slices.Concat([]byte(magic), []byte{version}, make([]byte, challengeSize+32), wellFormed))
	})
	r.release()
	check(t, <-neighbour)
	if handled := r.handled.Load(); handled != 1 {
		t.Errorf("%d calls were handled, want 1", handled)
	}
}

func TestBrokenServerIsAnUnknownOutcome(t *testing.T) {
	for name, sent := range map[string][]byte{
		"falls silent":      nil,
		"impossible status": framed(kindReply, (&Reply{Status: 99}).appendTo(nil)),
		"sends a request":   wellFormed,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				go func() { _, _ = io.Copy(io.Discard, far) }()
				call := &Call{deadline: time.Now().Add(time.Hour), done: make(chan error, 1)}
				check(t, newSession(near, func() {}).start(kindRequest, call))
				_, _ = far.Write(sent)
				if err := <-call.done; err == nil || errors.Is(err, ErrNotSent) || errors.Is(err, ErrTimeout) {
					t.Errorf("got %v, want a lost link", err)
				}
			})
		})
	}
}

func TestDrainLosesNoCall(t *testing.T) {
	r := newRig(t)
	slow := r.hold(soon())
	var callers sync.WaitGroup
	var answered atomic.Int32
	for i := range 8 {
		callers.Go(func() {
			for n := range 100_000 {
				if err := echo(r.client, fmt.Sprint(i, "-", n), soon()); errors.Is(err, ErrNotSent) {
					return
				} else if err != nil {
					t.Errorf("a call was lost: %v", err)
				}
				answered.Add(1)
			}
		})
	}
	testkit.Eventually(t, "calls are flowing", func() bool { return answered.Load() > 100 })
	drained := make(chan error)
	go func() { drained <- r.Shutdown(t.Context()) }()
	callers.Wait()
	r.release()
	check(t, errors.Join(<-slow, <-drained))
	if handled := r.handled.Load(); handled != answered.Load()+1 {
		t.Errorf("%d calls were handled, and %d answered", handled, answered.Load()+1)
	}
}

func TestDrainOutOfTimeCutsCalls(t *testing.T) {
	r := newRig(t)
	slow := r.hold(soon())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if drain, call := r.Shutdown(ended), <-slow; !errors.Is(drain, context.Canceled) || call == nil || errors.Is(call, ErrNotSent) {
		t.Errorf("the drain got %v and the call %v", drain, call)
	}
}

func TestScopesMatchWhole(t *testing.T) {
	var r Request
	r.AddScope("payments:read")
	r.AddScope("refunds:write")
	if !r.HasScope("payments:read") || !r.HasScope("refunds:write") || r.HasScope("payments") {
		t.Errorf("wrong reading of %q", r.Scopes)
	}
}
