package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/alecthomas/kong"

	"tollgate/internal/admin"
	"tollgate/internal/problem"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

// callsTheAPI reports whether a command, or one above it, has the flags of a remote.
func callsTheAPI(node *kong.Node) bool {
	_, is := node.Target.Addr().Interface().(interface{ connect() error })
	return is || node.Parent != nil && callsTheAPI(node.Parent)
}

// Each command is run, with whatever it requires, against a listener that notes which route it calls.
func TestEveryAdminRouteHasACommand(t *testing.T) {
	var reached sync.Map
	routes := http.NewServeMux()
	for _, call := range admin.Routes() {
		routes.HandleFunc(call.Method+" "+admin.Prefix+call.Path, func(w http.ResponseWriter, r *http.Request) {
			if reached.Store(call, true); strings.Contains(call.Path, "{day}") && r.Method != http.MethodGet {
				fmt.Fprint(w, `{"state":"running"}`)
			} else {
				fmt.Fprint(w, `{"currency":"USD"}`)
			}
		})
	}
	routes.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s %s is no route", r.Method, r.URL.Path) })
	listener := httptest.NewServer(routes)
	defer listener.Close()
	t.Setenv("TOLLGATE_ADMIN_URL", listener.URL)
	t.Setenv(adminTokenVariable, "any")
	t.Chdir(t.TempDir())
	write(t, "x", "")
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = must(os.Create("out"))

	examples := map[string]string{"amount": "1", "currency": "USD", "for": "1h"}
	for _, node := range newParser(t.Context()).Model.Leaves(true) {
		if !callsTheAPI(node) {
			continue
		}
		args := strings.Fields(node.FullPath())[1:]
		for _, arg := range node.Positional {
			args = append(args, cmp.Or(examples[arg.Name], "x"))
		}
		for _, flag := range node.Flags {
			if flag.Required || flag.Name == "event" {
				args = append(args, "--"+flag.Name, cmp.Or(examples[flag.Name], "x"))
			}
		}
		_ = runLine(t.Context(), args) // Most make nothing of the answer.
	}
	for _, call := range admin.Routes() {
		if _, was := reached.Load(call); !was {
			t.Errorf("no command calls %s %s", call.Method, call.Path)
		}
	}
}

func TestTheManualHasEveryCommandAndExitCode(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/command-line.md")))
	for _, node := range newParser(t.Context()).Model.Leaves(true) {
		if path := strings.Fields(node.FullPath()); path[1] == "admin" {
			contains(t, manual, "`"+node.Name)
		}
	}
	for code := exitFine; code <= exitUnknown; code++ {
		contains(t, manual, fmt.Sprintf("\n| %d | ", code))
		contains(t, exitCodeHelp, fmt.Sprintf("\n  %d  ", code))
	}
}

func TestExitCodesAndNextSteps(t *testing.T) {
	// The first segment of the admin URL says how the listener behaves. It shows any payment.
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		behaviour := strings.Split(r.URL.Path, "/")[1]
		kinds := map[string]problem.Kind{"401": problem.InvalidToken, "403": problem.Forbidden, "502": problem.OutcomeUnknown, "503": problem.Unavailable}
		switch kind, refuses := kinds[behaviour]; {
		case strings.HasSuffix(r.URL.Path, "/payments/p"):
			fmt.Fprint(w, `{"currency":"USD"}`)
		case refuses:
			w.WriteHeader(kind.Status)
			_, _ = w.Write(kind.New("a\ncause").JSON(""))
		case behaviour == "proxy":
			w.WriteHeader(http.StatusServiceUnavailable)
		case behaviour == "page":
			fmt.Fprint(w, "<html>")
		default:
			panic(http.ErrAbortHandler)
		}
	}))
	defer listener.Close()
	t.Chdir(t.TempDir())
	t.Setenv(adminTokenVariable, "any")
	for _, test := range []struct {
		listener, line string
		code           exitCode
		want           string
	}{
		{"", "admin drain sim-a", exitUsage, "see: tollgate admin drain --help"},
		{"", "admin load --dir nowhere", exitUsage, "start with: tollgate up"},
		{"", "call GET v1/payments", exitUsage, "must start with a slash"},
		{"401", "admin load", exitNotAllowed, "set TOLLGATE_ADMIN_TOKEN"},
		{"403", "admin undrain a", exitNotAllowed, `forbidden: a\ncause`},
		{"503", "admin undrain a", exitUnavailable, "tollgate status"},
		{"502", "admin load", exitUnavailable, "tollgate status"},
		{"502", "admin undrain a", exitUnknown, "it may have been done"},
		{"proxy", "admin undrain a", exitUnknown, "it may have been done"},
		{"page", "admin load", exitUnavailable, "its answer is not"},
		{"hang-up", "admin load", exitUnavailable, "is it running?"},
		{"hang-up", "admin refund p 1 USD --idempotency-key k", exitUnknown, "repeat it only with: --idempotency-key k"},
	} {
		t.Setenv("TOLLGATE_ADMIN_URL", listener.URL+"/"+test.listener)
		err := runLine(t.Context(), strings.Fields(test.line))
		equal(t, test.listener+" "+test.line, exitCodeOf(err), test.code)
		contains(t, fmt.Sprint(err), test.want)
	}
	t.Setenv("TOLLGATE_ADMIN_URL", "http://"+must(throwaway.Addresses(1))[0])
	equal(t, "a change that never left", exitCodeOf(runLine(t.Context(), []string{"admin", "undrain", "a"})), exitUnavailable)
	t.Setenv(adminTokenVariable, "")
	contains(t, fmt.Sprint(runLine(t.Context(), []string{"admin", "load"})), "TOLLGATE_ADMIN_URL is set, so set TOLLGATE_ADMIN_TOKEN too")
}

// Bash's own readline does the completing, on a terminal that script gives it.
func TestCompletionInBash(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("script"); err != nil || runtime.GOOS != "linux" {
		testkit.Missing(t, "script", "apt-get install bsdutils")
	}
	dir := t.TempDir()
	succeed(t, os.Symlink(self, filepath.Join(dir, "tollgate")))
	write(t, filepath.Join(dir, "statement.csv"), "")
	// Each line is completed, and then echoed in place of being run.
	lines := []string{"tollgate adm\tundr\t", "tollgate admin start-rollout c --b\treq\t", "tollgate statement state\t"}
	write(t, filepath.Join(dir, "keys"), "source <(tollgate completion bash)\n"+strings.Join(lines, "\x01echo done: \n")+"\x01echo done: \nexit\n")
	out := execute(t, 0, dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "TERM=dumb", "HISTFILE=", "INPUTRC=/dev/null"},
		"sh", "-c", "script --quiet --command 'bash --norc -i' /dev/null <keys")
	done := slices.DeleteFunc(strings.Split(out, "\r\n"), func(line string) bool { return !strings.HasPrefix(line, "done: ") })
	equal(t, "the lines", strings.Join(done, "\n"), "done: tollgate admin undrain\ndone: tollgate admin start-rollout c --by requests\ndone: tollgate statement statement.csv")
}
