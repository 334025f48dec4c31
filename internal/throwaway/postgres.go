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

	dir       string
	server    *exec.Cmd
	databases atomic.Int64
}

// StartPostgres starts a server, with settings like "shared_buffers=1GB". As root, it runs it as nobody.
func StartPostgres(settings ...string) (p *Postgres, err error) {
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
	p = &Postgres{Address: addresses[0], dir: dir}
	if err := p.start(programs, settings); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		p.Stop()
		return nil, fmt.Errorf("start PostgreSQL: %w\n%s", err, log)
	}
	return p, nil
}

func (p *Postgres) start(programs string, settings []string) error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	credential, err := unprivileged(p.dir)
	if err != nil {
		return err
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, program), append(args, "-D", filepath.Join(p.dir, "data"))...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.dir, log, log, &syscall.SysProcAttr{Credential: credential}
		return cmd
	}
	if err := command("initdb", "--username=tollgate", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").Run(); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(p.Address)
	args := []string{"-h", host, "-p", port, "-k", ""}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	server := command("postgres", args...)
	if err := server.Start(); err != nil {
		return err
	}
	p.server = server
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := p.exec("SELECT 1"); err == nil || time.Now().After(deadline) {
			return err
		}
	}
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

func (p *Postgres) exec(statement string) error {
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
	return p.url(name), p.exec("CREATE DATABASE " + name)
}

// Stop ends the server and deletes its folder.
func (p *Postgres) Stop() {
	if p.server != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // No need for a last checkpoint.
		_ = p.server.Wait()
	}
	_ = os.RemoveAll(p.dir)
}
