package link

import (
	"fmt"
	"net"
	"time"
)

// sweepEvery is how late a timeout may be. One sweep for all calls is far cheaper than a timer for each.
const sweepEvery = 50 * time.Millisecond

// A session is the client's end of one connection, with the calls that await a reply on it.
type session struct {
	*wire

	// Guarded by the wire's mutex.
	waiting  map[uint32]*Call
	lastID   uint32
	retiring bool
	stalled  bool
}

// newSession calls silent if it gives up on a peer that has stopped answering.
func newSession(conn net.Conn, silent func()) *session {
	s := &session{wire: newWire(conn), waiting: map[uint32]*Call{}}
	go func() {
		err := s.readReplies()
		if timedOut(err) {
			silent()
		}
		s.close(err)
	}()
	go s.sweep()
	return s
}

// start queues a call. Unless it fails, exactly one result will arrive on call.done.
func (s *session) start(k kind, call *Call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retiring || s.err != nil {
		return errRetired
	}
	if s.stalled {
		return ErrStalled
	}
	s.lastID++
	if len(s.waiting) >= maxInFlight || !s.queue(k, s.lastID, call.Request.appendTo) {
		return ErrBusy
	}
	s.waiting[s.lastID] = call
	return nil
}

func (s *session) readReplies() error {
	var buffer []byte
	for {
		f, err := readFrame(s.reader, buffer)
		if err != nil {
			return err
		}
		buffer = f.payload
		switch f.kind {
		case kindPing:
		case kindGoAway:
			s.retire()
		case kindReply:
			var reply Reply
			if err := reply.decode(f.payload); err != nil {
				return err
			}
			s.mu.Lock()
			call := s.waiting[f.id]
			delete(s.waiting, f.id)
			s.mu.Unlock()
			if call != nil { // Otherwise it has timed out.
				call.Reply = reply
				call.buffer, buffer = buffer, call.buffer
				call.done <- nil
			}
		default:
			return fmt.Errorf("%w: a server sent kind %d", errMalformed, f.kind)
		}
	}
}

func (s *session) retire() {
	s.mu.Lock()
	s.retiring = true
	s.mu.Unlock()
}

// sweep ends the calls that will get no reply, and closes a retiring session once it is idle.
func (s *session) sweep() {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.closed:
		}
		now := time.Now()
		s.mu.Lock()
		s.stalled = now.Sub(start)-time.Duration(s.heard.Load()) > stallLimit
		for id, call := range s.waiting {
			switch {
			case s.err != nil:
				call.done <- fmt.Errorf("link lost: %w", s.err)
			case now.After(call.deadline):
				call.done <- ErrTimeout
			default:
				continue
			}
			delete(s.waiting, id)
		}
		finished := s.err != nil || s.retiring && len(s.waiting) == 0
		s.mu.Unlock()
		if finished {
			s.close(net.ErrClosed)
			return
		}
	}
}
