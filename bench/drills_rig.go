package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"tollgate/bench/drills"
	"tollgate/internal/app"
	"tollgate/internal/throwaway"
	"tollgate/payments/move"
)

// drillConfig has shorter waits than the defaults, so that a minute holds many recoveries. A reload changes $KNOB.
const drillConfig = `gateway:
  listen: "$LISTEN"
  state_dir: $NAME.state
  routes: [{path: /v1/, limits: {per_user: 1$KNOB/s}}]
  limits: {per_merchant: 100000/s shared}
  breaker: {open_for: 500ms}
admin:
  listen: "$ADMIN"
  operators: [{name: drills, role: admin, token: $SECRET-admin}]
merchants:
  - id: shop
    keys:
      - id: shop
        secret: $SECRET-shop
        server: true
        scopes: [payments:write, payments:read, refunds:write, accounts:write, accounts:read, holds:write, events:read]
    webhooks: [{name: main, url: "http://$RECEIVER/", secrets: [whsec_$WEBHOOK_KEY], timeout: 2s, concurrency: $KNOB}]
link: {secret: $SECRET-link}
redis: {addresses: ["$REDIS"]}
encryption: {master_keys: [$SECRET-master]}
audit: {signing_key: $SECRET-audit, every: 5s}
payments:
  public_url: "http://$GATEWAY"
  confirmation: {wait: 10s, window: 168h}
simulator: {listen: "$LISTEN", secret: $SECRET-sim}
drain: {delay: 0s}
cells:
  - {name: cell-0, database: "$DATABASE_0", instances: ["link://$INSTANCE_0", "link://$INSTANCE_1"]}
  - {name: cell-1, database: "$DATABASE_1", instances: ["link://$INSTANCE_2", "link://$INSTANCE_3"]}
channels:
`

const drillChannel = `  - name: %s
    methods: [card]
    currencies: [USD]
    fee: {rate: 2%%}
    timeouts: {pay: {total: 2s}, refund: {total: 2s}, query: {total: 2s}}
    limits: {rate: 100$KNOB/s shared}
    breaker: {open_for: 500ms}
    generic: {url: "http://$SIMULATOR/%[1]s", secret: $SECRET-sim}
`

var drillChannels = []string{"sim-a", "sim-b"}

// A drillRange is the deployment under drill. Its processes reach each other, and PostgreSQL, over links that can fail.
type drillRange struct {
	ctx                  context.Context
	program, dir, secret string

	postgres  *throwaway.Postgres
	databases []string
	redis     *throwaway.Redis
	receiver  *drills.Receiver
	links     []*drills.Link
	config    *app.Config // The operator's, which reaches the databases directly.

	gateways, instances []*drilled
	simulator           *drilled
	shop                *drills.Shop
	feed                *drills.Feed

	longestMove       time.Duration
	moveStuck         bool
	events, movements int // As the checker found them.

	secondLooks int

	mu        sync.Mutex
	logged    []drills.Violation // What the processes' ends and logs have shown.
	calledOff atomic.Int64       // Steps of moves.
}

// A drilled is a process of Tollgate's, through all its lives. Each life has new ports, since a freed one may be taken.
type drilled struct {
	*child
	on            *drillRange
	name          string
	command       []string
	clock         drills.Clock
	front         *drills.Link // Leads to it.
	database      *drills.Link // An instance's way to PostgreSQL.
	gateway       int          // The one that an instance has channels call back.
	listen, admin string
	lives, knob   int
}

func (r *drillRange) start(seed uint64) (err error) {
	r.secret = rand.Text() + rand.Text()
	if r.dir, err = os.MkdirTemp("", "tollgate-drills-"); err != nil {
		return err
	}
	if err := inTurn(r.startServices, r.wire); err != nil {
		return err
	}
	operator := &drilled{on: r, name: "tollgate", listen: "127.0.0.1:1", admin: "127.0.0.1:2"}
	if err := operator.configure(); err != nil {
		return err
	}
	if r.config, err = app.Load(operator.path(".yaml")); err != nil {
		return err
	}
	cells := r.config.Cluster()
	defer cells.Close()
	r.shop = drills.NewShop(seed, "shop", r.secret+"-shop", r.gateways[0].front.Address(), r.gateways[1].front.Address())
	r.feed = drills.NewFeed(r.shop, r.receiver)
	startAll := func(processes ...*drilled) func() error {
		return func() error { return together(processes, (*drilled).start) }
	}
	return inTurn(startAll(r.simulator), startAll(r.instances...), cells.Init, startAll(r.gateways...))
}

func together[T any](each []T, do func(T) error) error {
	var doing errgroup.Group
	for _, one := range each {
		doing.Go(func() error { return do(one) })
	}
	return doing.Wait()
}

func (r *drillRange) startServices() (err error) {
	if r.postgres, err = throwaway.StartPostgres("shared_buffers=1GB", "max_wal_size=512MB", "max_connections=300"); err != nil {
		return err
	}
	for range 2 {
		url, err := r.postgres.NewDatabase()
		if err != nil {
			return err
		}
		r.databases = append(r.databases, url)
	}
	if r.redis, err = throwaway.StartRedis(); err == nil {
		r.receiver, err = drills.NewReceiver([]byte(r.secret))
	}
	return err
}

// wire lays out the processes, their clocks and their links.
func (r *drillRange) wire() (failure error) {
	link := func(name, target string) *drills.Link {
		l, err := drills.NewLink(name)
		if failure = cmp.Or(failure, err); err == nil {
			l.Lead(target)
			r.links = append(r.links, l)
		}
		return l
	}
	add := func(name string, command ...string) *drilled {
		p := &drilled{on: r, name: name, command: command, front: link("the link to "+name, "")}
		var err error
		p.clock, err = drills.OpenClock(p.path(".clock"))
		failure = cmp.Or(failure, err)
		return p
	}
	r.simulator = add("simulator", "simulator")
	r.gateways = []*drilled{add("gateway-0", "gateway"), add("gateway-1", "gateway")}
	for i := range 4 {
		p := add(fmt.Sprintf("%s%c", cellName(i/2), 'a'+i%2), "cell", "--name", cellName(i/2))
		p.database, p.gateway = link("the link from "+p.name+" to PostgreSQL", r.postgres.Address), i%2
		r.instances = append(r.instances, p)
	}
	return failure
}

func (p *drilled) path(suffix string) string { return filepath.Join(p.on.dir, p.name+suffix) }

// configure writes the process's config.
func (p *drilled) configure() error {
	r := p.on
	values := map[string]string{
		"NAME": p.name, "LISTEN": p.listen, "ADMIN": p.admin, "KNOB": fmt.Sprint(128 + p.knob%2), "SECRET": r.secret,
		"WEBHOOK_KEY": base64.StdEncoding.EncodeToString([]byte(r.secret)), "RECEIVER": r.receiver.Addr().String(), "SIMULATOR": r.simulator.front.Address(),
		"REDIS": r.redis.Addresses[0], "GATEWAY": r.gateways[p.gateway].front.Address(),
	}
	for i, url := range r.databases {
		if p.database != nil {
			url = strings.Replace(url, r.postgres.Address, p.database.Address(), 1)
		}
		values[fmt.Sprint("DATABASE_", i)] = url
	}
	for i, instance := range r.instances {
		values[fmt.Sprint("INSTANCE_", i)] = instance.front.Address()
	}
	text := drillConfig
	for _, name := range drillChannels {
		text += fmt.Sprintf(drillChannel, name)
	}
	text = os.Expand(text, func(name string) string { return values[name] })
	return errors.Join(os.WriteFile(p.path(".new"), []byte(text), 0o600), os.Rename(p.path(".new"), p.path(".yaml")))
}

// start tries again as a supervisor would, since a cell does not start while its database is away.
func (p *drilled) start() error {
	for deadline := time.Now().Add(time.Minute); ; {
		if err := p.launch(); err == nil || time.Now().After(deadline) || !drills.Sleep(p.on.ctx, 250*time.Millisecond) {
			return err
		}
	}
}

func (p *drilled) launch() error {
	at, err := throwaway.Addresses(2)
	if err != nil {
		return err
	}
	p.listen, p.admin, p.lives = at[0], at[1], p.lives+1
	if err := p.configure(); err != nil {
		return err
	}
	command := slices.Concat([]string{p.on.program, "bench", "drills", "process", "--clock", p.path(".clock")}, p.command, []string{"--config", p.path(".yaml")})
	awaited := p.admin // Which it opens last.
	switch p.command[0] {
	case "cell":
		command = append(command, "--listen", p.listen, "--admin-listen", p.admin)
	case "simulator":
		awaited = p.listen
	}
	if p.child, err = startChild(pinned(p.on.ctx, "", command...), p.on.dir, fmt.Sprintf("%s.%03d", p.name, p.lives), awaited); err != nil {
		return err
	}
	if awaited == p.admin {
		if _, err := scrape(p.admin, reloadsApplied); err != nil {
			_ = p.cmd.Process.Kill()
			p.child = nil
			return err
		}
	}
	p.front.Lead(p.listen)
	return nil
}

const reloadsApplied = `tollgate_config_reloads_total{result="applied"}`

// end ends a life with a signal, and notes what no client would see: a process or a move that failed, and was started again.
func (p *drilled) end(with syscall.Signal) {
	if p == nil || p.child == nil {
		return
	}
	complain := func(rule drills.Rule, complaint string) {
		p.on.mu.Lock()
		defer p.on.mu.Unlock()
		p.on.logged = append(p.on.logged, drills.Violation{Rule: rule, Detail: fmt.Sprintf("%s %s; see %s", p.name, complaint, p.log)})
	}
	select {
	case <-p.exited:
		complain(drills.Crashed, "has stopped by itself")
	default:
	}
	if with == syscall.SIGKILL {
		_ = p.cmd.Process.Kill()
	}
	_ = p.cmd.Process.Signal(syscall.SIGCONT) // A drill may have been cut short.
	p.stop()
	p.front.Lead("")
	log, _ := os.ReadFile(p.log)
	if bytes.Contains(log, []byte("panic")) {
		complain(drills.Crashed, "has panicked")
	}
	if bytes.Contains(log, []byte(move.CopyDiffers)) {
		complain(drills.Unsound, "has made a faulty copy of a partition")
	}
	p.on.calledOff.Add(int64(bytes.Count(log, []byte(move.CalledOff))))
	p.child = nil
}

// stop ends Tollgate's processes in good order. Its databases stay.
func (r *drillRange) stop() {
	for _, group := range [][]*drilled{r.gateways, r.instances, {r.simulator}} {
		_ = together(group, func(p *drilled) error {
			p.end(syscall.SIGTERM)
			return nil
		})
	}
}

// close ends everything. It keeps the logs if there is something to look into.
func (r *drillRange) close(keepLogs bool) {
	r.stop()
	for _, l := range r.links {
		l.Close()
	}
	if r.receiver != nil {
		_ = r.receiver.Close()
	}
	if r.redis != nil {
		r.redis.Stop()
	}
	if r.postgres != nil {
		r.postgres.Stop()
	}
	if !keepLogs {
		_ = os.RemoveAll(r.dir)
	}
}
