package sim

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	maxCallbacks = 10_000 // Under way at once. Past this, like any channel's, some are lost.
	// lateBy is how long news that contradicts an answer is held back, so that the answer arrives first.
	lateBy = 300 * time.Millisecond
)

// callBackAfter tells Tollgate of an item in the background, trying for about a minute.
func (s *Server) callBackAfter(wait time.Duration, item Item) {
	if item.CallbackURL == "" {
		return
	}
	select {
	case s.calling <- struct{}{}:
	default:
		return
	}
	s.callbacks.Go(func() {
		defer func() { <-s.calling }()
		for ; wait < time.Minute; wait = 2*wait + 250*time.Millisecond {
			select {
			case <-s.open.Done():
				return
			case <-time.After(wait):
			}
			if s.deliver(item) {
				return
			}
		}
	})
}

func (s *Server) deliver(item Item) bool {
	ctx, cancel := context.WithTimeout(s.open, 5*time.Second)
	defer cancel()
	body, _ := json.Marshal(stateOf(item, "")) // Its text was read from JSON.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, item.CallbackURL, bytes.NewReader(body))
	if err != nil {
		return false
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Channel-Signature", s.signature(s.now().Unix(), "callback", body))
	answer, err := s.client.Send(request)
	return err == nil && answer.Status/100 == 2
}
