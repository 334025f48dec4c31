package outbound

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"tollgate/internal/conf"
)

// Timeouts bounds one operation, which may take several calls.
type Timeouts struct {
	Connect time.Duration `yaml:"connect"` // For each call to get a connection, TLS included.
	Read    time.Duration `yaml:"read"`    // From then until its answer begins. It rises with `total` if only that is given.
	Total   time.Duration `yaml:"total"`   // For an operation that takes several calls.
}

// Check fills in what is left out and validates the timeouts.
func (t *Timeouts) Check(at conf.Place, usual Timeouts) {
	total := cmp.Or(t.Total, max(usual.Total, t.Connect+t.Read))
	if t.Total > usual.Total { // Whoever allows longer in all means to wait longer for the answer.
		usual.Read += t.Total - usual.Total
	}
	*t = Timeouts{cmp.Or(t.Connect, min(usual.Connect, total)), cmp.Or(t.Read, min(usual.Read, total)), total}
	conf.Between(at.At("total"), t.Total, time.Millisecond, 2*time.Minute)
	conf.Between(at.At("connect"), t.Connect, time.Millisecond, t.Total)
	conf.Between(at.At("read"), t.Read, time.Millisecond, t.Total)
}

type timeoutsKey struct{}

// Bound returns a context that holds every call made with it to the timeouts.
func (t Timeouts) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithValue(ctx, timeoutsKey{}, t), t.Total)
}

var errSlow = fmt.Errorf("no connection or answer in time: %w", context.DeadlineExceeded)
