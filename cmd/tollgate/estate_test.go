package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/cluster"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
	"tollgate/payments/store"
	"tollgate/router"
)

// An estate is a site whose gateway, simulator and cells are each a process.
type estate struct {
	*site
	head    string // The config, up to its cells.
	gateway *process
}

// A member is one of an estate's cells.
type member struct {
	*process
	name, address, database string
	weight                  int
}

// newMember returns a cell on that database, or on SQLite if it is empty.
func newMember(name, database string) *member {
	return &member{name: name, address: must(throwaway.Addresses(1))[0], database: cmp.Or(database, name+".db"), weight: 1}
}

// newEstate starts the cells and gives them their partitions. Any edit is made to the config first.
func newEstate(t *testing.T, edit func(*estate), members ...*member) *estate {
	at := must(throwaway.Addresses(3))
	s := newSite(t, app.Addresses{Gateway: at[0], Admin: at[1], Simulator: at[2]}, "")
	e := &estate{site: s, head: "payments: {public_url: \"http://" + at[0] + "\"}" + s.config}
	if edit != nil {
		edit(e)
	}
	e.writeConfig("tollgate.yaml", members...)
	e.serve("simulator")
	for _, m := range members {
		e.launch(m)
	}
	e.initCells(0)
	e.gateway = e.serve("gateway")
	return e
}

func (e *estate) writeConfig(name string, members ...*member) {
	text := e.head
	for _, m := range members {
		text += fmt.Sprintf("  - {name: %s, instances: [\"link://%s\"], database: %q, weight: %d}\n", m.name, m.address, m.database, m.weight)
	}
	write(e.t, e.path("next.yaml"), text)
	move(e.t, e.path("next.yaml"), e.path(name))
}

func (e *estate) launch(m *member) {
	e.t.Helper()
	m.process = e.serve("cell", "--name", m.name)
}

// relist makes these the cells, has every process reload, and starts those that are not running.
func (e *estate) relist(members ...*member) {
	e.t.Helper()
	reloads := map[*process]int{e.gateway: 0}
	for _, m := range members {
		if m.process != nil && !m.hasEnded() {
			reloads[m.process] = 0
		}
	}
	for p := range reloads {
		reloads[p] = strings.Count(p.log(), "config reloaded")
	}
	e.writeConfig("tollgate.yaml", members...)
	for p, before := range reloads {
		p.signal(syscall.SIGHUP)
		testkit.Eventually(e.t, "the config is reloaded", func() bool { return strings.Count(p.log(), "config reloaded") > before })
	}
	for _, m := range members {
		if m.process == nil || m.hasEnded() {
			e.launch(m)
		}
	}
}

func (e *estate) cells(exitCode int, args ...string) string {
	e.t.Helper()
	return e.run(exitCode, append([]string{"cells"}, args...)...)
}

// cluster returns the cells of the config as it now stands.
func (s *site) cluster() *cluster.Cluster {
	cells := must(app.LoadDir(s.dir)).Cluster()
	s.t.Cleanup(cells.Close)
	return cells
}

// pull moves users' partitions, whatever the weights say.
func (e *estate) pull(from, to *member, users ...string) error {
	_, err := cluster.PullOp.Ask(e.cluster(), to.name, cluster.Step{From: from.name, To: to.name, Partitions: partitionsOf(users...)})
	return err
}

func (e *estate) mustPull(from, to *member, users ...string) {
	e.t.Helper()
	succeed(e.t, e.pull(from, to, users...))
}

// pullAndKill has a cell killed as a step of the move ends.
func (e *estate) pullAndKill(doomed *member, step string, from, to *member, user string) {
	e.t.Helper()
	doomed.killed = true
	write(e.t, e.path(trapFile), fmt.Sprintf(trapFormat, step, doomed.cmd.Process.Pid))
	cells, what := e.cluster(), cluster.Step{From: from.name, To: to.name, Partitions: partitionsOf(user)}
	go func() { _, _ = cluster.PullOp.Ask(cells, to.name, what) }() // A target waits for its source to come back.
	testkit.Eventually(e.t, fmt.Sprintf("the step %q is reached", step), doomed.hasEnded)
}

// awaitState waits until a cell has partitions at a stage or in a doubt or, given none, until it has no such.
func (e *estate) awaitState(m *member, state string) {
	e.t.Helper()
	cells := e.cluster()
	leisurely(e.t, fmt.Sprintf("%s is in the state %q", m.name, state), func() bool {
		return slices.ContainsFunc(cluster.Summarise(cells.Refresh()), func(s cluster.Summary) bool {
			return s.Cell == m.name && s.Error == "" && (s.States[state] != nil || state == "" && len(s.States) == 0)
		})
	})
}

func partitionsOf(users ...string) (partitions []int) {
	for _, user := range users {
		partitions = append(partitions, router.Partition([]byte(user)))
	}
	return partitions
}

// usersOf returns users, each of a partition of its own, whom the ring gives to a cell.
func usersOf(count int, m *member, among ...*member) (users []string) {
	for i := 0; len(users) < count; i++ {
		user := fmt.Sprint("user-", i)
		if partition := partitionsOf(user)[0]; ringOwner(partition, among...) == m && !slices.Contains(partitionsOf(users...), partition) {
			users = append(users, user)
		}
	}
	return users
}

func ringOwner(partition int, members ...*member) *member {
	var cells []router.CellConfig
	for _, m := range members {
		cells = append(cells, router.CellConfig{Name: m.name, Weight: m.weight})
	}
	return members[router.Rank(cells, partition)[0]]
}

// sql runs a statement on a cell's database, behind its back, and returns the first value that it gives, if any.
func (e *estate) sql(m *member, statement string) (value string) {
	e.t.Helper()
	driver, address := "pgx", m.database
	if !store.IsPostgres(address) {
		driver, address = "sqlite", e.path(address)+"?_pragma=busy_timeout(5000)"
	}
	db := must(sql.Open(driver, address))
	defer db.Close()
	if err := db.QueryRow(statement).Scan(&value); !errors.Is(err, sql.ErrNoRows) {
		succeed(e.t, err)
	}
	return value
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// leisurely waits for something that is costly to ask about.
func leisurely(t *testing.T, what string, done func() bool) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(200 * time.Millisecond)
		return false
	})
}

// awaitAnswer repeats a call until it has that summary.
func awaitAnswer(t *testing.T, want string, c *client.Client, line, key, body string) (response *client.Response) {
	t.Helper()
	leisurely(t, line+" is answered "+want, func() bool {
		response = fetch(signed(t, c, line, key, body), c.HTTP)
		return summary(response) == want
	})
	return response
}

// A wire passes on TCP connections, or fails to.
type wire struct {
	address string

	mu      sync.Mutex
	changed *sync.Cond
	state   wireState
	conns   []net.Conn
}

type wireState int

const (
	whole   wireState = iota
	severed           // Its connections are closed.
	stuck             // Answers wait until its state changes.
)

func newWire(t *testing.T, to string) *wire {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	w := &wire{address: listener.Addr().String()}
	w.changed = sync.NewCond(&w.mu)
	t.Cleanup(func() {
		_ = listener.Close()
		w.set(severed)
	})
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go w.join(near, to)
		}
	}()
	return w
}

func (w *wire) join(near net.Conn, to string) {
	defer near.Close()
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer far.Close()
	w.mu.Lock()
	w.conns = append(w.conns, near, far)
	state := w.state
	w.mu.Unlock()
	if state == severed {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	for buffer := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = far.Read(buffer)
		for w.mu.Lock(); w.state == stuck; {
			w.changed.Wait()
		}
		w.mu.Unlock()
		_, _ = near.Write(buffer[:n]) // The other copy notices.
	}
}

func (w *wire) set(state wireState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state = state; state == severed {
		for _, conn := range w.conns {
			_ = conn.Close()
		}
		w.conns = nil
	}
	w.changed.Broadcast()
}

func (e *estate) stateDir() string { return must(app.LoadDir(e.dir)).Gateway.StateDir }
