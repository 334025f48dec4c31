// Package admin is the operators' listener: health and metrics for anyone who can reach it,
// and the rest behind a bearer token and a role.
package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"tollgate/channels"
	"tollgate/gateway"
	"tollgate/internal/cluster"
	"tollgate/internal/controls"
	"tollgate/internal/problem"
	"tollgate/internal/redis"
	"tollgate/internal/series"
)

// Process is what the listener reports on.
type Process struct {
	Ready        func() error // Nil when the process can do its job.
	WriteMetrics func(io.Writer)
	Cells        *cluster.Cluster
	Controls     *controls.Board
	EdgeChannels func() []channels.Standing // Those of its gateway, if it is one.
	Gateway      *gateway.Gateway           // Nil in a cell.
	Redis        *redis.Conn                // Nil if there is none.
	Config       func() ConfigStatus
	Console      func(api http.Handler) http.Handler // The pages, which are a client of the API.
}

// A Server is the admin listener.
type Server struct {
	http    *http.Server
	log     *slog.Logger
	process Process
	state   atomic.Pointer[state]
	history history

	draining atomic.Bool
}

// state is what a reload replaces.
type state struct {
	operators map[[sha256.Size]byte]Operator // By their token's digest, so look-ups leak no timing.
	channels  []string
}

// New returns a server for a checked config.
func New(config *Config, channels []string, process Process, log *slog.Logger) *Server {
	mux := http.NewServeMux()
	s := &Server{log: log, process: process, http: &http.Server{
		ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 16 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}}
	s.Apply(config, channels)
	s.addAPI(mux)
	mux.Handle("/", process.Console(mux))
	s.http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		mux.ServeHTTP(w, r)
	})

	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := process.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		series.Write(w, process.WriteMetrics)
	})
	for pattern, handler := range map[string]http.HandlerFunc{"GET /debug/pprof/": pprof.Index, "GET /debug/pprof/profile": pprof.Profile} {
		mux.Handle(pattern, s.guard(RoleAdmin, func(w http.ResponseWriter, r *http.Request, _ Operator) error {
			handler(w, r)
			return nil
		}))
	}
	return s
}

// Apply puts a checked config's operators, and its channels' names, in force.
func (s *Server) Apply(config *Config, channels []string) {
	operators := map[[sha256.Size]byte]Operator{}
	for _, operator := range config.Operators {
		operators[sha256.Sum256([]byte(operator.Token))] = operator
	}
	s.state.Store(&state{operators, channels})
}

const headerRequestID = "X-Request-Id"

func (s *Server) guard(needed Role, next func(http.ResponseWriter, *http.Request, Operator) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set(headerRequestID, strings.ToLower(rand.Text()))
		w.Header().Set(headerRequestID, r.Header.Get(headerRequestID))
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		switch operator, known := s.state.Load().operators[sha256.Sum256([]byte(token))]; {
		case !known || !strings.EqualFold(scheme, "Bearer"):
			refuse(w, problem.InvalidToken.New("send Authorization: Bearer with a token from admin.operators"))
		case operator.check(needed) != nil:
			refuse(w, operator.check(needed))
		default:
			if err := next(w, r, operator); err != nil {
				refuse(w, s.explain(err))
			}
		}
	}
}

func refuse(w http.ResponseWriter, p *problem.Problem) {
	w.Header().Set("Content-Type", problem.ContentType)
	if seconds := p.RetryAfter(); seconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
	w.WriteHeader(p.Status)
	_, _ = w.Write(p.JSON(w.Header().Get(headerRequestID)))
}

// Serve answers requests until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Drain has every response from now on close its connection.
func (s *Server) Drain() { s.draining.Store(true) }

// Shutdown stops the listener.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.Shutdown(ctx) }
