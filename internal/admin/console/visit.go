package console

import (
	"bytes"
	"crypto/rand"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/internal/admin"
	"tollgate/internal/clock"
	"tollgate/internal/problem"
	"tollgate/internal/sign"
)

const maxForm = 64 << 10

// A visit is one request from a browser. It is also what the templates are given.
type visit struct {
	Me      *admin.Identity // Nil on the sign-in page.
	Tab     string
	Now     clock.Time
	Query   url.Values
	Notice  string           // What the last form did.
	Refusal *problem.Problem // Why this one did not.
	Page    any

	w       http.ResponseWriter
	r       *http.Request
	api     http.Handler
	session *session
	status  int
	form    url.Values
	file    *multipart.Part // Yet to be read, since a statement may take gigabytes.
}

func (c *console) visit(w http.ResponseWriter, r *http.Request) *visit {
	return &visit{Now: clock.At(c.now()), Query: r.URL.Query(), w: w, r: r, api: c.api, status: http.StatusOK}
}

func (v *visit) act(actions map[string]action) (done string, err error) {
	if err := v.readForm(); err != nil {
		return "", problem.InvalidRequest.New("the form cannot be read: %v", err)
	} else if act := actions[v.form.Get("do")]; act != nil {
		return act(v)
	}
	return "", problem.InvalidRequest.New("this page has no such form")
}

// readForm reads the fields, and stops at a file.
func (v *visit) readForm() error {
	parts, err := v.r.MultipartReader()
	if err != nil { // It has no file.
		v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
		err := v.r.ParseForm()
		v.form = v.r.PostForm
		return err
	}
	const mostFields = 8
	v.form = url.Values{}
	for range mostFields {
		if v.file, err = parts.NextPart(); err != nil || v.file.FormName() == "file" {
			return err
		}
		value, err := io.ReadAll(http.MaxBytesReader(v.w, v.file, maxForm))
		if v.form.Set(v.file.FormName(), string(value)); err != nil {
			return err
		}
	}
	return multipart.ErrMessageTooLarge
}

func (v *visit) field(name string) string { return strings.TrimSpace(v.form.Get(name)) }

// Typed returns the fields of a form, if it is the one that has just been refused. It is told by its action and its subject.
func (v *visit) Typed(do, on string) url.Values {
	if v.form.Get("do") != do || v.form.Get("on") != on {
		return nil
	}
	return v.form
}

// Key returns the idempotency key for a form. A refused one keeps its key, since an earlier send of it may have worked,
// unless the refusal shows that the key is spent.
func (v *visit) Key(typed url.Values) string {
	if typed.Has("key") && v.Refusal.Status != http.StatusUnprocessableEntity {
		return typed.Get("key")
	}
	return rand.Text()
}

// May reports whether the visitor has a role. It only hides forms: the API is what refuses them.
func (v *visit) May(role admin.Role) bool { return v.Me.Role.Covers(role) }

// With returns this page's address with one parameter changed, and at the start of its list unless that is the cursor.
func (v *visit) With(name, value string) string {
	query := v.r.URL.Query()
	query.Del("cursor")
	query.Set(name, value)
	return v.r.URL.EscapedPath() + "?" + query.Encode()
}

// withQuery passes some of the page's parameters on to the API.
func (v *visit) withQuery(path string, names ...string) string {
	query := url.Values{}
	for _, name := range names {
		if value := strings.TrimSpace(v.Query.Get(name)); value != "" {
			query.Set(name, value)
		}
	}
	return path + "?" + query.Encode()
}

// A Part is what the API gave for one part of a page, which is drawn even if others have failed.
type Part[T any] struct {
	Value   T
	Problem *problem.Problem
}

func get[T any](v *visit, path string) Part[T] {
	value, err := call[T](v, http.MethodGet, path, http.NoBody)
	return Part[T]{value, asProblem(err)}
}

func post[T any](v *visit, path string, request any) (result T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, problem.InvalidRequest.New("the form's text is not UTF-8")
	}
	return call[T](v, http.MethodPost, path, bytes.NewReader(body))
}

// send is post for a form that needs nothing of the answer.
func (v *visit) send(path string, request any) error {
	_, err := post[struct{}](v, path, request)
	return err
}

func call[T any](v *visit, method, path string, body io.Reader) (result T, err error) {
	request, err := http.NewRequestWithContext(v.r.Context(), method, admin.Prefix+path, body)
	if err != nil {
		return result, err
	}
	request.RemoteAddr = v.r.RemoteAddr // For the journal.
	request.Header.Set("Authorization", "Bearer "+v.session.token)
	request.Header.Set(sign.HeaderIdempotencyKey, v.field("key"))
	answer := &answer{browser: v.w, header: http.Header{}}
	if v.api.ServeHTTP(answer, request); answer.status >= http.StatusBadRequest {
		return result, problem.In(answer.Bytes())
	} else if answer.header.Get("Location") != "" { // The mux would tidy a path with an empty or dotted name in it.
		return result, problem.NotFound.New("there is nothing with this name")
	}
	return result, json.Unmarshal(answer.Bytes(), &result)
}

// pathOf joins segments, which may be anybody's text.
func pathOf(segments ...string) (path string) {
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// An answer is the API's, kept in memory.
type answer struct {
	bytes.Buffer
	browser http.ResponseWriter
	header  http.Header
	status  int
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }

// Unwrap lets an upload extend the deadlines of the browser's connection.
func (a *answer) Unwrap() http.ResponseWriter { return a.browser }
