package sock

import (
	"sync"
	"time"
)

// A deadline is pushed back on every request, and almost never reached. So the timer is left where it is,
// and moved only if it fires early.
type deadline struct {
	arm func(time.Time) error

	mu            sync.Mutex
	wanted, armed time.Time
}

func (d *deadline) set(t time.Time) (err error) {
	d.mu.Lock()
	d.wanted = t
	if !t.IsZero() && (d.armed.IsZero() || t.Before(d.armed)) {
		d.armed = t
		err = d.arm(t)
	}
	d.mu.Unlock()
	return err
}

// extend is called when the timer has fired. It reports whether that was early, and if so moves the timer.
func (d *deadline) extend() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.wanted.IsZero() && !time.Now().Before(d.wanted) {
		return false
	}
	d.armed = d.wanted
	return d.arm(d.wanted) == nil
}
