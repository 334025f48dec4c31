package drills

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/internal/sock"
)

// A Link is a stretch of network on loopback, which can be made to fail.
type Link struct {
	Name string

	listener net.Listener
	target   atomic.Pointer[string]
	outage   atomic.Pointer[outage]
	conns    sync.Map
}

// An Outage is what is wrong with a link.
type Outage struct {
	Cut     bool          // Connections are closed.
	Stalled bool          // Nothing passes, and all arrives late.
	Mute    bool          // Requests pass, and their replies never do.
	Delay   time.Duration // Each way.
}

type outage struct {
	Outage
	over chan struct{}
}

// NewLink returns a link that leads nowhere yet.
func NewLink(name string) (*Link, error) {
	listener, err := sock.Listen("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{Name: name, listener: listener}
	l.Lead("")
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go l.carry(near)
		}
	}()
	return l, nil
}

// Address returns the near end's.
func (l *Link) Address() string { return l.listener.Addr().String() }

// Lead sends new connections to an address or, if it is empty, closes them.
func (l *Link) Lead(target string) { l.target.Store(&target) }

// Fail begins an outage. There can be one at a time.
func (l *Link) Fail(how Outage) (mend func()) {
	o := &outage{how, make(chan struct{})}
	if l.outage.Store(o); how.Cut {
		l.cut()
	}
	return func() {
		l.outage.Store(nil)
		close(o.over)
	}
}

// Close ends the link and its connections.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.cut()
}

func (l *Link) cut() {
	for conn := range l.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

func (l *Link) carry(near net.Conn) {
	defer near.Close()
	l.conns.Store(near, nil)
	defer l.conns.Delete(near)
	target := *l.target.Load()
	if o := l.outage.Load(); target == "" || o != nil && o.Cut {
		return
	}
	far, _, err := sock.Dial(target, nil, 5*time.Second)
	if err != nil {
		return
	}
	go l.pump(near, far, true)
	l.pump(far, near, false)
}

func (l *Link) pump(to, from net.Conn, replies bool) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, 16<<10); ; {
		n, err := from.Read(buffer)
		if o := l.outage.Load(); o != nil {
			time.Sleep(o.Delay)
			if o.Stalled || o.Mute && replies {
				<-o.over
			}
			if o.Mute && replies {
				return
			}
		}
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
