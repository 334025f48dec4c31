package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"tollgate/internal/app"
	"tollgate/internal/cluster"
	"tollgate/internal/throwaway"
	"tollgate/payments/store"
	"tollgate/router"
)

const estateConfig = `gateway:
  listen: %s
  routes: [{path: /v1/, limits: {per_user: 100000/s}}]
admin: {listen: %q}
merchants: [{id: shop, keys: [{id: shop, secret: %[3]s-shop, server: true, scopes: [payments:write]}]}]
link: {secret: %[3]s-link}
channels: [{name: sim, methods: [card], currencies: [USD], generic: {url: "http://%[4]s/sim", secret: %[3]s-sim}}]
simulator: {listen: %[4]q, secret: %[3]s-sim}
drain: {delay: 0s}
` + keysConfig + "cells:\n"

// An estate is a gateway, the simulator and some cells, each a process.
type estate struct {
	ctx                  context.Context
	program, dir, secret string
	config               *app.Config
	cells                *cluster.Cluster
	children             []*child
	instances            map[string][]*child
	servers              []*throwaway.Postgres
}

// A cellPlan is a cell to start. With no database it is on SQLite.
type cellPlan struct {
	database          string
	instances, weight int
}

func cellName(i int) string { return "cell-" + strconv.Itoa(i) }

func (e *estate) configPath() string { return filepath.Join(e.dir, "tollgate.yaml") }

func (e *estate) start(plans ...cellPlan) (err error) {
	if e.dir, err = os.MkdirTemp("", "tollgate-bench-"); err != nil {
		return err
	}
	at, err := throwaway.Addresses(3 + 2*len(plans))
	if err != nil {
		return err
	}
	e.secret, e.instances = rand.Text()+rand.Text(), map[string][]*child{}
	text := fmt.Appendf(nil, estateConfig, at[0], at[1], e.secret, at[2])
	for i, plan := range plans {
		text = fmt.Appendf(text, "  - {name: %s, weight: %d, database: %q, instances: [", cellName(i), plan.weight, cmp.Or(plan.database, cellName(i)+".db"))
		for j := range plan.instances {
			text = fmt.Appendf(text, `"link://%s", `, at[3+2*i+j])
		}
		text = append(text, "]}\n"...)
	}
	if err := os.WriteFile(e.configPath(), text, 0o600); err != nil {
		return err
	}
	if e.config, err = app.Load(e.configPath()); err != nil {
		return err
	}
	e.cells = e.config.Cluster()
	for i, plan := range plans {
		for j := range plan.instances {
			err = cmp.Or(err, e.launch(i, j))
		}
	}
	serve := func(role, address string) func() error {
		return func() error {
			_, err := e.spawn(address, role)
			return err
		}
	}
	return inTurn(func() error { return err }, e.cells.Init, serve("simulator", at[2]), serve("gateway", at[1]), func() error { return awaitStart(at[1]) })
}

func (e *estate) spawn(address string, args ...string) (*child, error) {
	command := slices.Concat([]string{e.program}, args, []string{"--config", e.configPath()})
	c, err := startChild(pinned(e.ctx, "", command...), e.dir, fmt.Sprint(args[0], len(e.children)), address)
	if err == nil {
		e.children = append(e.children, c)
	}
	return c, err
}

func (e *estate) launch(cell, instance int) error {
	address := e.config.Cells[cell].Instances[instance].Address()
	c, err := e.spawn(address, "cell", "--name", cellName(cell), "--listen", address)
	e.instances[cellName(cell)] = append(e.instances[cellName(cell)], c)
	return err
}

// signal signals the first instance of a cell.
func (e *estate) signal(cell int, s syscall.Signal) error {
	c := e.instances[cellName(cell)][0]
	err := c.cmd.Process.Signal(s)
	if s == syscall.SIGKILL {
		<-c.exited
	}
	return err
}

// postgres starts a server, and returns it with the URL of a database.
func (e *estate) postgres() (*throwaway.Postgres, string, error) {
	server, err := throwaway.StartPostgres("shared_buffers=512MB", "max_wal_size=4GB")
	if err != nil {
		return nil, "", err
	}
	e.servers = append(e.servers, server)
	url, err := server.NewDatabase()
	return server, url, err
}

func (e *estate) close() {
	if e.cells != nil {
		e.cells.Close()
	}
	for _, c := range slices.Backward(e.children) {
		_ = c.cmd.Process.Signal(syscall.SIGCONT) // A drill may have been cut short.
		c.stop()
	}
	for _, server := range e.servers {
		server.Stop()
	}
	_ = os.RemoveAll(e.dir)
}

// users tops up the wallets of users whose partitions fit.
func (e *estate) users(count int, fits func(partition int) bool) (users []User, err error) {
	for i := 0; len(users) < count; i++ {
		if name := "user-" + strconv.Itoa(i); fits(router.Partition([]byte(name))) {
			users = append(users, User{Name: name})
		}
	}
	topups := e.load(users, "card")
	topups.Path, topups.Amount, topups.Requests = "/v1/topups", 1_000_000_000, int64(count)
	_, err = topups.Run(e.ctx)
	return users, err
}

func anywhere(int) bool { return true }

func (e *estate) load(users []User, method string) *Load {
	return &Load{
		Target: plainHTTP(e.config.Gateway.Listen), KeyID: "shop", Secret: e.secret + "-shop", Users: users, Path: "/v1/payments", Method: method, Amount: 1999,
		Connections: 256, Duration: 10 * time.Minute, Timeout: 20 * time.Second, Expect: []byte(`"status":"succeeded"`),
	}
}

// A sample is one payment as its client saw it. None is sent twice.
type sample struct {
	due       time.Time
	took      time.Duration
	failure   string
	paymentID string
}

type samples []sample

var paymentID = regexp.MustCompile(`"id":"([^"]+)"`)

// watch offers payments at a steady rate for as long as a drill lasts.
func (e *estate) watch(users []User, method string, rate float64, drill func() error) (seen samples, err error) {
	l := e.load(users, method)
	senders, err := l.connect()
	if err != nil {
		return nil, err
	}
	l.Rate = rate
	ctx, stop := context.WithCancel(e.ctx)
	next := l.openLoop(ctx, time.Now())
	var running sync.WaitGroup
	var sent atomic.Int64
	var mu sync.Mutex
	for _, s := range senders {
		running.Go(func() {
			defer s.disconnect()
			for due, more := next(); more; due, more = next() {
				one := sample{due: due, failure: s.send(sent.Add(1), due)}
				if one.took = time.Since(due); one.failure == "" {
					one.paymentID = string(paymentID.FindSubmatch(s.response.Body())[1])
				}
				mu.Lock()
				seen = append(seen, one)
				mu.Unlock()
			}
		})
	}
	err = drill()
	stop()
	running.Wait()
	if len(seen) == 0 {
		err = errors.Join(err, errors.New("no request was sent"))
	}
	return seen, cmp.Or(err, e.ctx.Err())
}

func (s samples) where(keep func(sample) bool) samples {
	return slices.DeleteFunc(slices.Clone(s), func(one sample) bool { return !keep(one) })
}

func (s samples) failed() samples { return s.where(func(one sample) bool { return one.failure != "" }) }

// milliseconds returns the latency that this share of the samples are within.
func (s samples) milliseconds(share float64) float64 {
	if len(s) == 0 {
		return 0
	}
	sorted := slices.SortedFunc(slices.Values(s), func(a, b sample) int { return cmp.Compare(a.took, b.took) })
	return sorted[int(share*float64(len(s)-1))].took.Seconds() * 1000
}

// slow is a latency that a healthy cell does not have at these rates.
const slow = 250 * time.Millisecond

// troubleAfter returns how long after a moment the last of the requests that failed, or were slow, was answered.
func (s samples) troubleAfter(moment time.Time) (seconds float64) {
	for _, one := range s {
		if one.failure != "" || one.took > slow {
			seconds = max(seconds, one.due.Add(one.took).Sub(moment).Seconds())
		}
	}
	return seconds
}

// faults counts those that verify finds, and the acknowledged payments that are not in their owners' books.
func (e *estate) faults(seen samples) (count float64, err error) {
	verdict, err := e.config.Verify(e.ctx, "")
	if err != nil {
		return 0, err
	}
	count = float64(len(verdict.Faults))
	missing := seen.where(func(one sample) bool { return one.failure == "" })
	for i, report := range verdict.Cells {
		books, err := store.OpenReader(e.ctx, string(e.config.Cells[i].Database), report.Cell)
		if err != nil {
			return 0, err
		}
		defer books.Close()
		count += float64(report.FaultCount)
		missing = missing.where(func(one sample) bool {
			p, err := books.Payment(one.paymentID)
			return err != nil || p == nil || !slices.Contains(report.Partitions, p.Partition)
		})
	}
	return count + float64(len(missing)), nil
}
