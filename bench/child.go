package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tollgate/router"
)

// A child is a server that a benchmark has started.
type child struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// pinned returns a command that runs on those cores, as taskset lists them, or on any if cores is empty.
func pinned(ctx context.Context, cores string, command ...string) *exec.Cmd {
	if cores != "" {
		command = append([]string{"taskset", "-c", cores}, command...)
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	return cmd
}

// startChild starts a server with its output in a file under dir, and waits until it accepts connections.
func startChild(cmd *exec.Cmd, dir, name, address string) (*child, error) {
	c := &child{cmd: cmd, log: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	log, err := os.Create(c.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Its log says why.
		close(c.exited)
	}()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if conn, err := net.Dial("tcp", address); err == nil {
			return c, conn.Close()
		}
		select {
		case <-c.exited:
			deadline = time.Time{}
		case <-time.After(20 * time.Millisecond):
		}
	}
	c.stop()
	output, _ := os.ReadFile(c.log)
	return nil, fmt.Errorf("%s did not start:\n%s", name, output)
}

// awaitStart waits on a gateway's admin listener, which is bound before the parts have started and answers only after.
func awaitStart(admin string) error {
	_, err := scrape(admin, "tollgate_nonces")
	return err
}

func (c *child) stop() {
	_ = c.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-c.exited:
	case <-time.After(30 * time.Second):
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
}

// cpu returns the processor time used so far by the server and its worker processes, user and system.
func (c *child) cpu() (time.Duration, error) { return cpuOf(c.cmd.Process.Pid) }

func cpuOf(own int) (total time.Duration, err error) {
	pids := []int{own}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		text, _ := os.ReadFile(path) // Other processes come and go.
		fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(own) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	for _, pid := range pids {
		var used unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil { // The clock that clock_getcpuclockid names.
			return 0, fmt.Errorf("read the server's processor time: %w", err)
		}
		total += time.Duration(used.Nano())
	}
	return total, nil
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMegabytes returns the most memory that the server has had resident.
func (c *child) peakMegabytes() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.cmd.Process.Pid))
	match := peakMemory.FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(errors.New("cannot read the server's memory from /proc"), err)
	}
	kibibytes, err := strconv.ParseFloat(string(match[1]), 64)
	return kibibytes * 1024 / 1e6, err
}

// scrape reads one series from an admin listener.
func scrape(address, name string) (float64, error) {
	response, err := (&http.Client{Timeout: 10 * time.Second}).Get("http://" + address + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindSubmatch(text)
	if match == nil {
		return 0, errors.Join(fmt.Errorf("there is no metric %s", name), err)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

func plainHTTP(address string) router.Endpoint {
	host, port, _ := net.SplitHostPort(address) // The benchmark has made it.
	return router.Endpoint{Scheme: "http", Host: host, Port: port}
}
