package admin

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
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
var Calls = append([]Call{
	{http.MethodGet, "/payments/{id}", RoleViewer},
	{http.MethodGet, "/payments/{id}/timeline", RoleViewer},
	{http.MethodGet, "/find", RoleViewer},
	{http.MethodGet, "/backlog", RoleViewer},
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
	{http.MethodGet, "/risk-refusals", RoleViewer},
	{http.MethodPost, "/reveal/{id}", Reveal},
}, reconcileCalls...)

// An answer carries out a call in this process, and returns the body of the reply.
type answer func(*Server, *http.Request, Operator) (any, error)

// A List is an answer that is one page. NextCursor is empty on the last.
type List[T any] struct {
	Data       []T    `json:"data"`
	NextCursor string `json:"next_cursor,omitempty"`
}

var ownCalls = map[Call]answer{
	{http.MethodGet, "/me", RoleViewer}:                         (*Server).showIdentity,
	{http.MethodGet, "/overview", RoleViewer}:                   (*Server).showOverview,
	{http.MethodGet, "/traffic", RoleViewer}:                    (*Server).showTraffic,
	{http.MethodGet, "/config", RoleViewer}:                     (*Server).showConfig,
	{http.MethodGet, "/cells", RoleViewer}:                      (*Server).listCells,
	{http.MethodGet, "/channels", RoleViewer}:                   (*Server).listChannels,
	{http.MethodPost, "/channels/{name}/drain", RoleOperator}:   (*Server).drain,
	{http.MethodPost, "/channels/{name}/undrain", RoleOperator}: (*Server).undrain,
}

// Routes lists the whole operator API.
func Routes() []Call {
	return slices.Concat(Calls, slices.Collect(maps.Keys(ownCalls)), slices.Collect(maps.Keys(edgeCalls)))
}

func (s *Server) addAPI(mux *http.ServeMux) {
	for _, call := range Routes() {
		handler := s.passToCell
		if own := ownCalls[call]; own != nil {
			handler = s.inJSON(own)
		} else if edge := edgeCalls[call]; edge != nil && s.process.Gateway != nil {
			handler = s.inJSON(edge)
		} else if edge != nil {
			handler = func(http.ResponseWriter, *http.Request, Operator) error {
				return problem.NotFound.New("this process is a cell; ask a gateway's admin listener")
			}
		}
		mux.Handle(call.Method+" "+Prefix+call.Path, s.guard(call.Role, handler))
	}
	mux.Handle(Prefix+"/", s.guard(RoleViewer, func(http.ResponseWriter, *http.Request, Operator) error {
		return problem.NotFound.New("there is no such call; docs/command-line.md lists them")
	}))
}

func (s *Server) inJSON(answer answer) func(http.ResponseWriter, *http.Request, Operator) error {
	return func(w http.ResponseWriter, r *http.Request, operator Operator) error {
		result, err := answer(s, r, operator)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.MarshalWrite(w, result, json.Deterministic(true))
	}
}

func decode[T any](r *http.Request) (request T, err error) {
	if err := json.UnmarshalRead(io.LimitReader(r.Body, maxBody), &request, json.RejectUnknownMembers(true)); err != nil {
		return request, problem.InvalidRequest.New("cannot read the body: %v", err)
	}
	return request, nil
}

func addressOf(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

// An Identity is an operator, as their token makes them.
type Identity struct {
	Name      string `json:"name"`
	Role      Role   `json:"role"`
	MayReveal bool   `json:"may_reveal"`
}

func (s *Server) showIdentity(_ *http.Request, o Operator) (any, error) {
	return Identity{o.Name, o.Role, o.MayReveal}, nil
}

func (s *Server) listCells(*http.Request, Operator) (any, error) {
	return List[cluster.Summary]{Data: cluster.Summarise(s.process.Cells.Refresh())}, nil
}

// passToCell sends a call to the owner of what its path names. Any cell answers the rest, by asking the others.
func (s *Server) passToCell(w http.ResponseWriter, r *http.Request, operator Operator) error {
	if r.Method == http.MethodPut { // Its body is a file.
		name, err := s.sendUpload(w, r)
		if err != nil {
			return err
		}
		r.URL.RawQuery, r.Body = "upload="+name, http.NoBody
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return problem.BodyTooLarge.New("the body may take up to %d bytes, and must be sent whole", maxBody)
	}
	request := link.Request{
		Method: []byte(r.Method), Target: []byte(strings.TrimPrefix(r.URL.RequestURI(), Prefix)),
		User: []byte(operator.Name), IdempotencyKey: []byte(r.Header.Get(sign.HeaderIdempotencyKey)),
		RequestID: []byte(r.Header.Get(headerRequestID)), ClientIP: []byte(addressOf(r)), Body: body,
	}
	var reply link.Reply
	if partition, isID := id.Partition([]byte(cmp.Or(r.PathValue("id"), id.Meant(r.URL.Query().Get("q"))))); isID {
		reply, err = s.process.Cells.ToOwner(partition, request)
	} else if user := r.PathValue("user"); user != "" {
		reply, err = s.process.Cells.ToOwner(router.Partition([]byte(user)), request)
	} else if strings.HasPrefix(r.URL.Path, Prefix+homePrefix) {
		reply, err = s.process.Cells.ToOwner(router.Home, request)
	} else {
		reply, err = s.process.Cells.ToAny(request)
	}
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

func (s *Server) explain(err error) *problem.Problem {
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		return refusal
	}
	s.log.Error("an operator's call failed", "error", err)
	return problem.OutcomeUnknown.New("the call failed; the log says why")
}
