package admin

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/internal/sign"
	"tollgate/router"
)

// Prefix starts the path of every call of the operator API.
const Prefix = "/admin/v1"

const maxBody = 64 << 10

// A Call is a part of the operator API that a cell carries out. One that changes anything is journalled there.
type Call struct {
	Method, Path string
	Role         Role
}

// Calls lists them.
var Calls = []Call{
	{http.MethodGet, "/payments/{id}", RoleViewer},
	{http.MethodGet, "/payments/{id}/refunds", RoleViewer},
	{http.MethodGet, "/payments/{id}/exchanges", RoleViewer},
	{http.MethodPost, "/payments/{id}/query", RoleOperator},
	{http.MethodPost, "/payments/{id}/close", RoleOperator},
	{http.MethodPost, "/payments/{id}/refunds", RoleFinance},
	{http.MethodPost, "/payments/{id}/return-surplus", RoleFinance},
	{http.MethodGet, "/merchants/{merchant}/wallets/{user}", RoleViewer},
	{http.MethodPost, "/merchants/{merchant}/wallets/{user}/state", RoleFinance},
	{http.MethodGet, "/merchants/{merchant}/balances", RoleViewer},
	{http.MethodGet, "/merchants/{merchant}/dead-letters", RoleViewer},
	{http.MethodPost, "/merchants/{merchant}/resend", RoleOperator},
	{http.MethodGet, "/unmatched", RoleViewer},
	{http.MethodGet, "/actions", RoleViewer},
}

func (s *Server) addAPI(mux *http.ServeMux) {
	for _, call := range Calls {
		mux.Handle(call.Method+" "+Prefix+call.Path, s.guard(call.Role, s.passToCell))
	}
	mux.Handle("GET "+Prefix+"/cells", s.guard(RoleViewer, s.listCells))
	mux.Handle(Prefix+"/", s.guard(RoleViewer, func(http.ResponseWriter, *http.Request, Operator) error {
		return problem.NotFound.New("there is no such call; docs/operations.md lists them")
	}))
}

func (s *Server) listCells(w http.ResponseWriter, _ *http.Request, _ Operator) error {
	statuses, err := s.state.Load().cells.Statuses()
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.MarshalWrite(w, map[string]any{"data": statuses})
}

func (s *Server) passToCell(w http.ResponseWriter, r *http.Request, operator Operator) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return problem.BodyTooLarge.New("the body may take up to %d bytes, and must be sent whole", maxBody)
	}
	cells, query := s.state.Load().cells, r.URL.Query()
	cell, err := cellFor(cells, r, query.Get("cell"))
	if err != nil {
		return err
	}
	query.Del("cell")
	reply, err := cells.Command(cell, link.Request{
		Method: []byte(r.Method), Target: []byte(strings.TrimPrefix(r.URL.EscapedPath(), Prefix) + "?" + query.Encode()),
		User: []byte(operator.Name), IdempotencyKey: []byte(r.Header.Get(sign.HeaderIdempotencyKey)),
		RequestID: []byte(w.Header().Get(headerRequestID)), Body: body,
	})
	if err != nil {
		return err
	}
	for name, value := range reply.Headers.All() {
		w.Header().Set(string(name), string(value))
	}
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body)
	return nil
}

// cellFor returns the owner of what the path names. Anything else is asked of one cell, which must be
// named if there are several, so that nobody takes one cell's answer for the whole.
func cellFor(cells *cluster.Cluster, r *http.Request, named string) (string, error) {
	partition, isID := id.Partition([]byte(r.PathValue("id")))
	switch user := r.PathValue("user"); {
	case isID:
		return cells.Owner(partition), nil
	case user != "":
		return cells.Owner(router.Partition([]byte(user))), nil
	case named != "":
		return named, nil
	case len(cells.Cells) == 1 || r.PathValue("id") != "":
		return cells.Cells[0].Name, nil
	default:
		return "", problem.InvalidRequest.New("there are several cells; name one with the parameter cell")
	}
}

func (s *Server) explain(err error) *problem.Problem {
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		return refusal
	}
	s.log.Error("an operator's call failed", "error", err)
	return problem.OutcomeUnknown.New("the call failed; the log says why")
}
