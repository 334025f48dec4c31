package console_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"tollgate/internal/admin"
	"tollgate/internal/admin/console"
	"tollgate/internal/conf"
)

// A rig is the console over a real operator API, with no cell behind it.
type rig struct {
	t      *testing.T
	server *admin.Server
	pages  http.Handler
	now    time.Time
}

func newRig(t *testing.T) *rig {
	r, log := &rig{t: t, now: time.Now()}, slog.New(slog.DiscardHandler)
	r.server = admin.New(operators("vera's token"), nil, admin.Process{Console: func(api http.Handler) http.Handler {
		r.pages = console.New(api, log, func() time.Time { return r.now })
		return r.pages
	}}, log)
	return r
}

func operators(token conf.Secret) *admin.Config {
	return &admin.Config{Operators: []admin.Operator{{Name: "vera", Role: admin.RoleViewer, Token: token}}}
}

func (r *rig) send(method, path, body string, cookie *http.Cookie, headers ...string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, "http://127.0.0.1:9090"+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if cookie != nil {
		request.AddCookie(cookie)
	}
	r.pages.ServeHTTP(answer, request)
	return answer
}

func (r *rig) signIn(query string, headers ...string) (cookie *http.Cookie, next string) {
	answer := r.send(http.MethodPost, "/sign-in"+query, "token=vera's+token", nil, headers...)
	cookie, err := http.ParseSetCookie(answer.Header().Get("Set-Cookie"))
	if err != nil {
		r.t.Fatalf("%v: %s", err, answer.Body)
	}
	return cookie, answer.Header().Get("Location")
}

func (r *rig) wantSignedIn(what string, cookie *http.Cookie, want bool) {
	r.t.Helper()
	answer := r.send(http.MethodGet, "/nowhere", "", cookie)
	if got := answer.Code == http.StatusNotFound && strings.Contains(answer.Body.String(), "vera"); got != want || !want && answer.Code != http.StatusSeeOther {
		r.t.Errorf("%s: got %d, and want signed in to be %t", what, answer.Code, want)
	}
}

func TestHowASessionEnds(t *testing.T) {
	for what, end := range map[string]func(*rig, *http.Cookie){
		"signing out":         func(r *rig, cookie *http.Cookie) { r.send(http.MethodPost, "/sign-out", "", cookie) },
		"twelve hours":        func(r *rig, _ *http.Cookie) { r.now = r.now.Add(12*time.Hour + time.Second) },
		"a change of token":   func(r *rig, _ *http.Cookie) { r.server.Apply(operators("another"), nil) },
		"a guess at a cookie": func(_ *rig, cookie *http.Cookie) { cookie.Value += "A" },
		"32 later sessions": func(r *rig, _ *http.Cookie) {
			for range 32 {
				r.signIn("")
			}
		},
	} {
		r := newRig(t)
		cookie, _ := r.signIn("")
		r.wantSignedIn("before "+what, cookie, true)
		end(r, cookie)
		r.wantSignedIn("after "+what, cookie, false)
	}
}

func TestEveryPageNeedsASessionAndHasThePolicy(t *testing.T) {
	r := newRig(t)
	for path := range strings.FieldsSeq("/ /channels /cells /payments /payments/x /reconciliation /cases/x /webhooks /config") {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			answer := r.send(method, path, "do=drain", nil, "Authorization", "Bearer vera's token")
			if answer.Code != http.StatusSeeOther || !strings.HasPrefix(answer.Header().Get("Location"), "/sign-in?") ||
				!strings.HasPrefix(answer.Header().Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';") {
				t.Errorf("%s %s: %d %v", method, path, answer.Code, answer.Header())
			}
		}
	}
	cookie, _ := r.signIn("")
	if answer := r.send(http.MethodGet, "/admin/v1/me", "", cookie); strings.Contains(answer.Body.String(), `"role"`) {
		t.Error("a cookie has opened the API")
	}
}

func TestAFormCannotRepeatAFieldWithoutEnd(t *testing.T) {
	r := newRig(t)
	cookie, _ := r.signIn("")
	part := func(name string) string {
		return "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\nx\r\n"
	}
	form := strings.Repeat(part("do"), 100) + part("file") + "--b--\r\n"
	answer := r.send(http.MethodPost, "/nowhere", form, cookie, "Content-Type", "multipart/form-data; boundary=b")
	if !strings.Contains(answer.Body.String(), "message too large") {
		t.Errorf("got %d: %s", answer.Code, answer.Body)
	}
}

func TestFormsFromAnotherOriginAreRefused(t *testing.T) {
	r := newRig(t)
	cookie, _ := r.signIn("")
	for _, header := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:8080"}, {"Origin", "null"},
	} {
		for _, path := range []string{"/sign-in", "/sign-out", "/channels", "/payments/x"} {
			if answer := r.send(http.MethodPost, path, "token=vera's+token", cookie, header...); answer.Code != http.StatusForbidden {
				t.Errorf("%s with %v: %d", path, header, answer.Code)
			}
		}
	}
	r.wantSignedIn("afterwards", cookie, true)
	if cookie, _ := r.signIn("", "Origin", "https://127.0.0.1:9090"); !cookie.Secure || !cookie.HttpOnly || strings.Contains(cookie.Value, "token") {
		t.Errorf("over TLS, the cookie is %v", cookie)
	}
}

func TestSigningInLeadsNowhereElse(t *testing.T) {
	for next, want := range map[string]string{
		"": "/", "/payments?q=a+b": "/payments?q=a+b", "https://shop.example/x": "/x", "//shop.example": "/", `/\shop.example`: "/shop.example",
		"/./%2Fshop.example": "/shop.example", "/a/..//shop.example": "/shop.example", "/\t/shop.example": "/", "javascript:x": "/",
	} {
		if _, got := newRig(t).signIn("?next=" + url.QueryEscape(next)); got != want {
			t.Errorf("%q leads to %q, want %q", next, got, want)
		}
	}
}
