package bench

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"tollgate/internal/testkit"
)

// buildProgram builds the real binary, since the benchmarks start it as their servers.
func buildProgram(t *testing.T) string {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.NumCPU() < 2 {
		t.Skip("the benchmarks need Linux and two cores")
	}
	program := filepath.Join(t.TempDir(), "tollgate")
	if output, err := exec.Command("go", "build", "-o", program, "tollgate/cmd/tollgate").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

func TestEverySideDoesTheJobItIsTimedOn(t *testing.T) {
	for _, peer := range []string{nginx, haproxy} {
		if _, err := FindPeer(peer); err != nil {
			testkit.Missing(t, peer, InstallPeers)
		}
	}
	program := buildProgram(t)
	for _, s := range []scenario{{name: "plain", alg: "HS256"}, {name: "everything changed", alg: "RS256", tls: true, bothCores: true}} {
		t.Run(s.name, func(t *testing.T) {
			s.users, s.bodyBytes, s.connections, s.window = 10, 256, 4, time.Minute
			r, err := newRig(t.Context(), program, s)
			defer r.close()
			if err != nil {
				t.Fatal(err)
			}
			for _, side := range sides {
				if err := r.proveChecks(side); err != nil {
					t.Errorf("%s: %v", side, err)
				}
				if m, err := r.measure(side, time.Minute, "--requests", "200"); err != nil || m.Requests != 200 || m.cpu <= 0 {
					t.Errorf("%s: got %+v, %v", side, m, err)
				}
			}
			r.proxies[nginx].address = r.proxies[nginx].admin // Its second server checks nothing.
			if r.tls = false; r.proveChecks(nginx) == nil {
				t.Error("a proxy with no checks passed the proof")
			}
		})
	}
}
