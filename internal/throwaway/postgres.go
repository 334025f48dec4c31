package throwaway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// InstallPostgres installs the server, on Debian.
const InstallPostgres = "apt-get install postgresql"

// FindPostgres returns the folder of the installed initdb and postgres.
func FindPostgres() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(paths) > 0 {
		return filepath.Dir(paths[len(paths)-1]), nil
	}
	return "", errors.New("PostgreSQL is missing; run: " + InstallPostgres)
}

// A Postgres is a server with its own folder. It syncs its commits, like a real one.
type Postgres struct {
	Address string

	dir, programs string
	settings      []string
	credential    *syscall.Credential
	server        *exec.Cmd
	databases     atomic.Int64
}

// StartPostgres starts a server, with settings like "shared_buffers=1GB". As root, it runs it as nobody.
func StartPostgres(settings ...string) (*Postgres, error) {
	return newPostgres(settings, "initdb", "--username=tollgate", "--auth=trust", "--encoding=UTF8", "--locale=C")
}

// newPostgres starts a server on the files that a program makes.
func newPostgres(settings []string, program string, args ...string) (*Postgres, error) {
	programs, err := FindPostgres()
	if err != nil {
		return nil, err
	}
	addresses, err := Addresses(1)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tollgate-postgres-")
	if err != nil {
		return nil, err
	}
	p := &Postgres{Address: addresses[0], dir: dir, programs: programs, settings: settings}
	var log []byte
	if p.credential, err = unprivileged(dir); err == nil {
		log, err = p.command(program, append(args, "--no-sync")...).CombinedOutput()
	}
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		p.Stop()
		return nil, fmt.Errorf("start PostgreSQL: %w\n%s", err, log)
	}
	return p, nil
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.programs, program), append(args, "-D", filepath.Join(p.dir, "data"))...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.credential}
	return cmd
}

// Start starts a server again after a crash.
func (p *Postgres) Start() error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	host, port, _ := net.SplitHostPort(p.Address)
	args := []string{"-h", host, "-p", port, "-k", ""}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	server := p.command("postgres", args...)
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	p.server = server
	if err := p.await("true"); err != nil {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w\n%s", err, text)
	}
	return nil
}

// await waits until a condition in SQL holds.
func (p *Postgres) await(condition string) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := p.Exec("DO $$ BEGIN ASSERT " + condition + "; END $$"); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// StartStandby starts a server that follows this one, and has this one's commits wait for it.
func (p *Postgres) StartStandby() (*Postgres, error) {
	standby, err := newPostgres(p.settings, "pg_basebackup", "--dbname="+p.url("postgres"), "--write-recovery-conf", "--checkpoint=fast")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		p.Exec("ALTER SYSTEM SET synchronous_standby_names = '*'"), p.Exec("SELECT pg_reload_conf()"),
		p.await("EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')"),
	); err != nil {
		standby.Stop()
		return nil, err
	}
	return standby, nil
}

// Promote makes a standby a primary, whose commits wait for no other.
func (p *Postgres) Promote() error {
	return errors.Join(p.Exec("SELECT pg_promote(false)"), p.await("NOT pg_is_in_recovery()"))
}

// OrStandby returns the URL of one of this server's databases, with the standby as its second host.
func (p *Postgres) OrStandby(url string, standby *Postgres) string {
	return strings.Replace(url, p.Address, p.Address+","+standby.Address, 1)
}

// unprivileged gives a folder to nobody and returns that user, if we are root, whom PostgreSQL refuses.
func unprivileged(dir string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

func (p *Postgres) url(database string) string {
	return "postgres://tollgate@" + p.Address + "/" + database + "?sslmode=disable"
}

// Exec runs a statement.
func (p *Postgres) Exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.url("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// NewDatabase creates an empty database and returns its URL.
func (p *Postgres) NewDatabase() (string, error) {
	name := fmt.Sprint("books", p.databases.Add(1))
	return p.url(name), p.Exec("CREATE DATABASE " + name)
}

// Crash ends every process of the server at once, with no checkpoint and nothing more sent to a standby.
// Unlike SIGKILL, this signal reaches its children too, and leaves no shared memory behind.
func (p *Postgres) Crash() {
	if p.server != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT)
		_ = p.server.Wait()
	}
	p.server = nil
}

// Stop ends the server and deletes its folder.
func (p *Postgres) Stop() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}
