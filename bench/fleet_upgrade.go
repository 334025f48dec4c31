package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"tollgate/client"
	"tollgate/internal/sign"
	"tollgate/internal/statefile"
	"tollgate/internal/throwaway"
)

const (
	upgradeCount = 20
	upgradeRate  = 1000 // Requests a second of the mix.
)

const upgradeConfig = `gateway: {listen: %q, routes: [{path: /v1/}]}
admin: {listen: %q}
merchants: [{id: shop, keys: [{id: shop, secret: %[4]s-shop, server: true, scopes: [payments:write, payments:read, refunds:write]}]}]
link: {secret: %[4]s-link}
encryption: {master_keys: [%[4]s-master]}
audit: {signing_key: %[4]s-audit}
cells: [{name: cell-0, instances: ["link://%[3]s"], database: cell-0.db}]
channels: [{name: sim, methods: [card], currencies: [USD], generic: {url: "http://127.0.0.1:0/sim", secret: %[4]s-sim}}]
simulator: {listen: "127.0.0.1:0", secret: %[4]s-sim}
`

// An upgradeRig is a gateway, run from a copy of the program, in front of a cell that stays.
type upgradeRig struct {
	program, log, pidFile string
	binary                []byte
	load                  *Load

	served, failed, replays, accepted int64 // Of the requests sent by hand.
}

// upgrades replaces the gateway's binary twenty times under load, after one try with a broken binary.
func (f *Fleet) upgrades(ctx context.Context, results *Results) error {
	dir, err := os.MkdirTemp("", "tollgate-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r, stop, err := f.startUpgradeRig(ctx, dir)
	defer stop()
	if err != nil {
		return err
	}

	loading, stopLoad := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stopLoad()
	var report Report
	var loadErr error
	var dialled, refused int64
	running.Go(func() { report, loadErr = r.load.Run(loading) })
	running.Go(func() { // A client that makes a new connection for each payment.
		for s := r.sender(); loading.Err() == nil; time.Sleep(2 * time.Millisecond) {
			if dialled++; s.send(dialled, time.Now()) != "" {
				refused++
			}
			s.disconnect()
		}
	})
	if _, err := r.replace([]byte("#!/bin/sh\nexit 1\n"), "upgrade failed", 1); err != nil {
		return err
	}
	var took []float64
	for n := 1; n <= upgradeCount; n++ {
		handover, err := r.upgrade(n)
		if err != nil {
			return err
		}
		took = append(took, float64(handover.Milliseconds()))
	}
	stopLoad()
	running.Wait()
	booked, err := r.countPayments(ctx)
	if err = cmp.Or(loadErr, err); err != nil {
		return err
	}

	paid := report.Kinds[kindNames[paying]]
	acknowledged := paid.Requests - paid.Failed + dialled - refused + r.served
	results.atLeast("upgrade: binaries replaced", float64(len(took)), upgradeCount)
	results.report("upgrade: requests", float64(report.Requests+dialled+r.served+r.failed))
	results.under("upgrade: failed requests", float64(report.Failed+refused+r.failed), 1)
	results.under("upgrade: payments booked but not acknowledged, or the reverse", float64(max(booked-acknowledged, acknowledged-booked)), 1)
	results.report("upgrade: replays", float64(r.replays))
	results.under("upgrade: replays not refused", float64(r.accepted), 1)
	results.report("upgrade: median ms from signal to handover", median(took))
	results.report("upgrade: p99 ms", report.P99)
	results.report("upgrade: slowest request, ms", report.Max)
	return nil
}

// startUpgradeRig returns a stop to call even if it fails.
func (f *Fleet) startUpgradeRig(ctx context.Context, dir string) (r *upgradeRig, stop func(), err error) {
	var core, edge *child
	r = &upgradeRig{program: filepath.Join(dir, "tollgate"), pidFile: filepath.Join(dir, "edge.state", "gateway.pid")}
	stop = func() {
		if pid := r.pid(); r.runs(pid) && syscall.Kill(pid, syscall.SIGTERM) == nil {
			_ = awaitUpgrade("the last gateway ends", func() bool { return !r.runs(pid) })
		}
		for _, c := range []*child{edge, core} {
			if c != nil {
				c.stop()
			}
		}
	}
	at, err := throwaway.Addresses(5)
	if err != nil {
		return r, stop, err
	}
	if r.binary, err = os.ReadFile(f.Program); err != nil {
		return r, stop, err
	}
	secret, edgeConfig := rand.Text()+rand.Text(), filepath.Join(dir, "edge.yaml")
	if err := errors.Join(
		os.WriteFile(edgeConfig, fmt.Appendf(nil, upgradeConfig, at[0], at[1], at[2], secret), 0o600),
		os.WriteFile(filepath.Join(dir, "tollgate.yaml"), fmt.Appendf(nil, upgradeConfig, at[3], at[4], at[2], secret), 0o600),
		os.WriteFile(r.program, r.binary, 0o700),
	); err != nil {
		return r, stop, err
	}
	if core, err = startChild(pinned(ctx, "", f.Program, "up", "--dir", dir), dir, "up", at[4]); err == nil {
		err = awaitStart(at[4])
	}
	if err == nil {
		edge, err = startChild(pinned(ctx, "", r.program, "gateway", "--config", edgeConfig), dir, "gateway", at[1])
	}
	if err != nil {
		return r, stop, err
	}
	users, _ := NumberedUsers(1000, nil)
	r.log, r.load = edge.log, &Load{
		Target: plainHTTP(at[0]), KeyID: "shop", Secret: secret + "-shop", Users: users, Path: "/v1/payments", Method: "card", Amount: 1999, Mix: UsualMix,
		Connections: 64, Rate: upgradeRate, Duration: 5 * time.Minute, Timeout: 10 * time.Second, MaxErrorRate: 1,
	}
	return r, stop, awaitUpgrade("the gateway serves", func() bool { return r.pid() > 0 })
}

func (r *upgradeRig) sender() *sender { return newSender(r.load, sign.NewKey(r.load.Secret)) }

func (r *upgradeRig) pid() int {
	pid, _ := statefile.Read[int](r.pidFile)
	return pid
}

// upgrade keeps two idle connections to the old process, to try each process with what the other has accepted.
func (r *upgradeRig) upgrade(n int) (handover time.Duration, err error) {
	old, first, second, fresh := r.pid(), r.sender(), r.sender(), r.sender()
	defer fresh.disconnect()
	before := r.pay(first, 0)
	r.pay(second, 0)
	if handover, err = r.replace(r.binary, "upgraded;", n); err != nil {
		return 0, err
	}
	time.Sleep(200 * time.Millisecond) // Long enough for the old process to have ended, if it were going to cut them off.

	r.replay(fresh, before)
	r.replay(first, r.pay(fresh, 0))
	r.replay(fresh, r.pay(second, 1))
	if first.conn != nil || second.conn != nil || r.pid() == old {
		return 0, errors.New("the old process has not handed over")
	}
	err = awaitUpgrade("the old process ends", func() bool { return !r.runs(old) })
	r.replay(fresh, before)
	return handover, err
}

// replace installs a binary as a package manager does, signals, and waits until the log has the text so many times.
func (r *upgradeRig) replace(binary []byte, text string, times int) (time.Duration, error) {
	if err := cmp.Or(os.WriteFile(r.program+".new", binary, 0o700), os.Rename(r.program+".new", r.program)); err != nil {
		return 0, err
	}
	began := time.Now()
	if pid := r.pid(); !r.runs(pid) || syscall.Kill(pid, syscall.SIGUSR2) != nil {
		return 0, errors.New("the pid file names no running gateway")
	}
	err := awaitUpgrade("the gateway logs: "+text, func() bool {
		log, _ := os.ReadFile(r.log)
		return bytes.Count(log, []byte(text)) >= times
	})
	return time.Since(began), err
}

// pay returns the bytes that it sent.
func (r *upgradeRig) pay(s *sender, n int64) []byte {
	if s.send(n, time.Now()) == "" {
		r.served++
	} else {
		r.failed++
	}
	return bytes.Clone(s.request)
}

func (r *upgradeRig) replay(s *sender, request []byte) {
	if r.replays++; s.deliver(request, time.Now()) != fmt.Sprint(http.StatusConflict, " replayed_nonce") {
		r.accepted++
	}
}

func (r *upgradeRig) countPayments(ctx context.Context) (count int64, err error) {
	merchant := r.load.client()
	defer merchant.HTTP.CloseIdleConnections()
	for paging := (client.Paging{Limit: 200}); ; {
		page, err := merchant.ListPayments(ctx, "", paging)
		if err != nil {
			return 0, err
		}
		if count, paging.Cursor = count+int64(len(page.Data)), page.NextCursor; paging.Cursor == "" {
			return count, nil
		}
	}
}

// runs reports whether a process is one of the rig's gateways. A zombie is not: it may wait long to be reaped.
func (r *upgradeRig) runs(pid int) bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return bytes.HasPrefix(command, []byte(r.program))
}

func awaitUpgrade(what string, done func() bool) error {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting until %s", what)
		}
	}
	return nil
}
