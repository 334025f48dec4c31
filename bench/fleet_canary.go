package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	pick "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/admin"
	"tollgate/router"
)

const (
	canaryRate   = 500   // Requests a second, to stable and canary together.
	usualFailure = 0.005 // Of a sound service, so that the judgement has noise to see through.
	badFailure   = 0.1
)

func (f *Fleet) canaries(ctx context.Context, results *Results) error {
	if err := f.liveCanaries(ctx, results); err != nil {
		return err
	}
	seeds := 3000
	if f.Quick {
		seeds = 300
	}
	var falseAlarms, promoted, caughtInTime float64
	var caughtAfter []float64
	for seed := range uint64(seeds) {
		switch stage, _ := simulateRollout(seed, usualFailure); stage {
		case router.RolledBack:
			falseAlarms++
		case router.Promoted:
			promoted++
		default:
		}
		stage, took := simulateRollout(seed, badFailure)
		if caughtAfter = append(caughtAfter, took.Seconds()); stage == router.RolledBack && took <= 10*time.Second {
			caughtInTime++
		}
	}
	results.report("canary: simulated rollouts of each kind", float64(seeds))
	results.under("canary: equal ones rolled back, %", 100*falseAlarms/float64(seeds), 1)
	results.atLeast("canary: equal ones promoted, %", 100*promoted/float64(seeds), 99)
	results.atLeast("canary: failing ones rolled back within 10 s, %", 100*caughtInTime/float64(seeds), 99)
	results.report("canary: their median time to rollback, s", median(caughtAfter))
	return nil
}

// simulateRollout runs the default plan as a gateway does, judging four times a second, for ten minutes at most.
func simulateRollout(seed uint64, canaryFailure float64) (_ router.Stage, took time.Duration) {
	const look = 250 * time.Millisecond
	random, plan := pick.New(pick.NewPCG(seed, 0)), router.Plan{}
	_ = plan.Check() // It only fills in the defaults.
	var stable router.Tally
	for _, percent := range plan.Steps {
		var canary router.Tally
		if percent < 100 {
			stable = router.Tally{}
		}
		for elapsed, verdict := look, router.Wait; verdict != router.Advance; elapsed += look {
			for range canaryRate * look / time.Second {
				latency := time.Duration(float64(20*time.Millisecond) * math.Exp(0.7*random.NormFloat64()))
				if random.IntN(100) < percent {
					canary.Add(latency, random.Float64() < canaryFailure)
				} else {
					stable.Add(latency, random.Float64() < usualFailure)
				}
			}
			took += look
			if verdict, _ = plan.Judge(&canary, &stable, elapsed); verdict == router.RollBack {
				return router.RolledBack, took
			} else if took > 10*time.Minute {
				return router.Running, took
			}
		}
	}
	return router.Promoted, took
}

// liveCanaries rolls out a failing canary and then an equal one, through a gateway and its admin API.
func (f *Fleet) liveCanaries(ctx context.Context, results *Results) error {
	var isBad atomic.Bool
	var canaryCalls atomic.Int64
	service := func(failure func() float64) *httptest.Server {
		return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if time.Sleep(5 * time.Millisecond); pick.Float64() < failure() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))
	}
	stable := service(func() float64 { return usualFailure })
	defer stable.Close()
	canary := service(func() float64 {
		canaryCalls.Add(1)
		return map[bool]float64{true: badFailure, false: usualFailure}[isBad.Load()]
	})
	defer canary.Close()
	s, err := f.newStage(ctx, rand.Text()+rand.Text(), fmt.Sprintf("{name: cell-0, instances: [%q], canaries: [%q]}", stable.URL, canary.URL))
	defer s.close()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var loading sync.WaitGroup
	defer loading.Wait()
	defer stop()
	loading.Go(func() { _, _ = s.load("busy", 64, canaryRate, 3*time.Minute).Run(ctx) }) // Without it, no rollout ends.

	isBad.Store(true)
	ended, took, err := s.rollOut(ctx, router.Plan{})
	if err != nil || ended != router.RolledBack {
		return errors.Join(err, fmt.Errorf("the failing canary's rollout is %s", ended))
	}
	results.under("canary: live, seconds to roll back one that fails 10%", took.Seconds(), 10)
	time.Sleep(100 * time.Millisecond) // For those on their way.
	before := canaryCalls.Load()
	time.Sleep(500 * time.Millisecond)
	results.report("canary: live, requests that it had had", float64(before))
	results.under("canary: live, requests that it had afterwards", float64(canaryCalls.Load()-before), 1)

	isBad.Store(false)
	plan := router.Plan{HoldSeconds: 5}
	if f.Quick {
		plan = router.Plan{HoldSeconds: 1, MinCalls: 50}
	}
	ended, _, err = s.rollOut(ctx, plan)
	results.atLeast("canary: live, an equal one is promoted", map[bool]float64{true: 1}[ended == router.Promoted], 1)
	return err
}

// rollOut starts a rollout, and waits up to a minute for its end.
func (s *stage) rollOut(ctx context.Context, plan router.Plan) (_ router.Stage, took time.Duration, err error) {
	body, err := json.Marshal(plan)
	if err != nil {
		return "", 0, err
	}
	began := time.Now()
	if err := s.ask(ctx, http.MethodPost, "/rollouts/cell-0/start", body, new(admin.RolloutView)); err != nil {
		return "", 0, err
	}
	for ; ; time.Sleep(50 * time.Millisecond) {
		var list struct {
			Data [1]admin.RolloutView `json:"data"`
		}
		err := s.ask(ctx, http.MethodGet, "/rollouts", nil, &list)
		if took = time.Since(began); err != nil || list.Data[0].Stage != router.Running || took > time.Minute {
			return list.Data[0].Stage, took, err
		}
	}
}

func (s *stage) ask(ctx context.Context, method, path string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.admin+admin.Prefix+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.secret+"-operator")
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %d", path, response.StatusCode)
	}
	return json.UnmarshalRead(response.Body, answer)
}
