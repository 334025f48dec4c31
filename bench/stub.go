package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"tollgate/internal/app"
	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/sock"
)

var (
	stubBody = []byte(`{"id":"pay_stub","status":"succeeded"}`)
	silent   = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
)

// Stub answers 200, after the delay, on every instance address in the config until ctx ends.
// It serves https and links instances with the certificate in link.tls.
func Stub(ctx context.Context, config *app.Config, delay time.Duration, log *slog.Logger) error {
	servers, ctx := errgroup.WithContext(ctx)
	for _, cell := range config.Cells {
		for _, instance := range cell.Endpoints() {
			socket, err := sock.Listen(instance.Address())
			if err != nil {
				return err
			}
			defer socket.Close()
			context.AfterFunc(ctx, func() { _ = socket.Close() })
			var listener net.Listener = socket
			if instance.IsTLS() {
				if config.Link.TLS.Certificate == nil {
					return fmt.Errorf("serving %s needs link.tls.cert_file and link.tls.key_file", instance)
				}
				listener = conf.ServeTLS(socket, func() *tls.Certificate { return config.Link.TLS.Certificate })
			}
			if instance.IsLink() {
				servers.Go(func() error {
					return stubLink(cell.Name, config.Link.Secrets, log, func() int {
						time.Sleep(delay)
						return http.StatusOK
					}).Serve(listener)
				})
			} else {
				servers.Go(func() error { return stubHTTP(delay).Serve(listener) })
			}
			log.Info("listening", "instance", instance.String())
		}
	}
	return servers.Wait()
}

// stubLink answers each request with the status that work returns, and each command at once.
func stubLink(cell string, secrets link.Secrets, log *slog.Logger, work func() int) *link.Server {
	answer := func(_ *link.Request, reply *link.Reply) {
		reply.Status, reply.Body = work(), stubBody
		reply.Headers.AddString("Content-Type", "application/json")
	}
	return &link.Server{Cell: cell, Secrets: func() link.Secrets { return secrets }, Requests: answer, Log: log, Commands: func(_ *link.Request, reply *link.Reply) {
		reply.Status, reply.Body = http.StatusOK, stubBody
	}}
}

func stubHTTP(delay time.Duration) *fasthttp.Server {
	return &fasthttp.Server{
		ReadBufferSize: 32 << 10, MaxRequestBodySize: link.MaxBody, NoDefaultServerHeader: true, LazyRequestTime: true,
		Logger: silent,
		Handler: func(ctx *fasthttp.RequestCtx) {
			time.Sleep(delay)
			ctx.SetContentType("application/json")
			ctx.Response.SetBodyRaw(stubBody)
		},
	}
}
