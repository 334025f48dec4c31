package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// These are set by make, through the linker. What go build records stands in for them, but it knows nothing in a git worktree.
var version, commit string

type versionCommand struct{ output }

// A build is what a binary knows of how it was made.
type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"` // It ends in -dirty if there were other changes.
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (c *versionCommand) Run() error {
	info, _ := debug.ReadBuildInfo() // Every module's binary has it.
	return c.print(buildOf(version, commit, info))
}

func buildOf(version, commit string, info *debug.BuildInfo) build {
	recorded := map[string]string{}
	for _, setting := range info.Settings {
		recorded[setting.Key] = setting.Value
	}
	revision := recorded["vcs.revision"]
	if recorded["vcs.modified"] == "true" {
		revision += "-dirty"
	}
	return build{cmp.Or(version, info.Main.Version), cmp.Or(commit, revision, "unknown"), info.GoVersion, runtime.GOOS + "/" + runtime.GOARCH}
}

func (b build) String() string {
	return fmt.Sprintf("version   %s\ncommit    %s\ngo        %s\nplatform  %s\n", b.Version, b.Commit, b.Go, b.Platform)
}
