package sock

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"path/filepath"
	"testing"
	"time"

	"tollgate/internal/throwaway"
)

// A corked connection sends what has been written only when told to, so that TLS records arrive together.
type corked struct {
	net.Conn
	held []byte
}

func (c *corked) Write(p []byte) (int, error) {
	if c.held == nil {
		return c.Conn.Write(p)
	}
	c.held = append(c.held, p...)
	return len(p), nil
}

func TestBufferedSeesARecordThatCameWithTheAnswer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tls.pem")
	roots, certificateErr := throwaway.Certificate(path)
	pair, pairErr := tls.LoadX509KeyPair(path, path)
	listener, err := Listen("127.0.0.1:0")
	if err = errors.Join(err, certificateErr, pairErr); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		socket, _ := listener.Accept()
		defer socket.Close()
		cork := &corked{Conn: socket}
		server := tls.Server(cork, &tls.Config{Certificates: []tls.Certificate{pair}})
		for records := make([]byte, 1); ; {
			if _, err := server.Read(records); err != nil {
				return
			}
			cork.held = []byte{}
			for range records[0] {
				_, _ = server.Write([]byte("answer"))
			}
			_, _ = socket.Write(cork.held)
		}
	}()
	conn, _, err := Dial(listener.Addr().String(), &tls.Config{RootCAs: roots, ServerName: "localhost"}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, records := range []byte{1, 1, 2} {
		_, _ = conn.Write([]byte{records})
		if _, err := io.ReadFull(conn, make([]byte, len("answer"))); err != nil {
			t.Fatal(err)
		}
		if got := Buffered(conn); got != (records > 1) {
			t.Errorf("with %d records, Buffered is %t", records, got)
		}
	}
}
