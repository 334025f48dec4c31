package limiter

import "time"

// A waiter is a call that waits for a place. Waiters are reused, so that overload makes no garbage.
type waiter struct {
	Place
	refusal error
	ended   chan struct{}
	timer   *time.Timer

	line         *line // Nil once its wait has ended.
	older, newer *waiter
}

// A line is waiters in the order that they came.
type line struct{ oldest, newest *waiter }

func (l *line) push(w *waiter) {
	if w.line, w.older, w.newer = l, l.newest, nil; l.newest == nil {
		l.oldest = w
	} else {
		l.newest.newer = w
	}
	l.newest = w
}

func (l *line) remove(w *waiter) {
	if w.line = nil; w.older == nil {
		l.oldest = w.newer
	} else {
		w.older.newer = w.newer
	}
	if w.newer == nil {
		l.newest = w.older
	} else {
		w.newer.older = w.older
	}
}

// wait lets go of the lock meanwhile.
func (a *Adaptive) wait(call Call, in *line, patience time.Duration) (Place, error) {
	w := a.spare.newest
	if w == nil {
		w = &waiter{ended: make(chan struct{}, 1), timer: time.NewTimer(patience)}
	} else {
		a.spare.remove(w)
		w.timer.Reset(patience)
	}
	w.Place = Place{call: call}
	in.push(w)
	a.queued++
	for rank := 0; a.queued > max(a.config.Queue, int(a.limit)); rank++ {
		if newest := a.queues[rank].newest; newest != nil {
			a.end(newest, ErrFull)
			break
		}
	}

	a.mu.Unlock()
	select {
	case <-w.ended:
		a.mu.Lock()
	case <-w.timer.C:
		if a.mu.Lock(); w.line != nil {
			a.end(w, ErrFull)
		}
		<-w.ended
	}
	w.timer.Stop()
	a.spare.push(w)
	return w.Place, w.refusal
}

// end ends a wait, with a place or without.
func (a *Adaptive) end(w *waiter, refusal error) {
	w.line.remove(w)
	a.queued--
	if w.refusal = refusal; refusal == nil {
		w.Place = a.admit(w.call)
	} else {
		a.hold(w.call, -1)
		g := &a.gauges[w.call.Priority]
		g.proven = g.goal > 0
	}
	w.ended <- struct{}{}
}
