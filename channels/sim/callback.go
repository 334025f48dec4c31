package sim

import (
	"bytes"
	"context"
	"net/http"
	"time"
)

const (
	maxCallbacks = 10_000 // Under way at once. Past this, like any channel's, some are lost.
	// lateBy is how long news that contradicts an answer is held back, so that the answer arrives first.
	lateBy = 300 * time.Millisecond
)

// An event is the state of a charge, or of a refund with its charge.
type event struct{ item, charge Item }

// news is events to be called back in order.
type news struct {
	events []event
	wait   time.Duration
	early  bool // Before the call that caused it is answered.
}

// A notice is an event in one protocol's words.
type notice struct {
	header  http.Header
	body    []byte
	receipt string // If set, the answer's body must be exactly this.
}

// announce plans the callbacks for an event. The generic protocol calls back only with what no answer has told.
func (c *call) announce(e event, untold bool, wait time.Duration) {
	if e.item.CallbackURL == "" {
		return
	}
	mishap := c.faults[c.channel].drawCallback()
	switch scenario := e.charge.Scenario; scenario {
	case duplicateCallback, lostCallback, earlyCallback, reorderedCallback:
		if e.item.Protocol != generic || !e.item.isRefund() {
			mishap = scenario
		}
	}
	if mishap == lostCallback || mishap == "" && !untold && e.item.Protocol == generic {
		return
	}
	n := news{[]event{e}, wait, mishap == earlyCallback}
	switch mishap {
	case duplicateCallback:
		n.events = append(n.events, e)
	case reorderedCallback: // What came before it arrives after it.
		stale := e.charge
		stale.Refunded = 0
		if !e.item.isRefund() {
			stale.Status, stale.CompletedAt = pending, 0
		}
		n.events = append(n.events, event{stale, stale})
	}
	c.news = append(c.news, n)
}

// send calls back in the background, trying each event for about a minute.
func (s *Server) send(n news) {
	if n.early && s.deliver(n.events[0]) {
		return
	}
	select {
	case s.calling <- struct{}{}:
	default:
		return
	}
	s.callbacks.Go(func() {
		defer func() { <-s.calling }()
		for _, e := range n.events {
			for wait := n.wait; wait < time.Minute && s.sleep(wait) && !s.deliver(e); {
				wait = 2*wait + 250*time.Millisecond
			}
		}
	})
}

// notices signs an event afresh. A protocol may have none for it, or several.
func (s *Server) notices(e event) []notice {
	switch protocol := e.item.Protocol; {
	case protocol == generic:
		return s.genericNotices(e)
	case protocol == stripe:
		return s.stripeNotices(e)
	case s.keys == nil: // The books are from a run that had them.
		return nil
	case protocol == alipay:
		return s.alipayNotices(e)
	default:
		return s.wechatNotices(e)
	}
}

func (s *Server) deliver(e event) bool {
	ctx, cancel := context.WithTimeout(s.open, 5*time.Second)
	defer cancel()
	for _, n := range s.notices(e) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.item.CallbackURL, bytes.NewReader(n.body))
		if err != nil {
			return false
		}
		request.Header = n.header
		answer, err := s.client.Send(request)
		if err != nil || answer.Status/100 != 2 || n.receipt != "" && string(answer.Body) != n.receipt {
			return false
		}
	}
	return true
}
