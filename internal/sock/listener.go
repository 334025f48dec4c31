package sock

import (
	"errors"
	"net"
	"time"
)

// A Listener accepts Conns, and outlasts a shortage of file descriptors.
type Listener struct{ *net.TCPListener }

// Listen binds a host:port, on IPv4 or IPv6.
func Listen(address string) (Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return Listener{}, err
	}
	return Listener{listener.(*net.TCPListener)}, nil
}

// Close may be called again: a listener is closed when a successor takes over, and its server stops later.
func (l Listener) Close() error {
	if err := l.TCPListener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// Accept returns a *Conn. It fails only once the listener is closed.
func (l Listener) Accept() (net.Conn, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		tcp, err := l.AcceptTCP()
		if err == nil {
			return wrap(tcp), nil
		}
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		time.Sleep(pause)
	}
}
