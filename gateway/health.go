package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/link"
	"tollgate/internal/sock"
	"tollgate/router"
)

const (
	roundEvery   = 500 * time.Millisecond
	checkTimeout = 2 * time.Second
)

// ReadyOp asks an instance of a Tollgate cell whether it can serve. It refuses as unavailable if not.
var ReadyOp = cluster.Op[cluster.None, cluster.None]{Name: "ready"}

// Watch checks and weighs the instances, and notes each cell's load, until ctx ends.
func (g *Gateway) Watch(ctx context.Context) {
	for range clock.NowAndTicks(ctx, roundEvery) {
		for each := g; each != nil; each = each.shadow.Load() {
			go each.CheckInstances() // A hung instance must not hold up the round.
			each.Round()
		}
	}
}

// CheckInstances makes one active check of each instance that has none under way, and waits for them.
func (g *Gateway) CheckInstances() {
	s := g.snapshot.Load()
	var checks sync.WaitGroup
	for _, instance := range s.table.Instances {
		if u := s.upstreams[instance.Index]; u.checking.TryLock() {
			checks.Go(func() {
				defer u.checking.Unlock()
				instance.Checked(u.check(instance))
			})
		}
	}
	checks.Wait()
}

func (u *upstream) check(instance *router.Instance) error {
	switch cell := instance.Cell; {
	case u.link != nil:
		call := link.Call{Request: link.Request{Method: []byte(cluster.OpMethod), Target: []byte(ReadyOp.Name), Body: []byte("{}")}}
		if err := u.link.Command(&call, time.Now().Add(checkTimeout)); err != nil || call.Reply.Status != http.StatusServiceUnavailable {
			return unlessBusy(err)
		}
		return errors.New("it says that it is not ready; its own /readyz says why")
	case cell.HealthPath != "":
		return u.checkPath(instance)
	case !instance.IsDown() && u.answers() != u.answersChecked: // Its answers show all that a connection would.
		u.answersChecked = u.answers()
		return nil
	default:
		conn, _, err := sock.Dial(instance.Endpoint.Address(), cell.TLSFor(instance.Endpoint), checkTimeout)
		if err == nil {
			_ = conn.Close()
		}
		return err
	}
}

func (u *upstream) answers() uint64 { return u.sends[answered].Get() }

func (u *upstream) checkPath(instance *router.Instance) error {
	var request fasthttp.Request
	var response fasthttp.Response
	request.SetRequestURI("http://" + instance.Endpoint.Authority() + instance.Cell.HealthPath) // The client's dialler adds any TLS.
	request.Header.SetUserAgent("tollgate-health")
	if err := u.http.DoTimeout(&request, &response, checkTimeout); unlessBusy(err) != nil {
		return fmt.Errorf("%s gave no usable answer", instance.Cell.HealthPath) // fasthttp's error may quote the response.
	} else if status := response.StatusCode(); status/100 != 2 {
		return fmt.Errorf("%s answered %d", instance.Cell.HealthPath, status)
	}
	return nil
}

// unlessBusy drops an error that shows only a shortage on our own side.
func unlessBusy(err error) error {
	if errors.Is(err, link.ErrBusy) || errors.Is(err, fasthttp.ErrNoFreeConns) {
		return nil
	}
	return err
}

// Round weighs the instances by what calls and checks have shown, and logs and counts each change. Calls must not overlap.
func (g *Gateway) Round() {
	s := g.snapshot.Load()
	for _, instance := range s.table.Weigh(roundEvery) {
		condition, reason := instance.Condition()
		level := slog.LevelInfo
		if reason != "" {
			level = slog.LevelWarn
		}
		g.log.Log(context.Background(), level, "an instance is "+string(condition), "cell", instance.Cell.Name,
			"instance", instance.Endpoint.String(), "weight", fmt.Sprintf("%.2f", instance.Weight()), "reason", reason)
		s.meters.set.GetOrCreateCounter(conditionSeries(instance, condition)).Inc()
	}
	g.noteLoads(s)
}

// Ready fails if the gateway can serve nobody. One cell that is down is no reason to turn the others' users away.
func (g *Gateway) Ready() error {
	s := g.snapshot.Load()
	serves := func(i *router.Instance) bool {
		trial := i.Cell.Trial()
		return !i.IsDown() && (!i.Canary || trial != nil && trial.Stage != router.RolledBack)
	}
	if slices.ContainsFunc(s.table.Instances, serves) || slices.ContainsFunc(s.routes, func(r *route) bool { return r.Channels != nil }) {
		return nil
	}
	return errors.New("no instance of any cell passes its check")
}

// Table returns the cells and instances in force.
func (g *Gateway) Table() *router.Table { return g.snapshot.Load().table }

func conditionSeries(instance *router.Instance, to router.Condition) string {
	return fmt.Sprintf("tollgate_upstream_changes_total{%s,to=%q}", labelsOf(instance), to)
}
