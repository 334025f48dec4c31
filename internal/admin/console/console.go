// Package console is the operators' web pages. It is a client of the operator API, calling it with the token of whoever
// has signed in, so it can do nothing that their role does not allow. The pages work without their one script.
package console

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"time"

	"tollgate/internal/problem"
)

//go:embed pages static
var files embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// A page is shown by a GET. Its forms are posted to the same address, so a refused one is shown again as it was typed.
type page struct {
	path, name, tab string
	load            func(*visit) any
	actions         map[string]action // By a form's field "do".
}

// An action carries out a form, and says what it has done.
type action func(*visit) (done string, err error)

var pages = []page{
	{"/{$}", "overview", "overview", loadOverview, nil},
	{"/channels", "channels", "channels", loadChannels, channelActions},
	{"/cells", "cells", "cells", loadCells, cellActions},
	{"/payments", "payments", "payments", loadPayments, nil},
	{"/payments/{id}", "payment", "payments", loadPayment, paymentActions},
	{"/reconciliation", "reconciliation", "reconciliation", loadReconciliation, statementActions},
	{"/cases/{id}", "case", "reconciliation", loadCase, caseActions},
	{"/webhooks", "webhooks", "webhooks", loadWebhooks, webhookActions},
	{"/config", "config", "config", loadConfig, nil},
}

type console struct {
	api      http.Handler
	log      *slog.Logger
	now      func() time.Time
	sessions sessions
}

// New returns the pages over an operator API.
func New(api http.Handler, log *slog.Logger, now func() time.Time) http.Handler {
	c, mux := &console{api: api, log: log, now: now}, http.NewServeMux()
	for _, p := range pages {
		mux.Handle(p.path, c.serve(p))
	}
	mux.Handle("/", c.serve(page{name: "missing", load: func(v *visit) any { v.status = http.StatusNotFound; return nil }}))
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("/sign-in", c.signIn(parse("sign-in")))
	mux.HandleFunc("POST /sign-out", c.signOut)

	// A browser says where each form was posted from, and any other origin is refused: another port of this host too.
	guarded := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}

func parse(name string) *template.Template {
	return template.Must(template.New("layout.html").Funcs(formats).ParseFS(files, "pages/layout.html", "pages/"+name+".html"))
}

func (c *console) serve(p page) http.HandlerFunc {
	layout := parse(p.name)
	return func(w http.ResponseWriter, r *http.Request) {
		v := c.visit(w, r)
		if v.Tab = p.tab; !c.identify(v) {
			return
		}
		if r.Method == http.MethodPost {
			done, err := v.act(p.actions)
			if err == nil { // Sent on to a GET, so that reloading the page repeats nothing.
				v.session.notice.Store(&done)
				http.Redirect(w, r, r.URL.RequestURI(), http.StatusSeeOther)
				return
			}
			v.Refusal = asProblem(err)
			v.status = v.Refusal.Status
		} else if r.Header.Get("X-Refresh") == "" {
			v.Notice = *cmp.Or(v.session.notice.Swap(nil), new(string))
		}
		v.Page = p.load(v)
		if to, elsewhere := v.Page.(redirect); elsewhere {
			http.Redirect(w, r, string(to), http.StatusSeeOther)
			return
		}
		c.render(layout, v)
	}
}

// A redirect is what a page loads when another should be shown.
type redirect string

func (c *console) render(layout *template.Template, v *visit) {
	var html bytes.Buffer
	if err := layout.Execute(&html, v); err != nil {
		c.log.Error("a console page cannot be drawn", "page", v.r.Pattern, "error", err)
		http.Error(v.w, "This page cannot be drawn; the log says why. The command line shows the same.", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = html.WriteTo(v.w)
}

func asProblem(err error) *problem.Problem {
	if refusal, is := errors.AsType[*problem.Problem](err); is || err == nil {
		return refusal
	}
	return problem.OutcomeUnknown.New("%v", err)
}
