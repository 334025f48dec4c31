package main

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestVersion(t *testing.T) {
	t.Parallel()
	own := parse[build](t, execute(t, 0, t.TempDir(), nil, self, "version", "--json"))
	equal(t, "the Go version", own.Go, runtime.Version())
	equal(t, "the platform", own.Platform, runtime.GOOS+"/"+runtime.GOARCH)

	info := &debug.BuildInfo{Main: debug.Module{Version: "v0.1.0"}}
	contains(t, buildOf("", "", info).String(), "version   v0.1.0\n", "commit    unknown\n")
	info.Settings = []debug.BuildSetting{{Key: "vcs.revision", Value: "53d514b"}, {Key: "vcs.modified", Value: "true"}}
	contains(t, buildOf("", "", info).String(), "commit    53d514b-dirty\n")
	contains(t, buildOf("v0.2.0", "efdfb56", info).String(), "version   v0.2.0\n", "commit    efdfb56\n")
}
