package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"tollgate/channels"
	"tollgate/client"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/link"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/router"
)

// OutlookOp asks a user's cell which channel it would give a payment to.
var OutlookOp = cluster.Op[channels.Question, channels.Outlook]{Name: "outlook", Timeout: 2 * time.Second}

// An Explanation is where a user's call would go from this gateway, and why.
type Explanation struct {
	User      string            `json:"user"`
	Placement *router.Placement `json:"placement,omitzero"` // Nil on a route that goes straight to channels.

	// For a payment that was described: what whoever would choose its channel makes of it, or why that is not known.
	SeenBy  string            `json:"seen_by,omitempty"`
	Outlook *channels.Outlook `json:"outlook,omitzero"`
	Error   string            `json:"error,omitempty"`

	Payment *client.Payment `json:"payment,omitzero"` // For one that was named. Its attempts have the recorded reasons.
}

func (s *Server) explainRoute(r *http.Request, operator Operator) (any, error) {
	question, err := readQuestion(r.URL.Query())
	if err != nil {
		return nil, err
	}
	var e Explanation
	if paymentID := r.URL.Query().Get("payment"); paymentID != "" {
		if e.Payment, err = s.readPayment(paymentID, operator); err != nil {
			return nil, err
		}
		question = channels.Question{User: e.Payment.User}
	}
	e.User = question.User

	gateway, path := s.process.Gateway, cmp.Or(r.URL.Query().Get("path"), "/v1/payments")
	outlook, err := gateway.Explain(path, question)
	switch {
	case err != nil:
		return nil, err
	case outlook != nil:
		e.SeenBy, e.Outlook = "gateway", outlook
		return e, nil
	}
	e.Placement = new(gateway.Table().Explain(&s.process.Cells.Owners, router.Call{User: []byte(e.User), Path: []byte(path), At: time.Now()}))
	if question.Amount == 0 {
		return e, nil
	}
	if e.SeenBy = e.Placement.Cell; !s.process.Cells.Has(e.SeenBy) {
		return nil, problem.InvalidRequest.New("this path goes to an HTTP service, which chooses its own channel; leave out the amount")
	}
	// A cell that is down is when the rest of the answer is needed most.
	if outlook, err := OutlookOp.Ask(s.process.Cells, e.SeenBy, question); err != nil {
		e.Error = err.Error()
	} else {
		e.Outlook = &outlook
	}
	return e, nil
}

func readQuestion(query url.Values) (channels.Question, error) {
	q := channels.Question{Merchant: query.Get("merchant"), User: query.Get("user"), Method: query.Get("method"), Currency: query.Get("currency")}
	q.Amount, _ = strconv.ParseInt(query.Get("amount"), 10, 64)
	described := query.Has("amount") || query.Has("currency") || query.Has("method")
	switch named := query.Get("payment") != ""; {
	case named && (described || query.Has("user")):
		return q, problem.InvalidRequest.New("give a payment's id or a user, and not both")
	case !named && !router.ValidUser([]byte(q.User)):
		return q, problem.InvalidRequest.New("give a payment's id, or a user of %s", router.UserRule)
	case described && (q.Method == "" || q.Amount < 1 || q.Amount > money.MaxAmount || !money.IsCurrency(q.Currency)):
		return q, problem.InvalidRequest.New("describe a payment by its method, its amount in minor units from 1 to 10^15, and its currency, like USD")
	}
	return q, nil
}

func (s *Server) readPayment(paymentID string, operator Operator) (*client.Payment, error) {
	partition, isID := id.Payment.Partition(paymentID)
	if !isID {
		return nil, problem.NotFound.New("there is no such payment")
	}
	return read[*client.Payment](func(request link.Request) (link.Reply, error) {
		request.User = []byte(operator.Name)
		return s.process.Cells.ToOwner(partition, request)
	}, "/payments/"+paymentID)
}
