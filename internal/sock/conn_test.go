package sock

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func expect(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func pair(t *testing.T) (near *Conn, far net.Conn) {
	listener, err := Listen("127.0.0.1:0")
	expect(t, err, nil)
	_, near, err = Dial(listener.Addr().String(), nil, time.Minute)
	expect(t, err, nil)
	far, err = listener.Accept()
	expect(t, errors.Join(err, listener.Close()), nil)
	_, err = listener.Accept()
	expect(t, err, net.ErrClosed)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func readByte(conn net.Conn) error {
	_, err := conn.Read(make([]byte, 1))
	return err
}

func writeByte(conn net.Conn) error {
	_, err := conn.Write([]byte{1})
	return err
}

func TestWriteLargerThanTheSocketArrivesWhole(t *testing.T) {
	near, far := pair(t)
	sent := bytes.Repeat([]byte("0123456789"), 1<<20)
	go func() {
		_, _ = near.Write(sent)
		_ = near.Close()
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) || Peer(far).String() != "127.0.0.1" {
		t.Errorf("got %d bytes from %v, and %v", len(got), Peer(far), err)
	}
}

func TestOnlyTheLatestDeadlineCounts(t *testing.T) {
	past, future := time.Now().Add(-time.Second), time.Now().Add(time.Hour)
	for _, row := range []struct {
		name          string
		first, second time.Time
		want          error
	}{
		{"pushed back", past, future, nil},
		{"removed", past, time.Time{}, nil},
		{"brought forward", future, past, os.ErrDeadlineExceeded},
		{"pushed back too little", past, past.Add(time.Millisecond), os.ErrDeadlineExceeded},
	} {
		t.Run(row.name, func(t *testing.T) {
			near, far := pair(t)
			expect(t, errors.Join(writeByte(far), near.SetDeadline(row.first), near.SetDeadline(row.second)), nil)
			expect(t, near.Ask(func() error { return nil }), row.want)
			expect(t, readByte(near), row.want)
			expect(t, writeByte(near), row.want)
		})
	}
}

func TestDeadlinesEndBlockedCalls(t *testing.T) {
	near, _ := pair(t)
	now := time.Now()
	expect(t, errors.Join(near.SetDeadline(now.Add(time.Millisecond)), near.SetDeadline(now.Add(20*time.Millisecond))), nil)
	expect(t, readByte(near), os.ErrDeadlineExceeded)
	expect(t, near.SetWriteDeadline(time.Now().Add(20*time.Millisecond)), nil)
	_, err := near.Write(make([]byte, 64<<20))
	expect(t, err, os.ErrDeadlineExceeded)
}

func TestAskSendsNothingOnAStaleConnection(t *testing.T) {
	for name, meanwhile := range map[string]func(net.Conn) error{"closed when idle": net.Conn.Close, "spoke out of turn": writeByte} {
		t.Run(name, func(t *testing.T) {
			near, far := pair(t)
			for range 3 {
				expect(t, near.Ask(func() error { return errors.Join(writeByte(near), readByte(far), writeByte(far)) }), nil)
				expect(t, readByte(near), nil)
			}
			expect(t, meanwhile(far), nil)
			expect(t, near.Ask(func() error { return errors.New("the request was written") }), ErrStale)
		})
	}
}

func TestLingerLetsASenderFinishAndReadTheAnswer(t *testing.T) {
	near, far := pair(t)
	Linger(far, time.Minute)
	go func() { _, _ = writeByte(far), far.Close() }()
	_, err := near.Write(make([]byte, 16<<20))
	expect(t, errors.Join(err, readByte(near)), nil)
	expect(t, readByte(near), io.EOF)
}
