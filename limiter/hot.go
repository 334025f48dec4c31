package limiter

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	hotSlots  = 128 // Whoever makes more than one call in this many is sure to be found.
	hotShown  = 10
	hotPeriod = 10 * time.Second
)

// Hottest finds the busiest of any number of callers in fixed memory, by the Space-Saving algorithm.
// It covers the last 10 to 20 seconds.
type Hottest struct {
	mu           sync.Mutex
	recent, past hotCounts
}

type hotCounts struct {
	since time.Time
	total int
	slots [hotSlots]hotSlot
}

type hotSlot struct {
	key            Key
	count, doubted int // It took over the count of the caller that it replaced.
	merchant       string
	user           []byte
}

// A Hot is one busy caller. Its figures are lower bounds, but for the chance of sampling.
type Hot struct {
	Merchant  string  `json:"merchant"`
	User      string  `json:"user,omitempty"`
	PerSecond float64 `json:"per_second"`
	Share     float64 `json:"share"` // Of all calls.
}

// Add counts calls by one caller.
func (h *Hottest) Add(key Key, merchant string, user []byte, calls int, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.age(now)
	h.recent.total += calls
	least := &h.recent.slots[0]
	for i := range h.recent.slots {
		slot := &h.recent.slots[i]
		if slot.key == key && slot.count > 0 {
			slot.count += calls
			return
		} else if slot.count < least.count {
			least = slot
		}
	}
	*least = hotSlot{key, least.count + calls, least.count, merchant, append(least.user[:0], user...)}
}

func (h *Hottest) age(now time.Time) {
	for now.Sub(h.recent.since) >= hotPeriod {
		h.past.since, h.past.total = h.recent.since, h.recent.total
		h.recent.since, h.recent.total = h.past.since.Add(hotPeriod), 0
		if now.Sub(h.recent.since) >= hotPeriod {
			h.past.total, h.recent.since = 0, now
		}
		// One by one: swapping them whole would need 8 KiB of stack, and so double that of every connection in turn.
		for i := range h.recent.slots {
			h.past.slots[i], h.recent.slots[i] = h.recent.slots[i], h.past.slots[i]
			h.recent.slots[i].count = 0
		}
	}
}

// Top returns the ten busiest at most, leaving out any with under 1% of the calls.
func (h *Hottest) Top(now time.Time) (top []Hot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.age(now)
	calls, span := map[[2]string]float64{}, time.Second
	for _, counts := range []*hotCounts{&h.recent, &h.past} {
		if counts.total == 0 {
			continue
		}
		span = max(span, now.Sub(counts.since))
		for _, slot := range &counts.slots {
			if slot.count > 0 {
				calls[[2]string{slot.merchant, string(slot.user)}] += float64(slot.count - slot.doubted)
			}
		}
	}
	for name, n := range calls {
		if share := n / float64(h.recent.total+h.past.total); share >= 0.01 {
			top = append(top, Hot{name[0], name[1], n / span.Seconds(), share})
		}
	}
	slices.SortFunc(top, func(a, b Hot) int { return cmp.Compare(b.Share, a.Share) })
	return top[:min(len(top), hotShown)]
}
