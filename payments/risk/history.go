package risk

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"tollgate/internal/clock"
)

const (
	// Memory is the longest window that rules can ask for.
	Memory = 30 * 24 * time.Hour
	// maxSpells is how many movements are remembered one by one. Past it, neighbours are joined.
	maxSpells = 32
	// maxKnown is how many devices, and how many tokens, are remembered.
	maxKnown = 8
	// maxSum is where sums stop growing, low enough for a rule to multiply one by a thousand.
	maxSum = 1 << 52
)

// A History is what is remembered of the movements that one user has been allowed. It takes at most about 600 bytes.
type History struct {
	totals  []total
	spells  []spell  // Oldest first.
	devices []uint32 // Latest last.
	tokens  []Prints // Each as it was first used.
}

// A total is all the movements in one currency.
type total struct {
	currency   string
	count, sum int64
}

func (t total) mean() int64 { return t.sum / max(t.count, 1) }

// A spell is one movement, or several in one currency that count as of the latest.
type spell struct {
	began, at  clock.Time
	total      int // The position of its currency's.
	count, sum int64
}

func (h *History) place(currency string) int {
	return slices.IndexFunc(h.totals, func(t total) bool { return t.currency == currency })
}

func (h *History) total(currency string) total {
	if i := h.place(currency); i >= 0 {
		return h.totals[i]
	}
	return total{}
}

// since counts the movements after a time, and sums those of them in a currency.
func (h *History) since(from clock.Time, currency string) (count, sum int64) {
	place := h.place(currency)
	for _, s := range h.spells {
		if s.at > from {
			if count += s.count; s.total == place {
				sum = min(sum+s.sum, maxSum)
			}
		}
	}
	return count, sum
}

// firstUse returns where a token was first used, which for a new one is here.
func (h *History) firstUse(now Prints) Prints {
	if i := slices.IndexFunc(h.tokens, func(p Prints) bool { return p.Token == now.Token }); i >= 0 {
		return h.tokens[i]
	}
	return now
}

// Add remembers a movement that has been allowed.
func (h *History) Add(m *Movement, now clock.Time) {
	place := h.place(m.Currency)
	if place < 0 {
		place, h.totals = len(h.totals), append(h.totals, total{currency: m.Currency})
	}
	if t := &h.totals[place]; t.sum+m.Amount <= maxSum { // Past that, the mean stays as it is.
		t.count, t.sum = t.count+1, t.sum+m.Amount
	}
	h.spells = slices.DeleteFunc(h.spells, func(s spell) bool { return s.at <= now.Add(-Memory) })
	if h.spells = append(h.spells, spell{now, now, place, 1, m.Amount}); len(h.spells) > maxSpells {
		h.join(now)
	}

	h.devices = append(slices.DeleteFunc(h.devices, func(d uint32) bool { return d == m.Prints.Device }), m.Prints.Device)
	if m.Prints.Token != 0 && !slices.ContainsFunc(h.tokens, func(p Prints) bool { return p.Token == m.Prints.Token }) {
		h.tokens = append(h.tokens, m.Prints)
	}
	h.devices, h.tokens = h.devices[max(0, len(h.devices)-maxKnown):], h.tokens[max(0, len(h.tokens)-maxKnown):]
}

// join makes one spell of the two of a currency that cover the least time for their age. The older's movements then
// count as later than they were, so a window may hold a little too much, and never too little.
func (h *History) join(now clock.Time) {
	older, newer, least := 0, 0, 0.0
	for j := 1; j < len(h.spells); j++ {
		i := j - 1
		for i >= 0 && h.spells[i].total != h.spells[j].total {
			i--
		}
		if i < 0 {
			continue
		}
		if blur := float64(h.spells[j].at-h.spells[i].began) / float64(max(now-h.spells[j].at, 0)+1000); newer == 0 || blur < least {
			older, newer, least = i, j, blur
		}
	}
	if newer > 0 { // Otherwise each is in a currency of its own, and there are only so many.
		into := &h.spells[newer]
		into.began = h.spells[older].began
		into.count, into.sum = into.count+h.spells[older].count, min(into.sum+h.spells[older].sum, maxSum)
		h.spells = slices.Delete(h.spells, older, older+1)
	}
}

// Encode returns the history as it is stored: each list's length, and then its items, all as varints.
func (h *History) Encode() []byte {
	out := make([]byte, 0, 64+10*len(h.spells))
	put := func(numbers ...int64) {
		for _, n := range numbers {
			out = binary.AppendVarint(out, n)
		}
	}
	put(int64(len(h.totals)), int64(len(h.spells)), int64(len(h.devices)), int64(len(h.tokens)))
	for _, t := range h.totals {
		put(int64(t.currency[0])<<16|int64(t.currency[1])<<8|int64(t.currency[2]), t.count, t.sum)
	}
	var last clock.Time
	for _, s := range h.spells {
		put(int64(s.at-last), int64(s.at-s.began), int64(s.total), s.count, s.sum)
		last = s.at
	}
	for _, device := range h.devices {
		put(int64(device))
	}
	for _, p := range h.tokens {
		put(int64(p.Token), int64(p.IP), int64(p.Device))
	}
	return out
}

// Decode reads what Encode wrote. Nothing at all is a user with no history.
func Decode(stored []byte) (h History, err error) {
	if len(stored) == 0 {
		return h, nil
	}
	next := func() int64 {
		n, size := binary.Varint(stored)
		if size <= 0 {
			err = errors.New("a user's risk history is damaged")
			return 0
		}
		stored = stored[size:]
		return n
	}
	length := func() int64 { return min(max(next(), 0), int64(len(stored))) }
	totals, spells, devices, tokens := length(), length(), length(), length()
	for range totals {
		code := next()
		h.totals = append(h.totals, total{string([]byte{byte(code >> 16), byte(code >> 8), byte(code)}), next(), next()})
	}
	h.spells = make([]spell, spells, spells+1)
	var last clock.Time
	for i := range h.spells {
		last += clock.Time(next())
		h.spells[i] = spell{last - clock.Time(next()), last, int(next()), next(), next()}
	}
	for range devices {
		h.devices = append(h.devices, uint32(next()))
	}
	for range tokens {
		h.tokens = append(h.tokens, Prints{uint32(next()), uint32(next()), uint32(next())})
	}
	return h, err
}
