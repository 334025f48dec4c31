package app

import (
	"context"
	"io"
	"maps"
	"net"
	"path/filepath"

	"tollgate/gateway"
	"tollgate/internal/admin"
	"tollgate/internal/cluster"
	"tollgate/internal/controls"
	"tollgate/internal/redis"
	"tollgate/internal/statefile"
)

// RunGateway serves as a gateway until ctx ends.
func RunGateway(ctx context.Context, configPath string, logs io.Writer) error {
	return run(ctx, configPath, logs, func(p *process) error {
		p.allowUpgrades(filepath.Join(p.config.Gateway.StateDir, "gateway.pid"))
		public, err := p.bind("gateway", p.config.Gateway.Listen)
		if err != nil {
			return err
		}
		private, err := p.bind("admin listener", p.config.Admin.Listen)
		if err == nil {
			err = p.openGateway()
		}
		if err != nil {
			return err
		}
		path := filepath.Join(p.config.Gateway.StateDir, "controls.json")
		saved, err := statefile.Read[controls.Document](path)
		if err != nil {
			return err
		}
		p.newBoard(saved, func(d controls.Document) error { return p.writeState(path, d) })
		p.join()
		p.serveGateway(public, private)
		return nil
	})
}

func (p *process) gatewaySettings(config *Config) gateway.Settings {
	s := config.gatewaySettings()
	s.Redis = p.joinRedis(redis.Gateways)
	s.Owners, s.ShadowOwners, s.Inherited = &p.cluster.Owners, &p.shadowCells.Owners, p.inherited
	return s
}

// openGateway also has the gateway keep how far each cell has got, so that it can tell one that has gone back in time.
func (p *process) openGateway() (err error) {
	if err := p.inherit(); err != nil {
		return err
	}
	if p.gateway, err = gateway.New(p.gatewaySettings(p.config), p.log, Now); err != nil {
		return err
	}
	p.stops = append(p.stops, func(context.Context) error { return p.gateway.Close() })
	p.background(p.gateway.Channels.Run)
	p.background(p.gateway.TendFleet)
	p.followShadow()

	path := filepath.Join(p.config.Gateway.StateDir, "marks.json")
	kept, err := statefile.Read[map[string]cluster.Mark](path)
	p.cluster.Recall(kept)
	p.refreshed = func() {
		if marks := p.cluster.Marks(); !maps.Equal(marks, kept) && p.writeState(path, marks) == nil {
			kept = marks
		}
	}
	return err
}

func (p *process) serveGateway(public, private net.Listener) {
	p.board.Watch(func(d controls.Document) { p.gateway.Channels.SetDrains(admin.Drains(d)) })
	p.steerGateway()
	p.serve("gateway", p.gateway, public)
	p.startAdmin(private)
}
