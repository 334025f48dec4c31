package gateway

import (
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"tollgate/internal/link"
	"tollgate/router"
)

// An upstream is the connections to one instance, by link or by HTTP.
type upstream struct {
	link *link.Client
	http *fasthttp.HostClient

	sends    [len(deliveryNames)]*metrics.Counter
	warnings rate.Sometimes

	checking       sync.Mutex // Held for an active check.
	answersChecked uint64
}

// upstreamFor returns the old snapshot's upstream for an instance if nothing about it has changed, or a new one.
func (s *snapshot) upstreamFor(instance *router.Instance, old *snapshot) *upstream {
	sends := s.meters.sends(instance)
	if was := old.table.Find(instance); was != nil && old.Upstream == s.Upstream && old.Link == s.Link && was.Cell.Roots.Equal(instance.Cell.Roots) {
		return old.upstreams[was.Index]
	}
	u := &upstream{sends: sends, warnings: rate.Sometimes{Interval: time.Second}}
	if cell, endpoint := instance.Cell, instance.Endpoint; endpoint.IsLink() {
		// Fewer connections mean fuller writes, and more mean less waiting for a connection's lock.
		u.link = link.NewClient(cell.Peer(endpoint, s.Link, s.Upstream.ConnectTimeout), (runtime.GOMAXPROCS(0)+3)/4)
	} else {
		u.http = newHTTPClient(endpoint, cell.TLSFor(endpoint), s.Upstream)
	}
	return u
}

func (u *upstream) close() {
	if u.link != nil {
		u.link.Close()
	} else {
		u.http.CloseIdleConnections()
	}
}

func (u *upstream) warn(log *slog.Logger, instance *router.Instance, result delivery, cause error) {
	u.warnings.Do(func() {
		log.Warn("no answer from an instance", "cell", instance.Cell.Name, "instance", instance.Endpoint.String(),
			"result", deliveryNames[result], "error", cause)
	})
}

func (x *exchange) sendOverLink(client *link.Client, deadline time.Time) (delivery, error) {
	switch err := client.Do(&x.call, deadline); {
	case err == nil:
	case errors.Is(err, link.ErrBusy):
		return busy, err
	case errors.Is(err, link.ErrNotSent):
		return unreachable, err
	case errors.Is(err, link.ErrTimeout):
		return timedOut, err
	default:
		return cutOff, err
	}
	reply, response := &x.call.Reply, &x.ctx.Response
	if response.StatusCode() != http.StatusOK { // Another instance has refused.
		response.Reset()
	}
	response.SetStatusCode(reply.Status)
	for name, value := range reply.Headers.All() {
		if string(name) == fasthttp.HeaderContentType { // Often the only one, and SetCanonical is slow to find its place.
			response.Header.SetContentTypeBytes(value)
		} else {
			response.Header.SetCanonical(name, value)
		}
	}
	response.SetBody(reply.Body)
	return answered, nil
}
