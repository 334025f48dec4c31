package bench

import (
	"net"
	"sync"

	"github.com/valyala/fasthttp"

	"tollgate/internal/sock"
)

// A receiver is a merchant's webhook endpoint that counts distinct events.
type receiver struct {
	listener net.Listener

	mu     sync.Mutex
	events map[string]bool
}

func startReceiver() (*receiver, error) {
	listener, err := sock.Listen("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &receiver{listener: listener, events: map[string]bool{}}
	server := &fasthttp.Server{Logger: silent, Handler: func(ctx *fasthttp.RequestCtx) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events[string(ctx.Request.Header.Peek("Webhook-Id"))] = true
	}}
	go func() { _ = server.Serve(listener) }() // If it fails, the events are missed.
	return r, nil
}

func (r *receiver) count() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(len(r.events))
}
