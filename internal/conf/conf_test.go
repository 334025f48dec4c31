package conf_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tollgate/internal/conf"
)

const secret = "hunter2-0123456789abcdefghijklmnopqrstuvwxyz"

type config struct {
	Port    int           `yaml:"port" conf:"restart"`
	Note    string        `yaml:"note"`
	Timeout time.Duration `yaml:"timeout"`
	Level   slog.Level    `yaml:"level"`
	TLS     conf.KeyPair  `yaml:"tls"`
	Keys    []key         `yaml:"keys"`
}

type key struct {
	ID     string      `yaml:"id" conf:"name"`
	Secret conf.Secret `yaml:"secret"`
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) { check(t, os.WriteFile(path, []byte(text), 0o600)) }

// load loads c.yaml in the working directory, having written text to it.
func load(t *testing.T, text string) (*config, *conf.Source, error) {
	write(t, "c.yaml", text)
	c := &config{Port: 80}
	source, err := conf.Load("c.yaml", c, func(root conf.Place) {
		conf.Between(root.At("port"), c.Port, 1, 65535)
		c.TLS.Check(root.At("tls"))
		taken := map[string]bool{}
		for i, key := range c.Keys {
			root.At("keys", i, "id").Name(key.ID, taken)
			key.Secret.Check(root.At("keys", i, "secret"))
		}
	})
	return c, source, err
}

func TestMistakesNameLineAndMendButNoSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "blank", "\n")
	write(t, "secret", secret)
	for _, row := range []struct{ name, text, want string }{
		{"empty file", "", "c.yaml:1: the file is empty"},
		{"only comments", "# soon\n", "c.yaml:1: the file is empty"},
		{"two documents", "port: 1\n---\nport: 2", "c.yaml:"},
		{"misspelt setting", "port: 1\nprot: 2", `c.yaml:2: "prot" is not known here; use one of: port, note, timeout, level, tls, keys`},
		{"setting given twice", "port: 1\nport: 2", "c.yaml:2: "},
		{"no space after a colon", "keys:\n- {id: a, secret:" + secret + "}", "c.yaml:2: this setting has no value: give it one, after a colon and a space"},
		{"secret for a number", "port: " + secret, "c.yaml:1: write a whole number"},
		{"secret for a list", "keys: " + secret, "c.yaml:1: write a list"},
		{"secret for a section", "tls: " + secret, "c.yaml:1: write name: value pairs"},
		{"secret for a duration", "timeout: " + secret, "c.yaml:1: write a duration with its unit"},
		{"secret for a level", "level: " + secret, "c.yaml:1: use one of debug"},
		{"secret that starts with a star", "note: a\nkeys: [{id: a, secret: *" + secret + "}]", "c.yaml:2: not valid YAML: put a value that starts with * or ! in quotes"},
		{"secret under a tag", "port: !!int " + secret, "c.yaml:1: "},
		{"secret with a reference in it", "note: a${" + secret + "}", "c.yaml:1: write ${NAME} or"},
		{"unclosed quote", "note: a\nkeys: \"" + secret, "c.yaml:2: not valid YAML"},
		{"fraction for a whole number", "port: 1.5", "c.yaml:1: write a whole number"},
		{"leading zero", "port: 0500", "c.yaml:1: write a whole number here, with no leading zero"},
		{"duration with no unit", "timeout: 5", "c.yaml:1: write a duration with its unit"},
		{"out of range", "\nport: 70000", "c.yaml:2: port: 70000 is out of range; use 1 to 65535"},
		{"empty item", "keys:\n-\n", "c.yaml:2: this list item is empty"},
		{"setting left empty", "port: 1\nnote:", "c.yaml:2: this setting has no value"},
		{"reference without braces", "keys: [{id: a, secret: $TOLLGATE_PRODUCTION_JWT_SIGNING_KEY}]", "looks like the name of a secret"},
		{"secret with a line break", `keys: [{id: a, secret: "` + secret + `\n"}]`, "save it as one line of UTF-8"},
		{"reference without quotes", "keys: [{id: a, secret: ${KEY}}]", `put "${NAME}" in quotes`},
		{"tabs", "tls:\n\tcert_file: a", "indent with spaces"},
		{"no-break space", "tls:\n  cert_file:\u00a0a\n  key_file: b", "has a no-break space"},
		{"variable not set", "\nnote: ${TOLLGATE_TEST_UNSET}", "c.yaml:2: the environment variable TOLLGATE_TEST_UNSET is not set"},
		{"blank secret file", "note: ${file:blank}", "c.yaml:1: the file blank is empty"},
		{"missing secret file", "note: ${file:missing}", "c.yaml:1: open missing"},
		{"no secret", "keys:\n- id: a", "c.yaml:2: keys[0].secret: a secret is required; make one with: openssl"},
		{"short secret", "keys:\n- id: a\n  secret: hunter2", "c.yaml:3: keys[0].secret: the secret has 7 characters"},
		{"repetitive secret", "keys: [{id: a, secret: " + strings.Repeat("hunter2", 9) + "}]", "repeats too few characters"},
		{"every mistake at once", "port: 0\nkeys: [{id: a}, {id: a}]", `c.yaml:2: keys[1].id: "a" is used twice`},
		{"key in place of its file", "tls: {cert_file: blank, key_file: \"-----BEGIN PRIVATE KEY-----\\n" + secret + "\"}", "c.yaml:1: tls.key_file: write the file's path here"},
		{"secret in place of its file", `tls: {cert_file: blank, key_file: "${file:secret}"}`, "c.yaml:1: tls.key_file: open ${file:secret}: no such file"},
		{"half a key pair", "tls: {cert_file: blank}", "c.yaml:1: tls: name both"},
	} {
		t.Run(row.name, func(t *testing.T) {
			if _, _, err := load(t, row.text); !strings.Contains(fmt.Sprint(err), row.want) || strings.Contains(err.Error(), "hunter") {
				t.Errorf("got %v, want %s", err, row.want)
			}
		})
	}
}

func TestReferencesAreTakenLiterally(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PORT", "8080")
	write(t, "secret", "\ufeff"+secret+"\r\n")
	for _, value := range []string{"a\nport: 1 # ${PORT}", "007", "1e10", "true", "null", "~", "[a]", "2027-01-02"} {
		t.Setenv("NOTE", value)
		c, _, err := load(t, "port: \"${PORT}\"\nnote: ${NOTE}\nkeys: [{id: a, secret: \"${file:secret}$${PORT}\"}]")
		check(t, err)
		if c.Port != 8080 || c.Note != value || c.Keys[0].Secret != secret+"${PORT}" {
			t.Errorf("with NOTE=%q, got %+v", value, c)
		}
	}
}

// A check gives a setting its default unless it is written, so a zero that is merged in must count as written.
func TestMergedSettingsAreWritten(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "c.yaml", "keys:\n- &a {id: a}\n- &b {secret: b}\n- &c {<<: *a}\n- {<<: [*b, *c]}")
	var got []bool
	_, err := conf.Load("c.yaml", new(config), func(root conf.Place) {
		for i := range 4 {
			got = append(got, root.At("keys", i, "id").Written(), root.At("keys", i, "secret").Written())
		}
	})
	if want := "[true false false true true false true true]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
}

func TestSecretIsNeverShown(t *testing.T) {
	k := key{"a", secret}
	encoded, err := json.Marshal(k)
	check(t, err)
	var shown strings.Builder
	fmt.Fprintf(&shown, "%v %+v %#v %s %q %s", k, k, k, k, k, encoded)
	slog.New(slog.NewTextHandler(&shown, nil)).Info("", "key", k, "secret", k.Secret)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "key", k, "secret", k.Secret)
	if strings.Contains(shown.String(), secret) {
		t.Error(shown.String())
	}
}

func TestDiff(t *testing.T) {
	before := &config{Port: 80, Note: "gone", Keys: []key{{"kept", secret}, {"rotated", secret}}}
	after := &config{Port: 81, Timeout: time.Second, Keys: []key{{ID: "new"}, {"kept", secret}, {"rotated", "x" + secret}}}
	const want = "[{keys[new].id  new false} {keys[rotated].secret [secret] [secret] false} {note gone  false} {port 80 81 true} {timeout  1s false}]"
	if got := fmt.Sprint(conf.Diff(before, after)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWatchSeesASymlinkSwapOnceItHoldsStill(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		mount := func(dir, content string) { // As Kubernetes does.
			check(t, os.Mkdir(dir, 0o700))
			write(t, filepath.Join(dir, "note"), content)
			check(t, os.Symlink(dir, "next"))
			check(t, os.Rename("next", "data"))
		}
		mount("v1", "first")
		_, before, err := load(t, "note: ${file:data/note}")
		check(t, err)
		changed := before.Changed(t.Context())
		expect := func(when string, polls time.Duration, want bool) {
			time.Sleep(polls * conf.PollEvery)
			synctest.Wait()
			got := false
			select {
			case <-changed:
				got = true
			default:
			}
			if got != want {
				t.Fatalf("%s: changed is %v", when, got)
			}
		}
		mount("v2", "first")
		expect("same content", 5, false)
		mount("v3", "sec")
		expect("half written", 1, false)
		write(t, "v3/note", "second")
		expect("just written", 1, false)
		expect("at rest", 1, true)

		_, after, err := load(t, "port: 1\nnote: ${file:data/note}")
		if files := fmt.Sprint(after.ChangedFiles(before)); err != nil || files != "[data/note]" {
			t.Errorf("got %s, %v", files, err)
		}
	})
}
