// Package sim is a simulated channel on a real socket, with books of its own.
//
// It shares no code with the adapters, so that a mistake in one shows against the other. Each first path
// segment is a channel. A payment's metadata.simulate picks what goes wrong; docs/channels.md lists the choices.
package sim

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"

	"tollgate/internal/conf"
	"tollgate/internal/outbound"
)

// Config is the simulator section.
type Config struct {
	Listen string      `yaml:"listen"`
	Secret conf.Secret `yaml:"secret"`
	Books  string      `yaml:"books"` // The file that it keeps them in.
}

// Check fills in defaults and validates the section.
func (c *Config) Check(at conf.Place) {
	at.At("listen").Address(c.Listen)
	host, _, _ := net.SplitHostPort(c.Listen)
	at.At("listen").Require(conf.IsLoopback(host), "anyone who reaches the simulator can pay with it, so it is for loopback only")
	c.Secret.Check(at.At("secret"))
	c.Books = at.Path(cmp.Or(c.Books, "simulator.jsonl"))
}

// A Server is the simulator.
type Server struct {
	secret []byte
	now    func() time.Time
	log    *slog.Logger
	http   *fasthttp.Server
	client *outbound.Client

	open      context.Context
	stop      context.CancelFunc
	callbacks sync.WaitGroup
	calling   chan struct{} // A place for each callback under way.

	mu    sync.Mutex
	books *books
}

// Open reads the simulator's books.
func Open(config *Config, log *slog.Logger, now func() time.Time) (*Server, error) {
	books, err := openBooks(config.Books)
	if err != nil {
		return nil, err
	}
	s := &Server{
		secret: []byte(config.Secret), now: now, log: log, books: books,
		client: outbound.New(new(conf.Trust)), calling: make(chan struct{}, maxCallbacks),
	}
	s.open, s.stop = context.WithCancel(context.Background())
	s.http = &fasthttp.Server{
		Handler: s.handle, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxRequestBodySize: 1 << 20, Concurrency: 16384, CloseOnShutdown: true,
		Logger: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	return s, nil
}

// Serve answers until Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.http.Serve(listener) }

// Shutdown stops the simulator.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	err := s.http.ShutdownWithContext(ctx)
	s.callbacks.Wait()
	return errors.Join(err, s.books.file.Close())
}

// Books returns every charge and refund, oldest first.
func (s *Server) Books() []Item {
	s.mu.Lock()
	items := make([]Item, 0, len(s.books.items))
	for _, item := range s.books.items {
		items = append(items, *item)
	}
	s.mu.Unlock()
	slices.SortFunc(items, func(a, b Item) int { return strings.Compare(a.Reference, b.Reference) })
	return items
}

// An answer is what the simulator does about a call.
type answer struct {
	item    Item
	refusal string // If set, the call did nothing.
	silent  bool   // The call took effect, but gets no reply.
	err     error
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	channel, rest, _ := strings.Cut(strings.TrimPrefix(string(ctx.Path()), "/"), "/")
	kind, rest, _ := strings.Cut(rest, "/")
	reference, action, _ := strings.Cut(rest, "/")
	if channel == "books" && kind == "" {
		writeJSON(ctx, http.StatusOK, s.Books())
		return
	}
	if kind == "payer" {
		s.payerPage(ctx, channel, reference)
		return
	}

	a := answer{refusal: "no_such_call"}
	s.mu.Lock()
	switch post := ctx.IsPost(); {
	case !s.signedByTollgate(ctx):
		a.refusal = "bad_signature"
	case post && kind == "payments" && reference == "":
		a = s.pay(ctx, channel)
	case post && kind == "payments" && action == "close":
		a = s.close(channel, reference)
	case post && kind == "refunds" && reference == "":
		a = s.refund(ctx, channel)
	case !post && (kind == "payments" || kind == "refunds"):
		a = s.query(channel, reference)
	}
	s.mu.Unlock()

	switch {
	case a.err != nil:
		s.log.Error("the simulator cannot keep its books", "error", a.err)
		ctx.SetStatusCode(http.StatusInternalServerError)
	case a.refusal != "":
		writeJSON(ctx, http.StatusBadRequest, state{Status: "refused", Reason: a.refusal})
	case a.silent:
		s.hang(ctx)
	default:
		writeJSON(ctx, http.StatusOK, stateOf(a.item, string(ctx.Host())))
	}
}

// hang holds the connection until the caller gives up.
func (s *Server) hang(ctx *fasthttp.RequestCtx) {
	ctx.HijackSetNoResponse(true)
	ctx.Hijack(func(conn net.Conn) {
		_ = conn.SetDeadline(time.Now().Add(3 * time.Minute))
		_, _ = conn.Read(make([]byte, 1))
	})
}

func writeJSON(ctx *fasthttp.RequestCtx, status int, value any) {
	ctx.SetStatusCode(status)
	ctx.SetContentType("application/json")
	_ = json.MarshalWrite(ctx, value) // Writing to the response's buffer cannot fail.
}

func (s *Server) signature(stamp int64, subject string, body []byte) string {
	t := strconv.FormatInt(stamp, 10)
	mac := hmac.New(sha256.New, s.secret)
	mac.Write(slices.Concat([]byte(t), []byte("\n"), []byte(subject), []byte("\n"), body))
	return "t=" + t + ",v1=" + hex.EncodeToString(mac.Sum(nil))
}

func (s *Server) signedByTollgate(ctx *fasthttp.RequestCtx) bool {
	header := ctx.Request.Header.Peek("Channel-Signature")
	t, _, _ := strings.Cut(strings.TrimPrefix(string(header), "t="), ",")
	stamp, _ := strconv.ParseInt(t, 10, 64)
	want := s.signature(stamp, string(ctx.Method())+" "+string(ctx.Request.Header.RequestURI()), ctx.PostBody())
	return hmac.Equal(header, []byte(want)) && time.Since(time.Unix(stamp, 0)).Abs() < 5*time.Minute
}
