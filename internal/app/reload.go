package app

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/router"
)

// reloadUntil reloads on SIGHUP and when the config's files change, until ctx ends, a part fails or a successor has taken over.
func (p *process) reloadUntil(ctx context.Context) error {
	watched := p.config.source
	for {
		watching, stopWatching := context.WithCancel(ctx)
		var failure error
		reload := false
		select {
		case <-ctx.Done():
		case failure = <-p.failed:
		case <-p.left:
			stopWatching()
			return nil
		case <-p.parentGone:
			p.standAlone()
		case <-p.upgradeSignals():
			p.upgrade(ctx)
		case <-p.hangups:
			reload = true
		case <-watched.Changed(watching):
			reload = true
		}
		stopWatching()
		if failure != nil || ctx.Err() != nil {
			return failure
		} else if !reload {
			continue
		}

		next, err := Load(p.path)
		if watched = next.source; err == nil && p.adjust != nil {
			err = p.adjust(next)
		}
		if err == nil {
			err = p.apply(next)
		}
		if err != nil {
			p.log.Error("reload refused; the config in force is unchanged", "error", err)
		}
		p.noteReload(err, 1)
	}
}

// apply puts all of a config in force, or none of it.
func (p *process) apply(next *Config) error {
	changes := conf.Diff(p.config, next)
	for _, change := range changes {
		if change.NeedsRestart && p.uses(change.Setting) {
			return fmt.Errorf("%s cannot change while running; restart, or put it back", change.Setting)
		}
	}
	for _, c := range *p.cells.Load() {
		if err := c.accepts(next); err != nil {
			return err
		}
	}
	if router.UsesLink(next.gatewaySettings().Cells) != (len(p.cluster.Cells()) > 0) {
		return errors.New("changing between Tollgate cells and HTTP ones needs a restart")
	}
	// Only the gateway can still refuse, so it goes first.
	if p.gateway != nil {
		if err := p.gateway.Apply(p.gatewaySettings(next)); err != nil {
			return err
		}
	}
	for _, c := range *p.cells.Load() {
		c.apply(next, p.pool)
	}
	if p.admin != nil {
		p.admin.Apply(&next.Admin, next.channelNames())
	}

	for _, change := range changes {
		p.log.Info("setting changed", "setting", change.Setting, "from", change.Before, "to", change.After)
	}
	for _, path := range next.source.ChangedFiles(p.config.source) {
		p.log.Info("file changed", "file", path)
		changes = append(changes, conf.Change{Setting: "the content of " + path})
	}
	if len(changes) > 0 || next.source.Digest() != p.config.source.Digest() {
		p.noteVersion(next, changes)
	}
	if p.adopt(next); p.applied != nil {
		p.applied()
	}
	p.log.Info("config reloaded", "changes", len(changes))
	return nil
}

// adopt takes the settings that belong to the process itself.
func (p *process) adopt(config *Config) {
	p.config = config
	p.cluster.Apply(config.gatewaySettings().Cells, config.Link.Secrets)
	p.pool.Apply(config.members(), &config.Routing)
	p.followShadow()
	p.level.Set(config.Log.Level)
	p.adminCertificate.Store(config.Admin.TLS.Certificate)
	p.link.Store(&config.Link)
}

// uses reports whether a setting is one of this process's parts'. All roles can share a file,
// and a change that restarts the gateway must not leave every cell refusing its reloads.
func (p *process) uses(setting string) bool {
	switch section, _, _ := strings.Cut(setting, "."); {
	case section == "gateway" || section == "tokens" || setting == "admin.listen":
		return p.gateway != nil
	case section == "admin":
		return p.admin != nil
	case section == "simulator":
		return p.simulating
	default:
		return true
	}
}

// noteReload counts n reloads, and keeps how the last went for operators to see.
func (p *process) noteReload(err error, n int) {
	status, now := p.configStatus(), clock.At(time.Now())
	if status.Stale = err != nil; status.Stale {
		status.Refusal, status.RefusedAt = strings.ToValidUTF8(err.Error(), "?"), now
	} else if digest := p.config.source.Digest(); digest != status.Digest {
		status.Digest, status.Since = digest, now
	}
	p.status.Store(&status)

	applied := p.metrics.GetOrCreateCounter(`tollgate_config_reloads_total{result="applied"}`)
	refused := p.metrics.GetOrCreateCounter(`tollgate_config_reloads_total{result="refused"}`)
	stale := p.metrics.GetOrCreateGauge("tollgate_config_stale", nil)
	if err == nil {
		stale.Set(0)
		applied.Add(n)
	} else {
		stale.Set(1)
		refused.Add(n)
	}
}
