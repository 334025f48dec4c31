package payments

import (
	"context"
	"errors"
	"sync"
	"time"

	"tollgate/payments/store"
)

const (
	sweepEvery  = 250 * time.Millisecond
	rewrapEvery = 2 * time.Second
	pruneEvery  = time.Minute
	sweepSize   = 256 // Of each kind of work, in one command.
)

// Run does the background work until ctx ends, then waits for the calls under way.
// Instances share the work: each claims an item under its partition's lock before acting on it.
func (c *Core) Run(ctx context.Context) {
	repeat := func(every time.Duration, job func() (more bool, err error)) {
		for tick := time.Tick(every); ctx.Err() == nil; {
			more, err := job()
			if err != nil && !store.Elsewhere(err) { // A partition is being switched over, and the next round will be without it.
				c.complaints.Do(func() { c.log.Error("background work failed, and will be tried again", "error", err) })
			}
			if !more || err != nil {
				select {
				case <-ctx.Done():
				case <-tick:
				}
			}
		}
	}
	var others sync.WaitGroup
	others.Go(func() { repeat(pruneEvery, c.Prune) })
	others.Go(func() { repeat(rewrapEvery, c.Rewrap) })
	others.Go(func() {
		repeat(sweepEvery, func() (bool, error) {
			c.Confirm(ctx)
			return false, nil
		})
	})
	repeat(sweepEvery, c.Sweep)
	others.Wait()
	c.AwaitPolls()
}

// Sweep expires holds, and starts polls of the payments and refunds that are due. It reports whether more are waiting.
func (c *Core) Sweep() (more bool, err error) {
	for _, sweep := range []func() (int, error){c.expireHolds, c.sweepPayments, c.sweepRefunds, c.sweepTransfers} {
		found, failure := sweep()
		if store.Elsewhere(failure) { // A partition has just been fenced, and the next sweep will leave it out.
			continue
		}
		more, err = more || found == sweepSize, errors.Join(err, failure)
	}
	return more, err
}

// AwaitPolls waits for the polls that Sweep and Confirm have started. It must not overlap with them.
func (c *Core) AwaitPolls() { c.polls.Wait() }

// Prune deletes some working records that are past their retention, and reports whether there may be more.
func (c *Core) Prune() (more bool, err error) {
	now, keep := c.now(), c.settings.Load().Retention
	return c.store.Prune(now.Add(-keep.Deliveries), now.Add(-keep.Exchanges))
}
