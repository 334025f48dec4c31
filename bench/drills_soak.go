package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tollgate/bench/drills"
)

// steadily is about 330 operations a second.
var steadily = drills.Pace{Clerks: 48, Stories: 250}

// A gauge is something that must not grow in a process under a steady load.
type gauge struct {
	name, metric string
	scale        float64
	share, slack float64 // It may grow by that share, and by that much more.
}

var (
	// Mapped files are left out, since the ring of nonces is touched page by page up to its fixed size.
	residentGauge    = gauge{"resident MB", "process_resident_memory_anon_bytes", 1e-6, 0.1, 8}
	goroutinesGauge  = gauge{"goroutines", "go_goroutines", 1, 0.1, 20}
	descriptorsGauge = gauge{"descriptors", "process_open_fds", 1, 0.1, 20}
	// The collector aims at twice what was live after its last run, so this shows a leak far sooner.
	liveHeapGauge = gauge{"live heap MB", "go_memstats_next_gc_bytes", 0.5e-6, 0, 4}

	soakGauges = []gauge{residentGauge, liveHeapGauge, goroutinesGauge, descriptorsGauge}
)

func (g gauge) read(p *drilled) (float64, error) {
	value, err := scrape(p.admin, g.metric)
	return value * g.scale, err
}

// judge holds the last quarter of the readings against the second, by their medians. The first is for warming up.
func (g gauge) judge(results *Results, process string, readings []float64) {
	quarter := len(readings) / 4
	early, late := median(readings[quarter:2*quarter]), median(readings[len(readings)-quarter:])
	results.under(fmt.Sprintf("%s %s, from %.0f", process, g.name, early), late, float64(int(early*(1+g.share)+g.slack+1)))
}

// Soak keeps up a steady load with no faults, and judges whether any gateway or instance grows.
func (d *Drills) Soak(ctx context.Context, duration time.Duration) (Results, error) {
	return d.onRange(ctx, func(r *drillRange, results *Results) (_ []*fault, err error) {
		watched, end := slices.Concat(r.gateways, r.instances), time.Now().Add(duration)
		open, traded := func() bool { return time.Now().Before(end) }, make(chan struct{})
		go func() {
			defer close(traded)
			r.trade(steadily, d.Progress, open)
		}()
		readings := map[string][]float64{}
		for drills.Sleep(ctx, duration/60) && open() {
			for _, p := range watched {
				for _, g := range soakGauges {
					value, failure := g.read(p)
					readings[p.name+g.name], err = append(readings[p.name+g.name], value), errors.Join(failure, err)
				}
			}
		}
		if <-traded; err != nil || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		for _, p := range watched {
			for _, g := range soakGauges {
				g.judge(results, p.name, readings[p.name+g.name])
			}
		}
		return nil, results.missed()
	})
}

// missed returns an error that names the targets that are not met, if any.
func (r Results) missed() (err error) {
	for _, result := range r {
		if !result.Met {
			err = errors.Join(err, fmt.Errorf("missed: %s is %g, not %s %g", result.Name, result.Value, result.relation, *result.Target))
		}
	}
	return err
}
