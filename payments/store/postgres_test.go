package store_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"tollgate/internal/testkit"
	"tollgate/payments/store"
)

// A proxy stands between an instance and PostgreSQL, and passes on the instance's messages one at a time.
type proxy struct {
	address string
	// meddle, if set, sees each message first. It may wait, or close either connection.
	meddle atomic.Pointer[func(message []byte, client, server net.Conn)]

	mu    sync.Mutex
	heard []byte
}

func (p *proxy) Write(fromServer []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard = append(p.heard, fromServer...)
	return len(fromServer), nil
}

// overheard returns what the server has sent since the last call.
func (p *proxy) overheard() (heard string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	heard, p.heard = string(p.heard), nil
	return heard
}

func newProxy(t *testing.T, address string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	u, err := url.Parse(address)
	must(t, err)
	target := u.Host
	u.Host = listener.Addr().String()
	p := &proxy{address: u.String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client, target)
		}
	}()
	return p
}

func (p *proxy) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, io.TeeReader(server, p))
		_ = client.Close()
	}()
	for message := readMessage(client, 4); message != nil; message = readMessage(client, 5) {
		if meddle := p.meddle.Load(); meddle != nil {
			(*meddle)(message, client, server)
		}
		_, _ = server.Write(message) // If the server has gone, the copy above closes the client.
	}
}

// readMessage returns nil at the end. A header is a length, with a type before it in all but the first message.
func readMessage(client net.Conn, header int) []byte {
	message := make([]byte, header)
	if _, err := io.ReadFull(client, message); err != nil {
		return nil
	}
	message = append(message, make([]byte, binary.BigEndian.Uint32(message[header-4:])-4)...)
	if _, err := io.ReadFull(client, message[header:]); err != nil {
		return nil
	}
	return message
}

// at meddles once: with the message that is some places after the next to hold a text.
func (p *proxy) at(text string, places int, do func(message []byte, client, server net.Conn)) {
	var marked atomic.Value
	meddle := func(message []byte, client, server net.Conn) {
		if bytes.Contains(message, []byte(text)) {
			marked.CompareAndSwap(nil, client)
		}
		if marked.Load() == client {
			if places--; places < 0 {
				p.meddle.Store(nil)
				do(message, client, server)
			}
		}
	}
	p.meddle.Store(&meddle)
}

// marked is a deposit whose writes, and none of its reads, hold the text "the mark".
func marked(key string) *store.Command {
	return deposit(key, func(tx *store.Tx) error {
		tx.Receipts.Put(&store.Receipt{Digest: key, ObjectID: "the mark"})
		return nil
	})
}

func TestFirstOpensAtOnceMigrateOnce(t *testing.T) {
	t.Parallel()
	address := testkit.Postgres(t)
	var opens sync.WaitGroup
	for range 4 {
		opens.Go(func() {
			s, err := store.Open(t.Context(), address, "cell-0", quiet)
			if err == nil {
				err = errors.Join(s.Claim([]int{0}), s.Do(deposit("same key")), s.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	opens.Wait()
	var repeats int
	must(t, connect(t, address).QueryRow("SELECT count(*) - count(DISTINCT version_id) FROM migrations").Scan(&repeats))
	if repeats != 0 {
		t.Errorf("%d migrations ran again", repeats)
	}
	wantDeposits(t, open(t, address), 1)
}

func TestRunningInstanceStopsWriting(t *testing.T) {
	for _, tt := range []struct{ name, change, want string }{
		{"a newer version migrates past it", "UPDATE cell SET min_writer = 1000", "upgrade Tollgate"},
		{"its address now leads to another cell's books", "UPDATE cell SET name = 'cell-1'", `the cell "cell-1"`},
		{"its partition has moved", "UPDATE partitions SET owner = 'cell-1', epoch = 2", "does not serve partition"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			address := testkit.Postgres(t)
			s := open(t, address)
			must(t, s.Do(deposit("before")))
			run(t, connect(t, address), tt.change)
			wantText(t, s.Do(deposit("after")), tt.want)
			run(t, connect(t, address), "UPDATE partitions SET owner = 'cell-0'")
			wantDeposits(t, s, 1)
		})
	}
}

// The other instance gives up within seconds, so its one call succeeds only if the locks are soon free.
func TestPausedInstanceLosesItsLocks(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]func(*testing.T, *store.Store, *proxy) (resume func() error){
		"between round trips": func(t *testing.T, s *store.Store, _ *proxy) func() error { return stall(t, s, "paused") },
		"in the middle of one": func(t *testing.T, s *store.Store, p *proxy) func() error {
			paused := make(chan struct{})
			ctx, proceed := context.WithCancel(t.Context())
			p.at("the mark", 1, func([]byte, net.Conn, net.Conn) {
				close(paused)
				<-ctx.Done()
			})
			result := start(s, marked("paused"))
			<-paused
			return func() error {
				proceed()
				return <-result
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := testkit.Postgres(t)
			p := newProxy(t, address)
			slow, other := open(t, p.address), open(t, address)
			resume := pause(t, slow, p)
			must(t, other.Do(deposit("meanwhile")))
			wantError(t, resume(), store.ErrUnknown)
			wantDeposits(t, other, 1)
			must(t, slow.Do(deposit("paused")))
			wantDeposits(t, other, 2)
		})
	}
}

func TestCutAtCommitIsSettledByTheKey(t *testing.T) {
	for _, tt := range []struct {
		name      string
		committed int64
	}{{"before the server has the commit", 0}, {"before the answer is back", 1}} {
		t.Run(tt.name, func(t *testing.T) {
			address := testkit.Postgres(t)
			p := newProxy(t, address)
			s := open(t, p.address)
			p.at("the mark", 0, func(message []byte, client, server net.Conn) {
				for tt.committed == 1 && message[0] != 'S' { // Sync ends the round trip.
					_, _ = server.Write(message)
					message = readMessage(client, 5)
				}
				_ = client.Close()
				if tt.committed == 1 {
					_, _ = server.Write(message)
				}
				_ = server.(*net.TCPConn).CloseWrite()
			})
			wantError(t, s.Do(marked("key")), store.ErrUnknown)
			must(t, s.Do(&store.Command{Partitions: []int{0}, Apply: func(*store.Tx) error { return nil }})) // It waits for the old session's lock.
			wantDeposits(t, s, tt.committed)
			must(t, s.Do(marked("key")))
			wantDeposits(t, s, 1)
		})
	}
}

func TestRecoveryAfterConnectionsAreTerminated(t *testing.T) {
	address := testkit.Postgres(t)
	s, db := open(t, address), connect(t, address)
	for i, key := range []string{"one", "two", "three"} {
		_, err := s.Partitions() // So that there is a reader's connection to lose.
		must(t, err)
		run(t, db, "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
		must(t, errors.Join(s.Do(deposit(key)), s.Trouble()))
		if till, err := s.Slices("till"); err != nil || till[0].Balance != int64(i+1) {
			t.Fatalf("got %v, %v", till, err)
		}
	}
}

func TestADatabaseElsewhereIsVerifiedUnlessItsURLSaysOtherwise(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	for address, want := range map[string]bool{
		"postgres://db.invalid/books":                                       true,
		"postgres://127.0.0.1:5432,db.invalid:5432/books?connect_timeout=1": true,
		"postgres://db.invalid/books?sslmode=disable":                       false,
		"postgres://db.invalid/books?connect_timeout=1&sslmode=prefer":      false,
		"postgres://localhost/books":                                        false,
		"postgres:///books?host=/run/postgresql":                            false,
	} {
		config, err := store.PostgresConfig(address)
		if err != nil {
			t.Fatal(err)
		}
		verified := config.TLSConfig != nil && !config.TLSConfig.InsecureSkipVerify
		for _, fallback := range config.Fallbacks {
			verified = verified && fallback.TLSConfig != nil && !fallback.TLSConfig.InsecureSkipVerify
		}
		if verified != want {
			t.Errorf("%s: verified is %v", address, verified)
		}
	}
}
