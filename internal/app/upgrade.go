package app

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cloudflare/tableflip"

	"tollgate/internal/problem"
	"tollgate/internal/sock"
	"tollgate/internal/statefile"
)

// On SIGUSR2 a process starts its program afresh and passes on its sockets. Both serve until the new one is ready.
// The old one then accepts nothing more, and ends once its clients have left.

const (
	upgradeTimeout = 30 * time.Second
	// shortestStay lets a connection that has just been accepted be counted, and heard.
	shortestStay = 100 * time.Millisecond
)

// A succession is a process's place between the one that it replaced and the one that replaces it.
type succession struct {
	upgrader  *tableflip.Upgrader // Nil if the process cannot be upgraded.
	obstacle  error               // Why not.
	pidFile   string
	listeners []net.Listener
	inherited map[string]*os.File // Until the gateway has them.

	signals    chan os.Signal
	parentGone chan struct{} // Not nil while the process that this one replaced may be running.
	postponed  bool          // An upgrade waits for that, so that only two processes ever overlap.
	left       chan struct{} // Not nil once this one is replaced. Closed when it may stop.

	writing sync.Mutex
	frozen  bool // The state files are a successor's.
}

var errNotUpgradable = errors.New("only a gateway or a cell on PostgreSQL is upgraded in place; restart this process instead")

// allowUpgrades comes before the first bind.
func (p *process) allowUpgrades(pidFile string) {
	if p.pidFile = pidFile; os.Getpid() == 1 {
		p.obstacle = errors.New("this is process 1, whose end would stop its container; replace the container instead")
	} else if p.upgrader, p.obstacle = tableflip.New(tableflip.Options{UpgradeTimeout: upgradeTimeout}); p.obstacle == nil {
		p.stops = append(p.stops, func(context.Context) error {
			p.upgrader.Stop()
			<-p.upgrader.Exit()
			return nil
		})
	}
}

// listen takes over the socket that the last process had on an address, or else binds it.
func (p *process) listen(address string) (net.Listener, error) {
	if p.upgrader == nil {
		return sock.Listen(address)
	}
	var cause error // The upgrader keeps only an error's text.
	inherited, err := p.upgrader.ListenWithCallback("tcp", address, func(network, address string) (listener net.Listener, _ error) {
		listener, cause = net.Listen(network, address)
		return listener, cause
	})
	if err != nil {
		return nil, cmp.Or(cause, err)
	}
	listener := sock.Listener{TCPListener: inherited.(*net.TCPListener)}
	p.listeners = append(p.listeners, listener)
	return listener, nil
}

// inherit collects the last gateway's files.
func (p *process) inherit() error {
	if p.upgrader == nil || !p.upgrader.HasParent() {
		return nil
	}
	files, err := p.upgrader.Files()
	p.inherited = map[string]*os.File{}
	for _, file := range files {
		p.inherited[strings.TrimSuffix(strings.TrimPrefix(file.Name(), "fd:"), ":")] = file
	}
	if err == nil && p.inherited[p.config.Gateway.NoncePath()] == nil {
		return errors.New("changing gateway.state_dir needs a restart")
	}
	return err
}

// announce tells supervisors, and the last process, that this one serves.
func (p *process) announce() error {
	if err := p.writePID(); err != nil || p.upgrader == nil {
		return err
	}
	if p.upgrader.HasParent() {
		gone := make(chan struct{})
		p.parentGone = gone
		go func() {
			_ = p.upgrader.WaitForParent(context.Background()) // Whatever the error, its end of the pipe has closed.
			close(gone)
		}()
	}
	return p.upgrader.Ready()
}

func (p *process) writePID() error {
	if p.pidFile == "" {
		return nil
	}
	return statefile.Write(p.pidFile, os.Getpid())
}

// withdraw removes the pid file, unless it names another process.
func (p *process) withdraw() {
	if pid, _ := statefile.Read[int](p.pidFile); pid == os.Getpid() {
		_ = os.Remove(p.pidFile)
	}
}

// upgradeSignals are ignored by a process that has been replaced.
func (p *process) upgradeSignals() <-chan os.Signal {
	if p.left != nil {
		return nil
	}
	return p.signals
}

func (p *process) standAlone() {
	if p.parentGone = nil; p.postponed {
		p.postponed = false
		_ = syscall.Kill(os.Getpid(), syscall.SIGUSR2)
	}
	if p.gateway == nil {
		return
	}
	if err := p.gateway.Unshare(); err != nil {
		p.log.Error("cannot stop sharing the nonce file; it stays correct, but slower", "error", err)
	}
}

func (p *process) upgrade(ctx context.Context) {
	if p.upgrader == nil {
		p.log.Error("upgrade refused", "reason", p.obstacle)
		return
	}
	if p.postponed = p.parentGone != nil; p.postponed {
		p.log.Info("upgrade postponed until the process before this one has ended")
		return
	}
	p.log.Info("upgrading", "program", os.Args[0])
	p.freeze(true)
	defer context.AfterFunc(ctx, p.upgrader.Stop)()
	if err := p.startSuccessor(); err != nil {
		p.standAlone()
		p.freeze(false)
		p.metrics.GetOrCreateCounter("tollgate_upgrade_failures_total").Inc()
		p.log.Error("upgrade failed; this process goes on serving", "error", errors.Join(err, p.writePID()))
		return
	}
	p.leave()
	p.log.Info("upgraded; this process stops when its clients have left", "pid", os.Getpid())
}

func (p *process) startSuccessor() error {
	if p.gateway != nil {
		files, err := p.gateway.Share()
		if err != nil {
			return err
		}
		for path, file := range files {
			if err := p.upgrader.AddFile(path, file); err != nil {
				return err
			}
		}
	}
	for { // The upgrader hears of the last process's end a moment after this one may have.
		if err := p.upgrader.Upgrade(); err == nil || err.Error() != "parent hasn't exited" {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// leave closes no idle connection before its usual time, since its client might be just sending. Each is told to
// close with its next answer. Reloads go on meanwhile, so a key that is revoked is revoked here too.
func (p *process) leave() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	if p.admin != nil {
		p.admin.Drain()
	}
	awaited := func() bool { return false } // A link is told to leave, and loses nothing.
	if p.gateway != nil {
		p.gateway.Drain()
		successor, _ := statefile.Read[int](p.pidFile)
		awaited = func() bool { // With the successor gone, staying would only keep the next gateway out of state_dir.
			return p.gateway.Needed() && syscall.Kill(successor, 0) == nil
		}
	}
	left, deadline := make(chan struct{}), time.Now().Add(p.config.Gateway.IdleTimeout+p.config.Drain.Timeout)
	p.left = left
	go func() {
		for time.Sleep(shortestStay); awaited() && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		close(left)
	}()
}

func (p *process) freeze(frozen bool) {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.frozen = frozen
}

// writeState writes a file in state_dir, unless a successor may have read it already.
func (p *process) writeState(path string, value any) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.frozen {
		return problem.Unavailable.New("the gateway is being upgraded; try again shortly")
	}
	return statefile.Write(path, value)
}
