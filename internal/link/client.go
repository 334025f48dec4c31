package link

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"tollgate/internal/sock"
)

var (
	// ErrNotSent is in every error of a call that the server cannot have seen. Any other error is an unknown outcome.
	ErrNotSent = errors.New("not sent")
	// ErrBusy means that too many calls or bytes are already waiting.
	ErrBusy = fmt.Errorf("%w: the link is full", ErrNotSent)
	// ErrStalled means that the peer has stopped answering, without closing anything.
	ErrStalled = fmt.Errorf("%w: the instance is hung", ErrNotSent)
	// ErrTimeout means that no reply came by the deadline.
	ErrTimeout = errors.New("no reply in time")

	errRetired = fmt.Errorf("%w: the connection is closing", ErrNotSent)
)

// A Peer is an instance of a cell, and how to reach it.
type Peer struct {
	Cell           string
	Address        string
	TLS            *tls.Config // Nil for plain TCP.
	Secrets        Secrets
	ConnectTimeout time.Duration
}

// A Client calls one instance. It connects when first used, and again whenever a call finds no connection.
type Client struct {
	peer   Peer
	lanes  []lane
	closed atomic.Bool
}

// A lane holds one connection at a time.
type lane struct {
	session atomic.Pointer[session]
	hung    atomic.Bool // The last connection or dial timed out, and another dial is under way.

	dialing  chan struct{} // Held while connecting; guards the fields below.
	dialedAt time.Time
	dialErr  error
}

// NewClient returns a client that spreads its calls over that many connections.
func NewClient(peer Peer, connections int) *Client {
	c := &Client{peer: peer, lanes: make([]lane, connections)}
	for i := range c.lanes {
		c.lanes[i].dialing = make(chan struct{}, 1)
	}
	return c
}

// A Call is one exchange. Reusing it for the next avoids all allocation; the Reply is valid until then.
type Call struct {
	Request Request
	Reply   Reply

	buffer   []byte // What Reply points into.
	deadline time.Time
	done     chan error
}

// Do sends a public request once, and waits for its reply until about the deadline.
func (c *Client) Do(call *Call, deadline time.Time) error { return c.send(kindRequest, call, deadline) }

// Command is Do for an operator's or a cell's command.
func (c *Client) Command(call *Call, deadline time.Time) error {
	return c.send(kindCommand, call, deadline)
}

func (c *Client) send(k kind, call *Call, deadline time.Time) error {
	if call.done == nil {
		call.done = make(chan error, 1)
	}
	call.deadline = deadline
	l := &c.lanes[0]
	if len(c.lanes) > 1 {
		l = &c.lanes[rand.IntN(len(c.lanes))]
	}

	s, err := l.session.Load(), errRetired
	if s != nil {
		err = s.start(k, call)
	}
	if err != nil && errors.Is(err, errRetired) {
		if s, err = c.reconnect(l, s); err == nil {
			err = s.start(k, call)
		}
	}
	if err != nil {
		return err
	}
	return <-call.done
}

// reconnect replaces a lane's spent session. Callers that wait together share one dial, but only one that
// began after they arrived: an earlier failure says nothing about an instance that has just come back.
func (c *Client) reconnect(l *lane, spent *session) (*session, error) {
	arrived := time.Now()
	if l.hung.Load() {
		return nil, ErrStalled
	}
	l.dialing <- struct{}{}
	defer func() { <-l.dialing }()
	if s := l.session.Load(); s != spent {
		return s, nil
	}
	if l.dialErr != nil && (l.dialedAt.After(arrived) || l.hung.Load()) {
		return nil, l.dialErr
	}

	l.dialedAt = time.Now()
	s, err := c.connect(l)
	if l.dialErr = err; timedOut(err) {
		c.outwait(l)
	}
	return s, err
}

// outwait dials until an instance is no longer hung, so that no caller has to wait to find that it still is.
func (c *Client) outwait(l *lane) {
	if l.hung.Swap(true) {
		return
	}
	go func() {
		defer l.hung.Store(false)
		for !c.closed.Load() {
			if _, err := c.connect(l); !timedOut(err) {
				return
			}
		}
	}()
}

func timedOut(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

func (c *Client) connect(l *lane) (*session, error) {
	conn, err := c.peer.dial()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	s := newSession(conn, func() { c.outwait(l) })
	if old := l.session.Swap(s); old != nil {
		old.retire()
	}
	if c.closed.Load() {
		s.retire()
	}
	return s, nil
}

func (p *Peer) dial() (net.Conn, error) {
	deadline := time.Now().Add(p.ConnectTimeout)
	conn, socket, err := sock.Dial(p.Address, p.TLS, p.ConnectTimeout)
	if err != nil {
		return nil, err
	}
	if err := handshake(conn, clientSide, p.Secrets, p.Cell, deadline); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

// Close takes no more calls, and closes each connection once its calls have ended.
func (c *Client) Close() {
	c.closed.Store(true)
	for i := range c.lanes {
		if s := c.lanes[i].session.Load(); s != nil {
			s.retire()
		}
	}
}
