package gateway

import (
	"net/http"

	"tollgate/channels"
	"tollgate/internal/problem"
)

// Explain says which channel a charge posted to a path would go to, and changes nothing. If the path's route
// goes to the cells, the outlook is nil.
func (g *Gateway) Explain(path string, q channels.Question) (*channels.Outlook, error) {
	s := g.snapshot.Load()
	r, refusal := s.match([]byte(http.MethodPost), []byte(path))
	switch {
	case refusal != nil:
		return nil, refusal.New("no route takes a POST to %.100q; give the path that callers use", path)
	case q.Amount > 0 && q.Merchant == "" && r.Auth != AuthNone && len(s.merchants) > 0:
		return nil, problem.InvalidRequest.New("give the payment's merchant")
	case q.Merchant != "" && s.merchants[q.Merchant] == nil:
		return nil, problem.NotFound.New("there is no such merchant")
	case r.Channels == nil:
		return nil, nil
	case q.Amount == 0:
		return nil, problem.InvalidRequest.New("this path goes straight to channels, so give the payment's amount and currency")
	}
	need := q.Need(nil)
	need.Among, need.CapLeft = r.Channels, func(c *channels.Channel) (left, whole int64) { return s.capLeft(c, need, g.now()) }
	return new(g.Channels.Explain(need)), nil
}
