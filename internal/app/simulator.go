package app

import (
	"context"
	"errors"
	"io"
	"net"

	"tollgate/channels/sim"
)

// RunSimulator serves as the simulated channels until ctx ends.
func RunSimulator(ctx context.Context, configPath string, logs io.Writer) error {
	return run(ctx, configPath, logs, func(p *process) error {
		if p.config.Simulator == nil {
			return errors.New("the config has no simulator section; give it listen and secret")
		}
		listener, err := p.bind("simulator", p.config.Simulator.Listen)
		if err != nil {
			return err
		}
		_, err = p.startSimulator(listener)
		return err
	})
}

func (p *process) startSimulator(listener net.Listener) (*sim.Server, error) {
	config := *p.config.Simulator
	config.Channels = map[string]sim.Terms{}
	for _, c := range p.config.Channels {
		config.Channels[c.Name] = sim.Terms{FeeRate: c.Fee.Rate, FixedFee: c.Fee.Fixed, Zone: c.Zone.Location(), CallbackURL: p.config.Payments.CallbackURL(c.Name)}
	}
	simulator, err := sim.Open(&config, p.log, Now)
	if err == nil {
		p.simulating = true
		p.serve("simulator", simulator, listener)
	}
	return simulator, err
}
