package store

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"
)

const (
	maxBatch = 512
	maxQueue = 16384
	// writeAheadEvery is how many commands are decided before the database is given something to do.
	writeAheadEvery = 96
	// maxWait is how long a command may queue. Later than this, its caller has probably given up.
	maxWait = 10 * time.Second
	// stuckAfter is how long a commit may take before new commands are refused, rather than queued behind it.
	stuckAfter = 3 * time.Second
	// maxLoadRounds bounds how many times rows read can lead to more being wanted.
	maxLoadRounds = 3
)

// The errors of Do that are not a command's own or a partition's refusal. After any but ErrUnknown, nothing has been written.
var (
	ErrBusy        = errors.New("too many commands are waiting for the database")
	ErrFull        = errors.New("the database's disk is full")
	ErrUnavailable = errors.New("the database cannot be written")
	ErrUnknown     = errors.New("the commit may or may not have happened")

	// errRejected means that the database would not take a row, or holds a damaged one, which is one command's fault.
	errRejected = fmt.Errorf("%w: it rejected a row", ErrUnavailable)
	errForgot   = errors.New("the database lacks a commit that this process made")
)

// A Command is one all-or-nothing change to the books.
//
// Its functions run on the committer, and may run again if the batch is retried.
// So they must be quick, and have no effect but on the Tx and on their own results.
type Command struct {
	Partitions []int // Those that it needs this cell to serve.
	Beside     []int // Others to lock, whoever serves them.
	// Want, if set, names the rows that Apply will need, so that a whole batch's are read together.
	// It is called again while what it has read leads it to want more.
	Want func(*Tx)
	// Apply decides. If it fails, its changes are taken back and the rest of the batch goes on.
	Apply func(*Tx) error

	fencing bool
	queued  time.Time
	result  error
	done    chan struct{}
}

// Do runs a command with whatever others are waiting, and returns once the batch is on disk.
// Even a refusal waits for that, since it may rest on an earlier command of the same batch.
func (s *Store) Do(c *Command) error {
	c.queued, c.done = time.Now(), make(chan struct{})
	if err := s.enqueue(c); err != nil {
		return err
	}
	<-c.done
	return c.result
}

func (s *Store) enqueue(c *Command) error {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.closed {
		return fmt.Errorf("%w: it is closed", ErrUnavailable)
	}
	if since := s.busySince.Load(); since != 0 && c.queued.UnixMilli()-since > stuckAfter.Milliseconds() {
		return fmt.Errorf("%w: a commit is stuck", ErrUnavailable)
	}
	select {
	case s.queue <- c:
		commandsQueued.Inc()
		return nil
	default:
		return ErrBusy
	}
}

// commitBatches is the committer. A batch is whatever queued during the last commit, so an idle cell adds no wait.
func (s *Store) commitBatches() {
	defer close(s.stopped)
	for first := range s.queue {
		runtime.Gosched() // Callers that the last commit woke may be about to queue again.
		batch := []*Command{first}
		for len(batch) < maxBatch && len(s.queue) > 0 {
			batch = append(batch, <-s.queue)
		}
		commandsQueued.Add(-float64(len(batch)))
		s.lastBatch.Store(int64(len(batch)))
		began := time.Now()
		s.busySince.Store(began.UnixMilli())
		s.commit(slices.DeleteFunc(slices.Clone(batch), func(c *Command) bool {
			c.result = ErrBusy
			return began.Sub(c.queued) > maxWait
		}))
		s.busySince.Store(0)
		commitTime.UpdateDuration(began)
		commandsDone.Add(len(batch))
		for _, c := range batch {
			close(c.done)
		}
	}
}

// commit sets each command's result.
func (s *Store) commit(batch []*Command) {
	if len(batch) == 0 {
		return
	}
	err := s.attempt(batch)
	if errors.Is(err, errRejected) && len(batch) > 1 {
		s.commit(batch[:len(batch)/2])
		s.commit(batch[len(batch)/2:])
		return
	}
	if errors.Is(err, ErrUnavailable) { // Often only a connection that died while idle, or a lock since freed.
		err = s.attempt(batch)
	}
	if errors.Is(err, errForgot) {
		if err = s.attempt([]*Command{s.fence(err.Error())}); err == nil {
			err = s.attempt(batch)
		} else {
			err = fmt.Errorf("%w: %w", ErrUnavailable, errForgot)
		}
	}
	s.failing.Store(err != nil)
	if err == nil {
		return
	}
	commitsFailed.Inc()
	s.complaints.Do(func() { s.log.Error("a commit failed", "commands", len(batch), "error", err) })
	for _, c := range batch {
		c.result = err
	}
}

func (s *Store) attempt(batch []*Command) error {
	defer s.writer.rollback()
	tx := newTx(s, len(batch))
	if err := tx.begin(batch); err != nil {
		return err
	}
	for i, c := range batch {
		if i > 0 && i%writeAheadEvery == 0 {
			tx.writeAhead()
		}
		if c.result = tx.apply(c); tx.err != nil {
			return tx.settle()
		}
	}
	if err := tx.commit(); err != nil {
		return err
	}
	for number, p := range tx.locked {
		s.committed[number] = p.is
		s.remember(&p.is)
	}
	tx.announce()
	return nil
}

// begin locks the batch's partitions, in ascending order, and reads what its commands want.
func (tx *Tx) begin(batch []*Command) error {
	var numbers []int
	for _, c := range batch {
		numbers = append(append(numbers, c.Partitions...), c.Beside...)
	}
	slices.Sort(numbers)
	wanted := func() []load {
		for _, c := range batch {
			if c.Want != nil {
				tx.want(c)
			}
		}
		return tx.loads()
	}
	tx.err = tx.store.writer.begin(slices.Compact(numbers), wanted(), func(values []any) error {
		p, err := partitionTable.decode(values)
		if err == nil {
			tx.locked[p.Number], tx.logging = &lockedPartition{was: *p, is: *p}, tx.logging || p.Move != nil
		}
		return err
	})
	for number, p := range tx.locked { // As after a failover to a standby that was behind.
		if last := &tx.store.committed[number]; p.is.Doubt == "" && !batch[0].fencing && (p.is.Epoch < last.Epoch || p.is.Epoch == last.Epoch && p.is.Owner == tx.store.cell && p.is.Seq < last.Seq) {
			return cmp.Or(tx.err, errForgot)
		}
	}
	for range maxLoadRounds {
		loads := wanted()
		if len(loads) == 0 {
			break
		}
		tx.read(loads)
	}
	return tx.err
}

// want survives a panic, since Apply reads whatever it needs that has not been read for it.
func (tx *Tx) want(c *Command) {
	defer func() {
		if cause := recover(); cause != nil {
			tx.store.complaints.Do(func() { tx.store.log.Error("a command panicked", "panic", cause, "stack", string(debug.Stack())) })
		}
	}()
	c.Want(tx)
}

func (tx *Tx) apply(c *Command) (err error) {
	for _, number := range c.Partitions {
		if !tx.Serves(number) {
			return refuse(&tx.locked[number].is, tx.store.cell)
		}
	}
	tx.command, tx.undo = c, tx.undo[:0]
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a command panicked: %v\n%s", cause, debug.Stack())
		}
		if err != nil {
			tx.rewind(0)
		}
	}()
	return c.Apply(tx)
}
