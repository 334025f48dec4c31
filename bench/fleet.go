package bench

import (
	"context"
	"fmt"
)

// Fleet measures what several gateways promise together, and how they bear failures, overload and upgrades.
type Fleet struct{ Options }

// fleetScenarios are run in this order. With Quick, all of them together take under a minute.
var fleetScenarios = []struct {
	name string
	run  func(*Fleet, context.Context, *Results) error
}{
	// Redis.
	{"redis-sharing", (*Fleet).redisSharing},
	{"redis-outage", (*Fleet).redisOutage},
	{"redis-speed", (*Fleet).redisSpeed},

	// Rollouts and health.
	{"canary", (*Fleet).canaries},

	// Overload and upgrades.
	{"overload", (*Fleet).overload},
	{"upgrade", (*Fleet).upgrades},
}

// Run runs the benchmark. It needs Linux, two cores, and nothing else running.
func (f *Fleet) Run(ctx context.Context) (results Results, err error) {
	var names []string
	for _, s := range fleetScenarios {
		names = append(names, s.name)
	}
	if err := checkOnly(f.Only, names); err != nil {
		return nil, err
	}
	for _, s := range fleetScenarios {
		if f.wants(s.name) {
			if err := s.run(f, ctx, &results); err != nil {
				return results, fmt.Errorf("scenario %s: %w", s.name, err)
			}
		}
	}
	return results, nil
}
