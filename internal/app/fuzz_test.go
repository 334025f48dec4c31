package app

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"tollgate/internal/conf"
)

// The secrets of a fuzzed config. Quoting changes the first, and tidying a path the second.
const (
	inVariable = `Variable7-0123456789"abcdefghijklmnopqrstuvwxyz`
	inFile     = "Content7-0123456789//abcdefghijklmnopqrstuvwxyz"
	written    = "written7-0123456789abcdefghijklmnopqrstuvwxyz"
)

var (
	ourReferences  = strings.NewReplacer("${FUZZED}", "x", "${file:secret}", "x")
	secretSettings = []string{"secret", "token", "password", "api_key", "webhook_secret", "api_v3_key", "signing_key", "database", "jwks_url"}
)

// walk visits each scalar with the setting whose value it is, if any.
func walk(node *yaml.Node, setting string, visit func(scalar *yaml.Node, setting string)) {
	if node.Alias != nil {
		node = node.Alias
		if node.Kind != yaml.ScalarNode { // It is walked where it is written.
			return
		}
	}
	if node.Kind == yaml.ScalarNode {
		visit(node, setting)
	}
	for i, child := range node.Content {
		if setting = ""; node.Kind == yaml.MappingNode && i%2 == 1 {
			walk(node.Content[i-1], "", func(name *yaml.Node, _ string) { setting = name.Value })
		}
		walk(child, setting, visit)
	}
}

// staysInside reports whether a value can name no variable but ours, and no file outside the config's folder.
// Addresses need no such care, since loading opens no connection.
func staysInside(scalar *yaml.Node, setting string) bool {
	value := scalar.Value
	return scalar.ShortTag() != "!!binary" && !strings.Contains(ourReferences.Replace(value), "${") && !strings.Contains(value, "..") &&
		(!strings.HasPrefix(value, "/") || setting == "path") && (setting != "time_zone" || value == "UTC") // Any other zone is a file.
}

const fuzzedEdge = `
gateway:
  trusted_proxies: [10.0.0.0/8]
  routes:
    - {path: /charges/, auth: server, channels: [a, b], methods: [POST], limits: {per_user: 5/s shared}}
    - {path: /, auth: token}
admin: {operators: [{name: admin, role: admin, token: ` + written + `}]}
tokens: {leeway: 5s, keys: [{alg: HS256, secret: "${FUZZED}"}]}
merchants: [{id: shop, keys: [{id: k, secret: "${file:secret}", server: true}]}]
redis: {addresses: ["127.0.0.1:6379"], password: ` + written + `}
cells:
  - {name: one, instances: ["http://127.0.0.1:8001"], weight: 0}
  - {name: two, instances: ["http://127.0.0.1:8002"], weight: 2}
channels:
  - &a {name: a, methods: [card], currencies: [USD], fee: {rate: 2.9%, fixed: {USD: 30}}, http: {url: "http://127.0.0.1:8003"}}
  - {<<: *a, name: b, units: {USD: {decimals: 2, step: 10}}}
routing:
  time_zone: UTC
  profiles: [{name: peak, during: ["Mon-Fri 18:00-22:00"], weights: {fee: 5}}]
  splits: [{channel: b, share: 10%}]
risk:
  lists: {blocked: {values: [203.0.113.0/24], file: secret}}
  rules: [{name: r, when: 'listed("blocked", ip) || count_in("10m") > 8', score: 70}]
log: {level: warn, format: json}
`

// Each mistake is reported with its line and a cause, and with no secret. What is accepted is the same when read again.
func FuzzConfig(f *testing.F) {
	f.Add(fuzzedEdge)
	f.Add(os.Expand(upConfig, func(name string) string {
		if strings.HasSuffix(name, "LISTEN") {
			return "127.0.0.1:0"
		}
		return `"${FUZZED}` + name + `"`
	}) + `  - {name: c, instances: ["link://127.0.0.1:0"], database: c.db}`)
	f.Add(`{admin: {tls: {cert_file: "${file:secret}", key_file: "${FUZZED}"}}, tokens: {keys: [{merchants: ["${FUZZED}"]}]}}`)
	f.Add("channels: [{generic: {}, statement: {columns: {amount: a}}}]\nmerchants: [{webhooks: [{}]}]\ngateway: {shadow: {cells: [{}]}}\nshadow: true")
	dir := f.TempDir()
	mistake := regexp.MustCompile(`(?s)^c\.yaml:[1-9]\d*: .*[a-z]+ [a-z]`)
	f.Fuzz(func(t *testing.T, text string) {
		var document yaml.Node
		isMisplaced := false // Nothing tells a secret that is written where a name belongs from a name.
		if yaml.Load([]byte(text), &document) == nil {
			walk(&document, "", func(scalar *yaml.Node, setting string) {
				if !staysInside(scalar, setting) || setting == "when" && strings.Contains(scalar.Value, "${") { // A rule's mistake quotes its word.
					t.Skip()
				}
				isMisplaced = isMisplaced || strings.Contains(strings.ToLower(scalar.Value), written[:8]) && !slices.Contains(secretSettings, setting)
			})
		}
		t.Chdir(dir)
		t.Setenv("FUZZED", inVariable)
		for name, content := range map[string]string{"c.yaml": text, "secret": inFile} {
			if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		config, err := Load("c.yaml")
		if err == nil {
			if again, err := Load("c.yaml"); err != nil || conf.Diff(config, again) != nil {
				t.Fatalf("the second reading differs: %v", err)
			}
			return
		} else if text == fuzzedEdge {
			t.Fatal(err)
		}
		shown := strings.ToLower(err.Error())
		if strings.Contains(shown, "variable7") || strings.Contains(shown, "content7") || strings.Contains(shown, written[:8]) && !isMisplaced {
			t.Fatalf("a secret is shown: %v", err)
		}
		var all interface{ Unwrap() []error }
		if !errors.As(err, &all) {
			t.Fatal(err)
		}
		for _, one := range all.Unwrap() {
			if !mistake.MatchString(one.Error()) || strings.Contains(one.Error(), "%!") && !strings.Contains(text, "%!") || strings.Contains(one.Error(), "runtime error") {
				t.Fatalf("this names no line, or no cause: %v", one)
			}
		}
	})
}
