package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"tollgate/internal/app"
	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

func TestMain(m *testing.M) {
	if err := os.Chdir("../.."); err != nil {
		panic(err)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func TestTheGeneratedFilesAreCurrent(t *testing.T) {
	schema, settings, err := survey()
	if err != nil {
		t.Fatal(err)
	}
	for path, content := range must(files(schema, settings)) {
		if read(path) != string(content) {
			t.Errorf("%s is stale; run: make generate", path)
		}
	}

	_, _, missing, _ := loadBlank()
	missing = regexp.MustCompile(`\[\d+\]`).ReplaceAllString(missing, "[]")
	if !strings.Contains(missing, " cells[].name: ") {
		t.Fatalf("the blank config was not checked, so it lacks defaults:\n%s", missing)
	}
	for _, s := range flatten(settings) {
		given := s.Settings != nil || strings.Contains(s.Path, "*") // The blank config has every section, and no map.
		if s.Required && !given && !strings.Contains(missing, " "+s.Path+": ") {
			t.Errorf("%s is said to be required, but the loader does without it", s.Path)
		}
	}
}

func TestASettingNeedsADescription(t *testing.T) {
	type section struct {
		Silent bool `yaml:"silent"`
	}
	var s surveyor
	s.walk(newReflector().Reflect(section{}), reflect.TypeFor[section](), nil, setting{})
	if got := fmt.Sprint(s.mistakes); !strings.Contains(got, "silent has no description") {
		t.Errorf("got %s", got)
	}
}

// validator checks YAML against the committed schema, less the keyword that is named.
func validator(without string) func(text string) error {
	source := must(os.ReadFile(schemaPath))
	if without != "" {
		source = bytes.ReplaceAll(source, []byte(`"`+without+`":`), []byte(`"ignored":`))
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("config", must(jsonschema.UnmarshalJSON(bytes.NewReader(source)))); err != nil {
		panic(err)
	}
	schema := compiler.MustCompile("config")
	return func(text string) error {
		var config any
		if err := yaml.Load([]byte(text), &config); err != nil {
			return err
		}
		return schema.Validate(config)
	}
}

var deployed = []string{
	"deploy/systemd/tollgate.yaml", "deploy/compose/config/tollgate.yaml",
	"deploy/kubernetes/ingress/tollgate.yaml", "deploy/kubernetes/sidecar/tollgate.yaml",
}

func TestTheSchemaAcceptsWhatIsShipped(t *testing.T) {
	whole, part := validator(""), validator("required")
	for _, path := range deployed {
		if err := whole(read(path)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	if err := whole(read("internal/app/up.yaml") + "  - {name: cell-0}"); err != nil {
		t.Errorf("up's config: %v", err)
	}

	sections, examples := newReflector().Reflect(app.Config{}).Properties, 0
	for _, page := range must(filepath.Glob("docs/*.md")) {
		for _, example := range regexp.MustCompile("(?s)```yaml\n((\\w+):.*?)```").FindAllStringSubmatch(read(page), -1) {
			if _, isConfig := sections.Get(example[2]); !isConfig {
				continue
			}
			examples++
			if err := part(example[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if examples < 10 {
		t.Errorf("only %d examples were found in the manual", examples)
	}
}

func TestTheSchemaAndTheLoaderAgree(t *testing.T) {
	t.Setenv("NUMBER", "2000")
	t.Setenv("LEVEL", "warn")
	const config = "gateway: {routes: [{path: /, auth: none, %s}], %s}\ncells: [{name: 7, instances: ['http://127.0.0.1:1']}]\n%s"
	validate, path := validator(""), filepath.Join(t.TempDir(), "tollgate.yaml")
	for _, test := range []struct {
		route, gateway, top string
		valid               bool
	}{
		{valid: true},
		{route: "timeout: 1m30.5s, priority: bulk, non_core: true, limits: {per_ip: 5/s burst 10}", valid: true},
		{gateway: `max_buckets: "${NUMBER}", read_timeout: "${NUMBER}ms", limits: {total: "${NUMBER}/s"}`, top: "log: {level: '${LEVEL}'}", valid: true},
		{gateway: "access_log: 0.5, trusted_proxies: [10.0.0.0/8, '::1'], tiers: {gold: 600/m}", valid: true},
		{top: "routing: {time_zone: Asia/Shanghai, profiles: [{name: peak, during: [Mon-Fri 18:00-22:00]}]}", valid: true},
		{top: "gatewya: {}"},
		{gateway: "acess_log: 1"},
		{gateway: "max_buckets: many"},
		{gateway: "max_buckets: $NUMBER"},
		{gateway: "read_timeout: 10"},
		{gateway: "read_timeout: 10 seconds"},
		{gateway: "limits: {total: 100}"},
		{gateway: "trusted_proxies: 10.0.0.0/8"},
		{route: "priority: urgent"},
		{route: "non_core: maybe"},
		{top: "log: {format: xml}"},
		{top: "log:"},
		{top: "merchants: [{keys: []}]"},
	} {
		text := fmt.Sprintf(config, test.route, test.gateway, test.top)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, loadErr := app.Load(path)
		if schemaErr := validate(text); (schemaErr == nil) != test.valid || (loadErr == nil) != test.valid {
			t.Errorf("%+v:\nthe schema says %v\nthe loader says %v", test, schemaErr, loadErr)
		}
	}
}

func TestTheDeployedConfigsLoad(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		testkit.Missing(t, "openssl", "apt-get install openssl")
	}
	open := t.TempDir()
	if err := os.Chmod(open, 0o755); err != nil || exec.Command("deploy/secrets.sh", deployed[0], open).Run() == nil {
		t.Errorf("secrets were made in a folder that anyone can enter (%v)", err)
	}
	for _, path := range deployed {
		dir := t.TempDir()
		makeSecrets := func() string { return string(must(exec.Command("deploy/secrets.sh", path, dir+"/secrets").Output())) }
		if first, again := makeSecrets(), makeSecrets(); first == "" || strings.Contains(first, "link.") || again != "" {
			t.Errorf("%s: secrets.sh said %q, and then %q", path, first, again)
		}
		must(throwaway.Certificate(dir + "/secrets/link.crt"))
		text := strings.NewReplacer("/run/secrets/", "secrets/", "/secrets/link.key", "secrets/link.crt", "/secrets/", "secrets/").Replace(read(path))
		if err := os.WriteFile(dir+"/tollgate.yaml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		config, err := app.Load(dir + "/tollgate.yaml")
		if err != nil {
			t.Errorf("%s: %v", path, err)
		} else if config.Gateway.StateDir != "/var/lib/tollgate/gateway" {
			t.Errorf("%s keeps its nonces in %s, which does not outlast a restart", path, config.Gateway.StateDir)
		}
	}
}
