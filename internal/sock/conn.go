// Package sock is TCP tuned for many small messages, where system calls and timers are most of the cost.
package sock

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Conn is a net.Conn that differs from a TCPConn only in cost. It reads and writes without telling the
// scheduler, which is safe because the socket never blocks, and it moves a timer only when it has to.
type Conn struct {
	tcp         *net.TCPConn
	peer        netip.Addr
	read, write direction
	turn        turn
	lingers     atomic.Bool
	dry         bool // Reads find nothing, without asking the socket.
}

// A direction is the reading or the writing half of a connection.
type direction struct {
	name string
	wait func(func(fd uintptr) bool) error // Calls its argument whenever the socket may be ready.
	try  func(fd uintptr) bool             // Bound once, so that a call allocates nothing.

	busy  sync.Mutex // Held for a whole call; guards the three fields below.
	bytes []byte
	done  int
	errno syscall.Errno

	deadline
}

func wrap(tcp *net.TCPConn) *Conn {
	raw, _ := tcp.SyscallConn() // It fails only on a zero TCPConn.
	remote, _ := tcp.RemoteAddr().(*net.TCPAddr)
	c := &Conn{tcp: tcp, peer: remote.AddrPort().Addr().Unmap().WithZone("")}
	c.read.name, c.read.wait, c.read.try, c.read.arm = "read", raw.Read, c.read.tryRead, tcp.SetReadDeadline
	c.write.name, c.write.wait, c.write.try, c.write.arm = "write", raw.Write, c.write.tryWrite, tcp.SetWriteDeadline
	c.turn.step = c.turn.take
	return c
}

// Dial connects to a host:port, and completes a TLS handshake unless secure is nil.
// It returns the connection to use, and the socket beneath it.
func Dial(address string, secure *tls.Config, timeout time.Duration) (net.Conn, *Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	socket := wrap(tcp.(*net.TCPConn))
	if secure == nil {
		return socket, socket, nil
	}
	conn := tls.Client(socket, secure)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, nil, errors.Join(err, socket.Close())
	}
	return conn, socket, nil
}

func (c *Conn) Read(p []byte) (int, error) {
	if c.dry {
		return 0, os.ErrDeadlineExceeded // The one error that does not end a TLS connection.
	}
	n, err := c.read.transfer(p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) { return c.write.transfer(p) }

func (d *direction) transfer(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	d.busy.Lock()
	defer d.busy.Unlock()
	d.bytes, d.done, d.errno = p, 0, 0
	err := d.wait(d.try)
	for err != nil && errors.Is(err, os.ErrDeadlineExceeded) && d.extend() {
		err = d.wait(d.try)
	}
	if err == nil && d.errno != 0 {
		err = &net.OpError{Op: d.name, Net: "tcp", Err: d.errno}
	}
	d.bytes = nil
	return d.done, err
}

func (d *direction) tryRead(fd uintptr) bool {
	d.done, d.errno = receive(fd, d.bytes, 0)
	return d.errno != syscall.EAGAIN
}

func (d *direction) tryWrite(fd uintptr) bool {
	for d.done < len(d.bytes) {
		var n int
		if n, d.errno = send(fd, d.bytes[d.done:]); d.errno != 0 {
			return d.errno != syscall.EAGAIN
		}
		d.done += n
	}
	return true
}

// Close closes the connection.
func (c *Conn) Close() error {
	const mostBytes = 32 << 20
	if c.lingers.Swap(false) && c.tcp.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, c, mostBytes)
	}
	return c.tcp.Close()
}

// Linger gives a Conn, or a TLS connection over one, this long to finish, and has Close read for the rest of it.
// Closing with input unread would reset the connection, and a peer that is still sending would never see why.
func Linger(conn net.Conn, patience time.Duration) {
	c := beneath(conn)
	c.lingers.Store(c.SetDeadline(time.Now().Add(patience)) == nil)
}

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.tcp.LocalAddr() }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.tcp.RemoteAddr() }

// Peer returns the IP address at the other end of a Conn, or of a TLS connection over one.
func Peer(conn net.Conn) netip.Addr { return beneath(conn).peer }

func beneath(conn net.Conn) *Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*Conn)
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	if err := c.read.set(t); err != nil {
		return err
	}
	return c.write.set(t)
}

// SetReadDeadline sets the time after which reads fail.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.read.set(t) }

// SetWriteDeadline sets the time after which writes fail.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.write.set(t) }
