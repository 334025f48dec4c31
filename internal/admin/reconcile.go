package admin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"tollgate/channels"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/router"
)

// homePrefix starts the paths that the owner of home serves.
const homePrefix = "/books/"

// reconcileCalls is the part of Calls for cases, statements and settlement.
var reconcileCalls = []Call{
	{http.MethodGet, "/cases", RoleViewer},
	{http.MethodGet, "/cases/{id}", RoleViewer},
	{http.MethodPost, "/cases/{id}/notes", RoleFinance},
	{http.MethodPost, "/cases/{id}/resolve", RoleFinance},
	{http.MethodPost, "/cases/{id}/approve", RoleFinance},
	{http.MethodPost, "/cases/{id}/reject", RoleFinance},
	{http.MethodGet, "/merchants/{merchant}/settlements", RoleViewer},
	{http.MethodGet, "/books/trial-balance", RoleViewer},
	{http.MethodGet, "/books/statements", RoleViewer},
	{http.MethodGet, "/books/statements/{channel}/{day}", RoleViewer},
	{http.MethodPost, "/books/statements/{channel}/{day}/fetch", RoleFinance},
	{http.MethodPut, "/books/statements/{channel}/{day}", RoleFinance}, // The body is the file.
}

// sendUpload passes a request's body to home in parts, and returns the name that it has there.
func (s *Server) sendUpload(w http.ResponseWriter, r *http.Request) (name string, err error) {
	const partSize, patience = 1 << 20, time.Minute
	if r.ContentLength > channels.MaxStatement {
		return "", problem.BodyTooLarge.New("a statement may take up to %d GiB", channels.MaxStatement>>30)
	}
	name, part, connection := rand.Text(), make([]byte, partSize), http.NewResponseController(w)
	for offset, last := 0, false; !last; {
		if err := errors.Join(connection.SetReadDeadline(time.Now().Add(patience)), connection.SetWriteDeadline(time.Now().Add(2*patience))); err != nil {
			return "", err
		}
		var size int
		for size < partSize && !last { // io.ReadFull would not tell the body's end from a broken connection.
			n, err := r.Body.Read(part[size:])
			if size, last = size+n, errors.Is(err, io.EOF); err != nil && !last {
				return "", problem.InvalidRequest.New("the file did not arrive whole: %v", err)
			}
		}
		reply, err := s.process.Cells.ToOwner(router.Home, link.Request{
			Method: []byte(http.MethodPut), Target: fmt.Appendf(nil, "%suploads/%s/%d", homePrefix, name, offset), Body: part[:size],
		})
		if err != nil {
			return "", err
		} else if reply.Status != http.StatusOK {
			return "", problem.In(reply.Body)
		}
		offset += size
	}
	return name, nil
}
