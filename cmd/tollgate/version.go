package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by make, through the linker. Without it, the module's version stands in.
var version string

type versionCommand struct{ output }

// A build is what a binary knows of how it was made.
type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`   // Empty if it was built outside a clone.
	Modified bool   `json:"modified"` // The clone had changes that were not committed.
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (c *versionCommand) Run() error {
	info, _ := debug.ReadBuildInfo() // Every module's binary has it.
	return c.print(buildOf(version, info))
}

func buildOf(version string, info *debug.BuildInfo) build {
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	return build{
		Version: cmp.Or(version, info.Main.Version), Commit: settings["vcs.revision"], Modified: settings["vcs.modified"] == "true",
		Go: info.GoVersion, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}

func (b build) String() string {
	commit := cmp.Or(b.Commit, "unknown")
	if b.Modified {
		commit += ", with changes"
	}
	return fmt.Sprintf("version   %s\ncommit    %s\ngo        %s\nplatform  %s\n", b.Version, commit, b.Go, b.Platform)
}
