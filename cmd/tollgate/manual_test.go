package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tollgate/internal/testkit"
)

// What a page's commands find in bin/. The test binary stands in for a build, and a load is cut short.
// An up only leaves its arguments, so that the test can start it on free ports, as if in another terminal.
var standIns = map[string]string{
	"make": `exec "$REAL_MAKE" --silent --file "$MAKEFILE" --old-file build "$@"`,
	"tollgate": `case "$1 $2" in
		"up "*) echo "$@" >up-arguments ;;
		"bench load") exec "$SELF" "$@" --requests 20 ;;
		*) exec "$SELF" "$@" ;;
	esac`,
}

// A step is a block of commands and, if a block of text comes straight after it, lines that they must print.
var (
	step      = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")
	paymentID = regexp.MustCompile(`"id": "(pay_\w+)"`)
)

func TestTheCommandsThatANewcomerIsGiven(t *testing.T) {
	t.Parallel()
	realMake, err := exec.LookPath("make")
	if err != nil {
		testkit.Missing(t, "make", "apt-get install make")
	}
	for _, page := range []string{"README.md", "docs/getting-started.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			bin, upArguments := filepath.Join(dir, "bin"), filepath.Join(dir, "up-arguments")
			equal(t, "making bin", os.Mkdir(bin, 0o700), nil)
			for name, script := range standIns { // Not written by this process, whose forks could hold them open and so busy.
				execute(t, 0, bin, nil, "sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0"`, name, script)
			}
			env := []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "SELF=" + self, "REAL_MAKE=" + realMake, "MAKEFILE=" + must(filepath.Abs("../../Makefile"))}

			var up *process
			var payment string
			for _, s := range step.FindAllStringSubmatch(string(must(os.ReadFile("../../"+page))), -1) {
				printed := execute(t, 0, dir, env, "sh", "-ec", strings.ReplaceAll(s[1], "PAYMENT_ID", payment))
				for line := range strings.Lines(s[2]) {
					contains(t, printed, strings.Trim(line, " ,\n"))
				}
				if id := paymentID.FindStringSubmatch(printed); id != nil && payment == "" {
					payment = id[1]
					contains(t, printed, `"status": "succeeded"`)
				}
				if arguments, err := os.ReadFile(upArguments); err == nil {
					if equal(t, "removing them", os.Remove(upArguments), nil); up != nil {
						up.stop()
					}
					up = start(t, dir, "Tollgate is up", append(strings.Fields(string(arguments)), "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")...)
				}
			}
			if payment == "" {
				t.Error("its commands took no payment")
			}
		})
	}
}
