package channels

import (
	"math/bits"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// habits remembers each user's last good channel for a method, in 8 MiB. Users who share a slot push each other
// out, and a restart forgets all: that costs only a few points of a score.
type habits [1 << 20]atomic.Uint64

// A habit is one user's slot. The zero habit, for a payment with no user, remembers nothing.
type habit struct {
	slot *atomic.Uint64
	user uint64
}

// probing is the bit of a slot that keeps the next good charge from changing it.
const probing = 1

func (h *habits) of(need *Need) habit {
	if need.User == "" {
		return habit{}
	}
	var user uint64
	for _, part := range [...]string{need.Merchant, need.User, need.Method} {
		user = bits.RotateLeft64(user, 21) ^ xxhash.Sum64String(part)
	}
	return habit{&h[user%uint64(len(h))], user}
}

func (h habit) mark(channel string) uint64 { return (h.user ^ xxhash.Sum64String(channel)) &^ probing }

func (h habit) is(channel string) bool {
	return h.slot != nil && h.slot.Load()&^probing == h.mark(channel)
}

// skipNext is for a probe. If probes made habits, regular users would in time be spread evenly over all channels.
func (h habit) skipNext() {
	if h.slot != nil {
		h.slot.Or(probing)
	}
}

func (h habit) note(channel string) {
	if h.slot != nil && h.slot.And(^uint64(probing))&probing == 0 {
		h.slot.Store(h.mark(channel))
	}
}
