package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tollgate/internal/app"
)

func TestDemoPaysNothingButTheSimulator(t *testing.T) {
	t.Parallel()
	bank := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the demo has called another channel") }))
	defer bank.Close()
	dir, up := t.TempDir(), []string{"up", "--demo", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	demo := start(t, dir, "Sending 20 payments a second", up...)
	c := parse[app.Credentials](t, execute(t, 0, dir, nil, self, "credentials"))
	contains(t, demo.log(), "console   "+c.AdminURL+"/", " credentials\n")
	leisurely(t, "a payment is made", func() bool {
		return strings.Contains(get(strings.TrimPrefix(c.AdminURL, "http://"), "/metrics"), `outcome="succeeded"`)
	})

	config := filepath.Join(dir, defaultDir, "tollgate.yaml")
	write(t, config+".new", strings.Replace(string(must(os.ReadFile(config))), "http://127.0.0.1:0/sim-a", bank.URL, 1))
	move(t, config+".new", config)
	demo.signal(syscall.SIGHUP)
	demo.await("sim-a is not at the config's simulator")
	demo.stop()
	contains(t, execute(t, 1, dir, nil, self, up...), "the demo pays only simulated channels")
}
