package gateway

import (
	"fmt"

	"tollgate/limiter"
	"tollgate/router"
)

// addTable registers the series of health, load and rollouts.
func (m *meters) addTable(table *router.Table) {
	for _, instance := range table.Instances {
		for _, condition := range router.Conditions {
			m.set.GetOrCreateCounter(m.name("%s", conditionSeries(instance, condition)))
		}
	}
	for _, cell := range table.Cells {
		for priority := limiter.Bulk; priority <= limiter.Critical; priority++ {
			for _, why := range sheddings {
				name := m.name("tollgate_shed_total{cell=%q,priority=%q,reason=%q}", cell.Name, priority, why.label)
				m.shed[shedKind{cell.Name, priority, why.label}] = m.set.GetOrCreateCounter(name)
			}
		}
	}
	for name := range tableGauges(table) {
		m.name("%s", name)
	}
}

func tableGauges(table *router.Table) map[string]float64 {
	gauges := map[string]float64{}
	for _, instance := range table.Instances {
		gauges[fmt.Sprintf("tollgate_upstream_weight{%s,canary=\"%t\"}", labelsOf(instance), instance.Canary)] = instance.Weight()
	}
	for _, cell := range table.Cells {
		gauge := func(name string, value float64) { gauges[fmt.Sprintf("tollgate_%s{cell=%q}", name, cell.Name)] = value }
		pressure := cell.Limit.Pressure()
		gauge("cell_limit", float64(pressure.Limit))
		gauge("cell_in_flight", float64(pressure.InFlight))
		gauge("cell_queued", float64(pressure.Queued))
		gauge("cell_load", pressure.Load)
		if len(cell.Canaries) > 0 {
			var rollout router.Rollout
			if trial := cell.Trial(); trial != nil {
				rollout, _ = trial.InForce()
			}
			gauge("canary_percent", float64(rollout.Percent))
			gauge("canary_rolled_back", oneIf(rollout.Stage == router.RolledBack))
		}
	}
	return gauges
}

func (g *Gateway) setTableGauges(s *snapshot) {
	gauges := tableGauges(s.table)
	gauges["tollgate_non_core_off"] = oneIf(g.coreOnly.Load())
	for name, value := range gauges {
		s.meters.set.GetOrCreateGauge(name, nil).Set(value)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
