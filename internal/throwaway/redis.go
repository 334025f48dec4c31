package throwaway

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// InstallRedis installs the server, on Debian.
const InstallRedis = "apt-get install redis-server"

// RedisMaster is the name under which throwaway sentinels watch their server.
const RedisMaster = "main"

// A Redis is one or more servers, with their own folder. None keeps anything on disk.
type Redis struct {
	Addresses []string       // What a client is given.
	Servers   []*RedisServer // Those that hold the data.

	dir       string
	sentinels []*RedisServer
}

// A RedisServer is one process.
type RedisServer struct {
	Address string
	Process *os.Process

	config string
	flags  []string
}

// FindRedis returns an error if the server is not installed.
func FindRedis() error {
	if _, err := exec.LookPath("redis-server"); err != nil {
		return errors.New("redis-server is missing; run: " + InstallRedis)
	}
	return nil
}

// StartRedis starts one server, with lines of config in which $PORT is its port.
func StartRedis(settings ...string) (*Redis, error) {
	return startRedis(1, func(r *Redis, addresses []string) error {
		r.Addresses = addresses
		return r.add(&r.Servers, addresses[0], strings.Join(settings, "\n"))
	})
}

// StartRedisCluster starts three masters.
func StartRedisCluster() (*Redis, error) {
	const masters, slots = 3, 16384
	return startRedis(2*masters, func(r *Redis, addresses []string) error {
		r.Addresses = addresses[:masters]
		for i, address := range r.Addresses {
			err := r.add(&r.Servers, address, "cluster-enabled yes\ncluster-config-file nodes-$PORT.conf\ncluster-port "+port(addresses[masters+i]))
			if err == nil {
				err = r.Servers[i].await("OK", "cluster", "addslotsrange", fmt.Sprint(i*slots/masters), fmt.Sprint((i+1)*slots/masters-1))
			}
			for j := 0; j < i && err == nil; j++ {
				err = r.Servers[i].await("OK", "cluster", "meet", "127.0.0.1", port(addresses[j]), port(addresses[masters+j]))
			}
			if err != nil {
				return err
			}
		}
		var err error
		for _, s := range r.Servers {
			err = errors.Join(err, s.await("cluster_state:ok", "cluster", "info"))
		}
		return err
	})
}

// StartRedisSentinel starts a master, its replica, and a sentinel that promotes the replica a second after the master fails.
func StartRedisSentinel() (*Redis, error) {
	return startRedis(3, func(r *Redis, addresses []string) error {
		r.Addresses = addresses[2:]
		master := "127.0.0.1 " + port(addresses[0])
		err := errors.Join(r.add(&r.Servers, addresses[0], "repl-diskless-sync-delay 0"), r.add(&r.Servers, addresses[1], "replicaof "+master))
		if err == nil {
			err = r.Servers[1].await("master_link_status:up", "info", "replication")
		}
		if err == nil {
			watch := fmt.Sprintf("sentinel monitor %s %s 1\nsentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000", RedisMaster, master)
			err = r.add(&r.sentinels, addresses[2], watch, "--sentinel")
		}
		if err == nil {
			err = r.sentinels[0].await("master-link-status\nok", "sentinel", "replicas", RedisMaster)
		}
		return err
	})
}

func startRedis(ports int, start func(*Redis, []string) error) (r *Redis, err error) {
	addresses, err := Addresses(ports)
	if err = errors.Join(FindRedis(), err); err != nil {
		return nil, err
	}
	r = new(Redis)
	if r.dir, err = os.MkdirTemp("", "tollgate-redis-"); err != nil {
		return nil, err
	}
	if err := start(r, addresses); err != nil {
		log, _ := os.ReadFile(filepath.Join(r.dir, "log"))
		r.Stop()
		return nil, fmt.Errorf("start Redis: %w\n%s", err, log)
	}
	return r, nil
}

func port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func (r *Redis) add(to *[]*RedisServer, address, settings string, flags ...string) error {
	s := &RedisServer{Address: address, config: filepath.Join(r.dir, port(address)+".conf"), flags: flags}
	*to = append(*to, s)
	text := fmt.Sprintf("bind 127.0.0.1\nport $PORT\ndir %q\nlogfile log\nsave \"\"\n%s\n", r.dir, settings)
	if err := os.WriteFile(s.config, []byte(strings.ReplaceAll(text, "$PORT", port(address))), 0o600); err != nil {
		return err
	}
	return s.Start()
}

// Start starts a server that has been killed, empty.
func (s *RedisServer) Start() error {
	cmd := exec.Command("redis-server", append([]string{s.config}, s.flags...)...)
	if err := cmd.Start(); err != nil {
		return err
	}
	s.Process = cmd.Process
	return poll(func() error {
		conn, err := net.Dial("tcp", s.Address)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}

// Ask sends a command, and returns the answer as text.
func (s *RedisServer) Ask(command ...string) (string, error) {
	answer, err := exec.Command("redis-cli", append([]string{"-p", port(s.Address)}, command...)...).CombinedOutput()
	return strings.TrimSpace(string(answer)), err
}

func (s *RedisServer) await(want string, command ...string) error {
	return poll(func() error {
		if answer, _ := s.Ask(command...); !strings.Contains(answer, want) {
			return fmt.Errorf("%v answered: %s", command, answer)
		}
		return nil
	})
}

func poll(try func() error) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// Pause makes the server hang, with its connections open.
func (s *RedisServer) Pause() error { return s.Process.Signal(syscall.SIGSTOP) }

// Resume ends a pause.
func (s *RedisServer) Resume() error { return s.Process.Signal(syscall.SIGCONT) }

// Kill ends the server as a crash would.
func (s *RedisServer) Kill() {
	if s.Process != nil && s.Process.Kill() == nil {
		_, _ = s.Process.Wait()
	}
}

// Stop ends the servers and deletes their folder.
func (r *Redis) Stop() {
	for _, s := range append(r.sentinels, r.Servers...) {
		s.Kill()
	}
	_ = os.RemoveAll(r.dir)
}
