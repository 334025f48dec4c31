package bench

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"tollgate/channels"
	"tollgate/internal/cluster"
	"tollgate/router"
)

// Cells times moves and failures as clients see them, with real processes. Clients never retry.
// With Quick, the large partition has a tenth of its payments.
type Cells struct {
	Options

	scenario string
	results  Results
}

const (
	cellsRate      = 500 // Payments a second.
	largePartition = 100_000
)

// Run runs the benchmark. It needs PostgreSQL's programs, and nothing else running.
func (c *Cells) Run(ctx context.Context) (Results, error) {
	names := []string{"grow", "large-sqlite", "large-postgres", "instance-sqlite", "instance-postgres", "cell", "failover"}
	drills := []func(*estate) error{c.grow, c.largeOnSQLite, c.largeOnPostgres, c.restart, c.loseInstance, c.loseCell, c.failOver}
	if err := checkOnly(c.Only, names); err != nil {
		return nil, err
	}
	for i, name := range names {
		if !c.wants(name) {
			continue
		}
		fmt.Fprintln(c.Progress, name)
		c.scenario = name + ": "
		e := &estate{ctx: ctx, program: c.Program}
		err := drills[i](e)
		if e.close(); err != nil {
			return c.results, fmt.Errorf("%s: %w", name, err)
		}
	}
	return c.results, nil
}

func pause(d time.Duration) func() error {
	return func() error {
		time.Sleep(d)
		return nil
	}
}

// drill tops up users whose partitions fit, and has them pay through the steps and for a second before.
func (c *Cells) drill(e *estate, fits func(int) bool, method string, steps ...func() error) (samples, error) {
	users, err := e.users(1000, fits)
	if err != nil {
		return nil, err
	}
	seen, err := e.watch(users, method, cellsRate, func() error { return inTurn(slices.Insert(steps, 0, pause(time.Second))...) })
	if err != nil {
		return nil, err
	}
	faults, err := e.faults(seen)
	c.results.report(c.scenario+"requests", float64(len(seen)))
	c.results.under(c.scenario+"acknowledged payments lost, and faults in the books", faults, 1)
	return seen, err
}

// timed is a step that reports its duration.
func (c *Cells) timed(name string, step func() error) func() error {
	return func() error {
		began := time.Now()
		err := step()
		c.results.report(c.scenario+name+", s", time.Since(began).Seconds())
		return err
	}
}

func (c *Cells) judgeMove(seen samples) {
	c.results.under(c.scenario+"failed requests", float64(len(seen.failed())), 1)
	c.results.report(c.scenario+"p99, ms", seen.milliseconds(0.99))
	c.results.under(c.scenario+"longest wait of any request, ms", seen.milliseconds(1), 1000)
}

// grow adds a cell on PostgreSQL to two on SQLite and empties it again, under card payments.
func (c *Cells) grow(e *estate) error {
	_, url, err := e.postgres()
	if err == nil {
		err = e.start(cellPlan{"", 1, 1}, cellPlan{"", 1, 1}, cellPlan{url, 1, 0})
	}
	if err != nil {
		return err
	}
	rebalance := func(weight int) func() error {
		return func() error {
			cells := slices.Clone(e.cells.Cells())
			cells[2].Weight = weight
			e.cells.Apply(cells, e.config.Link.Secrets)
			return e.cells.Rebalance(e.ctx, nil, func(cluster.Progress) {})
		}
	}
	seen, err := c.drill(e, anywhere, "card", c.timed("from 2 cells to 3", rebalance(1)), c.timed("and back", rebalance(0)))
	c.judgeMove(seen)
	return err
}

func (c *Cells) largeOnSQLite(e *estate) error { return c.large(e, "", "") }

func (c *Cells) largeOnPostgres(e *estate) error {
	server, from, err := e.postgres()
	if err != nil {
		return err
	}
	to, err := server.NewDatabase()
	if err != nil {
		return err
	}
	return c.large(e, from, to)
}

// large moves one full partition, which takes all the load.
func (c *Cells) large(e *estate, from, to string) error {
	const partition = 7
	fits := func(p int) bool { return p == partition }
	if err := e.start(cellPlan{from, 1, 1}, cellPlan{to, 1, 0}); err != nil {
		return err
	}
	users, err := e.users(1000, fits)
	fill := e.load(users, channels.MethodBalance)
	if fill.Requests = largePartition; c.Quick {
		fill.Requests /= 10
	}
	if err == nil {
		_, err = fill.Run(e.ctx)
	}
	if err != nil {
		return err
	}
	c.results.report(c.scenario+"payments in the partition beforehand", float64(fill.Requests))
	seen, err := c.drill(e, fits, channels.MethodBalance, c.timed("the move", func() error {
		_, err := cluster.PullOp.Ask(e.cells, cellName(1), cluster.Step{From: cellName(0), To: cellName(1), Partitions: []int{partition}})
		return err
	}), pause(time.Second))
	c.judgeMove(seen)
	return err
}

// interrupt times the trouble that follows the last of some steps, and goes on for long enough to see it miss its target.
func (c *Cells) interrupt(e *estate, since string, within time.Duration, before, last func() error) error {
	var moment time.Time
	seen, err := c.drill(e, anywhere, channels.MethodBalance, before, func() error {
		moment = time.Now()
		return last()
	}, pause(within+time.Second))
	c.results.report(c.scenario+"failed requests", float64(len(seen.failed())))
	c.results.under(c.scenario+"last failed or slow answer after "+since+", s", seen.troubleAfter(moment), within.Seconds())
	return err
}

// restart kills a cell's only instance, and starts it again at once, as a supervisor would.
func (c *Cells) restart(e *estate) error {
	if err := e.start(cellPlan{"", 1, 1}); err != nil {
		return err
	}
	return c.interrupt(e, "the kill", 2*time.Second, pause(0), func() error {
		return inTurn(func() error { return e.signal(0, syscall.SIGKILL) }, func() error { return e.launch(0, 0) })
	})
}

func (c *Cells) loseInstance(e *estate) error {
	_, url, err := e.postgres()
	if err == nil {
		err = e.start(cellPlan{url, 2, 1})
	}
	if err != nil {
		return err
	}
	return c.interrupt(e, "the kill", 2*time.Second, pause(0), func() error { return e.signal(0, syscall.SIGKILL) })
}

// failOver crashes the primary, and promotes its synchronous standby a while later, as a manager would.
func (c *Cells) failOver(e *estate) error {
	primary, url, err := e.postgres()
	if err != nil {
		return err
	}
	standby, err := primary.StartStandby()
	if err != nil {
		return err
	}
	e.servers = append(e.servers, standby)
	if err := e.start(cellPlan{primary.OrStandby(url, standby), 2, 1}); err != nil {
		return err
	}
	return c.interrupt(e, "the order to promote", 5*time.Second, func() error {
		primary.Crash()
		return pause(2 * time.Second)()
	}, standby.Promote)
}

// loseCell hangs one cell of three, and later kills it. It is the one with home, which the others ask for their controls.
func (c *Cells) loseCell(e *estate) error {
	if err := e.start(cellPlan{"", 1, 1}, cellPlan{"", 1, 1}, cellPlan{"", 1, 1}); err != nil {
		return err
	}
	lost := router.Rank(e.cells.Cells(), router.Home)[0]
	theirs, err := e.users(300, func(p int) bool { return e.cells.Owner(p) == cellName(lost) })
	if err != nil {
		return err
	}
	others, err := e.users(600, func(p int) bool { return e.cells.Owner(p) != cellName(lost) })
	if err != nil {
		return err
	}
	for _, phase := range []struct {
		name   string
		signal syscall.Signal
		lasts  time.Duration
	}{
		{"calm", syscall.SIGCONT, 3 * time.Second}, {"hung", syscall.SIGSTOP, 8 * time.Second},
		{"calm again", syscall.SIGCONT, 3 * time.Second}, {"down", syscall.SIGKILL, 3 * time.Second},
	} {
		var began time.Time
		var own samples
		seen, err := e.watch(others, channels.MethodBalance, cellsRate*2/3, func() (err error) {
			began, err = time.Now(), e.signal(lost, phase.signal)
			if err == nil {
				own, err = e.watch(theirs, channels.MethodBalance, cellsRate/3, pause(phase.lasts))
			}
			return err
		})
		if err != nil {
			return err
		}
		name := c.scenario + phase.name + ": "
		c.results.under(name+"other cells' failed requests", float64(len(seen.failed())), 1)
		c.results.report(name+"other cells' p99, ms", seen.milliseconds(0.99))
		if phase.signal == syscall.SIGCONT {
			continue
		}
		quick := func(one sample) bool { return one.failure == "503 unavailable" && one.took < slow }
		var last time.Duration
		for _, one := range own.where(func(one sample) bool { return !quick(one) }) {
			last = max(last, one.due.Sub(began))
		}
		c.results.under(name+"its users get a quick 503 from, s", last.Seconds(), 2)
		c.results.report(name+"p99 of those, ms", own.where(quick).milliseconds(0.99))
		c.results.report(name+"longest wait before that, ms", own.milliseconds(1))
	}
	return nil
}
