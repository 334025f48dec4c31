package main

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tollgate/client"
	"tollgate/internal/app"
	"tollgate/internal/statefile"
	"tollgate/internal/testkit"
)

func TestUpInAnEmptyFolder(t *testing.T) {
	t.Parallel()
	const folder = "Ann's shop"
	dir, up := t.TempDir(), []string{"up", "--dir", folder, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	config := filepath.Join(dir, folder, "tollgate.yaml")
	contains(t, execute(t, 2, dir, nil, self, "credentials"), "start with: tollgate up")
	first := start(t, dir, "--user alice", up...)
	printed := regexp.MustCompile(`.* call POST .*`).FindString(first.log())
	paid := parse[client.Payment](t, execute(t, 0, dir, nil, "sh", "-c", printed))
	equal(t, "the first payment", paid.Status, client.Succeeded)
	equal(t, "the config's mode", must(os.Stat(config)).Mode(), 0o600)
	equal(t, "what git is to ignore", string(must(os.ReadFile(filepath.Join(dir, folder, ".gitignore")))), "*\n")
	contains(t, execute(t, 1, dir, nil, self, up...), "another process is serving")
	scanning := parse[client.Payment](t, execute(t, 0, dir, nil, self, "call", "POST", "/v1/payments",
		`{"order_no":"scan","amount":100,"currency":"CNY","method":"wechat"}`, "--user", "bob", "--dir", folder))
	written := string(must(os.ReadFile(config)))
	cellAddress := func() string {
		return must(statefile.Read[app.Addresses](filepath.Join(dir, folder, "addresses.json"))).Cells["cell-0"]
	}
	cellWas := cellAddress()
	contains(t, cellWas, "127.0.0.1:")
	first.stop()
	if refusal := execute(t, 5, dir, nil, "sh", "-c", printed); strings.Contains(refusal, "unknown") {
		t.Errorf("a call that reached nothing is in doubt: %s", refusal)
	}

	second := start(t, dir, "--user alice", up...)
	equal(t, "the config is reused", string(must(os.ReadFile(config))) == written, true)
	if !strings.Contains(second.log(), "last address is taken") { // As another test may have, in between.
		contains(t, get(strings.TrimPrefix(scanning.NextAction.URL, "http://"), ""), "WeChat Pay")
		equal(t, "the cell's address", cellAddress(), cellWas)
	}
	c := parse[app.Credentials](t, execute(t, 0, dir, nil, self, "credentials", "--dir", folder, "--scope", "payments:read"))
	approver := []string{"TOLLGATE_ADMIN_URL=" + c.AdminURL, "TOLLGATE_ADMIN_TOKEN=" + c.ApproverToken}
	execute(t, 0, dir, approver, self, "admin", "freeze-wallet", "shop", "bob", "--reason", "it needs finance, as an approval does")
	equal(t, "the approver is the admin", c.ApproverToken == c.AdminToken, false)
	env := []string{"TOLLGATE_URL=" + c.URL, "TOLLGATE_KEY_ID=" + c.KeyID, "TOLLGATE_SECRET=" + c.Secret, "TOLLGATE_TOKEN=" + c.Token}
	contains(t, execute(t, 0, dir, env, self, "call", "get", "/v1/payments/"+paid.ID), `"succeeded"`)
	contains(t, execute(t, 4, dir, env, self, "call", "GET", "/v1/balances"), "forbidden", "accounts:read")
	contains(t, execute(t, 0, dir, []string{"TOLLGATE_ADMIN_URL=" + c.AdminURL, "TOLLGATE_ADMIN_TOKEN=" + c.AdminToken}, self, "admin", "payment", paid.ID), paid.OrderNo)

	for script, programs := range map[string][]string{"sign.sh": {"sh", "curl", "openssl"}, "sign.py": {"python3"}, "sign.mjs": {"node"}} {
		t.Run(script, func(t *testing.T) {
			for _, program := range programs {
				if _, err := exec.LookPath(program); err != nil {
					testkit.Missing(t, program, "apt-get install curl openssl python3 nodejs")
				}
			}
			p := parse[client.Payment](t, execute(t, 0, "../../docs/examples", env, programs[0], script))
			equal(t, "status", p.Status, client.Succeeded)
			contains(t, execute(t, 1, "../../docs/examples", append(env, "TOLLGATE_SECRET=wrong"), "sh", "-c", programs[0]+" "+script+" || exit 1"), "invalid_signature")
		})
	}
	for _, hidden := range append(regexp.MustCompile(`tg\w{52}`).FindAllString(written, -1), c.Secret) {
		equal(t, "a secret is logged", strings.Contains(first.log()+second.log(), hidden), false)
	}
}

func TestCheckNamesTheFileLineAndMend(t *testing.T) {
	t.Parallel()
	s := newSite(t, app.Addresses{Gateway: "127.0.0.1:1", Admin: "127.0.0.1:2", Simulator: "127.0.0.1:3"}, `  - {name: a, instances: ["link://127.0.0.1:4"]}`)
	contains(t, execute(t, 0, s.dir, nil, self, "check", "--config", "tollgate.yaml"), "is valid")
	for _, test := range []struct{ from, to, mend string }{
		{"100000/s", "fast", "like 100/s"},
		{"access_log", "acess_log", "access_log"},
		{"role: finance", "role: boss", "use one of"},
		{secret("link"), "short", "link.secret"},
		{secret("shop"), secret("link"), "this secret is also link.secret"},
	} {
		write(t, s.path("bad.yaml"), strings.Replace(s.config, test.from, test.to, 1))
		before, _, _ := strings.Cut(s.config, test.from)
		contains(t, execute(t, 1, s.dir, nil, self, "check", "--config", "bad.yaml"), fmt.Sprintf("bad.yaml:%d", strings.Count(before, "\n")+1), test.mend)
	}
}

func TestBackupRestoreAndVerify(t *testing.T) {
	t.Parallel()
	s, up := upSite(t)
	alice, r := s.as("alice"), order("card", "")
	kept := pay(t, alice, r, client.Succeeded)
	cursor := must(alice.ListEvents(t.Context(), client.Paging{})).NextCursor
	busy := s.startLoad(1)
	busy.await(8)
	contains(t, s.run(0, "backup", "copy.db"), "its books are sound")
	contains(t, s.run(0, "verify"), "The books are sound")
	busy.stop()
	lost := pay(t, alice, order("card", ""), client.Succeeded)
	contains(t, s.run(1, "backup", "copy.db"), "exists")
	contains(t, s.run(1, "restore", "copy.db"), "another process is serving")
	up.stop()

	db := must(sql.Open("sqlite", s.path("cell-0.db")))
	_, err := db.Exec("UPDATE accounts SET balance = balance + 1 WHERE account = 'merchant:shop'")
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	contains(t, s.run(1, "verify"), "merchant:shop", "the books are not sound")
	contains(t, s.run(1, "restore", "copy.db"), "move it away first")
	for _, path := range must(filepath.Glob(s.path("cell-0.db*"))) {
		move(t, path, path+".damaged")
	}
	contains(t, s.run(1, "up"), "is missing; restore it")
	contains(t, s.run(0, "restore", "copy.db"), "its books are sound")
	s.up()
	contains(t, string(expect(t, "503 unavailable", alice, "GET /v1/balances", "", "").Body), "tollgate cells confirm cell-0")
	contains(t, s.run(1, "cells", "status"), "cell-0 has been restored")
	s.run(0, "cells", "confirm", "cell-0")
	expect(t, "400 invalid_request", alice, "GET /v1/events?cursor="+cursor, "", "")
	equal(t, "the key's payment", pay(t, alice, r, client.Succeeded).ID, kept.ID)
	expect(t, "404 not_found", alice, "GET /v1/payments/"+lost.ID, "", "")
	equal(t, "sound", parse[app.Verdict](t, s.run(0, "verify", "--json")).Sound, true)
}
