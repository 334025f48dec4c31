package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"tollgate/internal/sign"
	"tollgate/internal/throwaway"
)

func redisSection(r *throwaway.Redis, more string) string {
	return fmt.Sprintf("redis: {addresses: [\"%s\"], %s}\n", strings.Join(r.Addresses, `", "`), more)
}

// A crew is a few servers with one Redis, on any core.
type crew struct {
	ctx          context.Context
	program, dir string
	redis        *throwaway.Redis
	users        []User
	children     []*child
}

// newCrew starts Redis. The caller closes the crew even if that fails.
func (f *Fleet) newCrew(ctx context.Context, start func() (*throwaway.Redis, error)) (c *crew, err error) {
	c = &crew{ctx: ctx, program: f.Program}
	if c.dir, err = os.MkdirTemp("", "tollgate-bench-"); err == nil {
		c.users, err = NumberedUsers(1000, nil)
	}
	if err == nil {
		c.redis, err = start()
	}
	return c, err
}

func (c *crew) close() {
	for _, server := range c.children {
		server.stop()
	}
	if c.redis != nil {
		c.redis.Stop()
	}
	_ = os.RemoveAll(c.dir)
}

const crewConfig = `gateway: {listen: %q, routes: [{path: /v1/, limits: {total: %s}}]}
admin: {listen: %q}
merchants: [{id: shop, keys: [{id: %s, secret: %s, server: true, scopes: [payments:write]}]}]
drain: {delay: 0s}
`

// gateway starts one, by the command given the path of its config. It returns a load for it, and its admin address.
func (c *crew) gateway(name, limit, rest string, command func(config string) []string) (*Load, string, error) {
	at, err := throwaway.Addresses(2)
	if err != nil {
		return nil, "", err
	}
	path := filepath.Join(c.dir, name+".yaml")
	config := fmt.Sprintf(crewConfig, at[0], limit, at[1], signKeyID, signSecret) + redisSection(c.redis, "") + rest
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, "", err
	}
	if err := c.start(name, at[1], command(path)...); err != nil {
		return nil, "", err
	}
	load := &Load{
		Target: plainHTTP(at[0]), KeyID: signKeyID, Secret: signSecret, Users: c.users, Path: "/v1/payments", Method: "card", Amount: 1999,
		Connections: 32, Timeout: 10 * time.Second, MaxErrorRate: 1,
	}
	return load, at[1], awaitStart(at[1])
}

func asGateway(config string) []string { return []string{"gateway", "--config", config} }

func (c *crew) start(name, address string, args ...string) error {
	server, err := startChild(pinned(c.ctx, "", append([]string{c.program}, args...)...), c.dir, name, address)
	if err == nil {
		c.children = append(c.children, server)
	}
	return err
}

func (f *Fleet) redisSharing(ctx context.Context, results *Results) error {
	if err := f.shareOn(ctx, "redis", func() (*throwaway.Redis, error) { return throwaway.StartRedis() }, results); err != nil {
		return err
	}
	return f.shareOn(ctx, "redis cluster", throwaway.StartRedisCluster, results)
}

// shareOn offers three gateways two and a half times their shared limit, very unevenly, and then replays requests among them.
func (f *Fleet) shareOn(ctx context.Context, label string, start func() (*throwaway.Redis, error), results *Results) error {
	const perSecond, burst, replays = 2000, 200, 300
	offered, duration := []float64{3500, 1300, 200}, 10*time.Second
	if f.Quick {
		duration = 1500 * time.Millisecond
	}
	fmt.Fprintf(f.Progress, "%s: three gateways, one limit\n", label)
	c, err := f.newCrew(ctx, start)
	defer c.close()
	service, addressErr := throwaway.Addresses(1)
	if err := errors.Join(err, addressErr); err != nil {
		return err
	}
	loads := make([]*Load, len(offered))
	for i := range loads {
		limit, cells := fmt.Sprintf("%d/s burst %d shared", perSecond, burst), fmt.Sprintf("cells: [{name: cell-0, instances: [\"http://%s\"]}]\n", service[0])
		if loads[i], _, err = c.gateway(fmt.Sprint("gateway-", i), limit, cells, asGateway); err != nil {
			return err
		}
		loads[i].Rate, loads[i].Duration = offered[i], duration
	}
	if err := c.start("stub", service[0], "bench", "stub", "--config", filepath.Join(c.dir, "gateway-0.yaml")); err != nil {
		return err
	}

	reports, errs := make([]Report, len(loads)), make([]error, len(loads))
	var running sync.WaitGroup
	for i, load := range loads {
		running.Go(func() { reports[i], errs[i] = load.Run(ctx) })
	}
	running.Wait()
	var admitted, seconds float64
	for i, report := range reports {
		if errs[i] != nil || report.Failed != report.Failures["429 rate_limited"] {
			return errors.Join(errs[i], fmt.Errorf("a request failed for something other than the limit:\n%s", report))
		}
		admitted, seconds = admitted+float64(report.Requests-report.Failed), max(seconds, report.Seconds)
	}
	results.under(label+": shared limit over three gateways, % off", 100*math.Abs(admitted/(perSecond*seconds+burst)-1), 5)

	refused, err := replayAcross(loads, replays)
	results.atLeast(label+": replays to another gateway, % refused", 100*float64(refused)/replays, 100)
	return err
}

// replayAcross has each gateway in turn accept a request, and counts how often the next one refuses the same bytes.
func replayAcross(loads []*Load, count int) (refused int, err error) {
	var senders []*sender
	for _, load := range loads {
		s := newSender(load, sign.NewKey(load.Secret))
		defer s.disconnect()
		senders = append(senders, s)
	}
	for n := range count {
		request := senders[0].build(int64(n))
		within := func(s *sender) (status int) { // The limit.
			for deadline := time.Now().Add(s.load.Timeout); err == nil && (status == 0 || status == http.StatusTooManyRequests); time.Sleep(time.Millisecond / 2) {
				status, err = s.exchange(request, deadline)
			}
			return status
		}
		if status := within(senders[n%len(senders)]); status != http.StatusOK {
			return refused, errors.Join(err, fmt.Errorf("a new request got %d", status))
		}
		if within(senders[(n+1)%len(senders)]) == http.StatusConflict {
			refused++
		}
	}
	return refused, err
}

// redisSpeed is the edge benchmark's main scenario, with every nonce set in Redis.
func (f *Fleet) redisSpeed(ctx context.Context, results *Results) error {
	s := scenarios()[0]
	s.name, s.redis = "redis nonces", true
	r, err := newRig(ctx, f.Program, s)
	defer r.close()
	if err == nil {
		err = r.prepare()
	}
	if err != nil {
		return err
	}
	runs, err := (&Edge{f.Options}).interleave(r, s.name)
	if err != nil {
		return err
	}
	for _, side := range r.sides() {
		if err := r.proveRedis(side); err != nil {
			return fmt.Errorf("%s: %w", side, err)
		}
		results.report(s.name+": "+side+", requests per CPU-second with Redis's", median(runs[side].perCPUSecond))
	}
	for _, side := range []string{overLink, overHTTP} {
		results.atLeast(s.name+": "+side+" / "+nginx, medianRatio(runs[side].perCPUSecond, runs[nginx].perCPUSecond), 2)
	}
	return nil
}

// proveRedis shows that a side sets a key for each request, and has never done without Redis.
func (r *rig) proveRedis(side string) error {
	const requests = 1000
	server := r.proxies[side].redis.Servers[0]
	_, err := server.Ask("config", "resetstat")
	if err == nil {
		_, err = r.measure(side, time.Minute, "--requests", fmt.Sprint(requests))
	}
	stats, statsErr := server.Ask("info", "commandstats")
	_, rest, _ := strings.Cut(stats, "cmdstat_set:calls=")
	calls, _, _ := strings.Cut(rest, ",")
	if sets, _ := strconv.Atoi(calls); err != nil || sets < requests {
		return errors.Join(err, statsErr, fmt.Errorf("%d requests set %d keys", requests, sets))
	}
	if side == nginx { // It would have answered 503.
		return nil
	}
	if outages, err := r.metric(side, "tollgate_redis_outages_total"); err != nil || outages > 0 {
		return errors.Join(err, errors.New("it lost Redis during the run, so the figures are void"))
	}
	return nil
}
