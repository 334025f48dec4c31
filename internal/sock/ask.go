package sock

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"syscall"
)

// ErrStale means that the peer has closed an idle connection, or spoken out of turn. Nothing has been sent.
var ErrStale = errors.New("the connection is stale")

// A turn is the state of one Ask.
type turn struct {
	step  func(fd uintptr) bool // take, bound once.
	write func() error          // Nil once it has run.
	err   error
	used  bool // A new connection is not checked: a TLS peer may send session tickets at any time before its first answer.
}

// Ask runs write, which sends a request, and waits until the answer begins or the read deadline nears.
//
// First it looks at the socket: a write to a connection that the peer has closed would succeed, and the failure
// after it could not be told from a crash after delivery. The look is free, since it takes the place of the
// fruitless read that would otherwise follow the write.
func (c *Conn) Ask(write func() error) error {
	t := &c.turn
	t.write, t.err = write, nil
	err := c.read.wait(t.step)
	for t.write != nil && errors.Is(err, os.ErrDeadlineExceeded) && c.read.extend() {
		err = c.read.wait(t.step)
	}
	if t.write != nil {
		t.write = nil
		return err
	}
	return t.err // Any other trouble, the next Read will find.
}

// Buffered reports whether a TLS connection over a Conn has taken in more than has been read from it,
// where Ask would not see it. That data is lost, so such a connection must be closed.
func Buffered(conn net.Conn) bool {
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return false
	}
	c := beneath(conn)
	c.dry = true
	_, err := secure.Read(make([]byte, 1))
	c.dry = false
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

func (t *turn) take(fd uintptr) (done bool) {
	write := t.write
	if write == nil {
		return true
	}
	t.write = nil
	if t.used {
		var one [1]byte
		if _, errno := receive(fd, one[:], syscall.MSG_PEEK); errno != syscall.EAGAIN {
			t.err = ErrStale
			return true
		}
	}
	first := !t.used
	t.used, t.err = true, write()
	// Waiting is for news. Without the look, there may be some already, which only a read will find.
	return t.err != nil || first
}
