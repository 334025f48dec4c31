package gateway

import (
	"maps"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// smallBody is how much of a body any connection may have in memory.
	smallBody = 32 << 10
	// bodyBudget is how much all larger bodies may take together while they are read.
	bodyBudget = 256 << 20
)

// largeBodies bounds the memory of bodies that are still arriving. fasthttp sets aside the length that a request
// declares before anything is known of its sender, so a few bytes on each of many connections could take it all.
type largeBodies struct {
	maxBody  int
	patience time.Duration // The read timeout. A client that hangs up is not reported, so its share lapses.
	now      func() time.Time

	mu      sync.Mutex
	arrival map[*fasthttp.RequestHeader]share
	taken   int
	sweptAt time.Time
}

type share struct {
	bytes int
	until time.Time
}

// sizeOf returns the most that a request's body may take, or 0 if it is small or will be refused for its length.
func (l *largeBodies) sizeOf(header *fasthttp.RequestHeader) int {
	const chunked = -1
	size := header.ContentLength()
	if size == chunked {
		size = l.maxBody
	}
	if size <= smallBody || size > l.maxBody {
		return 0
	}
	return size
}

// admit runs between a request's headers and its body. Past the budget, only a small body is read.
func (l *largeBodies) admit(header *fasthttp.RequestHeader) (limits fasthttp.RequestConfig) {
	size := l.sizeOf(header)
	if size == 0 {
		return limits
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(header)
	now := l.now()
	if l.taken+size > bodyBudget && now.Sub(l.sweptAt) > l.patience/10 {
		l.sweptAt = now
		maps.DeleteFunc(l.arrival, func(_ *fasthttp.RequestHeader, s share) bool {
			if now.After(s.until) {
				l.taken -= s.bytes
			}
			return now.After(s.until)
		})
	}
	if l.taken+size > bodyBudget {
		return fasthttp.RequestConfig{MaxRequestBodySize: smallBody}
	}
	l.taken += size
	l.arrival[header] = share{size, now.Add(l.patience)}
	return limits
}

// release is called once reading has ended. It reports whether the request needed a share and got none.
func (l *largeBodies) release(header *fasthttp.RequestHeader) (denied bool) {
	if l.sizeOf(header) == 0 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.forget(header)
}

func (l *largeBodies) forget(header *fasthttp.RequestHeader) bool {
	s, had := l.arrival[header]
	l.taken -= s.bytes
	delete(l.arrival, header)
	return had
}
