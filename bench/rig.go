package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/sign"
	"tollgate/internal/throwaway"
	"tollgate/router"
)

const (
	cellCount = 4
	// These two are also in the peers' configs.
	signKeyID  = "bench"
	signSecret = "bench-sign-secret-0123456789abcdef012"
)

// A rig is one scenario's proxies, stubs and keys. The proxy has one core; load and stubs share the other.
type rig struct {
	scenario
	keys
	ctx                 context.Context
	program, dir        string
	proxyCore, loadCore string
	proxies             map[string]*proxy
	children            []*child
}

type proxy struct {
	*child
	address, admin string
	redis          *throwaway.Redis // Nil unless the scenario has it.
}

// cpu returns the processor time used so far by the proxy and its Redis.
func (p *proxy) cpu() (time.Duration, error) {
	used, err := p.child.cpu()
	if err != nil || p.redis == nil {
		return used, err
	}
	more, err := cpuOf(p.redis.Servers[0].Process.Pid)
	return used + more, err
}

// newRig starts everything. The caller closes the rig even if that fails.
func newRig(ctx context.Context, program string, s scenario) (*rig, error) {
	r := &rig{scenario: s, ctx: ctx, program: program, proxyCore: "0", loadCore: "1", proxies: map[string]*proxy{}}
	if runtime.GOOS != "linux" || runtime.NumCPU() < 2 {
		return r, errors.New("this benchmark needs Linux and two cores")
	}
	if s.bothCores {
		r.proxyCore, r.loadCore = "0,1", "0,1"
	}
	addresses, err := throwaway.Addresses(2*len(sides) + 2*cellCount)
	if err != nil {
		return r, err
	}
	for _, side := range sides {
		r.proxies[side], addresses = &proxy{address: addresses[0], admin: addresses[1]}, addresses[2:]
	}
	if r.dir, err = os.MkdirTemp("", "tollgate-bench-"); err != nil {
		return r, err
	}
	if r.keys, err = makeKeys(r.dir, s); err != nil {
		return r, err
	}
	services, cells := addresses[:cellCount], addresses[cellCount:]
	if s.redis {
		err = r.startRedis()
	} else {
		err = r.startHAProxy(services)
	}
	if err != nil {
		return r, err
	}
	return r, errors.Join(r.startNginx(services), r.startGateway(overHTTP, services), r.startGateway(overLink, cells))
}

func (r *rig) startRedis() (err error) {
	for _, side := range r.sides() {
		p := r.proxies[side]
		if p.redis, err = throwaway.StartRedis(); err != nil {
			return err
		}
		if err := exec.Command("taskset", "-apc", r.proxyCore, strconv.Itoa(p.redis.Servers[0].Process.Pid)).Run(); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) close() {
	for _, c := range slices.Backward(r.children) {
		c.stop()
	}
	for _, p := range r.proxies {
		if p.redis != nil {
			p.redis.Stop()
		}
	}
	_ = os.RemoveAll(r.dir)
}

func (r *rig) start(name, cores, address string, command ...string) (*child, error) {
	cmd := pinned(r.ctx, cores, command...)
	cmd.Env = append(os.Environ(), "JWT_ALG="+r.alg, "JWT_KEY="+r.tokenKey, "REDIS_PORT=")
	if name == nginx && r.redis {
		_, port, _ := net.SplitHostPort(r.proxies[nginx].redis.Addresses[0])
		cmd.Env = append(cmd.Env, "REDIS_PORT="+port)
	}
	c, err := startChild(cmd, r.dir, name, address)
	if err == nil {
		r.children = append(r.children, c)
	}
	return c, err
}

const gatewayConfig = `gateway:
  listen: %s
  replay_window: %v
  upstream: {idle_timeout: 60s} # As nginx has, so that neither reconnects between runs.
  routes:
    - {path: /v1/, limits: {per_user: 100000/s}}
%s
admin: {listen: %q}
tokens:
  keys: [{alg: %s, %s: "${JWT_KEY}"}]
merchants:
  - {id: shop, keys: [{id: %s, secret: %s, scopes: [payments:write, payments:read]}]}
link: {secret: %s}
cells:
`

// startGateway starts a gateway, and the stub behind it. Its side is also its instances' scheme.
func (r *rig) startGateway(side string, instances []string) (err error) {
	p, listenerTLS, keySetting := r.proxies[side], "", "secret"
	if r.tls {
		listenerTLS = fmt.Sprintf("  tls: {cert_file: %q, key_file: %[1]q}", r.certificate)
	}
	if r.alg == "RS256" {
		keySetting = "public_key_file"
	}
	config := fmt.Appendf(nil, gatewayConfig, p.address, r.window, listenerTLS, p.admin, r.alg, keySetting, signKeyID, signSecret, r.linkSecret)
	for i, address := range instances {
		config = fmt.Appendf(config, "  - {name: cell-%d, instances: [\"%s://%s\"]}\n", i, side, address)
	}
	if r.redis {
		config = append(config, redisSection(p.redis, "timeout: 5s")...) // A stall of the machine must not spare it any work.
	}
	path := filepath.Join(r.dir, side+".yaml")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	last := instances[len(instances)-1]
	if _, err := r.start(side+"-stub", r.loadCore, last, r.program, "bench", "stub", "--config", path, "--delay", r.delay.String()); err != nil {
		return err
	}
	p.child, err = r.start(side, r.proxyCore, p.admin, r.program, "gateway", "--config", path)
	return err
}

func (r *rig) target(side string) router.Endpoint {
	target := plainHTTP(r.proxies[side].address)
	if r.tls {
		target.Scheme = "https"
	}
	return target
}

// proveChecks shows that a side is doing the job that it is timed on.
func (r *rig) proveChecks(side string) error {
	load := &Load{
		Target: r.target(side), KeyID: signKeyID, Path: "/v1/payments", Method: "card", Amount: 1999, BodyBytes: r.bodyBytes, Timeout: 5 * time.Second,
		Users: []User{r.firstUser, {Name: r.firstUser.Name, Token: forge(r.firstUser.Token)}},
	}
	if r.tls {
		load.TLS = &tls.Config{RootCAs: r.roots, ServerName: load.Target.Host}
	}
	s := newSender(load, sign.NewKey(signSecret))
	defer s.disconnect()
	good := bytes.Clone(s.build(0))
	for _, check := range []struct {
		what    string
		request []byte
		status  int
	}{
		{"a signed request", good, http.StatusOK},
		{"a replay", good, http.StatusConflict},
		{"a changed body", bytes.Replace(s.build(2), []byte(`"amount":1999`), []byte(`"amount":9999`), 1), http.StatusUnauthorized},
		{"a forged token", s.build(1), http.StatusUnauthorized},
	} {
		s.disconnect() // HAProxy closes after a refusal, without saying so.
		status, err := s.exchange(check.request, time.Now().Add(load.Timeout))
		if err != nil {
			return fmt.Errorf("%s: %w", check.what, err)
		}
		if status != check.status {
			return fmt.Errorf("%s got %d, not %d", check.what, status, check.status)
		}
	}
	return nil
}

// forge changes one character of a token's signature.
func forge(token string) string {
	at := len(token) - 10
	return token[:at] + map[bool]string{true: "B", false: "A"}[token[at] == 'A'] + token[at+1:]
}

// A measurement is one run against one side, in which no request failed.
type measurement struct {
	Report
	cpu         time.Duration
	allocations float64
}

func (r *rig) measure(side string, duration time.Duration, flags ...string) (m measurement, err error) {
	load := pinned(r.ctx, r.loadCore, append([]string{
		r.program, "bench", "load", "--live", "--json", "--url", r.target(side).String(), "--ca-file", r.certificate,
		"--tokens", r.tokens, "--duration", duration.String(), "--max-error-rate", "0",
		"--connections", strconv.Itoa(r.connections), "--body-bytes", strconv.Itoa(r.bodyBytes),
	}, flags...)...)
	load.Env = append(os.Environ(), "TOLLGATE_KEY_ID="+signKeyID, "TOLLGATE_SECRET="+signSecret)
	var complaints bytes.Buffer
	load.Stderr = &complaints

	// Reading the metrics costs the gateway a moment, so it is done outside the time that is counted.
	allocationsBefore, firstErr := r.allocations(side)
	cpuBefore, secondErr := r.proxies[side].cpu()
	output, err := load.Output()
	if err != nil {
		return m, fmt.Errorf("load on %s: %w\n%s%s", side, err, output, &complaints)
	}
	cpu, thirdErr := r.proxies[side].cpu()
	allocations, err := r.allocations(side)
	m.cpu, m.allocations = cpu-cpuBefore, allocations-allocationsBefore
	return m, cmp.Or(firstErr, secondErr, thirdErr, err, json.Unmarshal(output, &m.Report))
}

func (r *rig) allocations(side string) (float64, error) {
	if side != overLink && side != overHTTP {
		return 0, nil
	}
	return r.metric(side, "go_memstats_mallocs_total")
}

func (r *rig) metric(side, name string) (float64, error) { return scrape(r.proxies[side].admin, name) }
