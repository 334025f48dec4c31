// Reference writes the config's JSON Schema and its page of the manual. Run it from the repository's root, by make generate.
//
// A setting is described by its field's comment, in which three things have a meaning. A last sentence "Required." makes
// it required. A sentence "By default …" stands in for a default that depends on other settings; any other default is
// read from a loaded config. A path like docs/risk.md#rules becomes a link.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/invopop/jsonschema"
)

const (
	schemaPath = "docs/config.schema.json"
	pagePath   = "docs/configuration.md"
)

func main() {
	if err := generate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func generate() error {
	schema, settings, err := survey()
	if err != nil {
		return err
	}
	contents, err := files(schema, settings)
	if err != nil {
		return err
	}
	for path, content := range contents {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// files returns each file's content by its path.
func files(schema *jsonschema.Schema, settings []setting) (map[string][]byte, error) {
	text, err := json.MarshalIndent(schema, "", "  ") // The library's tags mean what encoding/json takes them to.
	if err != nil {
		return nil, err
	}
	page, err := render(settings)
	return map[string][]byte{schemaPath: append(text, '\n'), pagePath: page}, err
}
