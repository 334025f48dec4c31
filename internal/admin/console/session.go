package console

import (
	"crypto/rand"
	"crypto/sha256"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tollgate/internal/admin"
	"tollgate/internal/problem"
)

const (
	sessionLife  = 12 * time.Hour
	sessionsEach = 32 // For one operator, whose oldest then ends.
)

// A session stands for an operator's token, which the browser never keeps. It ends with the process.
type session struct {
	key    [sha256.Size]byte // The digest of its cookie, so that looking for it leaks no timing.
	token  string
	until  time.Time
	notice atomic.Pointer[string] // What the last form did, until it has been shown.
}

type sessions struct {
	mu  sync.Mutex
	all []*session // The oldest first.
}

func (s *sessions) begin(token string, now time.Time) (cookie string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(old *session) bool { return now.After(old.until) })
	own := slices.DeleteFunc(slices.Clone(s.all), func(other *session) bool { return other.token != token })
	if len(own) == sessionsEach {
		s.remove(own[0])
	}
	cookie = rand.Text()
	s.all = append(s.all, &session{key: sha256.Sum256([]byte(cookie)), token: token, until: now.Add(sessionLife)})
	return cookie
}

func (s *sessions) find(r *http.Request, now time.Time) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		key := sha256.Sum256([]byte(cookie.Value))
		if i := slices.IndexFunc(s.all, func(one *session) bool { return one.key == key && !now.After(one.until) }); i >= 0 {
			return s.all[i]
		}
	}
	return nil
}

func (s *sessions) end(one *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(one)
}

func (s *sessions) remove(one *session) {
	s.all = slices.DeleteFunc(s.all, func(other *session) bool { return other == one })
}

// cookieName has the port, since browsers share cookies among a host's, and a gateway and a cell may both have a console.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return "tollgate" + port
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:"), // A proxy may have ended the TLS.
	})
}

// identify asks the API who the visitor is now, so that a reload which changes a role or a token holds at once.
// If they are nobody, it sends them to sign in.
func (c *console) identify(v *visit) bool {
	if v.session = c.sessions.find(v.r, c.now()); v.session != nil {
		if v.Me = get[*admin.Identity](v, "/me").Value; v.Me != nil {
			return true
		}
		c.sessions.end(v.session)
	}
	next := url.Values{"next": {v.r.URL.RequestURI()}}
	if v.r.Method == http.MethodPost {
		next.Set("undone", "1")
	}
	http.Redirect(v.w, v.r, "/sign-in?"+next.Encode(), http.StatusSeeOther)
	return false
}

func (c *console) signIn(layout *template.Template) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := c.visit(w, r)
		if r.URL.Query().Has("undone") { // It may be a reload, after the restart that lost the answer and ended the session.
			v.Refusal = problem.InvalidToken.New("your session had ended, so this form was not read. If you had sent it before, that may have worked: sign in and look before you repeat it")
		}
		if r.Method == http.MethodPost {
			r.Body = http.MaxBytesReader(w, r.Body, maxForm)
			v.session = &session{token: strings.TrimSpace(r.PostFormValue("token"))}
			if me := get[*admin.Identity](v, "/me").Value; me != nil {
				c.log.Info("an operator has signed in to the console", "operator", me.Name)
				setCookie(w, r, c.sessions.begin(v.session.token, c.now()), sessionLife)
				http.Redirect(w, r, ownPath(r.URL.Query().Get("next")), http.StatusSeeOther)
				return
			}
			v.status, v.Refusal = http.StatusUnauthorized, problem.InvalidToken.New("that is not the token of any operator in admin.operators")
		}
		c.render(layout, v)
	}
}

// ownPath keeps a link to the sign-in page from leading to another site.
func ownPath(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "/"
	}
	return (&url.URL{Path: "/" + strings.TrimLeft(u.Path, `/\`), RawQuery: u.Query().Encode()}).RequestURI()
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	c.sessions.end(c.sessions.find(r, c.now()))
	setCookie(w, r, "", -time.Second)
	http.Redirect(w, r, "/sign-in", http.StatusSeeOther)
}
