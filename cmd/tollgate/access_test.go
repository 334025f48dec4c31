package main

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tollgate/internal/admin"
	"tollgate/internal/app"
)

var placeholder = regexp.MustCompile(`\{\w+\}`)

// The reference is held equal to a cell's route table by a test in payments/api.
func TestEveryPublicRouteByScope(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	config := must(app.LoadDir(s.dir))
	every := config.Merchants[0].Keys[0].Scopes
	for path, item := range reference().Paths.Map() {
		for method, operation := range item.Operations() {
			needed, _ := operation.Extensions["x-scope"].(string)
			line := method + " " + placeholder.ReplaceAllString(path, "x")
			if needed == "" {
				equal(t, "the one route with no scope", line, "POST /v1/callbacks/x")
				continue
			}
			try := func(who, keyID, token string, allowed bool) {
				c := s.client(keyID, "ann", token)
				got := fetch(signed(t, c, line, "k", ""), c.HTTP)
				if lacksScope := summary(got) == "403 forbidden" && strings.Contains(string(got.Body), needed); lacksScope == allowed || got.Status == http.StatusUnauthorized {
					t.Errorf("%s with %s: got %s", line, who, got.Body)
				}
			}
			for _, scope := range every {
				try("a token for "+scope, "shop", must(config.MintToken("ann", scope)), scope == needed)
			}
			others := slices.DeleteFunc(slices.Clone(every), func(scope string) bool { return scope == needed })
			try("a token for all the other scopes", "shop", must(config.MintToken("ann", others...)), false)
			try("an app's key", "app", must(config.MintToken("ann")), strings.HasPrefix(needed, "payments:"))
			equal(t, line+" unsigned", fetch(must(http.NewRequest(method, "http://gateway"+line[len(method)+1:], nil)), s.http).Status, http.StatusUnauthorized)
		}
	}
}

func TestEveryAdminRouteByRole(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	// Written out, so that a new route, or a slip in a role, fails here. Any GET that is not listed is for everyone.
	const running, money = "operator admin", "finance admin"
	allowed := map[string]string{
		"POST /payments/{id}/query": running, "POST /payments/{id}/close": running, "POST /merchants/{merchant}/resend": running,
		"POST /channels/{name}/drain": running, "POST /channels/{name}/undrain": running,
		"POST /payments/{id}/refunds": money, "POST /payments/{id}/return-surplus": money, "POST /merchants/{merchant}/wallets/{user}/state": money,
		"POST /non-core/off": running, "POST /non-core/on": running,
		"POST /rollouts/{cell}/start": running, "POST /rollouts/{cell}/advance": running, "POST /rollouts/{cell}/rollback": running,
		"POST /cases/{id}/notes": money, "POST /cases/{id}/resolve": money, "POST /cases/{id}/approve": money, "POST /cases/{id}/reject": money,
		"POST /books/statements/{channel}/{day}/fetch": money, "PUT /books/statements/{channel}/{day}": money,
		"POST /reveal/{id}": "revealer",
	}
	for _, call := range admin.Routes() {
		route := call.Method + " " + call.Path
		roles, listed := allowed[route]
		if delete(allowed, route); !listed && call.Method != http.MethodGet {
			t.Errorf("say who may call %s", route)
		}
		line := placeholder.ReplaceAllString(route, "x")
		for _, stranger := range []admin.Role{"shop", "link", "nobody"} {
			equal(t, fmt.Sprint(route, " with the secret of ", stranger), summary(s.admin(t, stranger, line, "[]")), "401 invalid_token")
		}
		for _, role := range []string{"viewer", "operator", "finance", "admin", "revealer"} {
			got := summary(s.admin(t, admin.Role(role), line, "[]")) // No call takes this body, so none acts.
			if may := !listed || slices.Contains(strings.Fields(roles), role); (got == "403 forbidden") == may || strings.HasPrefix(got, "401") {
				t.Errorf("%s as %s: got %s", route, role, got)
			}
		}
	}
	equal(t, "routes that are gone", fmt.Sprint(allowed), "map[]")
}
