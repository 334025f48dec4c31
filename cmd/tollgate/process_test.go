package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/testkit"
	moves "tollgate/payments/move"
)

// The test binary runs itself as tollgate, so that -race covers the processes.
const asTollgate = "TOLLGATE_TEST_PROCESS"

func TestMain(m *testing.M) {
	switch os.Getenv(asTollgate) {
	case "":
		testkit.Main(m)
	case "server":
		go func() { // Its input ends with the tests, however they end.
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
		moves.Reached = springTrap
		main()
	default:
		main()
	}
}

// trapFile, in a server's folder, names a step of a move and the process to be killed when it is reached.
const trapFile, trapFormat = "trap", "%q %d"

func springTrap(reached string) {
	var step string
	var victim int
	text, _ := os.ReadFile(trapFile) // There is seldom one.
	if _, err := fmt.Sscanf(string(text), trapFormat, &step, &victim); err == nil && step == reached && os.Remove(trapFile) == nil {
		_ = syscall.Kill(victim, syscall.SIGKILL)
		for victim != os.Getpid() && syscall.Kill(victim, 0) == nil {
			time.Sleep(time.Millisecond)
		}
	}
}

// Every secret of the tests' configs ends in stem, so that a log can be searched for all at once.
var (
	stem          = strings.ToLower(rand.Text() + rand.Text())
	webhookSecret = base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text()))
	self, _       = os.Executable()
)

func secret(name string) string { return name + "-" + stem }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("there is no %q in:\n%s", part, tail(text))
		}
	}
}

func tail(text string) string { return text[max(0, len(text)-3000):] }

func parse[T any, Text string | []byte](t *testing.T, text Text) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func move(t *testing.T, from, to string) {
	t.Helper()
	if err := os.Rename(from, to); err != nil {
		t.Fatal(err)
	}
}

func command(ctx context.Context, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = dir, []string{asTollgate + "=command", "GORACE=atexit_sleep_ms=0"}
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "GOCOVERDIR"} { // Neither proxies nor credentials.
		if value, isSet := os.LookupEnv(name); isSet {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// execute runs a program to its end. It returns the output, followed by any errors if it is meant to fail.
func execute(t *testing.T, exitCode int, dir string, env []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out, errs bytes.Buffer
	cmd := command(ctx, dir, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != exitCode || strings.Contains(errs.String(), "DATA RACE") {
		t.Fatalf("%v: %v, want exit code %d:\n%s%s", args, err, exitCode, &out, &errs)
	}
	if exitCode != 0 {
		return out.String() + errs.String()
	}
	return out.String()
}

// A process is a tollgate that serves. When its test ends it must stop cleanly, having logged no race, token or secret.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	ended  chan struct{}
	killed bool

	mu  sync.Mutex
	out bytes.Buffer
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(text)
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

// start returns once the process has printed the text.
func start(t *testing.T, dir, text string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: command(context.Background(), dir, self, args...), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(p.cmd.Env, asTollgate+"=server"), p, p
	must(p.cmd.StdinPipe())
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // stop reads the exit code.
	}()
	t.Cleanup(func() {
		p.stop()
		log := p.log()
		for _, never := range []string{"DATA RACE", "panic", stem, webhookSecret, "eyJhbGci"} {
			if at := strings.Index(log, never); at >= 0 {
				t.Errorf("%v logged %q:\n%.5000s", args, never, log[max(0, at-300):])
			}
		}
		if t.Failed() {
			t.Logf("%v logged:\n%s", args, tail(log))
		}
	})
	p.await(text)
	return p
}

func (p *process) await(text string) {
	p.t.Helper()
	testkit.Eventually(p.t, fmt.Sprintf("%v prints %q", p.cmd.Args[1:], text), func() bool { return p.hasEnded() || strings.Contains(p.log(), text) })
	if !strings.Contains(p.log(), text) {
		p.t.Fatalf("%v ended before it printed %q", p.cmd.Args[1:], text)
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) } // It may have ended already.

func (p *process) kill() {
	p.killed = true
	p.signal(syscall.SIGKILL)
	<-p.ended
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	defer time.AfterFunc(time.Minute, func() { p.signal(syscall.SIGKILL) }).Stop()
	if <-p.ended; !p.killed && !p.cmd.ProcessState.Success() {
		p.t.Errorf("%v: %v", p.cmd.Args[1:], p.cmd.ProcessState)
	}
}
