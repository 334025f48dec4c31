package admin

import (
	"net/http"

	"github.com/go-json-experiment/json"

	"tollgate/internal/controls"
	"tollgate/internal/problem"
)

// changeBy returns a change that says who is making it, for the journal.
func changeBy(r *http.Request, operator Operator) controls.Change {
	return controls.Change{Operator: operator.Name, RequestID: r.Header.Get(headerRequestID), IP: addressOf(r)}
}

// control sets one of the deployment's controls, or removes it if the value is nil.
func (s *Server) control(r *http.Request, operator Operator, key string, value any) (err error) {
	change := changeBy(r, operator)
	if change.Key = key; value != nil {
		if change.Value, err = json.Marshal(value); err != nil {
			return err
		}
	}
	if err = s.process.Controls.Set(change); err == nil {
		s.log.Info("an operator has changed a control", "operator", operator.Name, "control", key, "value", string(change.Value))
	}
	return err
}

// A Reason is why an operator does something, for the journal.
type Reason struct {
	Reason string `json:"reason"`
}

func decodeReason(r *http.Request) (Reason, error) {
	request, err := decode[Reason](r)
	if err == nil && (request.Reason == "" || len(request.Reason) > 500) {
		err = problem.InvalidRequest.New("give a reason of up to 500 bytes")
	}
	return request, err
}
