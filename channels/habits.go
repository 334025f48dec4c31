package channels

import (
	"hash/maphash"
	"sync/atomic"
)

// habits remembers each user's last good channel for a method, in 8 MiB. Users who share a slot push each other
// out, and a restart forgets all: that costs only a few points of a score.
type habits [1 << 20]atomic.Uint64

var habitSeed = maphash.MakeSeed()

// slot returns a user's, and what it holds if the channel is their last good one.
func (h *habits) slot(need *Need, channel string) (*atomic.Uint64, uint64) {
	user := maphash.Comparable(habitSeed, [3]string{need.Merchant, need.User, need.Method})
	return &h[user%uint64(len(h))], user ^ maphash.String(habitSeed, channel)
}

func (h *habits) note(need *Need, channel string) {
	if slot, mark := h.slot(need, channel); need.User != "" {
		slot.Store(mark)
	}
}

func (h *habits) lastGood(need *Need, channel string) bool {
	slot, mark := h.slot(need, channel)
	return slot.Load() == mark
}
