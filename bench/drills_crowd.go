package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/bench/drills"
)

const (
	crowdWanted = 10_000
	crowdSize   = 11_000 // The gateway keeps cutting off the slow ones, which then connect again.
	crowdGather = 5 * time.Second
	crowdStay   = 30 * time.Second
)

// A crowd is connections that take a gateway's room and give it nothing to do.
type crowd struct {
	address       string
	held, cutOffs atomic.Int64
	failure       atomic.Pointer[error]
}

// What a slow client sends before it slows to a byte a second: half its headers, or all of them.
var slowStarts = []string{
	"POST /v1/payments HTTP/1.1\r\nHost: drills\r\nX-Slow: ",
	"POST /v1/payments HTTP/1.1\r\nHost: drills\r\nContent-Length: 1000\r\n\r\n",
}

// join keeps the nth connection until ctx ends. Half are idle after one request, and half are slow.
func (c *crowd) join(ctx context.Context, n int) {
	for drills.Sleep(ctx, crowdGather*time.Duration(n)/crowdSize); ctx.Err() == nil; {
		conn, err := net.DialTimeout("tcp", c.address, 10*time.Second)
		if err == nil {
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			c.held.Add(1)
			if n%2 == 0 {
				err = idle(conn)
			} else {
				trickle(conn, slowStarts[n/2%2])
				c.cutOffs.Add(1)
			}
			c.held.Add(-1)
			stop()
			_ = conn.Close()
		}
		if err != nil && ctx.Err() == nil {
			c.failure.Store(&err)
			return
		}
	}
}

func idle(conn net.Conn) error {
	_, _ = io.WriteString(conn, "GET /v1/balances HTTP/1.1\r\nHost: drills\r\n\r\n") // If this fails, so does the read.
	reader := bufio.NewReaderSize(conn, 512)
	response, err := http.ReadResponse(reader, nil)
	if err != nil {
		return fmt.Errorf("a new connection was not answered: %w", err)
	}
	_ = response.Body.Close()
	_, err = reader.ReadByte()
	return fmt.Errorf("an idle connection was closed before its time: %w", err)
}

// trickle returns once the gateway has answered, or has hung up.
func trickle(conn net.Conn, start string) {
	for next, err := start, os.ErrDeadlineExceeded; errors.Is(err, os.ErrDeadlineExceeded); next = "x" {
		_, _ = io.WriteString(conn, next) // Likewise.
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		_, err = conn.Read(make([]byte, 1))
	}
}

// Crowd holds idle and slow connections to one gateway, and judges how that gateway serves others meanwhile.
func (d *Drills) Crowd(ctx context.Context) (Results, error) {
	return d.onRange(ctx, func(r *drillRange, results *Results) (_ []*fault, err error) {
		gateway := r.gateways[0]
		read := func(g gauge) float64 {
			value, failure := g.read(gateway)
			err = errors.Join(err, failure)
			return value
		}
		r.shop = drills.NewShop(d.Seed, "shop", r.secret+"-shop", gateway.listen)
		r.feed = drills.NewFeed(r.shop, r.receiver)
		serve := func(lasting time.Duration, eachSecond func()) (took samples) {
			before, end := len(r.shop.Operations()), time.Now().Add(lasting)
			open := func() bool { return time.Now().Before(end) }
			var watching sync.WaitGroup
			watching.Go(func() {
				for open() && drills.Sleep(ctx, time.Second) {
					eachSecond()
				}
			})
			r.trade(steadily, io.Discard, open)
			watching.Wait()
			for _, op := range r.shop.Operations()[before:] {
				if op.Scenario == "" && op.Of == nil { // The simulator is slow with some of the others on purpose.
					took = append(took, sample{took: op.Ended.Sub(op.Began)})
				}
			}
			return took
		}

		calm := serve(10*time.Second, func() {})
		descriptors, resident, retries := read(descriptorsGauge), read(residentGauge), r.shop.Retries.Load()
		fmt.Fprintln(d.Progress, "opening", crowdSize, "connections")
		c := &crowd{address: gateway.listen}
		staying, leave := context.WithCancel(ctx)
		var members sync.WaitGroup
		for n := range crowdSize {
			members.Go(func() { c.join(staying, n) })
		}
		serve(crowdGather+time.Second, func() {})
		held := []float64{float64(c.held.Load())}
		crowded := serve(crowdStay, func() { held = append(held, min(float64(c.held.Load()), read(descriptorsGauge)-descriptors)) })

		results.atLeast("connections held, at the fewest", slices.Min(held), crowdWanted)
		results.atLeast("slow connections cut off", float64(c.cutOffs.Load()), crowdSize/2)
		results.report("gateway's resident kB for each", (read(residentGauge)-resident)*1000/crowdSize)
		results.under("others' tries that failed", float64(r.shop.Retries.Load()-retries), 1)
		results.report("others' p50 ms, before", calm.milliseconds(0.5))
		results.report("others' p50 ms", crowded.milliseconds(0.5))
		results.report("others' p99 ms, before", calm.milliseconds(0.99))
		results.under("others' p99 ms", crowded.milliseconds(0.99), float64(slow.Milliseconds()))
		leave()
		members.Wait()
		drills.Sleep(ctx, 2*time.Second)
		results.under("descriptors left behind", read(descriptorsGauge)-descriptors, crowdSize/50)
		if failure := c.failure.Load(); failure != nil {
			err = errors.Join(err, *failure)
		}
		return nil, errors.Join(err, results.missed())
	})
}
