package redis

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"tollgate/internal/sock"
)

const (
	connectTimeout = time.Second
	// clusterWitnesses is enough keys to leave none of ten masters out, 99 times in 100.
	clusterWitnesses = 64
)

// A session is a time in which Redis has answered every call, and is not known to have lost anything.
type session struct {
	client rueidis.Client
	ctx    context.Context
	end    context.CancelCauseFunc
	id     string
	beats  int
}

func (c *Conn) connect(afterOutage bool) (err error) {
	s, config := &session{id: rand.Text()[:12]}, c.config
	s.ctx, s.end = context.WithCancelCause(context.Background())
	servers, sentinels := net.Dialer{Timeout: connectTimeout}, net.Dialer{Timeout: 2 * connectTimeout}
	s.client, err = rueidis.NewClient(rueidis.ClientOption{
		InitAddress: append([]string(nil), config.Addresses...), Username: config.Username, Password: string(config.Password),
		Sentinel: rueidis.SentinelOption{
			MasterSet: config.Sentinel.Master, Username: config.Sentinel.Username, Password: string(config.Sentinel.Password), Dialer: sentinels,
		},
		Dialer: servers, ConnWriteTimeout: connectTimeout + config.Timeout,
		DialCtxFn: func(_ context.Context, address string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			conn, err := s.dial(config, address)
			if err == nil && dialer.Timeout == servers.Timeout { // Nothing else tells a server from a sentinel, which holds no data.
				conn = watched{conn, s}
			}
			return conn, err
		},
		// A SET NX that was sent twice would find its own nonce.
		DisableRetry: true, DisableCache: true, AlwaysPipelining: true, PipelineMultiplex: -1,
	})
	if err != nil {
		s.end(nil)
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, connectTimeout+config.Timeout)
	defer cancel()
	if err = s.refuseEviction(ctx); err == nil {
		err = c.beat(ctx, s, afterOutage)
	}
	if err != nil {
		s.close()
		return err
	}
	c.session.Store(s)
	return nil
}

func (s *session) dial(config *Config, address string) (net.Conn, error) {
	var secure *tls.Config
	if host, _, _ := net.SplitHostPort(address); config.TLS {
		secure = config.ClientTLS(host)
	}
	conn, _, err := sock.Dial(address, secure, connectTimeout)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.ctx, func() { _ = conn.Close() }) // Calls that wait for room in the client's queue heed nothing else.
	return conn, nil
}

// A watched connection ends the session if the server ends it. The client would dial again without a word,
// and might find a server that has restarted empty.
type watched struct {
	net.Conn
	session *session
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err != nil && !errors.Is(err, net.ErrClosed) && !errors.Is(err, os.ErrDeadlineExceeded) {
		w.session.end(fmt.Errorf("the connection to %s ended: %w", w.RemoteAddr(), err))
	}
	return n, err
}

func (s *session) close() {
	s.end(nil)
	s.client.Close()
}

// refuseEviction refuses a Redis that would make room by forgetting nonces and charges without a word.
func (s *session) refuseEviction(ctx context.Context) error {
	info, err := s.client.Do(ctx, s.client.B().Info().Section("memory").Build()).ToString()
	if err == nil && strings.Contains(info, "\nmaxmemory_policy:") && !strings.Contains(info, "\nmaxmemory_policy:noeviction") && !strings.Contains(info, "\nmaxmemory:0\r") {
		return errors.New("this Redis may evict keys; set its maxmemory-policy to noeviction")
	}
	return err
}

// witness shows that every master takes writes, and still has those of the last beat.
func (s *session) witness(ctx context.Context, prefix string) error {
	sets := make(rueidis.Commands, 1)
	if s.client.Mode() == rueidis.ClientModeCluster {
		sets = make(rueidis.Commands, clusterWitnesses)
	}
	for i := range sets {
		sets[i] = s.client.B().Set().Key(fmt.Sprint(prefix, s.id, ":", i)).Value(strconv.Itoa(s.beats + 1)).Get().Ex(time.Minute).Build()
	}
	for _, result := range s.client.DoMulti(ctx, sets...) {
		if last, err := result.AsInt64(); err != nil && !rueidis.IsRedisNil(err) {
			return err
		} else if int(last) != s.beats {
			return errors.New("it has lost data")
		}
	}
	s.beats++
	return nil
}
