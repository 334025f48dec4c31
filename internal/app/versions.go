package app

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"tollgate/internal/admin"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/payments"
	"tollgate/router"
)

const (
	maxVersions = 256  // Waiting for home. Each is in the log as well.
	maxChanges  = 1000 // Journalled of one version.
)

func (p *process) configStatus() admin.ConfigStatus {
	if status := p.status.Load(); status != nil {
		return *status
	}
	host, _ := os.Hostname()
	path, _ := filepath.Abs(p.path)
	return admin.ConfigStatus{Process: fmt.Sprintf("%s, process %d", host, os.Getpid()), Path: path}
}

// noteVersion queues a config that is in force to be journalled. A reload never waits for that.
func (p *process) noteVersion(config *Config, changes []conf.Change) {
	version := payments.ConfigVersion{
		Process: p.configStatus().Process, Digest: config.source.Digest(), At: clock.At(Now()),
		Changes: changes[:min(len(changes), maxChanges)],
	}
	if p.log.Info("config in force", "sha256", version.Digest); len(p.cluster.Cells()) == 0 {
		return
	}
	select {
	case p.versions <- version:
	default:
		p.log.Error("too many config versions are waiting to be journalled, so this one is only logged")
	}
}

func (p *process) journalVersions(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case version := <-p.versions:
			for {
				if _, err := payments.NoteConfigOp.AskOwner(p.cluster, router.Home, version); err == nil || ctx.Err() != nil {
					break
				}
				time.Sleep(250 * time.Millisecond)
			}
		}
	}
}
