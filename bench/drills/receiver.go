package drills

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"

	"tollgate/client"
	"tollgate/internal/sock"
)

// A Receiver is the shop's webhook endpoint. It keeps a hash of each event that came well signed.
type Receiver struct {
	net.Listener
	Refusing atomic.Bool

	key       []byte
	delivered sync.Map
}

// NewReceiver starts one on loopback. Closing it stops it.
func NewReceiver(key []byte) (*Receiver, error) {
	listener, err := sock.Listen("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Receiver{Listener: listener, key: key}
	server := &fasthttp.Server{Handler: r.receive, Logger: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	go func() { _ = server.Serve(listener) }() // If it fails, the checker misses the events.
	return r, nil
}

func (r *Receiver) receive(ctx *fasthttp.RequestCtx) {
	header := ctx.Request.Header.Peek
	mac := hmac.New(sha256.New, r.key)
	fmt.Fprintf(mac, "%s.%s.%s", header("Webhook-Id"), header("Webhook-Timestamp"), ctx.PostBody())
	switch {
	case r.Refusing.Load():
		ctx.SetStatusCode(http.StatusServiceUnavailable)
	case string(header("Webhook-Signature")) != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)):
		ctx.SetStatusCode(http.StatusUnauthorized)
	default:
		var e client.Event
		_ = json.Unmarshal(ctx.PostBody(), &e) // What cannot be read will differ from the feed.
		r.delivered.Store(string(header("Webhook-Id")), contentOf(&e))
	}
}

func contentOf(e *client.Event) uint64 {
	return xxhash.Sum64String(e.ID+e.Type+e.User) + xxhash.Sum64(e.Data)
}

func (r *Receiver) has(eventID string) bool {
	_, has := r.delivered.Load(eventID)
	return has
}
