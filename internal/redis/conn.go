// Package redis is a process's connection to the Redis that a fleet shares.
//
// Redis is either up or down. The first call that fails or is late makes it down, and from then on calls fail at once
// while a new session is sought in the background. Whenever Redis comes back, it may have lost anything.
package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/redis/rueidis"

	"tollgate/internal/clock"
)

const beatEvery = 200 * time.Millisecond

// ErrDown means that Redis gave no answer. It may still have done what was asked.
var ErrDown = errors.New("redis cannot be reached")

// A Conn is the connection.
type Conn struct {
	config *Config
	id     string
	log    *slog.Logger
	now    func() time.Time

	session atomic.Pointer[session] // Nil while Redis is down.
	fleet   atomic.Pointer[fleet]
	outages atomic.Uint64
	roles   sync.Map // Those that this process has joined.
}

// Open makes one attempt to connect. If that fails, Redis is down until Run has found it.
func Open(config *Config, log *slog.Logger, now func() time.Time) *Conn {
	c := &Conn{config: config, id: rand.Text()[:12], log: log, now: now}
	c.fleet.Store(new(fleet))
	if err := c.connect(false); err != nil {
		c.report(err)
	}
	return c
}

// Run watches Redis, and picks it up after each outage, until ctx ends. Then it disconnects.
func (c *Conn) Run(ctx context.Context) {
	var complained time.Time
	for range clock.Ticks(ctx, beatEvery) {
		if s := c.session.Load(); s != nil {
			_ = c.within(s, func(ctx context.Context, _ rueidis.Client) error { return c.beat(ctx, s, false) })
		} else if err := c.connect(true); err == nil {
			c.log.Info("Redis is back")
		} else if time.Since(complained) > time.Minute {
			complained = time.Now()
			c.log.Warn("cannot connect to Redis", "error", err)
		}
	}
	if s := c.session.Swap(nil); s != nil {
		s.close()
	}
}

func (c *Conn) report(cause error) {
	c.outages.Add(1)
	c.log.Error("Redis is down; this process keeps its own nonces and its share of the limits", "error", cause)
}

// Up reports whether Redis is answering.
func (c *Conn) Up() bool { return c.session.Load() != nil }

// Outages returns how many there have been.
func (c *Conn) Outages() uint64 { return c.outages.Load() }

// Key returns a name within the deployment's prefix.
func (c *Conn) Key(name string) string { return c.config.Prefix + ":" + name }

// Use runs calls under one deadline. Any error that they return begins an outage, and becomes ErrDown.
func (c *Conn) Use(calls func(context.Context, rueidis.Client) error) error {
	if s := c.session.Load(); s != nil {
		return c.within(s, calls)
	}
	return ErrDown
}

func (c *Conn) within(s *session, calls func(context.Context, rueidis.Client) error) error {
	ctx, cancel := context.WithTimeout(s.ctx, c.config.Timeout)
	defer cancel()
	err := calls(ctx, s.client)
	if err == nil {
		return nil
	}
	if c.session.CompareAndSwap(s, nil) {
		c.report(cmp.Or(context.Cause(s.ctx), err))
		go s.close()
	}
	return ErrDown
}

// Eval runs a script, and reads its answer with a method of rueidis.RedisResult.
func Eval[T any](c *Conn, script *rueidis.Lua, read func(rueidis.RedisResult) (T, error), keys []string, args ...any) (answer T, err error) {
	err = c.Use(func(ctx context.Context, client rueidis.Client) (err error) {
		answer, err = read(script.Exec(ctx, client, keys, texts(args...)))
		return err
	})
	return answer, err
}

func texts(values ...any) (all []string) {
	for _, value := range values {
		all = append(all, fmt.Sprint(value))
	}
	return all
}

// WriteMetrics writes the connection's metrics in Prometheus's text format.
func (c *Conn) WriteMetrics(w io.Writer) {
	metrics.WriteGaugeUint64(w, "tollgate_redis_up", map[bool]uint64{true: 1}[c.Up()])
	metrics.WriteCounterUint64(w, "tollgate_redis_outages_total", c.Outages())
	for _, role := range []Role{Gateways, Cells} {
		metrics.WriteGaugeUint64(w, fmt.Sprintf("tollgate_redis_peers{role=%q}", role), uint64(Group{c, role}.Size()))
	}
}
