package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/internal/conf"
	"tollgate/internal/problem"
	"tollgate/internal/sock"
)

func (g *Gateway) newServer(config *Config) *fasthttp.Server {
	return &fasthttp.Server{
		Handler:        g.dispatch,
		ErrorHandler:   g.handleUnreadable,
		HeaderReceived: g.bodies.admit,
		Logger:         serverLog{g.log},

		Concurrency:        config.MaxConnections,
		ReadBufferSize:     config.MaxHeaderBytes,
		MaxRequestBodySize: config.MaxBodyBytes,
		ReadTimeout:        config.ReadTimeout,
		WriteTimeout:       config.WriteTimeout,
		IdleTimeout:        config.IdleTimeout,

		DisablePreParseMultipartForm: true, // It would re-encode a signed body.
		SecureErrorLogMessage:        true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		LazyRequestTime:              true,
		CloseOnShutdown:              true,
	}
}

// Serve answers requests on a sock.Listener until Shutdown.
func (g *Gateway) Serve(listener net.Listener) error {
	if g.snapshot.Load().TLS.Certificate != nil {
		listener = conf.ServeTLS(listener, func() *tls.Certificate { return g.snapshot.Load().TLS.Certificate })
	}
	return g.server.Serve(listener)
}

// Drain has every response from now on close its connection, so that busy clients leave without an error.
func (g *Gateway) Drain() { g.draining.Store(true) }

// Shutdown stops accepting, and waits for the requests in progress until ctx ends.
func (g *Gateway) Shutdown(ctx context.Context) error {
	if err := g.server.ShutdownWithContext(ctx); err != nil {
		return fmt.Errorf("drain the gateway: %w", err)
	}
	return nil
}

// handleUnreadable answers a request that fasthttp gave up on. Its error may quote the request, so it is never shown.
func (g *Gateway) handleUnreadable(ctx *fasthttp.RequestCtx, err error) {
	x, crowdedOut := g.begin(ctx), g.bodies.release(&ctx.Request.Header)
	var refusal *problem.Problem
	switch _, longHeaders := errors.AsType[*fasthttp.ErrSmallBuffer](err); {
	case longHeaders:
		refusal = problem.HeadersTooLarge.New("the headers may take up to %d bytes", x.config.MaxHeaderBytes)
	case errors.Is(err, fasthttp.ErrBodyTooLarge) && crowdedOut:
		refusal = problem.Overloaded.New("the gateway is receiving too many large bodies; try again shortly")
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		refusal = problem.BodyTooLarge.New("the body may take up to %d bytes", x.config.MaxBodyBytes)
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, fasthttp.ErrTimeout):
		refusal = problem.RequestTimeout.New("send the whole request within %v", x.config.ReadTimeout)
	default:
		refusal = problem.InvalidRequest.New("this is not a well-formed HTTP/1.1 request")
	}
	g.finish(x, refusal)
	// fasthttp sends the response, after those to any earlier requests, and closes.
	sock.Linger(ctx.Conn(), 500*time.Millisecond)
}

// serverLog passes on the one message of fasthttp's that operators need. The others quote requests, tokens included.
type serverLog struct{ log *slog.Logger }

func (l serverLog) Printf(format string, _ ...any) {
	if strings.Contains(format, "concurrent connections") {
		l.log.Warn("refusing connections: gateway.max_connections is reached")
	}
}
