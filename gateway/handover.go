package gateway

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"tollgate/gateway/replay"
	"tollgate/router"
)

// NoncePath returns where the live nonces are kept.
func (c *Config) NoncePath() string { return filepath.Join(c.StateDir, "nonces") }

func openNonces(settings Settings, log *slog.Logger, now time.Time) (*replay.Memory, error) {
	path, oldest := settings.NoncePath(), now.Add(-settings.ReplayWindow)
	if file := settings.Inherited[path]; file != nil {
		return replay.Inherit(file, path, settings.MaxNonces, oldest)
	}
	_, missing := os.Stat(path)
	nonces, err := replay.Open(path, settings.MaxNonces, oldest)
	if err == nil && missing != nil {
		log.Info("starting a new nonce memory; if this is not the first start, gateway.state_dir has not been kept", "file", path)
		// Redis knows what a lost file did, and a Tollgate cell does nothing twice. Otherwise slow clocks must wait.
		if settings.Redis.Conn == nil && (!router.UsesLink(settings.Cells) || len(settings.Channels) > 0) {
			nonces.ForgetBefore(now)
		}
	}
	return nonces, err
}

// Share readies the gateway to serve beside its successor, and returns the files for that one's Settings.Inherited.
func (g *Gateway) Share() (files map[string]*os.File, err error) {
	files = map[string]*os.File{}
	for ; g != nil && err == nil; g = g.shadow.Load() {
		files[g.snapshot.Load().NoncePath()], err = g.nonces.Share()
	}
	return files, err
}

// Unshare tells a gateway that has shared or inherited that the other process is gone.
func (g *Gateway) Unshare() (err error) {
	for ; g != nil; g = g.shadow.Load() {
		err = errors.Join(err, g.nonces.Unshare(g.now().Add(-g.snapshot.Load().ReplayWindow)))
	}
	return err
}

// Needed reports whether a gateway that has been replaced should stay: for a client that is connected, idle or not,
// or for a nonce that only it could give back to Redis.
func (g *Gateway) Needed() bool {
	return g.server.GetCurrentConcurrency() > 0 || g.fleetNonces != nil && g.fleetNonces.Needed()
}
