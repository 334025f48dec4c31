package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

func tokenWith(kid string, claims jwt.MapClaims) string {
	claims["exp"], claims["scope"] = time.Now().Add(time.Hour).Unix(), "payments:write payments:read"
	token := jwt.NewWithClaims(jwt.SigningMethodHS256, claims)
	token.Header["kid"] = kid
	return must(token.SignedString([]byte(secret(kid))))
}

func TestNothingPersonalOrSecretIsKeptInTheClear(t *testing.T) {
	t.Parallel()
	const name, email, phone, card, device, address = "Zebedee Quill", "zq4711@planted.example", "+44 7700 900461", "tok_planted_9f3", "planted-device-77", "198.51.100.77"
	const free = "127.0.0.1:0"
	s := newSite(t, app.Addresses{Gateway: free, Admin: free, Simulator: free}, `  - {name: cell-0, instances: ["link://127.0.0.1:0"], database: cell-0.db}
risk: {rules: [{name: secret-rule, when: amount > 5000, score: 70}]}
`)
	write(t, s.path("tollgate.yaml"), strings.Replace(s.config, "access_log: 1", "access_log: 1\n  trusted_proxies: [127.0.0.1]", 1))
	up := s.up()

	var shown bytes.Buffer // Every answer that is not a reveal.
	bound, strong := jwt.MapClaims{"sub": "ann", "device_id": device}, jwt.MapClaims{"sub": "ann", "acr": "mfa", "auth_time": time.Now().Unix()}
	send := func(want string, claims jwt.MapClaims, from, key, scenario string, amount int) *client.Response {
		t.Helper()
		c := s.client("app", "ann", tokenWith("ours", claims))
		request := signed(t, c, "POST /v1/payments", key, fmt.Sprintf(
			`{"order_no":%q,"amount":%d,"currency":"USD","method":"card","payment_token":%q,"metadata":{"simulate":%q},"payer":{"name":%q,"email":%q,"phone":%q}}`,
			key, amount, card, scenario, name, email, phone))
		request.Header.Set("X-Forwarded-For", address)
		request.Header.Set("X-Device-Id", from)
		response := fetch(request, c.HTTP)
		equal(t, "the answer to "+key, summary(response), want)
		shown.Write(response.Body)
		return response
	}
	paid := parse[client.Payment](t, send("201 succeeded", bound, device, "paid", "duplicate_callback", 100).Body)
	send("201 failed", bound, device, "declined", "decline", 100)
	send("201 processing", bound, device, "unknown", "garbage", 100)
	send("401 invalid_token", bound, "another", "stolen", "", 100)
	contains(t, send("403 step_up_required", bound, device, "large", "", 9000).Header.Get("WWW-Authenticate"), "insufficient_user_authentication", `acr_values="mfa"`)
	large := parse[client.Payment](t, send("201 succeeded", strong, device, "large", "", 9000).Body)
	shown.WriteString(asJSON(allEvents(t, s.as(""))))
	equal(t, "a merchant can see a rule's name", strings.Contains(shown.String(), "secret-rule"), false)
	contains(t, s.run(0, "admin", "payment", large.ID), "stepped up", "secret-rule", "z***@p***")
	for _, command := range []string{"admin payment " + paid.ID, "admin exchanges " + paid.ID, "admin risk-refusals", "audit export"} {
		shown.WriteString(s.run(0, strings.Fields(command)...))
	}
	shown.WriteString(get(s.at.Load().Admin, "/metrics"))

	// What was planted is there to be found, by the one way.
	contains(t, string(s.admin(t, "revealer", "POST /reveal/"+paid.ID, `{"reason":"a dispute"}`).Body), name, email, phone, device, address)
	contains(t, s.run(0, "admin", "actions"), " rita ", "a dispute")
	up.kill() // So that the write-ahead log is searched too.

	places := map[string][]byte{"the answers": shown.Bytes(), "the log": []byte(up.log())}
	if err := filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "tollgate.yaml" && entry.Name() != "nonces" { // That is 100 MB of hashes.
			places[path], err = os.ReadFile(path)
		}
		return err
	}); err != nil || !bytes.Contains(append(places[s.path("cell-0.db")], places[s.path("cell-0.db-wal")]...), []byte(paid.ID)) {
		t.Fatalf("the database was not searched: %v", err)
	}
	for place, content := range places {
		for _, planted := range []string{name, email, phone, card, device, address, stem, webhookSecret} {
			for _, form := range []string{planted, hex.EncodeToString([]byte(planted)), base64.StdEncoding.EncodeToString([]byte(planted[:len(planted)/3*3]))} {
				if bytes.Contains(content, []byte(form)) {
					t.Errorf("%q is in %s", form, place)
				}
			}
		}
	}
}

// Each step of docs/security.md, with payments going on and none retried. TLS certificates have a test in internal/app.
func TestEveryKeyIsRotatedUnderLoad(t *testing.T) {
	t.Parallel()
	at := must(throwaway.Addresses(5))
	s, gateway := fleet(t, at, fmt.Sprintf("  - {name: east, instances: [\"link://%s\"], database: east.db}\n  - {name: west, instances: [\"link://%s\"], database: west.db}\n", at[3], at[4]))
	processes := []*process{gateway, s.serve("cell", "--name", "east"), s.serve("cell", "--name", "west")}
	s.initCells(0)

	var keyID, kid atomic.Value
	keyID.Store("app")
	kid.Store("ours")
	var paid atomic.Int64
	var stopping atomic.Bool
	var using sync.RWMutex // Held through each call, so that a step can wait out those that use an old key.
	var payers sync.WaitGroup
	defer payers.Wait()
	defer stopping.Store(true)
	for n := range 4 {
		payers.Go(func() {
			for i := 0; i < 20_000 && !stopping.Load(); i++ {
				using.RLock()
				user := fmt.Sprint("user-", n, "-", i%50)
				c := s.client(keyID.Load().(string), user, tokenWith(kid.Load().(string), jwt.MapClaims{"sub": user}))
				r := order("card", "")
				expect(t, "201 succeeded", c, "POST /v1/payments", r.OrderNo, strings.Replace(asJSON(r), "{", `{"payer":{"name":"Ann Example"},`, 1))
				using.RUnlock()
				paid.Add(1)
				time.Sleep(20 * time.Millisecond) // Steady, and light enough to run beside other tests.
			}
		})
	}
	first := parse[client.Payment](t, expect(t, "201 succeeded", s.as("ann"), "POST /v1/payments", "k",
		`{"order_no":"o","amount":1,"currency":"USD","method":"card","payer":{"name":"Ann Example"}}`).Body)

	text := s.config
	edit := func(pairs ...string) {
		t.Helper()
		for i := 0; i < len(pairs); i += 2 {
			old, replacement := strings.ReplaceAll(pairs[i], "$", stem), strings.ReplaceAll(pairs[i+1], "$", stem)
			contains(t, text, old)
			text = strings.Replace(text, old, replacement, 1)
		}
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
		write(t, s.path("next.yaml"), text)
		move(t, s.path("next.yaml"), s.path("tollgate.yaml"))
		for _, p := range processes {
			p.await(digest)
		}
		before := paid.Load()
		testkit.Eventually(t, "more payments are made", func() bool { return paid.Load() > before+8 })
	}
	auditKey := func(signingKey string) string {
		write(t, s.path("other.yaml"), strings.Replace(s.config, "audit-"+stem, signingKey, 1))
		return strings.TrimSpace(execute(t, 0, s.dir, nil, self, "audit", "public-key", "--config", "other.yaml"))
	}
	oldPublic, newPublic := auditKey(secret("audit")), auditKey(secret("audit2"))
	oldHook := base64.StdEncoding.EncodeToString([]byte(secret("hook")))

	edit( // The receiver knows only its own webhook secret, so that one plays the new.
		`secrets: ["whsec_`, `secrets: ["whsec_`+oldHook+`", "whsec_`,
		"      - {id: app,", "      - {id: app2, secret: app2-$, scopes: [payments:write]}\n      - {id: app,",
		"    - {kid: ours,", "    - {kid: ours2, alg: HS256, secret: ours2-$, merchants: [shop]}\n    - {kid: ours,",
		"    - {name: vera,", "    - {name: vera2, role: viewer, token: viewer2-$}\n    - {name: vera,",
		"{secret: link-$}", "{secret: link-$, also_accept: link2-$}",
		"[master-$]", "[master-$, master2-$]",
		"signing_key: audit-$", fmt.Sprintf("signing_key: audit-$, every: 200ms, public_keys: [%q, %q]", oldPublic, newPublic),
	)
	using.Lock()
	keyID.Store("app2")
	kid.Store("ours2")
	using.Unlock()
	edit("link-$, also_accept: link2-$", "link2-$, also_accept: link-$", "[master-$, master2-$]", "[master2-$, master-$]", "signing_key: audit-$", "signing_key: audit2-$")
	for _, cell := range processes[1:] {
		cell.await("every data key is under the first master key")
	}
	edit(
		`"whsec_`+oldHook+`", `, "", "      - {id: app, secret: app-$, scopes: [payments:write, payments:read]}\n", "",
		"    - {kid: ours, alg: HS256, secret: ours-$, merchants: [shop]}\n", "", "    - {name: vera, role: viewer, token: viewer-$}\n", "",
		", also_accept: link-$", "", "[master2-$, master-$]", "[master2-$]",
	)
	stopping.Store(true)
	payers.Wait()

	expect(t, "401 invalid_signature", s.client("app", "ann", tokenWith("ours2", jwt.MapClaims{"sub": "ann"})), "GET /v1/payments", "", "")
	expect(t, "401 invalid_token", s.client("app2", "ann", tokenWith("ours", jwt.MapClaims{"sub": "ann"})), "GET /v1/payments", "", "")
	equal(t, "the operators' tokens", [2]int{s.admin(t, "viewer", "GET /cells", "").Status, s.admin(t, "viewer2", "GET /cells", "").Status}, [2]int{http.StatusUnauthorized, http.StatusOK})
	contains(t, execute(t, 1, s.dir, nil, self, "cells", "status", "--config", "other.yaml"), "another link.secret")
	s.awaitWebhooks(allEvents(t, s.as("")))
	for i, name := range []string{"east", "west"} { // With nothing left in memory.
		processes[1+i].stop()
		s.serve("cell", "--name", name)
	}
	testkit.Eventually(t, "what was sealed before opens", func() bool {
		return strings.Contains(string(s.admin(t, "revealer", "POST /reveal/"+first.ID, `{"reason":"a test"}`).Body), "Ann Example")
	})
	contains(t, execute(t, 0, s.dir, nil, self, "audit", "verify", "--database", "east.db", "--database", "west.db", "--public-key", oldPublic, "--public-key", newPublic), "is whole")
	contains(t, execute(t, 1, s.dir, nil, self, "audit", "verify", "--database", "east.db", "--database", "west.db", "--public-key", oldPublic), newPublic)
	contains(t, s.run(0, "admin", "actions", "--limit", "200", "--json"), "link.also_accept", "[secret]")
}
