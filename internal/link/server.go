package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/internal/problem"
)

const (
	maxConnections   = 4096
	maxRunning       = 65536 // Calls in handlers, over all connections.
	handshakeTimeout = 3 * time.Second
)

// A Handler fills in the reply to a request, on a goroutine of its own. Both are reused after it returns.
type Handler func(*Request, *Reply)

// A Server is one instance's end of the link. Set its fields before calling Serve.
type Server struct {
	Cell     string
	Secrets  func() Secrets // Asked for each connection.
	Requests Handler
	Commands Handler
	Log      *slog.Logger

	work    sync.WaitGroup // Connections and running handlers.
	running atomic.Int64

	mu       sync.Mutex
	listener net.Listener
	wires    map[net.Conn]*wire // Nil during the handshake.
	draining bool
}

// Serve accepts connections until Shutdown. For TLS, pass a TLS listener.
func (s *Server) Serve(listener net.Listener) error {
	s.mu.Lock()
	s.listener, s.wires = listener, map[net.Conn]*wire{}
	if s.draining {
		_ = listener.Close()
	}
	s.mu.Unlock()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		s.mu.Lock()
		if s.draining || len(s.wires) >= maxConnections {
			_ = conn.Close()
		} else {
			s.wires[conn] = nil
			s.work.Go(func() { s.serve(conn) })
		}
		s.mu.Unlock()
	}
}

func (s *Server) serve(conn net.Conn) {
	err := handshake(conn, serverSide, s.Secrets(), s.Cell, time.Now().Add(handshakeTimeout))
	if err == nil {
		w := newWire(conn)
		s.mu.Lock()
		if s.wires[conn] = w; s.draining {
			w.signal(kindGoAway)
		}
		s.mu.Unlock()
		err = s.readCalls(w)
		w.close(err)
	}
	_ = conn.Close()
	if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		s.Log.Warn("link connection dropped", "peer", conn.RemoteAddr().String(), "error", err)
	}
	s.mu.Lock()
	delete(s.wires, conn)
	s.mu.Unlock()
}

// A job is one call on its way through a handler.
type job struct {
	frame
	request Request
	reply   Reply
	handler Handler
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func (s *Server) readCalls(w *wire) error {
	// A goroutine that has answered a call waits for another, since growing a new one's stack is a twentieth of a payment.
	const maxIdle = 512
	var idlers atomic.Int64
	next := make(chan *job)
	defer close(next)
	serve := func(j *job) {
		for ; j != nil; idlers.Add(-1) {
			if s.run(w, j); idlers.Add(1) > maxIdle {
				j = nil
			} else {
				j = <-next
			}
		}
	}
	for {
		j := jobs.Get().(*job)
		var err error
		if j.frame, err = readFrame(w.reader, j.payload); err != nil {
			return err
		}
		switch j.kind {
		case kindRequest:
			j.handler = s.Requests
		case kindCommand:
			j.handler = s.Commands
		case kindPing:
			jobs.Put(j)
			continue
		default:
			return fmt.Errorf("%w: a client sent kind %d", errMalformed, j.kind)
		}
		if err := j.request.decode(j.payload); err != nil {
			return err
		}
		s.work.Add(1)
		if s.running.Add(1) > maxRunning {
			j.handler = refuseAsFull
			s.run(w, j)
			continue
		}
		select {
		case next <- j:
		default:
			go serve(j)
		}
	}
}

func refuseAsFull(request *Request, reply *Reply) {
	reply.Refuse(problem.Overloaded.New("the cell has too many calls in progress; try again shortly"), request)
}

func (s *Server) run(w *wire, j *job) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Log.Error("handler panicked", "panic", cause, "stack", string(debug.Stack()))
			j.reply.Refuse(problem.OutcomeUnknown.New("the cell failed; resend with the same Idempotency-Key"), &j.request)
		}
		w.mu.Lock()
		queued := w.queue(kindReply, j.id, j.reply.appendTo)
		w.mu.Unlock()
		if !queued {
			w.close(errors.New("the peer is not reading its replies"))
		}
		jobs.Put(j)
		s.running.Add(-1)
		s.work.Done()
	}()
	j.reply = Reply{Headers: j.reply.Headers[:0]}
	j.handler(&j.request, &j.reply)
}

// Refuse makes the reply a problem.
func (r *Reply) Refuse(p *problem.Problem, request *Request) {
	*r = Reply{p.Status, r.Headers[:0], p.JSON(string(request.RequestID))}
	r.Headers.AddString("Content-Type", problem.ContentType)
	if p.Challenge != "" {
		r.Headers.AddString("Www-Authenticate", p.Challenge)
	}
	if seconds := p.RetryAfter(); seconds > 0 {
		r.Headers.AddString("Retry-After", strconv.Itoa(seconds))
	}
}

// Shutdown asks clients to leave, and answers every call that they have sent meanwhile.
// If ctx ends first, it cuts the connections.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.draining = true
	if s.listener != nil {
		_ = s.listener.Close()
	}
	for _, w := range s.wires {
		if w != nil {
			w.signal(kindGoAway)
		}
	}
	s.mu.Unlock()

	drained := make(chan struct{})
	go func() {
		s.work.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.wires {
		_ = conn.Close()
	}
	return fmt.Errorf("drain the link: %w", ctx.Err())
}
