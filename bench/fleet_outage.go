package bench

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"tollgate/internal/sign"
	"tollgate/internal/throwaway"
)

const (
	outageLink = `link: {secret: %[1]s-link}
cells: [{name: cell-0, instances: ["link://%[2]s"], database: cell-0.db}]
encryption: {master_keys: [%[1]s-master]}
audit: {signing_key: %[1]s-audit}
`
	outageCell = `channels:
  - {name: sim, methods: [card], currencies: [USD], limits: {rate: 5000/s shared}, generic: {url: "http://127.0.0.1:0/sim", secret: %[1]s-sim}}
simulator: {listen: "127.0.0.1:0", secret: %[1]s-sim}
`
	outageRate = 500 // Payments a second.
)

// An outcome is one payment's. Every fourth is then replayed to the other gateway.
type outcome struct {
	took           time.Duration
	status, replay int
}

// redisOutage makes card payments through two gateways while Redis is killed, started again empty, paused and resumed.
func (f *Fleet) redisOutage(ctx context.Context, results *Results) error {
	phase := 5 * time.Second
	if f.Quick {
		phase = 1600 * time.Millisecond
	}
	fmt.Fprintln(f.Progress, "redis outage: paying while Redis is killed, then paused")
	c, err := f.newCrew(ctx, func() (*throwaway.Redis, error) { return throwaway.StartRedis() })
	defer c.close()
	cell, addressErr := throwaway.Addresses(1)
	if err := errors.Join(err, addressErr); err != nil {
		return err
	}
	secret := rand.Text() + rand.Text()
	first, firstAdmin, err := c.gateway("tollgate", "5000/s shared", fmt.Sprintf(outageLink+outageCell, secret, cell[0]),
		func(string) []string { return []string{"up", "--dir", c.dir} })
	if err != nil {
		return err
	}
	second, secondAdmin, err := c.gateway("second", "5000/s shared", fmt.Sprintf(outageLink, secret, cell[0]), asGateway)
	if err != nil {
		return err
	}

	server := c.redis.Servers[0]
	events := []struct {
		name string
		do   func() error
		up   float64 // What the gateways must say of Redis by the phase's end.
	}{
		{"healthy", func() error { return nil }, 1},
		{"killed", func() error { server.Kill(); return nil }, 0},
		{"restarted", server.Start, 1},
		{"paused", server.Pause, 0},
		{"resumed", server.Resume, 1},
	}
	perPhase, began := int(phase.Seconds()*outageRate), time.Now()
	var outcomes []outcome
	var paying sync.WaitGroup
	paying.Go(func() { outcomes = payAndReplay(ctx, [2]*Load{first, second}, began, perPhase*len(events)) })
	for i, event := range events {
		err = errors.Join(err, event.do())
		time.Sleep(time.Until(began.Add(time.Duration(i+1) * phase)))
		for _, admin := range []string{firstAdmin, secondAdmin} {
			if up, scrapeErr := scrape(admin, "tollgate_redis_up"); scrapeErr != nil || up != event.up {
				err = errors.Join(err, scrapeErr, fmt.Errorf("with Redis %s, tollgate_redis_up is %g", event.name, up))
			}
		}
	}
	paying.Wait()
	made, countErr := countPayments(ctx, filepath.Join(c.dir, "cell-0.db"))
	if err := errors.Join(err, countErr, ctx.Err()); err != nil {
		return err
	}

	var failed, reached int
	for _, o := range outcomes {
		if o.status != http.StatusCreated {
			failed++
		}
		if o.replay != 0 && o.replay != http.StatusConflict {
			reached++
		}
	}
	results.report("redis outage: payments", float64(len(outcomes)))
	results.under("redis outage: payments failed", float64(failed), 1)
	results.report("redis outage: replays that reached the cell", float64(reached))
	results.under("redis outage: payments made twice", float64(max(0, made-(len(outcomes)-failed))), 1)
	usual := p99Of(outcomes[:perPhase])
	results.report("redis outage: p99 while healthy, ms", usual.Seconds()*1000)
	for i, event := range events[1:] {
		after := outcomes[(i+1)*perPhase:][:perPhase]
		results.report("redis "+event.name+": slowest payment, ms", slices.MaxFunc(after, byTime).took.Seconds()*1000)
		results.under("redis "+event.name+": seconds until p99 recovers", recovery(after, usual), 1)
	}
	return nil
}

// payAndReplay offers payments at outageRate, to each gateway in turn. Each one's time counts from when it was due.
func payAndReplay(ctx context.Context, loads [2]*Load, began time.Time, count int) []outcome {
	const payers = 256
	outcomes := make([]outcome, count)
	var running sync.WaitGroup
	for payer := range payers {
		running.Go(func() {
			own, other := newSender(loads[payer%2], sign.NewKey(signSecret)), newSender(loads[1-payer%2], nil)
			defer own.disconnect()
			defer other.disconnect()
			for n := payer; n < count && ctx.Err() == nil; n += payers {
				o, due := &outcomes[n], began.Add(time.Duration(n)*time.Second/outageRate)
				time.Sleep(time.Until(due))
				request, deadline := own.build(int64(n)), due.Add(own.load.Timeout)
				if status, err := own.exchange(request, deadline); err == nil {
					o.status = status
				}
				if o.took = time.Since(due); n/2%4 == 0 {
					o.replay, _ = other.exchange(request, deadline) // The books show what it did.
				}
			}
		})
	}
	running.Wait()
	return outcomes
}

func countPayments(ctx context.Context, path string) (count int, err error) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.QueryRowContext(ctx, "SELECT count(*) FROM payments").Scan(&count)
	return count, err
}

func byTime(a, b outcome) int { return int(a.took - b.took) }

func p99Of(outcomes []outcome) time.Duration {
	return slices.SortedFunc(slices.Values(outcomes), byTime)[len(outcomes)*99/100].took
}

// recovery returns how many seconds pass until a half second begins whose p99 is within twice the usual.
func recovery(outcomes []outcome, usual time.Duration) float64 {
	const window, step = outageRate / 2, outageRate / 20
	for at := 0; at+window <= len(outcomes); at += step {
		if p99Of(outcomes[at:at+window]) <= 2*usual {
			return float64(at) / outageRate
		}
	}
	return float64(len(outcomes)) / outageRate
}
