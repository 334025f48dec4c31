package link

import (
	"bufio"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A wire is one end of a connection: a reader, and a writer that sends together all that queued while it was busy.
type wire struct {
	conn   net.Conn
	reader *bufio.Reader
	wake   chan struct{}
	closed chan struct{}
	heard  atomic.Int64 // When the latest read began, as time since start.

	mu      sync.Mutex
	backlog []byte
	err     error // Why the wire closed.
}

var start = time.Now()

func newWire(conn net.Conn) *wire {
	w := &wire{conn: conn, wake: make(chan struct{}, 1), closed: make(chan struct{})}
	w.heard.Store(int64(time.Since(start)))
	w.reader = bufio.NewReaderSize(w, 64<<10)
	go w.write()
	return w
}

// Read fails once the peer has missed several heartbeats.
func (w *wire) Read(p []byte) (int, error) {
	now := time.Now()
	w.heard.Store(int64(now.Sub(start)))
	if err := w.conn.SetReadDeadline(now.Add(silenceLimit)); err != nil {
		return 0, err
	}
	return w.conn.Read(p)
}

// queue adds a frame to the backlog, unless that is full. The caller holds mu.
func (w *wire) queue(k kind, id uint32, appendPayload func([]byte) []byte) bool {
	end := len(w.backlog)
	if end > maxBacklog {
		return false
	}
	w.backlog = beginFrame(w.backlog, k, id)
	if appendPayload != nil {
		w.backlog = appendPayload(w.backlog)
	}
	endFrame(w.backlog[end:])
	if end == 0 {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	return true
}

// signal queues a frame that has no payload.
func (w *wire) signal(k kind) {
	w.mu.Lock()
	w.queue(k, 0, nil)
	w.mu.Unlock()
}

func (w *wire) write() {
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	var batch []byte
	for {
		select {
		case <-w.closed:
			return
		case <-heartbeat.C:
			w.signal(kindPing)
			continue
		case <-w.wake:
		}
		// Goroutines that are ready to run get to add their frames first. With none, this returns at once.
		runtime.Gosched()
		w.mu.Lock()
		batch, w.backlog = w.backlog, recycle(batch)
		w.mu.Unlock()

		err := w.conn.SetWriteDeadline(time.Now().Add(silenceLimit))
		if err == nil {
			_, err = w.conn.Write(batch)
		}
		if err != nil {
			w.close(err)
			return
		}
	}
}

func (w *wire) close(cause error) {
	w.mu.Lock()
	first := w.err == nil
	if first {
		w.err = cause
	}
	w.mu.Unlock()
	if first {
		close(w.closed)
		_ = w.conn.Close()
	}
}
